"""When rows need compacting and a shortlist needs work, for both kinds of index. It imports no FAISS."""

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.index.shortlist import Settings

DEFAULT_RECALL = 0.99
EXACT_BELOW = 10_000
"""With fewer rows than this, a full scan is quick enough and no FAISS index is chosen."""
UNCOVERED_ROWS = 512
"""So many new rows are scanned beside the shortlist before FAISS takes them in."""
_DEAD_SHARE = 0.2
_RETRAIN_GROWTH = 2.0
_RECALIBRATE_CHANGE = 0.05
_NEW_STRAYS, _NEW_STRAY_SHARE = 256, 0.002


def is_sparse(rows: int, live: int) -> bool:
    """Whether so many rows are dead that the live ones should be copied together."""
    return rows - live > _DEAD_SHARE * rows


def is_small(live: int) -> bool:
    return live < EXACT_BELOW


def wants_shortlist(live: int, factory: object) -> bool:
    return not is_small(live) if factory is None else live > 0


def is_stale(settings: Settings | None, rows: int, live: int, factory: object) -> bool:
    """Whether a shortlist with these settings, or the lack of one, no longer suits the rows."""
    if settings is None:
        return wants_shortlist(live, factory)
    return not 0 <= rows - settings.covered <= UNCOVERED_ROWS or needs_calibration(settings, rows, live)


def needs_training(settings: Settings, live: int) -> bool:
    """Whether the rows have doubled, or the shortlist comes from a file that kept no residuals."""
    return has_outgrown(settings.trained_at, live) or not settings.calibrated_rows


def has_outgrown(trained_at: int, live: int) -> bool:
    return live > _RETRAIN_GROWTH * trained_at


def has_drifted(settings: Settings, live: int, strays: int) -> bool:
    """Whether there are more strays than growth alone explains, and enough for training to cost less than they do."""
    return strays > _RETRAIN_GROWTH * settings.strays_at_training + max(_NEW_STRAYS, _NEW_STRAY_SHARE * live)


def needs_calibration(settings: Settings, rows: int, live: int) -> bool:
    """Additions and removals both count, so that replacing rows does not pass for standing still."""
    added = rows - settings.calibrated_rows
    removed = settings.calibrated_at + added - live
    return added + removed > _RECALIBRATE_CHANGE * settings.calibrated_at


def checked_recall(recall: float) -> float:
    if not 0 < recall <= 1:
        raise InvalidInputError(f"recall={recall} is not a share. Give a number above 0, up to 1.")
    return recall
