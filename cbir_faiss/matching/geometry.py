"""Warps: 3×3 homographies from a photo to a query. Places count from a picture's corner, not from a pixel's centre."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cbir_faiss.kernels import kernel
from cbir_faiss.matching.features import Features

_ANCHORS = 2
_LEAST_SIMILARITY = 0.6
_TOLERANCES = (10, 6, 4, 3)
_EDIT_TOLERANCE = 0.35


class Fit(NamedTuple):
    warp: np.ndarray
    points: np.ndarray
    """(n, 2): the photo's features that agree with it."""


def applied(warp: np.ndarray, points: ArrayLike) -> np.ndarray:
    mapped = np.asarray(points) @ warp[:, :2].T + warp[:, 2]
    return mapped[..., :2] / np.maximum(mapped[..., 2:], 1e-6)


def corners(size: Sequence[float]) -> np.ndarray:
    """Clockwise from the top left."""
    return np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * np.asarray(size, float)


def scaling(across: float, down: float | None = None, left: float = 0, top: float = 0) -> np.ndarray:
    return np.array([[across, 0, left], [0, across if down is None else down, top], [0, 0, 1.0]])


def resizing(size: Sequence[float], wanted: Sequence[float]) -> np.ndarray:
    return scaling(wanted[0] / size[0], wanted[1] / size[1])


def on_whole_numbers(warp: np.ndarray, size: Sequence[float], tolerance: float) -> np.ndarray | None:
    """The upright warp that puts a picture's corners on the whole numbers that this one puts them near, if any."""
    found = applied(warp, corners(size))
    origin, across, opposite, down = whole = np.rint(found)
    is_rectangle = (origin + opposite == across + down).all() and (across == origin).sum() == (
        down == origin
    ).sum() == 1
    if not is_rectangle or np.abs(found - whole).max() > tolerance:
        return None
    return np.vstack([np.column_stack([(across - origin) / size[0], (down - origin) / size[1], origin]), (0, 0, 1)])


def in_pixels(unit_warp: np.ndarray, ours: Sequence[float], theirs: Sequence[float]) -> np.ndarray:
    """From a warp between two pictures as unit squares."""
    return scaling(*theirs) @ unit_warp @ resizing(ours, (1, 1))


def in_units(warp: np.ndarray, ours: Sequence[float], theirs: Sequence[float]) -> np.ndarray:
    return resizing(theirs, (1, 1)) @ warp @ scaling(*ours)


_GRID = (np.indices((32, 32)).reshape(2, -1).T + 0.5) / 32


def inside(warp: np.ndarray, size: Sequence[float], other: Sequence[float]) -> np.ndarray:
    """Which points of a grid over a picture the warp puts within another."""
    places = applied(warp * np.sign(warp[2] @ [size[0] / 2, size[1] / 2, 1]), _GRID * size)
    return np.minimum(places, other - places).min(axis=1) >= 0


def share_inside(warp: np.ndarray, size: Sequence[float], other: Sequence[float]) -> float:
    return float(inside(warp, size, other).mean())


def is_edit(warp: np.ndarray, points: np.ndarray) -> bool:
    """Whether, at these points, the warp is an editor's: a turn and a zoom, or a stretch along the sides."""
    ours, theirs = ((side - side.mean(axis=0)) @ [1, 1j] for side in (points, applied(warp, points)))
    fitted = [one * np.vdot(one, theirs) / np.vdot(one, one) for one in (ours, ours.conj())]
    for x, y in ((ours.real, ours.imag), (ours.imag, ours.real)):
        fitted.append(x * (x @ theirs.real) / (x @ x + 1e-9) + 1j * y * (y @ theirs.imag) / (y @ y + 1e-9))
    coarser_pixel = max(1, theirs.std() / ours.std())
    return bool(min((theirs - one).std() for one in fitted) < _EDIT_TOLERANCE * coarser_pixel)


def is_upright(warp: np.ndarray, point: np.ndarray) -> bool:
    """Whether the warp neither turns nor slants what lies at a point."""
    (across, rise), (lean, down) = applied(warp, point + np.eye(2)) - applied(warp, point)
    return bool(max(abs(rise / across), abs(lean / down)) < 0.04)


def stretches(warp: np.ndarray, point: np.ndarray) -> np.ndarray:
    """The most and the least that the warp lengthens anything at a point."""
    depth = warp[2, :2] @ point + warp[2, 2]
    return np.linalg.svd((warp[:2, :2] - np.outer(applied(warp, point), warp[2, :2])) / depth, compute_uv=False)


def is_plausible(warp: np.ndarray, size: Sequence[float]) -> bool:
    """False for a warp that folds or collapses the photo, or shows it from too low an angle."""
    depths = corners(size) @ warp[2, :2] + warp[2, 2]
    if not (np.isfinite(warp).all() and depths.min() > 0 and depths.max() < 4 * depths.min()):
        return False
    most, least = stretches(warp, np.asarray(size) / 2)
    return bool(most < 3 * least)


@kernel
def supporters(ours: np.ndarray, theirs: np.ndarray, anchor: int, agreeing: np.ndarray) -> None:
    """Marks the pairs of frames that roughly follow the turn, scale and shift which one pair implies."""
    f32 = np.float32
    zoom, turn = theirs[anchor, 2] / ours[anchor, 2], theirs[anchor, 3] - ours[anchor, 3]
    cos, sin = np.cos(turn), np.sin(turn)
    for pair in range(len(ours)):
        u, v = ours[pair, 0] - ours[anchor, 0], ours[pair, 1] - ours[anchor, 1]
        x = (theirs[pair, 0] - theirs[anchor, 0]) / zoom - cos * u + sin * v
        y = (theirs[pair, 1] - theirs[anchor, 1]) / zoom - sin * u - cos * v
        scale = theirs[pair, 2] / (ours[pair, 2] * zoom)
        turns = (theirs[pair, 3] - ours[pair, 3] - turn) * f32(0.5 / np.pi)
        agreeing[pair] = (
            (x * x + y * y < f32(0.08) * (u * u + v * v) + f32(16))
            & (f32(0.66) < scale)
            & (scale < f32(1.5))
            & (abs(turns - np.rint(turns)) < f32(0.07))
            & (theirs[pair, 0] * theirs[anchor, 0] > 0)  # both mirrored, or neither
        )


@kernel
def support(ours: np.ndarray, theirs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each pair, the weight of those that agree with it."""
    totals, agreeing = np.zeros(len(ours), np.float32), np.empty(len(ours), np.bool_)
    for anchor in range(len(ours)):
        supporters(ours, theirs, anchor, agreeing)
        for pair in range(len(ours)):
            totals[anchor] += weights[pair] * agreeing[pair]
    return totals


@kernel
def _nearest_two(descriptors: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    nearest, best = np.zeros((len(descriptors), 2), np.int64), np.zeros((len(descriptors), 2), np.float32)
    similarities = np.empty(columns.shape[1], np.float32)
    for row in range(len(descriptors)):
        for other in range(len(similarities)):
            similarities[other] = 0
        for axis in range(0, len(columns), 4):
            a, b, c, d = (
                descriptors[row, axis],
                descriptors[row, axis + 1],
                descriptors[row, axis + 2],
                descriptors[row, axis + 3],
            )
            for other in range(len(similarities)):
                similarities[other] += (
                    a * columns[axis, other]
                    + b * columns[axis + 1, other]
                    + c * columns[axis + 2, other]
                    + d * columns[axis + 3, other]
                )
        for other in range(len(similarities)):
            if similarities[other] > best[row, 1]:
                place = 0 if similarities[other] > best[row, 0] else 1
                nearest[row, 1], best[row, 1] = nearest[row, 0], best[row, 0]
                nearest[row, place], best[row, place] = other, similarities[other]
    return nearest, best


def fit(photo: Features, frames: np.ndarray, columns: np.ndarray) -> Fit | None:
    """The warp that most features agree on. The query's `frames` and descriptor `columns` include its mirror image."""
    nearest, similarities = _nearest_two(photo.descriptors, columns)
    own, rank = np.nonzero(similarities > _LEAST_SIMILARITY)
    other, weights = nearest[own, rank], (similarities[own, rank] - np.float32(_LEAST_SIMILARITY)) ** 2
    ours, theirs = photo.frames[own], frames[other]
    votes, found = support(ours, theirs, weights), []
    for _ in range(_ANCHORS if len(own) else 0):
        supporters(ours, theirs, int(votes.argmax()), agreeing := np.empty(len(own), bool))
        votes[agreeing] = 0
        if np.count_nonzero(agreeing) >= 3 and (one := _grown(ours, theirs, weights, agreeing)):
            found.append(one)
            if len(one.points) > 15:
                break
    return max(found, key=lambda one: len(one.points), default=None)


def _grown(ours: np.ndarray, theirs: np.ndarray, weights: np.ndarray, agreeing: np.ndarray) -> Fit | None:
    """Fit, keep the pairs that follow the fit, and fit again more strictly."""
    zoom = float(np.median(theirs[agreeing, 2] / ours[agreeing, 2]))
    is_to_scale = np.abs(np.log(theirs[:, 2] / (zoom * ours[:, 2]))) < 0.5
    trust = weights * agreeing
    for tolerance in _TOLERANCES:
        warp = _least_squares(ours[trust > 0, :2], theirs[trust > 0, :2], trust[trust > 0], zoom)
        errors = np.hypot(*(applied(warp, ours[:, :2]) - theirs[:, :2]).T) / (zoom * tolerance)
        trust = np.where((errors < 2) & is_to_scale, weights / (1 + errors**2) ** 2, 0)
        if np.count_nonzero(trust) < 3:
            return None
    inliers = np.flatnonzero((errors < 1) & is_to_scale)
    for side, unit in ((ours, 1), (theirs, zoom)):  # several features at one place, in either picture, count once
        inliers = inliers[np.unique(np.rint(side[inliers, :2] / unit / 2) @ [1, 1j], return_index=True)[1]]
    mirror = scaling(-1 if theirs[agreeing][0, 0] < 0 else 1, 1)
    return Fit(mirror @ warp, ours[inliers, :2]) if is_plausible(warp, ours[:, :2].max(axis=0).tolist()) else None


# Few or close points cannot tell a tilt, so a warp is pulled gently towards a plain turn and scale.
_PRIOR = np.zeros((4, 8))
_PRIOR[0, [0, 4]], _PRIOR[1, [1, 3]], _PRIOR[2, 6], _PRIOR[3, 7] = (0.15, -0.15), 0.15, 0.4, 0.4
_UNIT = 100


def _least_squares(ours: np.ndarray, theirs: np.ndarray, weights: np.ndarray, zoom: float) -> np.ndarray:
    our_centre, their_centre = ours.mean(axis=0), theirs.mean(axis=0)
    source, target = (ours - our_centre) / _UNIT, (theirs - their_centre) / (_UNIT * zoom)
    rows = np.zeros((len(ours), 2, 8))
    rows[:, 0, :2] = rows[:, 1, 3:5] = source
    rows[:, 0, 2] = rows[:, 1, 5] = 1
    rows[:, :, 6:] = -target[:, :, None] * source[:, None]
    weighted = (rows * (weights / weights.max())[:, None, None]).reshape(-1, 8).T
    solution = np.linalg.solve(
        weighted @ rows.reshape(-1, 8) + _PRIOR.T @ _PRIOR + 1e-9 * np.eye(8), weighted @ target.ravel()
    )
    to_source = scaling(1 / _UNIT, None, *-our_centre / _UNIT)
    return scaling(_UNIT * zoom, None, *their_centre) @ np.append(solution, 1).reshape(3, 3) @ to_source
