"""Lays one picture over another to a fraction of a pixel (Lucas–Kanade), and measures each block of the two."""

import math
from typing import Self

import numpy as np
from PIL import Image

from cbir_faiss.images.geometry import Size
from cbir_faiss.kernels import kernel
from cbir_faiss.matching.geometry import applied, corners, is_plausible, scaling, stretches
from cbir_faiss.matching.planes import blurred, plane_of, sample

BLOCK = 8
_COARSEST = 28
_FAINTEST_EDGES = 0.3 * BLOCK**2
_OUTSIDE = np.float32(-1)
MEAN, THEIR_MEAN, VARIANCE, THEIR_VARIANCE, COVARIANCE = range(5)


class Overlay:
    """Two pictures at the sharpness of the coarser one, in the pixels of the first where they overlap."""

    def __init__(self, ours: Image.Image, theirs: Image.Image, warp: np.ndarray, blur: float) -> None:
        """`warp` leads from our pixels to theirs."""
        our_box, their_box = (
            _covered(ours.size, np.linalg.inv(warp), theirs.size),
            _covered(theirs.size, warp, ours.size),
        )
        zoom = math.sqrt(stretches(warp, our_box.mean(axis=0)).prod())
        self.ours, self.to_ours = _shrunk(ours, our_box, min(1, zoom))
        self.theirs, self._to_theirs = _shrunk(theirs, their_box, min(1, 1 / zoom))
        self._warp = np.linalg.inv(self._to_theirs) @ warp @ self.to_ours
        self.plane, self._their_plane = (blurred(plane_of(image), blur) for image in (self.ours, self.theirs))
        self._laid: tuple[object, np.ndarray] = None, self.plane

    @property
    def warp(self) -> np.ndarray:
        return self._to_theirs @ self._warp @ np.linalg.inv(self.to_ours)

    def refine(self, halvings: int, least_agreement: float) -> bool:
        """Improve the warp, from coarse to fine. False as soon as too little of the two agrees."""
        levels = [(self.plane, self._their_plane)]
        while len(levels) <= halvings and min(*levels[-1][0].shape, *levels[-1][1].shape) >= 2 * _COARSEST:
            ours, theirs = (np.ascontiguousarray(blurred(plane, 1.2)[::2, ::2]) for plane in levels[-1])
            levels.append((ours, theirs))
        for halved, (ours, theirs) in reversed(list(enumerate(levels))):
            to_full = scaling(2**halved, None, *[0.5 - 2**halved / 2] * 2)
            warp, agreement = _refined(
                ours, theirs, np.linalg.inv(to_full) @ self._warp @ to_full, 3 if halved == 0 < len(levels) - 1 else 6
            )
            self._warp = to_full @ warp @ np.linalg.inv(to_full)
            if agreement < least_agreement or not is_plausible(self._warp, self.ours.size):
                return False
        return True

    def prefer(self, warp: np.ndarray) -> None:
        """Take this warp, unless ours fits clearly better."""
        warps = self._warp, np.linalg.inv(self._to_theirs) @ warp @ self.to_ours
        step = 1 + max(self.plane.shape) // 256
        sparse, ours = scaling(step, None, *[0.5 - step / 2] * 2), self.plane[::step, ::step]
        laid = np.array([_warped(self._their_plane, one @ sparse, *ours.shape) for one in warps])
        if np.count_nonzero(shown := laid.min(axis=0) >= 0) > 1:
            own, other = (
                np.std(one[shown] * (ours[shown].std() / (one[shown].std() + 1e-3)) - ours[shown]) for one in laid
            )
            self._warp = warps[bool(other < 1.05 * own + 0.05)]

    def equally_sharp(self) -> Self:
        """Softens or sharpens our plane to suit theirs, so that edges leave no difference of their own."""
        theirs, softening = self.warped()[::3, ::3], blurred(self.plane, 1.0) - self.plane
        if np.count_nonzero(shown := theirs >= 0) > 100:
            terms = np.cov([side[shown] for side in (self.plane[::3, ::3], softening[::3, ::3], theirs)])
            gain, softer = np.linalg.solve(terms[:2, :2] + 0.01 * np.eye(2), terms[:2, 2])
            self.plane = (self.plane + np.float32(np.clip(softer / max(gain, 0.1), -1, 1.5)) * softening).clip(0, 255)
        return self

    def warped(self, plane: np.ndarray | None = None, margin: int = 0) -> np.ndarray:
        """One of their planes in our pixels, and negative where it has none. By default, their blurred lightness."""
        if (is_usual := plane is None and not margin) and self._laid[0] is self._warp:
            return self._laid[1]
        height, width = np.add(self.plane.shape, 2 * margin).tolist()
        warp = self._warp @ scaling(1, None, -margin, -margin)
        laid = _warped(self._their_plane if plane is None else plane, warp, height, width)
        self._laid = (self._warp, laid) if is_usual else self._laid
        return laid


def _covered(size: Size, warp: np.ndarray, other: Size) -> np.ndarray:
    """The top left and bottom right of the part of a picture that another reaches, with room for refining."""
    reached = applied(warp * np.sign(warp[2] @ [*np.divide(other, 2), 1]), corners(other))
    margin = 0.05 * np.ptp(reached, axis=0).clip(max=size) + 2
    low = np.floor(reached.min(axis=0) - margin).clip(0, np.subtract(size, 1))
    return np.array([low, np.ceil(reached.max(axis=0) + margin).clip(low + 1, size)])


def _shrunk(image: Image.Image, box: np.ndarray, zoom: float) -> tuple[Image.Image, np.ndarray]:
    """Also the warp back to the image."""
    sides = box[1] - box[0]
    width, height = np.rint(sides * (1 if zoom > 0.9 else zoom)).clip(2).astype(int).tolist()
    part = image.resize((width, height), Image.Resampling.BICUBIC, tuple(box.ravel()), reducing_gap=2)
    return part, scaling(*sides / (width, height), *box[0])


def _refined(ours: np.ndarray, theirs: np.ndarray, warp: np.ndarray, rounds: int) -> tuple[np.ndarray, float]:
    height, width = ours.shape
    unit = max(width, height) / 2
    to_pixels, agreement = scaling(unit, None, width / 2, height / 2), 0.0
    for _ in range(rounds):
        normal, target, agreement = _normal_equations(ours, _warped(theirs, warp, height, width))
        # A picture without edges stays where it is.
        step = np.linalg.solve(normal + (0.3 + 1e-5 * normal.trace()) * np.eye(8), target)
        warp = warp @ to_pixels @ (np.eye(3) + np.append(step / unit, 0).reshape(3, 3)) @ np.linalg.inv(to_pixels)
        if np.abs(step).sum() < 0.15:
            break
    return warp, agreement


@kernel
def _warped(plane: np.ndarray, warp: np.ndarray, height: int, width: int) -> np.ndarray:
    f32 = np.float32
    result, right, bottom = np.empty((height, width), f32), f32(plane.shape[1] - 0.5), f32(plane.shape[0] - 0.5)
    x_step, y_step, depth_step = f32(warp[0, 0]), f32(warp[1, 0]), f32(warp[2, 0])
    for y in range(height):
        x_start = f32(warp[0, 0] / 2 + warp[0, 1] * (y + 0.5) + warp[0, 2])
        y_start = f32(warp[1, 0] / 2 + warp[1, 1] * (y + 0.5) + warp[1, 2])
        depth_start = f32(warp[2, 0] / 2 + warp[2, 1] * (y + 0.5) + warp[2, 2])
        for x in range(width):
            along = f32(np.int32(x))
            nearness = f32(1) / max(depth_start + along * depth_step, f32(1e-6))
            across, down = (
                (x_start + along * x_step) * nearness - f32(0.5),
                (y_start + along * y_step) * nearness - f32(0.5),
            )
            is_inside = (across >= f32(-0.5)) & (across <= right) & (down >= f32(-0.5)) & (down <= bottom)
            value = sample(plane, across, down)
            result[y, x] = value if is_inside else _OUTSIDE
    return result


@kernel
def _normal_equations(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """For a step of the warp, in pixels. Also the share of our detailed blocks that resemble theirs.

    Each block has its own brightness and contrast, and counts by how well it agrees, so a sticker pulls nothing.
    """
    f32, u64 = np.float32, np.uint64
    height, width = ours.shape
    normal, target, across, down = np.zeros((8, 8)), np.zeros(8), np.zeros(8), np.zeros(8)
    unit, detailed, alike = max(width, height) / 2, 1e-9, 0
    for top in range(1, height - BLOCK, BLOCK):
        for left in range(1, width - BLOCK, BLOCK):
            last_y, last_x = top + BLOCK - 1, left + BLOCK - 1
            if min(theirs[top, left], theirs[top, last_x], theirs[last_y, left], theirs[last_y, last_x]) < 0:
                continue
            a = b = aa = bb = ab = gx = gy = xx = xy = yy = xa = ya = xb = yb = f32(0)
            for y in range(u64(top), u64(top + BLOCK)):
                for x in range(u64(left), u64(left + BLOCK)):
                    p, q = ours[y, x] - ours[top, left], theirs[y, x] - theirs[top, left]
                    dx, dy = ours[y, x + u64(1)] - ours[y, x - u64(1)], ours[y + u64(1), x] - ours[y - u64(1), x]
                    a, b, aa, bb, ab, gx, gy = a + p, b + q, aa + p * p, bb + q * q, ab + p * q, gx + dx, gy + dy
                    xx, xy, yy = xx + dx * dx, xy + dx * dy, yy + dy * dy
                    xa, ya, xb, yb = xa + dx * p, ya + dy * p, xb + dx * q, yb + dy * q
            area = BLOCK * BLOCK
            aa, bb, ab = aa - a * a / area + 0.1 * area, bb - b * b / area + 0.1 * area, ab - a * b / area
            likeness, gain = ab / np.sqrt(aa * bb), np.sqrt(aa / bb)
            if aa > 9 * area:
                detailed, alike = detailed + 1, alike + (likeness > 0.7)
            if likeness <= 0:
                continue
            weight = likeness**2 / (aa / area * (1.02 - likeness) + 1)
            xx, xy, yy = (xx - gx * gx / area) / 4, (xy - gx * gy / area) / 4, (yy - gy * gy / area) / 4
            if xx + yy < _FAINTEST_EDGES:  # an even slope has no place, and noise would pull anywhere
                continue
            pull_x = (xa - gx * a / area - gain * (xb - gx * b / area)) / 2
            pull_y = (ya - gy * a / area - gain * (yb - gy * b / area)) / 2
            u, v = (left + BLOCK / 2 - width / 2) / unit, (top + BLOCK / 2 - height / 2) / unit
            across[0], across[1], across[2], across[6], across[7] = u, v, 1, -u * u, -u * v
            down[3], down[4], down[5], down[6], down[7] = u, v, 1, -u * v, -v * v
            for row in range(8):
                target[row] += weight * (across[row] * pull_x + down[row] * pull_y)
                by_x, by_y = weight * (across[row] * xx + down[row] * xy), weight * (across[row] * xy + down[row] * yy)
                for column in range(8):
                    normal[row, column] += by_x * across[column] + by_y * down[column]
    return normal, target, alike / detailed if detailed >= 1 else 1.0


@kernel
def block_moments(ours: np.ndarray, theirs: np.ndarray, side: int, stride: int) -> np.ndarray:
    """(5, rows, columns), from `MEAN` to `COVARIANCE`. `THEIR_MEAN` is negative where they lack part of a block."""
    f32, u64 = np.float32, np.uint64
    rows, columns = max(0, (ours.shape[0] - 2 - side) // stride + 1), max(0, (ours.shape[1] - 2 - side) // stride + 1)
    moments, area = np.zeros((5, rows, columns), f32), f32(side * side)
    for row in range(rows):
        for column in range(columns):
            top, left = 1 + row * stride, 1 + column * stride
            # A pixel further out must be there too, since the blur mixes in what lies beyond a rim.
            upper, lower = theirs[top - 1], theirs[top + side]
            if min(upper[left - 1], upper[left + side], lower[left - 1], lower[left + side]) < 0:
                moments[THEIR_MEAN, row, column] = _OUTSIDE
                continue
            a = b = aa = bb = ab = f32(0)
            for y in range(u64(top), u64(top + side)):
                for x in range(u64(left), u64(left + side)):
                    p, q = ours[y, x] - ours[top, left], theirs[y, x] - theirs[top, left]
                    a, b, aa, bb, ab = a + p, b + q, aa + p * p, bb + q * q, ab + p * q
            a, b = a / area, b / area
            moments[MEAN, row, column], moments[THEIR_MEAN, row, column] = (
                a + ours[top, left],
                max(b + theirs[top, left], f32(0)),
            )
            moments[VARIANCE, row, column], moments[THEIR_VARIANCE, row, column] = (
                abs(aa / area - a * a),
                abs(bb / area - b * b),
            )
            moments[COVARIANCE, row, column] = ab / area - a * b
    return moments
