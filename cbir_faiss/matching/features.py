"""A picture's local features, short enough to keep for every photo, and their place in a descriptor row.

`scripts/fit_keypoints.py` makes the projection.
"""

import functools
from importlib import resources
from typing import NamedTuple

import numpy as np
from PIL import Image

from cbir_faiss.kernels import kernel
from cbir_faiss.matching.description import histograms
from cbir_faiss.matching.detection import ScaleSpace, spread_out
from cbir_faiss.matching.planes import plane_of

FRAME = 384
"""A photo's features are placed as if its longer side had this length."""
PER_PHOTO = 192
DIM = 48
LEVELS = 64
_MOST_ZOOM = 2.0
_CELLS = 8
_WORDS = 2 + DIM // 4
"""A `float32` holds 24 bits exactly: half of a feature's frame, or four values of its descriptor."""
PACKED = PER_PHOTO * _WORDS
_FRAME_STEPS = np.array([8, 8, 32, 4096 / (2 * np.pi)])


class Features(NamedTuple):
    frames: np.ndarray
    """(n, 4): x, y, scale and angle."""
    descriptors: np.ndarray
    """(n, `DIM`), at about unit length."""

    def take(self, chosen: np.ndarray) -> Features:
        return Features(self.frames[chosen], self.descriptors[chosen])

    def with_mirror_images(self) -> Features:
        """Followed by those of the picture with its x negated."""
        frames = (self.frames * [-1, 1, 1, -1] + [0, 0, 0, np.pi]).astype(np.float32)
        return Features(
            np.vstack([self.frames, frames]), np.vstack([self.descriptors, self.descriptors * _fitted()["mirror"]])
        )


@functools.cache
def _fitted() -> dict[str, np.ndarray]:
    with (resources.files(__package__) / "projection.npz").open("rb") as file:
        return dict(np.load(file))


def described(space: ScaleSpace, points: np.ndarray, zoom: float, second_turn: float = 2) -> Features:
    """`zoom` brings the places from the scale space's pixels to the caller's."""
    frames, descriptors = histograms(space, points, second_turn)
    frames[:, :3] *= zoom
    return Features(frames, _projected(descriptors, _fitted()["mean"], _fitted()["axes"]))


@kernel
def _projected(descriptors: np.ndarray, mean: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Not BLAS, whose own threads would compete with the workers."""
    result = np.empty((len(descriptors), len(axes)), np.float32)
    for row in range(len(descriptors)):
        squared = np.float32(1e-12)
        for axis in range(len(axes)):
            total = np.float32(0)
            for entry in range(len(mean)):
                total += (descriptors[row, entry] - mean[entry]) * axes[axis, entry]
            result[row, axis] = total
            squared += total * total
        for axis in range(len(axes)):
            result[row, axis] /= np.sqrt(squared)
    return result


def photo_keypoints(image: Image.Image) -> tuple[ScaleSpace, np.ndarray]:
    """For a working image. A small one is enlarged, as it has too few pixels for the finest scale."""
    grey, zoom = image.convert("L"), min(FRAME / max(image.size), _MOST_ZOOM)
    if zoom > 1.2:
        grey = grey.resize((round(grey.width * zoom), round(grey.height * zoom)), Image.Resampling.BICUBIC)
    space = ScaleSpace(plane_of(grey))
    return space, spread_out(space.points, max(grey.size) / _CELLS, PER_PHOTO, 0.5)


def photo_features(image: Image.Image) -> Features:
    space, points = photo_keypoints(image)
    return described(space, points, FRAME / space.side)


def packed(features: Features) -> np.ndarray:
    """Whole numbers, so that they pass for any other descriptor's values. An unused place is all zeros."""
    frames = np.rint(np.column_stack([features.frames[:, :3], features.frames[:, 3] % (2 * np.pi)]) * _FRAME_STEPS)
    levels = np.floor(features.descriptors / _fitted()["steps"] + LEVELS / 2).clip(0, LEVELS - 1)
    words = np.zeros((PER_PHOTO, _WORDS), np.float32)
    words[: len(frames), :2] = frames.clip(0, 4095).reshape(-1, 2, 2) @ [1, 4096]
    words[: len(frames), 2:] = levels.reshape(-1, DIM // 4, 4) @ LEVELS ** np.arange(4)
    return words.ravel()


def unpacked(rows: np.ndarray) -> tuple[Features, np.ndarray]:
    """The features that these rows end in, and the row that each is from."""
    frames, descriptors, owners = _unpacked(np.array(rows[:, -PACKED:]), _fitted()["steps"])
    return Features(frames, descriptors), owners


@kernel
def _unpacked(rows: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    most, count = len(rows) * PER_PHOTO, 0
    frames, descriptors, owners = (
        np.empty((most, 4), np.float32),
        np.empty((most, DIM), np.float32),
        np.empty(most, np.int64),
    )
    for row in range(len(rows)):
        for start in range(0, PACKED, _WORDS):
            if np.int64(rows[row, start + 1]) & 4095:
                for part in range(4):
                    frames[count, part] = (
                        np.int64(rows[row, start + part // 2]) >> 12 * (part % 2) & 4095
                    ) / _FRAME_STEPS[part]
                for axis in range(DIM):
                    level = np.int64(rows[row, start + 2 + axis // 4]) >> 6 * (axis % 4) & LEVELS - 1
                    descriptors[count, axis] = (level + 0.5 - LEVELS / 2) * steps[axis]
                owners[count] = row
                count += 1
    return frames[:count], descriptors[:count], owners[:count]
