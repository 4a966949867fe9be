"""Finds a model's files, without importing torch."""

import functools
import hashlib
import importlib.util
import json
import logging
import os
from pathlib import Path
from typing import NamedTuple

import xxhash

from cbir_faiss.errors import InvalidInputError, MissingExtraError

_FILES = ["*.json", "*.safetensors"]  # never pickled weights, and never code


class Model(NamedTuple):
    folder: Path
    dim: int
    digest: str
    """Of the weights. Unlike a hub's commit, it is the same for a local copy, and survives an edited README."""


def canonical(model: str) -> str:
    """A folder becomes absolute, so that an index finds it from any working directory."""
    folder = os.path.expanduser(model)
    return os.path.abspath(folder) if os.path.isdir(folder) else model


@functools.cache
def fetch(model: str) -> Model:
    if not all(importlib.util.find_spec(package) for package in ("torch", "transformers")):
        raise MissingExtraError("The dinov2 method", "neural")
    try:
        folder = Path(model) if os.path.isabs(model) else _downloaded(model)
        dim = json.loads((folder / "config.json").read_text())["hidden_size"]
        digest = xxhash.xxh3_64()
        for path in sorted(folder.glob("*.safetensors")) or [folder / "model.safetensors"]:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
    except Exception as error:  # the hub's client raises many types
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise InvalidInputError(
            f"Cannot get the model '{model}' ({cause}). Check the connection, or give the name or folder of a "
            "vision transformer with safetensors weights."
        ) from error
    return Model(folder, dim, digest.hexdigest())


def _downloaded(model: str) -> Path:
    """The cached copy if there is one: no request is made, and the weights never change under an index."""
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(model, "config.json")
    if isinstance(cached, str) and any(Path(cached).parent.glob("*.safetensors")):
        return Path(cached).parent
    logging.getLogger(__name__).info("Downloading %s from Hugging Face. This happens once.", model)
    return Path(huggingface_hub.snapshot_download(model, allow_patterns=_FILES))
