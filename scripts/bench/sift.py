"""The peer for `match`: what an engineer would write with OpenCV's SIFT and FAISS."""

from collections.abc import Sequence

import cv2
import faiss
import numpy as np


def features(grey: np.ndarray, side: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    """RootSIFT: (x, y, angle) in the pixels of `grey`, and descriptors."""
    zoom = side / max(grey.shape)
    image = cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
    points, descriptors = cv2.SIFT_create(count, contrastThreshold=0.01).detectAndCompute(image, None)
    if descriptors is None:
        return np.empty((0, 3), np.float32), np.empty((0, 128), np.float32)
    frames = np.float32([(point.pt[0] / zoom, point.pt[1] / zoom, point.angle) for point in points])
    return frames, np.sqrt(descriptors / (descriptors.sum(axis=1, keepdims=True) + 1e-6))


def fitted(path: str, side: int) -> np.ndarray:
    grey = cv2.imread(path, cv2.IMREAD_GRAYSCALE)
    zoom = side / max(grey.shape)
    return cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)


class Recipe:
    def __init__(self, paths: Sequence[str]) -> None:
        frames, descriptors = zip(*(features(fitted(path, 384), 384, 200) for path in paths), strict=True)
        self.paths, self.frames = paths, np.vstack(frames)
        self.owners = np.arange(len(paths)).repeat([len(one) for one in frames])
        matrix = np.vstack(descriptors)
        self.index = faiss.index_factory(128, "PCAR48,IVF1024,PQ24x4fs")
        self.index.train(matrix[np.random.default_rng(0).permutation(len(matrix))[:40_000]])
        self.index.add(matrix)
        faiss.extract_index_ivf(self.index).nprobe = 6

    def match(self, path: str) -> list[str]:
        """The paths with seven distinct inliers or more, the most first."""
        upright, inliers = fitted(path, 640), {}
        sides = [
            [np.vstack(part) for part in zip(features(grey, 640, 700), features(grey, 224, 200), strict=True)]
            for grey in (upright, cv2.flip(upright, 1))
        ]
        frames, descriptors = (np.vstack(part) for part in zip(*sides, strict=True))
        if not len(frames):
            return []
        labels = self.index.search(descriptors, 6)[1]
        asked, stored = np.nonzero(labels >= 0)[0], labels[labels >= 0]
        groups = 2 * self.owners[stored] + (asked >= len(sides[0][0]))
        turns = np.rint((frames[asked, 2] - self.frames[stored, 2]) / 45).astype(int) % 8
        votes = np.bincount(8 * groups + turns, minlength=16 * len(self.paths)).reshape(-1, 8).max(axis=1)
        for group in np.argsort(-votes)[:12]:
            ours, theirs = self.frames[stored[groups == group], :2], frames[asked[groups == group], :2]
            if len(ours) >= 7 and (mask := cv2.findHomography(ours, theirs, cv2.USAC_FAST, 5.0)[1]) is not None:
                distinct = min(len(np.unique(side[mask.ravel() > 0].round(), axis=0)) for side in (ours, theirs))
                inliers[group // 2] = max(inliers.get(group // 2, 0), distinct)
        return [self.paths[owner] for owner in sorted(inliers, key=inliers.get, reverse=True) if inliers[owner] >= 7]
