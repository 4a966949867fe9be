"""Fits the codebook of `vq` by k-means, on corel10800 without its labels and without the classes that WANG has too.

Usage: fit_vq.py COREL_FOLDER

A new codebook needs a new `Vq.version`.
"""

import sys
from pathlib import Path

import faiss
import numpy as np
from fit_color_texture import WANG_SUBJECTS

import cbir_faiss as cbir
from cbir_faiss.methods import vq

if __name__ == "__main__":
    paths = [path for path in sorted(Path(sys.argv[1]).rglob("*.jpg")) if path.parent.name not in WANG_SUBJECTS]
    means = faiss.Kmeans(3 * vq.SIDE**2, vq.WORDS, niter=25, seed=0)
    means.train(np.vstack([vq.blocks_of(cbir.load_image(path))[::7] for path in paths[::6]]))
    np.savez(Path(vq.__file__).with_name("vq.npz"), words=np.rint(means.centroids).astype(np.uint8))
