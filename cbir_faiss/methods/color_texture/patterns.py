"""Local binary patterns (Ojala, Pietikäinen and Mäenpää, 2002), with a pattern and its mirror image as one."""

import numpy as np

from cbir_faiss.kernels import inner_kernel
from cbir_faiss.methods.color_texture.pyramid import center_weights


def _classes() -> np.ndarray:
    """Each code's bin: one per uniform pattern up to mirroring, and the others by their number of changes."""
    keys = []
    for code in range(256):
        bits = [code >> place & 1 for place in range(8)]
        changes = sum(bits[place] != bits[place - 1] for place in range(8))
        mirrored = sum(bits[-place] << place for place in range(8))
        keys.append(min(code, mirrored) if changes <= 2 else 256 + changes)
    return np.unique(keys, return_inverse=True)[1]


CLASSES = _classes()
BINS = int(CLASSES.max()) + 1


@inner_kernel
def pattern_histogram(plane: np.ndarray, threshold: float, classes: np.ndarray) -> np.ndarray:
    """Centre-weighted counts of which neighbours exceed a pixel by more than `threshold`."""
    height, width = plane.shape
    down, across = center_weights(height), center_weights(width)
    counts = np.zeros(256, np.float32)
    codes = np.empty(max(0, width - 2), np.uint32)
    for y in range(height - 2):
        above, level, below = plane[y], plane[y + 1], plane[y + 2]
        for x in range(len(codes)):
            limit = level[x + 1] + np.float32(threshold)
            codes[x] = (  # clockwise from the top, so that a mirror reverses the bits
                (above[x + 1] > limit)
                | (above[x + 2] > limit) << 1
                | (level[x + 2] > limit) << 2
                | (below[x + 2] > limit) << 3
                | (below[x + 1] > limit) << 4
                | (below[x] > limit) << 5
                | (level[x] > limit) << 6
                | (above[x] > limit) << 7
            )
        for x in range(len(codes)):
            counts[codes[x]] += down[y + 1] * across[x + 1]
    histogram = np.zeros(BINS, np.float32)
    for code in range(256):
        histogram[classes[code]] += counts[code]
    return histogram
