"""Fits the constants of `color-texture` on corel10800: a patch codebook and a linear projection.

Usage: fit_color_texture.py COREL_FOLDER [--holdout]

With --holdout nothing is written: it fits on every other class and scores the rest, to show how the method
does on subjects that it has not seen. New constants need a new `ColorTexture.version`.
"""

import argparse
from pathlib import Path

import faiss
import numpy as np

import cbir_faiss as cbir
from cbir_faiss.images import read_picture
from cbir_faiss.methods import color_texture
from cbir_faiss.methods.color_texture import features, patches, pyramid

WORDS = 64
# Left out, so that the projection has seen none of WANG's subjects.
WANG_SUBJECTS = {"art_dino", "eat_feasts", "obj_bus", "pl_flower", "sc_mountain", "sc_waves", "wl_elephant", "wl_horse"}
# How much each patch statistic counts in the choice of a word, after scaling to unit spread.
EMPHASIS = [1.5, 1.7, 1.7, 0.8, 0.8, 0.8, 1, 1, 0.7, 0.7, 0.5, 0.5, 0.6, 0.5]


def fit_codebook(pictures: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    scales = []
    for packed in pictures[::4]:
        scales.append(pyramid.opponents(packed))
        for _ in range(1, pyramid.SCALES):
            scales.append(pyramid.halved(scales[-1]))
    sample = np.hstack([patches.patch_statistics(planes)[0][:, ::37] for planes in scales]).T
    units = (EMPHASIS / sample.std(axis=0)).astype(np.float32)
    means = faiss.Kmeans(patches.STATISTICS, WORDS, niter=25, seed=1, max_points_per_centroid=4000)
    means.train(sample * units)
    return units, means.centroids


def fit_projection(rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Regularised linear discriminants. Some within-class variance stays, to tell apart photos of one subject."""
    means = np.array([rows[classes == label].mean(axis=0) for label in range(classes.max() + 1)])
    within = np.cov(rows - means[classes], rowvar=False)
    variances, axes = np.linalg.eigh(within)
    whitening = axes / np.sqrt(variances + 0.001 * variances.sum())
    gains, directions = np.linalg.eigh(whitening.T @ (np.cov(means, rowvar=False) + 0.1 * within) @ whitening)
    best = slice(-1, -color_texture.PROJECTED - 1, -1)
    return (whitening @ directions[:, best] * gains[best] ** 0.15).T


def fit(paths: list[Path]) -> color_texture.Constants:
    pictures = [pyramid.reduced(cbir.ImageContext(read_picture(path).image)) for path in paths]
    units, words = fit_codebook(pictures)
    rows = np.array([features.measure(packed, units, words)[0] for packed in pictures], np.float64)
    projection = fit_projection(rows, np.unique([path.parent.name for path in paths], return_inverse=True)[1])
    steps = np.abs(projection).max(axis=1) / 127
    return {
        "units": units,
        "words": words,
        "mean": rows.mean(axis=0).astype(np.float32),
        "projection": np.ascontiguousarray(np.rint(projection / steps[:, None]), np.int8),
        "steps": steps.astype(np.float32),
    }


def score_unseen(paths: list[Path], constants: color_texture.Constants) -> None:
    contexts = [cbir.ImageContext(read_picture(path).image) for path in paths]
    classes = np.array([path.parent.name for path in paths])
    ours = np.array([color_texture.descriptor(pyramid.reduced(context), constants) for context in contexts])
    for name, rows in {"color-texture": ours, "remsf": cbir.get_method("remsf").describe_batch(contexts)}.items():
        nearest = cbir.MetricIndex.over(cbir.get_method(name).metric, rows).search(rows, 11)[1][:, 1:]
        print(f"{name}: P@10 {(classes[nearest] == classes[:, None]).mean():.3f} on {len(paths)} unseen photos")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corel", type=Path)
    parser.add_argument("--holdout", action="store_true")
    arguments = parser.parse_args()
    folders = [path for path in sorted(arguments.corel.iterdir()) if path.is_dir() and path.name not in WANG_SUBJECTS]

    def photos_in(chosen: list[Path]) -> list[Path]:
        return [path for folder in chosen for path in sorted(folder.glob("*.jpg"))]

    if arguments.holdout:
        score_unseen(photos_in(folders[1::2]), fit(photos_in(folders[::2])))
    else:
        np.savez(Path(color_texture.__file__).with_name("constants.npz"), **fit(photos_in(folders)))
