"""Fits the projection that shortens `keypoints` descriptors, on corel10800 and without its labels.

Usage: fit_keypoints.py COREL_FOLDER

Each axis is either kept or negated by a mirror, so a query's mirror image costs no second description.
A new projection needs a new `Keypoints.version`.
"""

import sys
from pathlib import Path

import numpy as np

from cbir_faiss.images import read_picture
from cbir_faiss.matching import features
from cbir_faiss.matching.description import LENGTH, histograms, mirror_order

WHITENING = 0.5


def fit(descriptors: np.ndarray) -> dict[str, np.ndarray]:
    mirrored = descriptors[:, mirror_order()]
    mean = (descriptors + mirrored).mean(axis=0) / 2
    parts = (descriptors + mirrored) / 2 - mean, (descriptors - mirrored) / 2
    variances, axes = (
        np.hstack(pair) for pair in zip(*(np.linalg.eigh(part.T @ part / len(part)) for part in parts), strict=True)
    )
    best = np.argsort(-variances)[: features.DIM]
    scaled = (axes[:, best] / variances[best] ** (WHITENING / 2)).T
    projected = (descriptors - mean) @ scaled.T
    spreads = (projected / np.linalg.norm(projected, axis=1, keepdims=True)).std(axis=0)
    fitted = {
        "mean": mean,
        "axes": scaled,
        "mirror": np.where(best < LENGTH, 1, -1),
        "steps": 7 * spreads / features.LEVELS,
    }
    return {name: np.ascontiguousarray(values, np.float32) for name, values in fitted.items()}


if __name__ == "__main__":
    paths = sorted(Path(sys.argv[1]).rglob("*.jpg"))[::5]
    found = [histograms(*features.photo_keypoints(read_picture(path).image), 2)[1] for path in paths]
    np.savez(Path(features.__file__).with_name("projection.npz"), **fit(np.vstack(found).astype(np.float64)))
