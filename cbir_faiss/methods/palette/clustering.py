"""A picture's main colours."""

import numpy as np

from cbir_faiss.kernels import kernel

_ROUNDS = 6


@kernel
def occupied_cells(packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean colour and share of each occupied cell of a 16×16×16 RGB grid. Flat colours come out exactly."""
    sums = np.zeros((4096, 2), np.int64)
    pixels = packed.ravel()
    for index in range(len(pixels)):
        word = np.int64(pixels[index])
        home = np.uint64((word >> 4 & 0xF) | (word >> 8 & 0xF0) | (word >> 12 & 0xF00))
        sums[home, 0] += 1 << 32 | word & 0xFF
        sums[home, 1] += (word & 0xFF00) << 24 | word >> 16 & 0xFF
    colors, shares, size = np.empty((4096, 3), np.uint8), np.empty(4096, np.float32), 0
    for cell in range(4096):
        count = sums[cell, 0] >> 32
        if count:
            for channel, total in enumerate(
                (sums[cell, 0] & 0xFFFFFFFF, sums[cell, 1] >> 32, sums[cell, 1] & 0xFFFFFFFF)
            ):
                colors[size, channel] = np.uint8(total / count + 0.5)
            shares[size] = count / len(pixels)
            size += 1
    return colors[:size], shares[:size]


@kernel
def clusters(points: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Weighted k-means of (3, n) points: (4, count) shares and centres. Spare ones have share 0."""
    f32 = np.float32
    found = np.zeros((4, count), f32)
    gaps, homes = np.empty(len(weights), f32), np.zeros(len(weights), np.uint32)
    for round_number in range(_ROUNDS):
        gaps[:] = 16
        for center in range(count):
            if round_number == 0:  # each seed is the colour that the earlier ones serve worst
                seed, worst = 0, f32(-1)
                for point in range(len(weights)):
                    neglect = np.sqrt(weights[point]) * gaps[point]
                    if neglect > worst:
                        seed, worst = point, neglect
                for axis in range(3):
                    found[1 + axis, center] = points[axis, seed]
            x, y, z = found[1, center], found[2, center], found[3, center]
            for point in range(len(weights)):
                gap = (points[0, point] - x) ** 2 + (points[1, point] - y) ** 2 + (points[2, point] - z) ** 2
                homes[point] = np.uint32(center) if gap < gaps[point] else homes[point]
                gaps[point] = min(gap, gaps[point])
        sums = np.zeros((count, 4), f32)
        for point in range(len(weights)):
            sums[homes[point], 0] += weights[point]
            for axis in range(3):
                sums[homes[point], 1 + axis] += weights[point] * points[axis, point]
        for center in range(count):
            found[0, center] = sums[center, 0]
            for axis in range(1, 4 if sums[center, 0] else 1):
                found[axis, center] = sums[center, axis] / sums[center, 0]
    return found
