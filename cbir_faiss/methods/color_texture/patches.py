"""Small patches' colour and gradient statistics, pooled as residuals from a codebook (VLAD; Jégou et al., 2010)."""

import numpy as np

from cbir_faiss.kernels import inner_kernel
from cbir_faiss.methods.color_texture.pyramid import center_weights

STATISTICS = 14
"""Mean and spread of three channels; gradient strength, direction and sharpness; height in the picture."""
REGIONS = 4
LAYOUT = 2 * REGIONS * (STATISTICS - 1)
_SUMS = 14
_CELL = 2
_PATCH = 3
"""A patch is 3×3 cells of 2×2 pixels."""


@inner_kernel
def patch_statistics(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(STATISTICS, patches) values, none of which a mirror changes, and each patch's weight."""
    f32 = np.float32
    rows, columns = max(0, (planes.shape[1] - 2) // _CELL), max(0, (planes.shape[2] - 2) // _CELL)
    cells = _cell_sums(planes, rows, columns)
    height, width = max(0, rows - _PATCH + 1), max(0, columns - _PATCH + 1)
    down, across = center_weights(height), center_weights(width)
    statistics, weights = np.empty((STATISTICS, height, width), f32), np.empty((height, width), f32)
    tall, means = np.empty(columns, f32), np.empty((_SUMS, width), f32)
    for y in range(height):
        for kind in range(_SUMS):
            for x in range(columns):
                tall[x] = cells[kind, y, x] + cells[kind, y + 1, x] + cells[kind, y + 2, x]
            for x in range(width):
                means[kind, x] = (tall[x] + tall[x + 1] + tall[x + 2]) * f32(1 / (_CELL * _PATCH) ** 2)
        for channel in range(3):
            for x in range(width):
                mean = means[channel, x]
                statistics[channel, y, x] = mean / np.sqrt(abs(mean) + f32(0.04)) if channel else mean
                statistics[3 + channel, y, x] = np.sqrt(
                    np.sqrt(max(means[3 + channel, x] - mean * mean, f32(0)) + f32(2e-5))
                )
        for x in range(width):
            statistics[6, y, x] = np.sqrt(means[6, x] + means[7, x])
        for x in range(width):
            statistics[7, y, x] = (means[6, x] - means[7, x]) / (means[6, x] + means[7, x] + f32(0.02))
        for x in range(width):
            statistics[8, y, x] = abs(means[8, x] - means[9, x]) / (means[8, x] + means[9, x] + f32(0.03))
        for kind in range(10, 13):
            for x in range(width):
                statistics[kind - 1, y, x] = means[kind, x] / (means[6, x] + means[7, x] + f32(0.02))
        for x in range(width):
            statistics[12, y, x] = np.sqrt(means[13, x]) / (means[6, x] + means[7, x] + f32(0.02))
        for x in range(width):
            statistics[13, y, x] = (y + f32(0.5)) / height
            weights[y, x] = down[y] * across[x]
    return statistics.reshape(STATISTICS, height * width), weights.reshape(height * width)


@inner_kernel
def _cell_sums(planes: np.ndarray, rows: int, columns: int) -> np.ndarray:
    f32 = np.float32
    width = _CELL * columns
    cells = np.zeros((_SUMS, rows, columns), f32)
    terms = np.empty((_SUMS, width), f32)
    for y in range(_CELL * rows):
        for channel in range(3):
            for x in range(width):
                terms[channel, x] = planes[channel, y + 1, x + 1]
                terms[3 + channel, x] = planes[channel, y + 1, x + 1] ** 2
        above, level, below = planes[0, y], planes[0, y + 1], planes[0, y + 2]
        for x in range(width):
            terms[6, x] = abs(level[x + 2] - level[x])
            terms[7, x] = abs(below[x + 1] - above[x + 1])
        for x in range(width):
            terms[8, x] = abs(below[x + 2] - above[x])
            terms[9, x] = abs(below[x] - above[x + 2])
        for x in range(width):
            peak = f32(4) * level[x + 1] - level[x] - level[x + 2] - above[x + 1] - below[x + 1]
            terms[10, x] = abs(peak)
            terms[11, x] = below[x + 1] - above[x + 1]
        for x in range(width):
            terms[12, x] = abs(above[x] - above[x + 2] - below[x] + below[x + 2])
            terms[13, x] = terms[6, x] ** 2 + terms[7, x] ** 2
        for kind in range(_SUMS):
            for x in range(columns):
                cells[kind, y // _CELL, x] += terms[kind, 2 * x] + terms[kind, 2 * x + 1]
    return cells


@inner_kernel
def add_residuals(
    pooled: np.ndarray, statistics: np.ndarray, weights: np.ndarray, units: np.ndarray, words: np.ndarray
) -> None:
    """Add each patch to its nearest word's row of `pooled`: its residual, then its share of the weight."""
    f32 = np.float32
    count, total = len(weights), f32(0)
    best, nearest, direction = np.empty(count, f32), np.empty(count, np.uint32), np.empty(STATISTICS, f32)
    for patch in range(count):
        best[patch], nearest[patch] = f32(-3e38), 0
        total += weights[patch]
    for word in range(len(words)):
        half_norm = f32(0)
        for kind in range(STATISTICS):
            direction[kind] = words[word, kind] * units[kind]
            half_norm += f32(0.5) * words[word, kind] * words[word, kind]
        for patch in range(count):
            score = -half_norm
            for kind in range(STATISTICS):
                score += direction[kind] * statistics[kind, patch]
            nearest[patch] = np.uint32(word) if score > best[patch] else nearest[patch]
            best[patch] = max(score, best[patch])
    for patch in range(count):
        home, share = nearest[patch], weights[patch] / total
        for kind in range(STATISTICS):
            pooled[home, kind] += share * (statistics[kind, patch] * units[kind] - words[home, kind])
        pooled[home, STATISTICS] += share


@inner_kernel
def put_layout(target: np.ndarray, statistics: np.ndarray, weights: np.ndarray, units: np.ndarray) -> None:
    """Begins `target` with each statistic's mean, and then its spread, at the top, bottom, centre and rim."""
    f32 = np.float32
    count = len(weights)
    members = np.empty((REGIONS, count), f32)
    for patch in range(count):
        depth = f32(2) * statistics[STATISTICS - 1, patch] - f32(1)
        members[0, patch], members[1, patch] = min(depth, f32(0)) ** 2, max(depth, f32(0)) ** 2
        members[2, patch], members[3, patch] = weights[patch] ** 3, (f32(1) - weights[patch]) ** 3
    for region in range(REGIONS):
        total = f32(1e-9)
        for patch in range(count):
            total += members[region, patch]
        for kind in range(STATISTICS - 1):
            mean = spread = f32(0)
            for patch in range(count):
                mean += members[region, patch] * statistics[kind, patch]
            mean /= total
            for patch in range(count):
                spread += members[region, patch] * (statistics[kind, patch] - mean) ** 2
            place = region * (STATISTICS - 1) + kind
            target[place], target[LAYOUT // 2 + place] = mean * units[kind], np.sqrt(spread / total) * units[kind]
