"""Everything that is measured on a picture, before the fitted projection."""

import numpy as np

from cbir_faiss.kernels import copy_into, kernel
from cbir_faiss.methods.color_texture import colors, patches, patterns
from cbir_faiss.methods.color_texture.pyramid import SCALES, pyramid

# Lightness at a faint and a clear step, then the two colour planes.
_PATTERN_PLANES = ((0, 3 / 256), (0, 14 / 256), (1, 2 / 256), (2, 2 / 256))
_LAYOUT_SCALES = 2


def measure(packed: np.ndarray, units: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted features, and the whole picture's soft colour histogram at unit length."""
    return _measure(packed, units, words, patterns.CLASSES)


@kernel
def _measure(
    packed: np.ndarray, units: np.ndarray, words: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    histograms = colors.soft_histograms(packed)
    whole = _powered(histograms[0] + histograms[1], 0.35, 1.0)
    lbp = np.empty((SCALES, len(_PATTERN_PLANES), patterns.BINS), np.float32)
    pooled = np.zeros((len(words), patches.STATISTICS + 1), np.float32)
    layouts = np.empty((_LAYOUT_SCALES, 2 * patches.REGIONS * (patches.STATISTICS - 1)), np.float32)
    for scale, planes in enumerate(pyramid(packed)):
        for number, (channel, threshold) in enumerate(_PATTERN_PLANES):
            counts = patterns.pattern_histogram(planes[channel], threshold, classes)
            copy_into(lbp[scale, number], _powered(counts, 0.5, 0.48))
        statistics, weights = patches.patch_statistics(planes)
        patches.add_residuals(pooled, statistics, weights, units, words)
        if scale < _LAYOUT_SCALES:
            copy_into(layouts[scale], patches.layout(statistics, weights, units).ravel())

    # Each word's residual keeps its direction, and only a little of how common the word is.
    residuals = np.empty((len(words), patches.STATISTICS), np.float32)
    for word in range(len(words)):
        copy_into(residuals[word], _powered(pooled[word, :-1].copy(), 0.6, pooled[word, -1] ** 0.2))
    blocks = (
        _powered(histograms[0], 0.35, 0.6),
        _powered(histograms[1], 0.35, 0.6),
        lbp.ravel(),
        _powered(residuals.ravel(), 1.0, 1.0),
        _powered(pooled[:, -1].copy(), 0.4, 0.7),
        layouts.ravel() * np.float32(0.08),
    )
    return np.concatenate(blocks), whole


@kernel
def _powered(values: np.ndarray, power: float, length: float) -> np.ndarray:
    """Signed powers, scaled to a length. They keep a large flat area from drowning out the rest."""
    powered = np.zeros(len(values), np.float32)
    total = np.float32(1e-20)
    for index in range(len(values)):
        if values[index]:
            powered[index] = np.copysign(abs(values[index]) ** np.float32(power), values[index])
            total += powered[index] ** 2
    return powered * np.float32(length / np.sqrt(total))
