"""How much of a photo a query shows, block by block, where other things may cover it and its tones may differ."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from cbir_faiss.matching.alignment import BLOCK, MEAN, VARIANCE, Overlay, block_moments
from cbir_faiss.matching.geometry import applied
from cbir_faiss.matching.planes import plane_of

_DETAIL, _INK = 3.0, 8.0
_NOISE = 1.5
_SAME, _ALIKE, _RELATED = 0.88, 0.7, 0.55
_PAPER_NOISE, _PAPER_SHARE = 4, 0.35
_FLAT = 0.6


class Agreement(NamedTuple):
    """Counts of the photo's blocks that have detail and lie within the query."""

    blocks: int
    same: int
    related: int
    """At least alike. What is not may be covered."""
    pictured: int
    """Neither lettering nor a frame or an outline on a plain ground."""
    same_pictured: int
    contradicted: int
    """Lettering where the query has the same ground, and something else on it."""
    places: np.ndarray
    """(same, 2), in the photo's pixels."""


def agreement(overlay: Overlay) -> Agreement | None:
    """None if nothing is alike."""
    theirs = overlay.warped()
    mean, their_mean, variance, their_variance, covariance = block_moments(overlay.plane, theirs, BLOCK, BLOCK)
    shown = their_mean >= 0
    detailed = shown & (variance > _DETAIL**2)
    alike = detailed & (covariance > _ALIKE * np.sqrt(variance * their_variance))
    if np.count_nonzero(alike) < 3:
        return None
    gain = np.median(np.sqrt(variance[alike] / their_variance[alike]))
    spread, their_spread = np.sqrt(variance + _NOISE**2), np.sqrt(gain**2 * their_variance + _NOISE**2)
    likeness = (gain * covariance + _NOISE**2) / (spread * their_spread)
    same, drawn = detailed & (likeness > _SAME), _drawn(overlay, mean.shape)

    shift = mean - gain * their_mean
    is_other_ground = np.abs(shift - np.median(shift[alike])) > 20 + 1.5 * spread
    covered = shown & (likeness < _ALIKE) & (is_other_ground | (their_spread > 2.5 * spread + 10))
    contradicted = detailed & drawn & (spread > _INK) & (likeness < _ALIKE) & ~_grown(covered)
    counted = detailed, same, detailed & (likeness > _RELATED), detailed & ~drawn, same & ~drawn, contradicted
    blocks, same_count, related, pictured, same_pictured, against = (int(mask.sum()) for mask in counted)
    places = applied(overlay.to_ours, 1 + BLOCK * (np.argwhere(same)[:, ::-1] + 0.5))
    return Agreement(blocks, same_count, related, pictured, same_pictured, against, places)


def paper_of(image: Image.Image) -> int | None:
    """The lightness of a picture's plain ground, if much of it is that."""
    counts = np.convolve(image.histogram()[:256], np.ones(2 * _PAPER_NOISE + 1), "same")
    return int(counts.argmax()) if counts.max() > _PAPER_SHARE * image.width * image.height else None


def _drawn(overlay: Overlay, shape: tuple[int, ...]) -> np.ndarray:
    """The blocks that hold or touch some of the plain ground, or a plain panel on it."""
    if (paper := paper_of(overlay.ours)) is None:
        return np.zeros(shape, bool)
    is_paper = (np.abs(plane_of(overlay.ours) - paper) <= 3 * _PAPER_NOISE).astype(np.float32)
    halves = block_moments(overlay.plane, overlay.plane, BLOCK // 2, BLOCK // 2)[VARIANCE]
    flat = (halves[: 2 * shape[0], : 2 * shape[1]] < _FLAT**2).reshape(shape[0], 2, shape[1], 2).any(axis=(1, 3))
    return (block_moments(is_paper, is_paper, BLOCK, BLOCK)[MEAN] > 0.1) | _grown(flat)


def _grown(mask: np.ndarray) -> np.ndarray:
    padded = np.pad(mask, 1)
    rows = padded[:-2] | padded[1:-1] | padded[2:]
    return rows[:, :-2] | rows[:, 1:-1] | rows[:, 2:]


def ends_at_its_rim(overlay: Overlay) -> bool:
    """Whether the query has an edge where the photo ends, as a print has. In another shot, the scene goes on."""
    margin, verdicts = 5, []
    around = overlay.warped(margin=margin)
    for side in (around, around[::-1], around.T, around.T[::-1]) if min(around.shape) > 4 * margin else ():
        outside, inside, deeper = lines = side[[margin - 3, margin + 2, margin + 7], margin:-margin]
        if (shown := lines.min(axis=0) >= 0).mean() > 0.3:
            verdicts.append(np.abs(outside - inside)[shown].mean() > 1.6 * np.abs(inside - deeper)[shown].mean() + 2)
    return 2 * sum(verdicts) >= max(len(verdicts), 3)
