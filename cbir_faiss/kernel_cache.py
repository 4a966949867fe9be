"""numba's cache, made safe: it never serves stale or damaged code, and its faults only cost a compilation."""

import contextlib
import functools
import itertools
import pickle
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numba.core import caching

_CONSTANTS = (int, float, str, bytes, tuple, np.generic)


class _CheckedFiles(caching.IndexDataCacheFile):
    """Damaged machine code would crash the process, and a full disk can leave a new key beside old code."""

    def save(self, key: Any, data: Any) -> None:
        body = self._dump((key, data))
        super().save(key, (xxhash.xxh3_64_intdigest(body), body))

    def load(self, key: Any) -> Any:
        if (stored := super().load(key)) and stored[0] == xxhash.xxh3_64_intdigest(stored[1]):
            stored_key, data = pickle.loads(stored[1])
            return data if stored_key == key else None
        return None

    def _load_index(self) -> dict[Any, str]:
        try:
            return dict(super()._load_index())
        except Exception:  # unpickling damaged bytes can raise anything
            return {}


class KernelCache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file.__class__ = _CheckedFiles

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return *super()._index_key(signature, codegen), _fingerprint(self._py_func)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)


def _fingerprint(kernel: types.FunctionType) -> int:
    """Of all that is compiled into a kernel. numba looks only at the date and size of the kernel's own file."""
    digest, functions = xxhash.xxh3_64(), [kernel]
    for function in functions:
        digest.update(_source_digest(function.__code__.co_filename))
        names = _names(function.__code__)
        modules = [one for name in names if _is_ours(one := function.__globals__.get(name), kernel)]
        for scope, name in itertools.product([function.__globals__, *map(vars, modules)], names):
            value = scope.get(name)
            value = getattr(value, "__wrapped__", value) if callable(value) else value
            if isinstance(value, _CONSTANTS):
                digest.update(repr(value).encode())
            elif isinstance(value, np.ndarray):
                digest.update(value.tobytes())
            elif isinstance(value, types.FunctionType) and value not in functions:
                functions += [value] * (_package(value.__module__) == _package(kernel.__module__))
    return digest.intdigest()


def _package(module: str) -> str:
    return module.partition(".")[0]


def _is_ours(value: object, kernel: types.FunctionType) -> bool:
    return isinstance(value, types.ModuleType) and _package(value.__name__) == _package(kernel.__module__)


def _names(code: types.CodeType) -> list[str]:
    inner = (name for one in code.co_consts if isinstance(one, types.CodeType) for name in _names(one))
    return [*code.co_names, *inner]


@functools.cache
def _source_digest(path: str) -> bytes:
    return xxhash.xxh3_64_digest(Path(path).read_bytes())
