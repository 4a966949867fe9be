"""An ordinary L2 index of the embedded rows, labelled by id, for programs that have only FAISS."""

import os
from typing import Any

import faiss
import numpy as np

from cbir_faiss.index.building import FLAT_DIMS
from cbir_faiss.index.calibration import calibrate
from cbir_faiss.index.factory_shortlist import FactoryShortlist
from cbir_faiss.index.rows import Rows
from cbir_faiss.index.shortlist import list_count
from cbir_faiss.metrics import Metric

_ADD_ROWS = 65_536


def plain_factory(rows: int, width: int) -> str:
    lists = list_count(rows)
    if width <= FLAT_DIMS:
        return f"IVF{lists},Flat"
    dim = min(width // 4 * 4, 384)
    return f"PCAR{dim},IVF{lists},PQ{dim // 2}x4fsr"


def export(path: str | os.PathLike[str], metric: Metric, rows: Rows, factory: str, recall: float) -> dict[str, Any]:
    """Returns what a program needs to know to search the file."""
    live_rows = np.flatnonzero(rows.live)
    width = metric.embedded_dim(rows.matrix.shape[1])
    searches: dict[int, dict[str, Any]] = {}
    if len(live_rows):
        shortlist = FactoryShortlist.train(metric, rows.matrix, live_rows, factory)
        empty = faiss.deserialize_index(faiss.serialize_index(shortlist.index))
        shortlist.extend(rows.matrix)
        calibrate(shortlist, rows, recall)
        for k, (breadth, length) in shortlist.settings.efforts.items():
            knob = {shortlist.knob: breadth or max(shortlist.breadths())[0]} if shortlist.knob else {}
            searches[k] = {**knob, "shortlist": length or len(live_rows), "recall": shortlist.settings.recall[k]}
    else:
        empty = faiss.IndexFlatL2(width)
    # IVF takes ids itself, and wrapping it would make `remove_ids` corrupt it.
    takes_ids = "IDMap" in factory or (faiss.try_extract_index_ivf(empty) and not isinstance(empty, faiss.IndexRefine))
    index = empty if takes_ids else faiss.IndexIDMap2(empty)
    for start in range(0, len(live_rows), _ADD_ROWS):
        block = live_rows[start : start + _ADD_ROWS]
        index.add_with_ids(metric.embed(rows.matrix[block]), rows.ids[block])
    for name, value in searches.get(10, {}).items():
        if name in ("nprobe", "efSearch"):
            faiss.ParameterSpace().set_index_parameter(index, name, value)
    with open(path, "wb") as file:
        file.write(faiss.serialize_index(index).data)
    return {
        "metric": metric.name,
        "embedding_version": metric.embedding_version,
        "embedded_dim": width,
        "factory": factory,
        "search": searches,
    }
