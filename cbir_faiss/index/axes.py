"""Principal axes, and products with coordinates that are kept in bytes. It imports no FAISS."""

import numpy as np

from cbir_faiss.kernels import kernel

TOGETHER = 8


def principal_axes(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, then axes as columns and their variances, largest first."""
    mean = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
    centred = sample - mean
    scale = float(np.abs(centred).max()) or 1.0  # float32 sums must neither overflow nor vanish
    centred /= scale
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64) / len(sample))
    return mean, axes[:, ::-1], variances[::-1].clip(0) * scale**2


@kernel
def add_columns(scores: np.ndarray, query: np.ndarray, steps: np.ndarray, centroids: np.ndarray) -> None:
    """Add the products of `TOGETHER` coordinates with as many rows of bytes."""
    f32 = np.float32
    a, b, c, d = query[0] * steps[0], query[1] * steps[1], query[2] * steps[2], query[3] * steps[3]
    e, f, g, h = query[4] * steps[4], query[5] * steps[5], query[6] * steps[6], query[7] * steps[7]
    for home in range(len(scores)):
        total = a * f32(centroids[0, home]) + b * f32(centroids[1, home])
        total += c * f32(centroids[2, home]) + d * f32(centroids[3, home])
        total += e * f32(centroids[4, home]) + f * f32(centroids[5, home])
        scores[home] += total + g * f32(centroids[6, home]) + h * f32(centroids[7, home])
