"""What surrounds a keypoint: SIFT's histograms of gradients (Lowe, 2004), as square roots (RootSIFT)."""

import numpy as np

from cbir_faiss.kernels import kernel
from cbir_faiss.matching.detection import LEVEL, OCTAVE, SCALE, ScaleSpace, X, Y
from cbir_faiss.matching.planes import sample

CELLS, DIRECTIONS = 4, 8
LENGTH = CELLS * CELLS * DIRECTIONS
_SIDE = 16
_SPACING = np.float32(0.8)
"""Between a patch's samples, in keypoint scales."""
_TURNS = 32

_PLACES = np.arange(_SIDE) - (_SIDE - 1) / 2
_TURN_WINDOW = np.exp(-np.add.outer(_PLACES**2, _PLACES**2) / (2 * 2.6**2)).ravel().astype(np.float32)
_TENTS = (1 - np.abs(_PLACES / 4 - np.arange(-1.5, 2)[:, None])).clip(0) * np.exp(-(_PLACES**2) / (2 * 8**2))
_POOLING = np.einsum("ay,bx->abyx", _TENTS, _TENTS).reshape(CELLS * CELLS, -1).astype(np.float32)


def _compass(count: int) -> np.ndarray:
    angles = 2 * np.pi * np.arange(count) / count
    return np.array([np.cos(angles), np.sin(angles)], np.float32)


_TURN_COMPASS, _COMPASS = _compass(_TURNS), _compass(DIRECTIONS)


def histograms(space: ScaleSpace, points: np.ndarray, second_turn: float) -> tuple[np.ndarray, np.ndarray]:
    """(n, 4) places, scales and angles, and (n, `LENGTH`) descriptors.

    A keypoint is described twice where its second direction has `second_turn` of the first's strength.
    """
    frames, descriptors = [np.empty((0, 4), np.float32)], [np.empty((0, LENGTH), np.float32)]
    levels = (points[:, OCTAVE] * 8 + points[:, LEVEL]).astype(np.int64)
    for number in np.unique(levels).tolist():
        octave, level = divmod(number, 8)
        found = _describe(space.octaves[octave][level], points[levels == number], np.float32(0.5**octave), second_turn)
        frames.append(found[0])
        descriptors.append(found[1])
    return np.concatenate(frames), np.concatenate(descriptors)


def mirror_order() -> np.ndarray:
    """The entry of a descriptor that each entry of its mirror image takes."""
    return np.arange(LENGTH).reshape(CELLS, CELLS, DIRECTIONS)[::-1][:, :, -np.arange(DIRECTIONS)].ravel()


@kernel
def _describe(
    level: np.ndarray, points: np.ndarray, zoom: np.float32, second_turn: float
) -> tuple[np.ndarray, np.ndarray]:
    f32 = np.float32
    frames, descriptors = np.empty((2 * len(points), 4), f32), np.empty((2 * len(points), LENGTH), f32)
    patch, gradients = np.empty((_SIDE + 2, _SIDE + 2), f32), np.empty((3, _SIDE * _SIDE), f32)
    votes, share, count = np.empty(_TURNS, f32), np.empty(_SIDE * _SIDE, f32), 0
    for point in points:
        x, y, step = (point[X] - f32(0.5)) * zoom, (point[Y] - f32(0.5)) * zoom, point[SCALE] * zoom * _SPACING
        _gradients(level, x, y, step, f32(0), patch, gradients)
        for turn in range(_TURNS):
            total = f32(0)
            for at in range(_SIDE * _SIDE):
                along = gradients[0, at] * _TURN_COMPASS[0, turn] + gradients[1, at] * _TURN_COMPASS[1, turn]
                total += _TURN_WINDOW[at] * max(along - f32(0.85) * gradients[2, at], f32(0))
            votes[turn] = total
        best = second = -1
        for turn in range(_TURNS):
            if votes[turn - 1] < votes[turn] >= votes[(turn + 1) % _TURNS]:
                if best < 0 or votes[turn] > votes[best]:
                    best, second = turn, best
                elif second < 0 or votes[turn] > votes[second]:
                    second = turn
        for turn in (best, second):
            if turn < 0 or (turn != best and votes[turn] < second_turn * votes[best]):
                break
            before, after = votes[turn - 1], votes[(turn + 1) % _TURNS]
            angle = f32((turn + 0.5 * (after - before) / (2 * votes[turn] - before - after)) * 2 * np.pi / _TURNS)
            _gradients(level, x, y, step, angle, patch, gradients)
            _pool(gradients, share, descriptors[count])
            frames[count, 0], frames[count, 1], frames[count, 2], frames[count, 3] = (
                point[X],
                point[Y],
                point[SCALE],
                angle,
            )
            count += 1
    return frames[:count], descriptors[:count]


@kernel
def _gradients(
    level: np.ndarray,
    x: np.float32,
    y: np.float32,
    step: np.float32,
    angle: np.float32,
    patch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Across, down and length, in a turned patch around a point."""
    f32 = np.float32
    cos, sin = step * np.cos(angle), step * np.sin(angle)
    for row in range(_SIDE + 2):
        v = f32(row) - f32((_SIDE + 1) / 2)
        for column in range(_SIDE + 2):
            u = f32(column) - f32((_SIDE + 1) / 2)
            patch[row, column] = sample(level, x + cos * u - sin * v, y + sin * u + cos * v)
    for row in range(_SIDE):
        for column in range(_SIDE):
            across = patch[row + 1, column + 2] - patch[row + 1, column]
            down = patch[row + 2, column + 1] - patch[row, column + 1]
            at = row * _SIDE + column
            out[0, at], out[1, at], out[2, at] = across, down, np.sqrt(across * across + down * down)


@kernel
def _pool(gradients: np.ndarray, share: np.ndarray, descriptor: np.ndarray) -> None:
    """A gradient counts for a direction by how far its cosine exceeds that of 50°, which needs no arctangent."""
    f32 = np.float32
    whole = f32(1e-20)
    for direction in range(DIRECTIONS):
        for at in range(_SIDE * _SIDE):
            along = gradients[0, at] * _COMPASS[0, direction] + gradients[1, at] * _COMPASS[1, direction]
            share[at] = max(along - f32(0.64) * gradients[2, at], f32(0))
        for cell in range(CELLS * CELLS):
            total = f32(0)
            for at in range(_SIDE * _SIDE):
                total += _POOLING[cell, at] * share[at]
            descriptor[cell * DIRECTIONS + direction] = total
            whole += total
    for entry in range(LENGTH):
        descriptor[entry] = np.sqrt(descriptor[entry] / whole)
