"""Everything that is measured on a picture, before the fitted projection."""

import numpy as np

from cbir_faiss.kernels import kernel
from cbir_faiss.methods.color_texture import colors, patches, patterns
from cbir_faiss.methods.color_texture.pyramid import SCALES, halved, opponents

# Lightness at a faint and a clear step, then the two colour planes.
_PATTERN_PLANES = ((0, 3 / 256), (0, 14 / 256), (1, 2 / 256), (2, 2 / 256))
_LAYOUT_SCALES = 2
# The features are two colour histograms, the patterns, the words' residuals, the words' shares, and the layouts.
_PATTERNS_AT = 2 * colors.BINS
_WORDS_AT = _PATTERNS_AT + SCALES * len(_PATTERN_PLANES) * patterns.BINS


def measure(packed: np.ndarray, units: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted features, and the whole picture's soft colour histogram at unit length."""
    return _measure(packed, units, words, patterns.CLASSES)


@kernel
def _measure(
    packed: np.ndarray, units: np.ndarray, words: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Written as loops, since numba is slow to compile expressions on arrays."""
    histograms, whole = colors.soft_histograms(packed), np.empty(colors.BINS, np.float32)
    features = np.empty(_WORDS_AT + len(words) * (patches.STATISTICS + 1) + _LAYOUT_SCALES * patches.LAYOUT, np.float32)
    shares_at = _WORDS_AT + len(words) * patches.STATISTICS
    layouts_at = shares_at + len(words)
    for color in range(colors.BINS):
        whole[color] = histograms[0, color] + histograms[1, color]
    _power(whole, whole, 0.35, 1.0)
    for region in range(2):
        _power(features[region * colors.BINS :], histograms[region], 0.35, 0.6)

    pooled, planes = np.zeros((len(words), patches.STATISTICS + 1), np.float32), opponents(packed)
    for scale in range(SCALES):
        planes = halved(planes) if scale else planes
        for number, (channel, threshold) in enumerate(_PATTERN_PLANES):
            place = _PATTERNS_AT + (scale * len(_PATTERN_PLANES) + number) * patterns.BINS
            _power(features[place:], patterns.pattern_histogram(planes[channel], threshold, classes), 0.5, 0.48)
        statistics, weights = patches.patch_statistics(planes)
        patches.add_residuals(pooled, statistics, weights, units, words)
        if scale < _LAYOUT_SCALES:
            patches.put_layout(features[layouts_at + scale * patches.LAYOUT :], statistics, weights, units)

    # Each word's residual keeps its direction, and only a little of how common the word is.
    residuals, shares = features[_WORDS_AT:shares_at], features[shares_at:layouts_at]
    for word in range(len(words)):
        shares[word] = pooled[word, -1]
        _power(residuals[word * patches.STATISTICS :], pooled[word][:-1], 0.6, shares[word] ** 0.2)
    _power(residuals, residuals, 1.0, 1.0)
    _power(shares, shares, 0.4, 0.7)
    for place in range(layouts_at, len(features)):
        features[place] *= np.float32(0.08)
    return features, whole


@kernel
def _power(target: np.ndarray, values: np.ndarray, power: float, length: float) -> None:
    """Begins `target` with signed powers, scaled to a length. They keep a large flat area from drowning the rest."""
    total = np.float32(1e-20)
    for index in range(len(values)):
        value = values[index]
        target[index] = np.copysign(abs(value) ** np.float32(power), value) if value else np.float32(0)
        total += target[index] * target[index]
    factor = np.float32(length / np.sqrt(total))
    for index in range(len(values)):
        target[index] *= factor
