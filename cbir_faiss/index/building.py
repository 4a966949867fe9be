"""Chooses, trains, extends and calibrates a shortlist."""

from typing import Any

import numpy as np

from cbir_faiss.index import staleness
from cbir_faiss.index.calibration import calibrate
from cbir_faiss.index.coded_shortlist import CodedShortlist
from cbir_faiss.index.factory_shortlist import FactoryShortlist, TrainingError
from cbir_faiss.index.rows import Rows
from cbir_faiss.index.shortlist import Shortlist, list_count
from cbir_faiss.metrics import Metric

FLAT_DIMS = 24
"""Up to this width the vectors themselves are as small as codes."""


def brought_up_to_date(
    shortlist: Shortlist | None, metric: Metric, rows: Rows, factory: Any, recall: float
) -> Shortlist | None:
    """A shortlist that covers all rows, or None where they are better scanned.

    The user's own index is never trained again.
    """
    if not staleness.wants_shortlist(rows.live_count, factory):
        return None
    own_index = factory is not None and not isinstance(factory, str)
    if shortlist is not None and _can_go_on(shortlist, rows, own_index):
        shortlist.extend(rows.matrix)
        strays = np.count_nonzero(rows.live[shortlist.strays])
        if not own_index and staleness.has_drifted(shortlist.settings, rows.live_count, int(strays)):
            shortlist = None
    else:
        shortlist = None
    if shortlist is None:
        try:
            shortlist = _trained(metric, rows, factory)
        except TrainingError:
            if staleness.is_small(rows.live_count):  # scanning is fine until there are enough rows
                return None
            raise
        shortlist.settings.trained_at = rows.live_count
        shortlist.extend(rows.matrix)
    if staleness.needs_calibration(shortlist.settings, len(rows), rows.live_count):
        calibrate(shortlist, rows, recall)
    return shortlist


def _can_go_on(shortlist: Shortlist, rows: Rows, own_index: bool) -> bool:
    settings = shortlist.settings
    return (
        settings.covered <= len(rows)  # or the rows were restored from a backup
        and (own_index or not staleness.needs_training(settings, rows.live_count))
        and (shortlist.is_extensible or settings.covered == len(rows))
    )


def _trained(metric: Metric, rows: Rows, factory: Any) -> Shortlist:
    live_rows = np.flatnonzero(rows.live)
    if factory is None and metric.embedded_dim(rows.matrix.shape[1]) > FLAT_DIMS:
        return CodedShortlist.train(metric, rows.matrix, live_rows)
    flat = f"IVF{list_count(len(live_rows))},Flat"
    return FactoryShortlist.train(metric, rows.matrix, live_rows, flat if factory is None else factory)
