"""Chooses, trains, extends and calibrates a shortlist."""

from typing import Any

import numpy as np

from cbir_faiss.index.calibration import calibrate
from cbir_faiss.index.coded_shortlist import CodedShortlist
from cbir_faiss.index.factory_shortlist import FactoryShortlist
from cbir_faiss.index.rows import Rows
from cbir_faiss.index.shortlist import Shortlist, list_count
from cbir_faiss.metrics import Metric

FLAT_DIMS = 24
"""Up to this width the vectors themselves are as small as codes."""
_RETRAIN_GROWTH = 2.0
_RECALIBRATE_CHANGE = 0.2


def brought_up_to_date(
    shortlist: Shortlist | None, metric: Metric, rows: Rows, factory: Any, recall: float
) -> Shortlist:
    """A shortlist that covers all rows. The user's own index is never trained again."""
    own_index = factory is not None and not isinstance(factory, str)
    if (
        shortlist is None
        or (not own_index and rows.live_count > _RETRAIN_GROWTH * shortlist.settings.trained_at)
        or (not shortlist.is_extensible and shortlist.settings.covered < len(rows))
    ):
        shortlist = _trained(metric, rows, factory)
        shortlist.settings.trained_at = rows.live_count
    shortlist.extend(rows.matrix)
    settings = shortlist.settings
    if abs(rows.live_count - settings.calibrated_at) > _RECALIBRATE_CHANGE * settings.calibrated_at:
        calibrate(shortlist, rows, recall)
    return shortlist


def _trained(metric: Metric, rows: Rows, factory: Any) -> Shortlist:
    live_rows = np.flatnonzero(rows.live)
    if factory is None and metric.embedded_dim(rows.matrix.shape[1]) > FLAT_DIMS:
        return CodedShortlist.train(metric, rows.matrix, live_rows)
    flat = f"IVF{list_count(len(live_rows))},Flat"
    return FactoryShortlist.train(metric, rows.matrix, live_rows, flat if factory is None else factory)
