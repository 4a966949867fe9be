"""Descriptors that were computed elsewhere, by their files' relative paths."""

import os
import unicodedata
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.metrics import Metric
from cbir_faiss.sources.locations import PathLike

type Arrays = PathLike | Mapping[str, Any]
"""An `.npz` file, or a mapping, with `files` and `descriptors`."""


def rows_for(name: str, arrays: Arrays, metric: Metric, wanted: Sequence[Sequence[str]]) -> np.ndarray:
    """`wanted` has, for each picture, the spellings that its path may have."""
    try:
        if isinstance(arrays, Mapping):
            files, descriptors = arrays["files"], arrays["descriptors"]
        else:
            with np.load(os.path.expanduser(arrays)) as stored:
                files, descriptors = stored["files"], stored["descriptors"]
        places = {_plain(os.fsdecode(file)): place for place, file in enumerate(files)}
    except (OSError, KeyError, TypeError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InvalidInputError(
            f"Cannot read the features '{name}' ({error}). Save them with "
            "np.savez(path, files=np.array(paths, str), descriptors=matrix)."
        ) from error
    if not len(places) == len(files) == len(matrix := metric.checked(descriptors)):
        raise InvalidInputError(
            f"'{name}' has {len(matrix):,} rows for {len(places):,} distinct files. Give one for each."
        )
    rows = []
    for spellings in wanted:
        if not (found := [places[one] for one in map(_plain, spellings) if one in places]):
            raise InvalidInputError(
                f"'{name}' has no row for {spellings[0]}. Its files must be paths relative to the folder."
            )
        rows.append(found[0])
    return matrix[rows]


def _plain(path: str) -> str:
    return unicodedata.normalize("NFC", path).replace("\\", "/").removeprefix("./")
