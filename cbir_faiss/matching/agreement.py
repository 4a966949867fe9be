"""How much of a photo a query shows, block by block, where other things may cover it and its tones may differ."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from cbir_faiss.matching.alignment import BLOCK, MEAN, VARIANCE, Overlay, block_moments
from cbir_faiss.matching.geometry import applied
from cbir_faiss.matching.planes import blurred, plane_of

_DETAIL, _CLEAR_DETAIL, _MARKED_DETAIL = 3.0, 5.0, 10.0
_INK = 8.0
_NOISE = 1.5
_EXACT, _SAME, _ALIKE, _RELATED = 0.993, 0.88, 0.7, 0.55
_PAPER_NOISE, _PAPER_SHARE = 4, 0.35
_FLAT = 0.6


class Agreement(NamedTuple):
    """Masks over the photo's blocks. All but `shown` hold only blocks that have detail."""

    shown: np.ndarray
    detailed: np.ndarray
    same: np.ndarray
    strong: np.ndarray
    """Those of `same` with the more contrast."""
    exact: np.ndarray
    """Those of `strong` that agree as only one exposure does."""
    related: np.ndarray
    """At least alike. What is not may be covered."""
    pictured: np.ndarray
    """Neither lettering nor a frame or an outline on a plain ground."""
    missing: np.ndarray
    """Marked detail that the query does not have there."""
    unexplained: np.ndarray
    """Different, though nothing seems to cover it."""
    misprinted: np.ndarray
    """Lettering that differs even slightly, though nothing seems to cover it."""

    def boxed(self) -> Agreement:
        """Only the rectangle that holds what is the same."""
        (top, left), (bottom, right) = np.quantile(np.argwhere(self.same), [0.01, 0.99], axis=0).round().astype(int)
        box = np.zeros_like(self.same)
        box[top : bottom + 1, left : right + 1] = True
        return Agreement(*(mask & box for mask in self))

    def places(self, overlay: Overlay) -> np.ndarray:
        """Of the blocks that are the same, in the photo's pixels."""
        return applied(overlay.to_ours, 1 + BLOCK * (np.argwhere(self.same)[:, ::-1] + 0.5))


def agreement(overlay: Overlay, blur: float = 0) -> Agreement | None:
    """None if nothing is alike. `blur` softens the photo, for a query that is out of focus."""
    ours = blurred(overlay.plane, blur) if blur else overlay.plane
    mean, their_mean, variance, their_variance, covariance = block_moments(ours, overlay.warped(), BLOCK, BLOCK)
    shown = their_mean >= 0
    detailed = shown & (variance > _DETAIL**2)
    alike = detailed & (covariance > _ALIKE * np.sqrt(variance * their_variance))
    if np.count_nonzero(alike) < 3:
        return None
    gain = np.median(np.sqrt(variance[alike] / their_variance[alike]))
    spread, their_spread = np.sqrt(variance + _NOISE**2), np.sqrt(gain**2 * their_variance + _NOISE**2)
    likeness = (gain * covariance + _NOISE**2) / (spread * their_spread)
    same, related, drawn = detailed & (likeness > _SAME), detailed & (likeness > _RELATED), _drawn(overlay, mean.shape)

    shift = mean - gain * their_mean
    is_other_ground = np.abs(shift - np.median(shift[alike])) > 20 + 1.5 * spread
    bare = detailed & ~_grown(shown & (likeness < _ALIKE) & (is_other_ground | (their_spread > 2.5 * spread + 10)))
    # One changed figure alters a block only a little, so it is measured against how well the others agree.
    inked, unlike = bare & drawn & (spread > _INK), 1 - likeness
    usual, ink = np.quantile([unlike[inked], spread[inked]], 0.75, axis=1) if inked.any() else (0, 1)
    misprinted = inked & (unlike * np.minimum(spread / ink, 1) > np.clip(10 * usual, 0.03, 1 - _ALIKE))
    unexplained = bare & (variance > _CLEAR_DETAIL**2) & (likeness < _ALIKE)
    strong = same & (variance >= (np.median(variance[same]) if same.any() else 0))
    exact, missing = strong & (likeness > _EXACT), detailed & ~related & (spread > _MARKED_DETAIL)
    return Agreement(shown, detailed, same, strong, exact, related, detailed & ~drawn, missing, unexplained, misprinted)


def paper_of(image: Image.Image) -> int | None:
    """The lightness of a picture's plain ground, if much of it is that."""
    counts = np.convolve(image.histogram()[:256], np.ones(2 * _PAPER_NOISE + 1), "same")
    return int(counts.argmax()) if counts.max() > _PAPER_SHARE * image.width * image.height else None


def _drawn(overlay: Overlay, shape: tuple[int, ...]) -> np.ndarray:
    """The blocks that touch a plain panel, or hold some of the plain ground."""
    halves = block_moments(overlay.plane, overlay.plane, BLOCK // 2, BLOCK // 2)[VARIANCE]
    flat = (halves[: 2 * shape[0], : 2 * shape[1]] < _FLAT**2).reshape(shape[0], 2, shape[1], 2).any(axis=(1, 3))
    if (paper := paper_of(overlay.ours)) is None:
        return _grown(flat)
    is_paper = (np.abs(plane_of(overlay.ours) - paper) <= 3 * _PAPER_NOISE).astype(np.float32)
    return _grown(flat) | (block_moments(is_paper, is_paper, BLOCK, BLOCK)[MEAN] > 0.1)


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
