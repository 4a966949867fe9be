"""A shortlist, kept in a file."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from cbir_faiss.index import sealed
from cbir_faiss.index.shortlist import Effort, Settings, Shortlist
from cbir_faiss.metrics import Metric


def write(path: Path, stamp: str, shortlist: Shortlist) -> None:
    sealed.write(path, stamp, contents_of(shortlist))


def contents_of(shortlist: Shortlist) -> sealed.Contents:
    return sealed.Contents(shortlist.index, dataclasses.asdict(shortlist.settings), shortlist.arrays())


def read_settings(path: Path, stamp: str, metric: Metric) -> Settings | None:
    """None if the file is missing, damaged, or made from other rows or another embedding."""
    stored = sealed.read_settings(path, stamp)
    return _settings(stored, metric) if stored else None


def read(path: Path, stamp: str, metric: Metric) -> Shortlist | None:
    """None where `read_settings` gives None, or where this version of FAISS cannot read the file."""
    return restored(contents, metric) if (contents := sealed.read(path, stamp)) else None


def restored(contents: sealed.Contents, metric: Metric) -> Shortlist | None:
    if not (settings := _settings(contents.settings, metric)):
        return None
    from cbir_faiss.index.coded_shortlist import CodedShortlist
    from cbir_faiss.index.factory_shortlist import FactoryShortlist

    index, arrays = contents.faiss_index, dict(contents.arrays)
    # Layout 1 kept no residuals, so any row that came after training may be a stray.
    strays = arrays.pop("strays") if "strays" in arrays else np.arange(settings.trained_at, settings.covered)
    shortlist = (
        CodedShortlist(metric, index, settings, **arrays) if arrays else FactoryShortlist(metric, index, settings)
    )
    shortlist.strays = strays
    return shortlist


def _settings(stored: dict[str, Any], metric: Metric) -> Settings | None:
    settings = Settings(**stored)
    settings.efforts, settings.openings = (
        {int(k): Effort(*effort) for k, effort in by_k.items()} for by_k in (settings.efforts, settings.openings)
    )
    settings.recall, settings.margins, settings.strictness = (
        {int(k): value for k, value in by_k.items()}
        for by_k in (settings.recall, settings.margins, settings.strictness)
    )
    return (
        settings if (settings.metric, settings.embedding_version) == (metric.name, metric.embedding_version) else None
    )
