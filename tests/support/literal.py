"""The methods and metrics written as their definitions read: slow, and sharing no code with the package."""

import numpy as np

LEVELS = (21, 3, 3)


def color_bins(pixels, levels=LEVELS):
    hues, saturations, values = levels
    r, g, b = np.moveaxis(pixels.astype(np.int64), -1, 0)
    high = np.maximum(np.maximum(r, g), b)
    chroma = high - np.minimum(np.minimum(r, g), b)
    full = np.maximum(6 * chroma, 1)
    turn = np.where(high == r, (g - b) % full, np.where(high == g, b - r + 2 * chroma, r - g + 4 * chroma))
    saturation = np.minimum(saturations * chroma // np.maximum(high, 1), saturations - 1)
    return (hues * turn // full * saturations + saturation) * values + values * high // 256


def histogram(pixels, levels=LEVELS):
    bins = color_bins(pixels, levels)
    return np.bincount(bins.ravel(), minlength=np.prod(levels)) / bins.size


def _positions(pixels, levels):
    bins = color_bins(pixels, levels)
    return {color: np.argwhere(bins == color) for color in np.unique(bins)}


def sch(pixels, levels=LEVELS):
    sigma = np.zeros(np.prod(levels))
    for color, points in _positions(pixels, levels).items():
        sigma[color] = np.sqrt(points.var(axis=0).sum() / pixels[..., 0].size)
    return np.concatenate([histogram(pixels, levels), sigma])


def geostat(pixels, levels=LEVELS):
    looseness = np.zeros(np.prod(levels))
    for color, points in _positions(pixels, levels).items():
        looseness[color] = 2 * np.pi * points.var(axis=0).sum() / len(points)
    return np.concatenate([histogram(pixels, levels), looseness])


def annular(pixels, levels=LEVELS, rings=4):
    counts = np.zeros((np.prod(levels), rings))
    for color, points in _positions(pixels, levels).items():
        squared = ((len(points) * points - points.sum(axis=0)) ** 2).sum(axis=1)
        ring = np.argmax([rings**2 * squared <= j**2 * squared.max() for j in range(1, rings + 1)], axis=0)
        counts[color] = np.bincount(ring, minlength=rings)
    return counts.ravel() / pixels[..., 0].size


def correlogram(pixels, distances=(1, 3, 5, 7)):
    colors = (pixels // 64).astype(int) @ [16, 4, 1]
    height, width = colors.shape
    shares = np.zeros((64, len(distances)))
    for column, d in enumerate(distances):
        padded = np.pad(colors, d, constant_values=-1)
        pairs, same = np.zeros(64), np.zeros(64)
        for dy in range(-d, d + 1):
            for dx in range(-d, d + 1):
                if max(abs(dy), abs(dx)) == d:
                    other = padded[d + dy : d + dy + height, d + dx : d + dx + width]
                    pairs += np.bincount(colors[other >= 0], minlength=64)
                    same += np.bincount(colors[other == colors], minlength=64)
        shares[:, column] = same / np.maximum(pairs, 1)
    return shares.ravel()


def _cooccurrences(bins, size):
    counts = np.zeros((size, size))
    np.add.at(counts, (bins[:, :-1], bins[:, 1:]), 1)
    np.add.at(counts, (bins[:-1], bins[1:]), 1)
    return counts + counts.T


def remsf(pixels, levels=LEVELS, steps=50, regions=3):
    bins, size = color_bins(pixels, levels), np.prod(levels)
    height, width = bins.shape
    if bins.size == 1:
        return np.tile(histogram(pixels, levels), 2)
    chain = np.eye(size)
    for j in range(1, regions + 1):
        top, left = height * (regions - j) // (2 * regions), width * (regions - j) // (2 * regions)
        region = bins[top : height - top, left : width - left]
        counts = _cooccurrences(region, size)
        counts[counts.sum(axis=1) == 0] = np.isin(np.arange(size), region)
        chain = chain @ (counts / counts.sum(axis=1, keepdims=True))
    power, total = np.eye(size)[np.unique(bins)], 0
    for _ in range(steps + 1):
        total, power = total + power, power @ chain
    diagonal = np.diag(_cooccurrences(bins, size))
    return np.concatenate([diagonal / max(diagonal.sum(), 1), total.mean(axis=0) / (steps + 1)])


def msf(pixels, levels=LEVELS, steps=50):
    return remsf(pixels, levels, steps, regions=1)


def _row_col(pixels, statistic):
    return np.array([statistic(pixels[..., c].astype(float), axis=axis).std() for c in range(3) for axis in (1, 0)])


METHODS = {
    "histogram": histogram,
    "annular": annular,
    "sch": sch,
    "geostat": geostat,
    "correlogram": correlogram,
    "msf": msf,
    "remsf": remsf,
    "row-col-mean": lambda pixels: _row_col(pixels, np.mean),
    "row-col-variance": lambda pixels: _row_col(pixels, np.var),
}


def _ratio(above, below, where_zero):
    return np.divide(above, below, out=np.full(below.shape, float(where_zero)), where=below > 0)


def _spatial(a, b):
    (h, s), (other_h, other_s) = np.split(a, 2), np.split(b, 2, axis=-1)
    ratio = _ratio(np.minimum(s, other_s), np.maximum(s, other_s), 1)
    return 1 / (0.1 + (np.minimum(h, other_h) * ratio).sum(axis=-1))


def _signature(a, rows):
    def similarity(one, other):
        one, other = one.reshape(4, -1), other.reshape(4, -1)
        squared = ((one[1:, :, None] - other[1:, None]) ** 2).sum(axis=0)
        return one[0] @ (1 + squared / 0.25**2) ** -2 @ other[0]

    return np.sqrt([abs(similarity(a, a) + similarity(b, b) - 2 * similarity(a, b)) for b in rows])


METRICS = {
    "signature": _signature,
    "cosine": lambda a, b: 1 - b @ a / np.linalg.norm(a) / np.linalg.norm(b, axis=-1),
    "intersection": lambda a, b: np.maximum(0, 1 - np.minimum(a, b).sum(axis=-1)),
    "euclidean": lambda a, b: np.sqrt(((a - b) ** 2).sum(axis=-1)),
    "chi-square": lambda a, b: _ratio((a - b) ** 2, a + b, 0).sum(axis=-1) / 2,
    "spatial": _spatial,
}


def distances(metric, query, rows):
    return METRICS[metric.name](np.asarray(query, float), np.asarray(rows, float))
