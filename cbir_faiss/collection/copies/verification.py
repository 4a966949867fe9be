"""Decides on two aligned thumbnails whether they show one picture.

A whole-picture score cannot: pages of text, screenshots and objects on white agree almost everywhere. So once
the two share one tone curve, every small block must agree.
"""

import numpy as np
from PIL import Image

from cbir_faiss.collection.copies.alignment import LEAST_OVERLAP, correlation, overlaid, refine, smoothed, turned
from cbir_faiss.kernels import kernel

_BLOCK = 6
_TONES = 16
_LEAST_SIDE = 8
_PAPER_TOLERANCE = 0.7  # two forms may differ in one word, and have no grain to allow for


def is_copy(first: Image.Image, second: Image.Image, turn: int, placement: np.ndarray, on_paper: bool) -> bool:
    """`on_paper` says that both have plain margins."""
    # Both are brought to the sharpness of the coarser one.
    sides, scales = np.array(second.size[:: -1 if turn & 4 else 1]), placement[2:4]
    ours = np.minimum(first.size, sides * scales)
    theirs = (ours / scales)[:: -1 if turn & 4 else 1]
    a, b = (
        np.asarray(image.resize(_near(size, image.size), Image.Resampling.BICUBIC))
        for image, size in ((first, ours), (second, theirs))
    )
    return _mismatch(a, b, turn, placement) < (_PAPER_TOLERANCE if on_paper else 1)


def _near(wanted: np.ndarray, present: tuple[int, int]) -> tuple[int, int]:
    width, height = (
        max(_LEAST_SIDE, has if side > 0.85 * has else round(side)) for side, has in zip(wanted, present, strict=True)
    )
    return width, height


@kernel
def _mismatch(first: np.ndarray, second: np.ndarray, turn: int, placement: np.ndarray) -> float:
    """The worst disagreement, where 1 is the most that copies show."""
    ours, theirs = smoothed(turned(first[:, :, 0], 0), 1), smoothed(turned(second[:, :, 0], turn), 1)
    if min(min(ours.shape), min(theirs.shape)) >= 64:
        ours_half, theirs_half = smoothed(ours, 2), smoothed(theirs, 2)
        refine(smoothed(ours_half, 2), smoothed(theirs_half, 2), placement, 3)
        if refine(ours_half, theirs_half, placement, 3) < 0.9:
            return 9.0
    if refine(ours, theirs, placement, 5) < 0.9:
        return 9.0
    a, b, _, _ = overlaid(ours, theirs, placement)
    shown = (a.shape[0] + 1) * (a.shape[1] + 1) / ours.size
    if min(shown, shown * placement[2] * placement[3]) < LEAST_OVERLAP:
        return 9.0
    gain, contrast, brighter = correlation(a, b)[1], a.std(), a.mean() - b.mean()
    # A picture with little detail is all tone, so its tone must agree.
    worst = max(abs(np.log(gain)) / 0.7, abs(brighter) / (4 + min(2.5 * contrast, 70)))
    # Brightening clips, so only the darker picture predicts the other.
    worst = max(worst, _worst_block(_toned(b, a), a) if brighter > 0 else _worst_block(_toned(a, b), b))
    for channel in range(1, 3 if worst < 1 else 1):
        tint, other, _, _ = overlaid(turned(first[:, :, channel], 0), turned(second[:, :, channel], turn), placement)
        worst = max(worst, _worst_tint(tint, other, a, b))
    return worst


@kernel
def _toned(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """`source` under the smooth tone curve that brings it nearest to `target`."""
    f32 = np.float32
    _, gain, offset = correlation(target, source)
    levels, goals = source.ravel(), target.ravel()
    result = levels * f32(gain) + f32(offset)
    for _ in range(2):
        sums, weights = np.zeros(_TONES + 2, f32), np.full(_TONES + 2, f32(4))
        for index in range(0, len(levels), 3):
            place = levels[index] * f32(_TONES / 256)
            knot, rest = np.uint64(np.int32(place)), place - np.floor(place)
            for side, weight in ((knot, f32(1) - rest), (knot + np.uint64(1), rest)):
                sums[side] += weight * (goals[index] - result[index])
                weights[side] += weight
        sums = np.minimum(np.maximum(sums / weights, f32(-20)), f32(20))
        for index in range(len(levels)):
            place = levels[index] * f32(_TONES / 256)
            knot, rest = np.uint64(np.int32(place)), place - np.floor(place)
            result[index] += sums[knot] + rest * (sums[knot + np.uint64(1)] - sums[knot])
    return result.reshape(source.shape)


@kernel
def _worst_block(a: np.ndarray, b: np.ndarray) -> float:
    """Resampling and compression leave more error where there is more contrast, so each block allows for its own."""
    worst = 0.0
    for top in range(1, a.shape[0] - _BLOCK, _BLOCK - 2):
        for left in range(1, a.shape[1] - _BLOCK, _BLOCK - 2):
            total = squares = error = drift = np.float32(0)
            for y in range(np.uint64(top), np.uint64(top + _BLOCK)):
                for x in range(np.uint64(left), np.uint64(left + _BLOCK)):
                    level, difference = b[y, x], a[y, x] - b[y, x]
                    total, squares, error, drift = (
                        total + level,
                        squares + level * level,
                        error + difference**2,
                        drift + difference,
                    )
            contrast = np.sqrt(abs(squares / _BLOCK**2 - (total / _BLOCK**2) ** 2))
            # Clipping of single channels shifts a block's level, but leaves its pattern.
            pattern = np.sqrt(error / _BLOCK**2 - 0.9 * (drift / _BLOCK**2) ** 2)
            worst = max(worst, pattern / (7.3 + 0.34 * contrast))
    return worst


@kernel
def _worst_tint(ours: np.ndarray, theirs: np.ndarray, our_light: np.ndarray, their_light: np.ndarray) -> float:
    """Colour is stored coarsely, so it is compared over larger blocks."""
    side, worst = min(2 * _BLOCK, min(ours.shape)), 0.0
    for top in range(0, ours.shape[0] - side + 1, side):
        for left in range(0, ours.shape[1] - side + 1, side):
            a = b = light = np.float32(0)
            for y in range(np.uint64(top), np.uint64(top + side)):
                for x in range(np.uint64(left), np.uint64(left + side)):
                    a, b, light = (a + ours[y, x], b + theirs[y, x], light + our_light[y, x] - their_light[y, x])
            a, b = a / side**2 - 128, b / side**2 - 128
            worst = max(worst, float(abs(a - b) / (10 + 0.25 * max(abs(a), abs(b)) + 0.4 * abs(light) / side**2)))
    return worst
