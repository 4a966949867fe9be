"""An ordinary L2 index of the embedded rows, labelled by id, for programs that have only FAISS."""

from pathlib import Path
from typing import Any

import faiss
import numpy as np

from cbir_faiss import durable
from cbir_faiss.errors import StorageError, cause_of
from cbir_faiss.index.building import FLAT_DIMS
from cbir_faiss.index.calibration import calibrate_efforts
from cbir_faiss.index.factory_shortlist import FactoryShortlist
from cbir_faiss.index.rows import Rows, Selection
from cbir_faiss.index.shortlist import Effort, Proposal, list_count
from cbir_faiss.metrics import Metric


def plain_factory(rows: int, width: int) -> str:
    lists = list_count(rows)
    if width <= FLAT_DIMS:
        return f"IVF{lists},Flat"
    dim = min(width // 4 * 4, 384)
    return f"PCAR{dim},IVF{lists},PQ{dim // 2}x4fsr"


class _ById(FactoryShortlist):
    """Its index holds the live rows under their ids. Calibration still sees row numbers."""

    def __init__(self, trained: FactoryShortlist, rows: Rows) -> None:
        index = trained.index
        # IVF takes ids itself, and wrapping it would make `remove_ids` corrupt it.
        is_inverted = faiss.try_extract_index_ivf(index) and not isinstance(index, faiss.IndexRefine)
        takes_ids = is_inverted or isinstance(index, faiss.IndexIDMap)
        super().__init__(trained.metric, index if takes_ids else faiss.IndexIDMap2(index), trained.settings)
        self._rows = rows
        self.add(rows.matrix, np.flatnonzero(rows.live), rows.ids[rows.live])

    def propose(self, queries: np.ndarray, effort: Effort, among: Selection | None = None) -> Proposal:
        by_id = super().propose(queries, effort)
        return by_id._replace(rows=self._rows.find(by_id.rows.ravel()).reshape(by_id.rows.shape))


def export(path: Path, metric: Metric, rows: Rows, factory: str, recall: float) -> dict[str, Any]:
    """Returns what a program needs to know to search the file."""
    width = metric.embedded_dim(rows.matrix.shape[1])
    index, searches = faiss.IndexIDMap2(faiss.IndexFlatL2(width)), {}
    try:
        with durable.replacing(path) as file:
            if rows.live_count:
                shortlist = _ById(FactoryShortlist.train(metric, rows.matrix, np.flatnonzero(rows.live), factory), rows)
                calibrate_efforts(shortlist, rows, recall)
                index, searches = shortlist.index, _searches(shortlist, rows.live_count)
                if shortlist.knob:
                    faiss.ParameterSpace().set_index_parameter(index, shortlist.knob, searches[10][shortlist.knob])
            file.write(faiss.serialize_index(index).data)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {cause_of(error)}. Check its folder and free space.") from error
    return {
        "metric": metric.name,
        "embedding_version": metric.embedding_version,
        "embedded_dim": width,
        "factory": factory,
        "search": searches,
    }


def _searches(shortlist: FactoryShortlist, count: int) -> dict[int, dict[str, Any]]:
    searches = {}
    for k, (breadth, length) in shortlist.settings.efforts.items():
        knob = {shortlist.knob: breadth or shortlist.widest} if shortlist.knob else {}
        length = length if shortlist.is_extensible else max(breadth, length)
        searches[k] = {**knob, "shortlist": min(length or count, count), "recall": shortlist.settings.recall[k]}
    return searches
