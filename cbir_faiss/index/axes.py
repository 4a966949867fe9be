"""Principal axes, and coordinates in bytes. It imports no FAISS."""

import numpy as np


def principal_axes(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, then axes as columns and their variances, largest first."""
    mean = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
    centred = sample - mean
    scale = float(np.abs(centred).max()) or 1.0  # float32 sums must neither overflow nor vanish
    centred /= scale
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64) / len(sample))
    return mean, axes[:, ::-1], variances[::-1].clip(0) * scale**2


def count_for_share(variances: np.ndarray, share: float) -> int:
    """How many of the first axes carry this share of all the variance."""
    return int(variances.cumsum().searchsorted(share * variances.sum())) + 1


def in_bytes(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row as `int8` multiples of a step of its own, and those steps."""
    steps = np.abs(matrix).max(axis=1).clip(1e-30) / 127
    return np.rint(matrix / steps[:, None]).astype(np.int8), steps
