"""Whether two aligned pictures show the same and nothing else.

A whole-picture score cannot tell: pages of text, screenshots and objects on white agree almost everywhere. So once
the two share one tone curve, every small block must agree.
"""

import math

import numpy as np

from cbir_faiss.kernels import kernel
from cbir_faiss.matching.alignment import MEAN, THEIR_MEAN, VARIANCE, Overlay, block_moments
from cbir_faiss.matching.geometry import applied
from cbir_faiss.matching.planes import plane_of

_BLOCK, _STRIDE = 6, 4
_TONES, _SAMPLES = 16, 80_000
_SIGNATURE, _SIGNATURE_CELLS = 256, 500
_PLAIN_TOLERANCE, _EVEN = 4.0, 3.0


def difference(overlay: Overlay) -> float:
    """For YCbCr pictures: their worst disagreement, where 1 is the most that copies show."""
    ours, theirs = overlay.plane, overlay.warped()
    a, b = _samples(ours, theirs)
    if len(a) < _BLOCK**2:
        return np.inf
    contrast = a.std()
    gain, brighter = np.sqrt((contrast**2 + 1) / (b.var() + 1)), a.mean() - b.mean()
    worst = max(abs(np.log(gain)) / 0.7, abs(brighter) / (4 + min(2.5 * contrast, 70)))
    # Brightening clips, so only the darker picture predicts the other.
    if brighter > 0:
        moments = block_moments(ours, _toned(theirs, b, a, gain), _BLOCK, _STRIDE)
    else:
        moments = block_moments(_toned(ours, a, b, 1 / gain), theirs, _BLOCK, _STRIDE)
    mean, their_mean, variance, their_variance, covariance = moments[:, moments[THEIR_MEAN] >= 0]
    # Clipping of single channels shifts a block's level, but leaves its pattern.
    pattern = np.sqrt(np.abs(variance + their_variance - 2 * covariance) + 0.1 * (mean - their_mean) ** 2)
    # Resampling and compression leave more error where there is more contrast, so each block allows for its own.
    allowed = 7.3 + 0.16 * abs(brighter) + 0.34 * np.sqrt(variance if brighter > 0 else their_variance)
    # Even areas have no such excuse, and a faint shape shows only in their levels.
    levels = np.abs(mean - their_mean)[np.maximum(variance, their_variance) < _EVEN**2]
    worst = max(worst, (pattern / allowed).max(initial=0), levels.max(initial=0) / (9 + 1.1 * abs(brighter)))
    return float(worst if worst > 1 else max(worst, _worst_tint(overlay, theirs)))


def _samples(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    step = 1 + int(math.sqrt(ours.size / _SAMPLES))
    shown = theirs[::step, ::step] >= 0
    return ours[::step, ::step][shown], theirs[::step, ::step][shown]


def _worst_tint(overlay: Overlay, their_light: np.ndarray) -> float:
    """Colour is stored coarsely, so it is compared over larger blocks."""
    side = min(2 * _BLOCK, min(their_light.shape) - 2)
    light = block_moments(overlay.plane, their_light, side, side)
    if not (shown := light[THEIR_MEAN] >= 0).any():
        return np.inf
    brighter = np.abs(light[MEAN] - light[THEIR_MEAN])[shown]
    # A picture without detail is all tone, so its tones must agree as they are.
    is_plain = np.count_nonzero(light[VARIANCE][shown] > 4**2) < 0.02 * len(brighter)
    worst = np.percentile(brighter, 95) / _PLAIN_TOLERANCE if is_plain else 0
    clipping = 0.4 * brighter + 0.25 * brighter.mean()  # a channel that clips changes the hue, and not the lightness
    for channel in (1, 2):
        ours, theirs = (plane_of(image.getchannel(channel)) for image in (overlay.ours, overlay.theirs))
        a, b = block_moments(ours, overlay.warped(theirs), side, side)[: THEIR_MEAN + 1, shown] - 128
        errors = np.abs(a - b)
        worst = max(worst, (errors / (10 + 0.25 * np.maximum(np.abs(a), np.abs(b)) + clipping)).max())
        if is_plain:
            worst = max(worst, np.percentile(errors, 80) / _PLAIN_TOLERANCE)
    return worst


@kernel
def _toned(plane: np.ndarray, levels: np.ndarray, goals: np.ndarray, gain: float) -> np.ndarray:
    """`plane` under the smooth tone curve that brings its sampled `levels` nearest to `goals`."""
    step = np.float32(256 / _TONES)
    curve = (np.arange(_TONES + 2) * step - levels.mean()) * gain + goals.mean()
    for _ in range(2):
        sums, weights = np.zeros(_TONES + 2), np.full(_TONES + 2, 4.0)
        for index in range(len(levels)):
            knot = int(levels[index] / step)
            rest = levels[index] / step - knot
            error = goals[index] - curve[knot] - rest * (curve[knot + 1] - curve[knot])
            sums[knot], weights[knot] = sums[knot] + (1 - rest) * error, weights[knot] + 1 - rest
            sums[knot + 1], weights[knot + 1] = sums[knot + 1] + rest * error, weights[knot + 1] + rest
        for knot in range(len(curve)):
            curve[knot] += min(max(sums[knot] / weights[knot], -20), 20)
    result, knots = np.empty_like(plane), curve.astype(np.float32)
    for y in range(len(plane)):
        for x in range(plane.shape[1]):
            place = max(plane[y, x], np.float32(0)) * np.float32(_TONES / 256)
            low, high = knots[np.uint64(np.int32(place))], knots[np.uint64(np.int32(place) + 1)]
            level = max(low + (place - np.floor(place)) * (high - low), np.float32(0))
            result[y, x] = level if plane[y, x] >= 0 else plane[y, x]
    return result


def signature(overlay: Overlay, size: tuple[int, int]) -> np.ndarray:
    """Where and how their picture differs most from ours, of that `size`. Two copies of theirs get about the same."""
    ours, theirs = overlay.plane, overlay.warped()
    a, b = _samples(ours, theirs)
    if not len(a):
        return np.zeros(_SIGNATURE, np.float32)
    errors = _toned(theirs, b, a, np.sqrt((a.var() + 1) / (b.var() + 1)))
    errors -= ours
    errors[theirs < 0] = 0
    sizes = np.abs(errors := errors[2:-2, 2:-2])
    y, x = np.divmod(np.flatnonzero(sizes > 0.4 * sizes.max(initial=0)), sizes.shape[1])
    cells = (applied(overlay.to_ours, np.column_stack([x, y]) + 2.5) * _SIGNATURE_CELLS / max(size)).astype(np.int64)
    # Few cells differ, so they can share places without hiding each other.
    mixed = (cells @ [0x9E3779B1, 0x85EBCA77]) ** 2 >> 24
    return np.bincount(mixed % _SIGNATURE, errors[y, x] * np.where(mixed & _SIGNATURE, 1, -1), _SIGNATURE).astype(
        np.float32
    )
