"""Where one whole picture lies in another, from their sketches: one of eight turns, then a shift, scale and slant.

It gives a first warp in microseconds, and needs no keypoints. A placement (x, y, w, h, s, t) says that the point (u, v)
of the first sketch, from −½ to ½, is at (x + w·u + s·v, y + h·v + t·u) in the turned second one.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cbir_faiss.kernels import kernel
from cbir_faiss.matching.geometry import scaling

LEAST_CORRELATION = 0.94
_TURNS_TRIED = 3
_MOST_SLANT = 0.12
_UNSLANTED_PIXELS = 16 * 16  # so few cannot tell a slant from a shift


def warps(found: np.ndarray, our_box: ArrayLike, their_box: ArrayLike) -> Iterator[np.ndarray]:
    """The likely warps between two pictures as unit squares, from their `align_sketches` and the sketched boxes."""
    for turn in np.argsort(-found[:, 0], kind="stable")[:_TURNS_TRIED].tolist():
        correlation, x, y, w, h, s, t = found[turn]
        if correlation > LEAST_CORRELATION:
            unturn = scaling(-1 if turn & 1 else 1, -1 if turn & 2 else 1)[[1, 0, 2] if turn & 4 else [0, 1, 2]]
            yield _out_of(their_box) @ unturn @ [[w, s, x], [t, h, y], [0, 0, 1]] @ np.linalg.inv(_out_of(our_box))


def _out_of(box: ArrayLike) -> np.ndarray:
    center, sides = np.reshape(box, (2, 2))
    return scaling(*sides, *center + 0.5)


@kernel
def turned(plane: np.ndarray, turn: int) -> np.ndarray:
    """Bit 2 transposes, then bit 0 mirrors and bit 1 flips."""
    height, width = (plane.shape[1], plane.shape[0]) if turn & 4 else plane.shape
    result = np.empty((height, width), np.float32)
    for y in range(height):
        row = height - 1 - y if turn & 2 else y
        for x in range(width):
            column = width - 1 - x if turn & 1 else x
            result[y, x] = plane[column, row] if turn & 4 else plane[row, column]
    return result


@kernel
def _halved(plane: np.ndarray) -> np.ndarray:
    f32 = np.float32
    height, width = plane.shape
    result, line = np.empty((height // 2, width // 2), f32), np.empty(width + 2, f32)
    for y in range(len(result)):
        a, b, c, d = plane[max(2 * y - 1, 0)], plane[2 * y], plane[2 * y + 1], plane[min(2 * y + 2, height - 1)]
        for x in range(width):
            line[x + 1] = f32(0.125) * (a[x] + d[x]) + f32(0.375) * (b[x] + c[x])
        line[0], line[width + 1] = line[1], line[width]
        for x in range(result.shape[1]):
            result[y, x] = f32(0.125) * (line[2 * x] + line[2 * x + 3]) + f32(0.375) * (
                line[2 * x + 1] + line[2 * x + 2]
            )
    return result


@kernel
def _span(length: int, other: int, shift: float, scale: float, slant: float) -> tuple[int, int, np.float32, np.float32]:
    """The pixels of an axis that fall inside the other picture, and where pixel i falls, unslanted: start + i·step."""
    step, margin = scale * other / length, 0.002 + abs(slant) * other / 2
    start = (shift + scale * (0.5 / length - 0.5) + 0.5) * other - 0.5
    first = max(0, int(np.ceil((margin - start) / step)))
    stop = max(first, min(length, int(np.floor((other - 1 - margin - start) / step)) + 1))
    return first, stop, np.float32(start), np.float32(step)


@kernel
def overlaid(ours: np.ndarray, theirs: np.ndarray, placement: np.ndarray) -> tuple[np.ndarray, np.ndarray, int, int]:
    """The part of `ours` that `theirs` covers, `theirs` resampled onto it, and that part's left and top."""
    f32, u64 = np.float32, np.uint64
    (height, width), (their_height, their_width) = ours.shape, theirs.shape
    left, right, x_start, x_step = _span(width, their_width, placement[0], placement[2], placement[4])
    top, bottom, y_start, y_step = _span(height, their_height, placement[1], placement[3], placement[5])
    x_slant, y_slant = f32(placement[4] * their_width / height), f32(placement[5] * their_height / width)
    part, sampled = np.empty((bottom - top, right - left), f32), np.empty((bottom - top, right - left), f32)
    flat, below = theirs.ravel(), u64(their_width)
    for y in range(bottom - top):
        first_across = x_start + f32(left) * x_step + x_slant * f32(top + y + 0.5 - height / 2)
        first_down = y_start + f32(top + y) * y_step + y_slant * f32(left + 0.5 - width / 2)
        for x in range(right - left):
            across, down = first_across + f32(np.int32(x)) * x_step, first_down + f32(np.int32(x)) * y_slant
            at = u64(np.int32(down)) * below + u64(np.int32(across))
            to_next, to_lower = across - np.floor(across), down - np.floor(down)
            here = flat[at] + to_lower * (flat[at + below] - flat[at])
            there = flat[at + u64(1)] + to_lower * (flat[at + below + u64(1)] - flat[at + u64(1)])
            sampled[y, x], part[y, x] = here + to_next * (there - here), ours[top + y, u64(left + x)]
    return part, sampled, left, top


@kernel
def correlation(a: np.ndarray, b: np.ndarray) -> tuple[float, float, float]:
    """Also the gain and offset that bring `b` to `a`. Two flat planes count as correlated."""
    first, second = a.ravel(), b.ravel()
    sum_a = sum_b = aa = bb = ab = 0.0
    for index in range(len(first)):
        p, q = np.float64(first[index]), np.float64(second[index])
        sum_a, sum_b, aa, bb, ab = sum_a + p, sum_b + q, aa + p * p, bb + q * q, ab + p * q
    count = len(first)
    aa, bb, ab = (
        (aa - sum_a**2 / count) / count + 1,
        (bb - sum_b**2 / count) / count + 1,
        (ab - sum_a * sum_b / count) / count + 1,
    )
    gain = np.sqrt(aa / bb)
    return ab / np.sqrt(aa * bb), gain, (sum_a - gain * sum_b) / count


@kernel
def refine(ours: np.ndarray, theirs: np.ndarray, placement: np.ndarray, rounds: int) -> float:
    """Improve `placement` in place. Returns the correlation before the last step, or 0 if it strays."""
    f32 = np.float32
    height, width = ours.shape
    score = 0.0
    for _ in range(rounds):
        if not _is_plausible(placement):
            return 0.0
        part, sampled, left, top = overlaid(ours, theirs, placement)
        if part.size < 0.4 * ours.size or min(part.shape) < 3:
            return 0.0
        score, gain, offset = correlation(part, sampled)
        # The normal equations, one axis at a time: the two barely interact. See `_step` for the sums.
        xx = xxu = xxuu = xxvv = xr = xur = xvr = yy = yyv = yyvv = yyuu = yr = yvr = yur = xxv = yyu = f32(0)
        for y in range(part.shape[0] - 2):
            v = f32((top + y + 1.5) / height - 0.5)
            for x in range(part.shape[1] - 2):
                u = (f32(left + 1.5) + f32(np.int32(x))) * f32(1 / width) - f32(0.5)
                across, down = part[y + 1, x + 2] - part[y + 1, x], part[y + 2, x + 1] - part[y, x + 1]
                rest = part[y + 1, x + 1] - f32(gain) * sampled[y + 1, x + 1] - f32(offset)
                g, r = across * across, across * rest
                xx, xxu, xxv, xxuu, xxvv = xx + g, xxu + g * u, xxv + g * v, xxuu + g * u * u, xxvv + g * v * v
                xr, xur, xvr = xr + r, xur + r * u, xvr + r * v
                g, r = down * down, down * rest
                yy, yyv, yyu, yyvv, yyuu = yy + g, yyv + g * v, yyu + g * u, yyvv + g * v * v, yyuu + g * u * u
                yr, yvr, yur = yr + r, yvr + r * v, yur + r * u
        moved = _step(placement, 0, 2 / width, (xx, xxu, xxuu, xxv, xxvv, xr, xur, xvr), part.size)
        moved += _step(placement, 1, 2 / height, (yy, yyv, yyvv, yyu, yyuu, yr, yvr, yur), part.size)
        if moved * max(width, height) < 0.08:
            break
    return score if _is_plausible(placement) else 0.0


@kernel
def _is_plausible(placement: np.ndarray) -> bool:
    x, y, w, h, s, t = placement
    return 0.6 < w < 1.7 and 0.6 < h < 1.7 and max(abs(x), abs(y)) < 0.3 and max(abs(s), abs(t)) < _MOST_SLANT


@kernel
def _step(placement: np.ndarray, axis: int, unit: float, sums: tuple[Any, ...], count: int) -> float:
    """Solve one axis's normal equations: sums of the gradient g, the residual r, and the position along u and across v.

    Around the gradients' own centre, shift, scale and slant are nearly independent.
    """
    gg, ggu, gguu, ggv, ggvv, gr, gur, gvr = sums
    gg = gg + 0.5 * count  # a picture without edges stays where it is
    u, v = ggu / gg, ggv / gg
    scale = unit * (gur - u * gr) / (gguu - u * ggu + 0.05 * count)
    slant = unit * (gvr - v * gr) / (ggvv - v * ggv + 0.05 * count) if count > _UNSLANTED_PIXELS else 0.0
    shift = unit * gr / gg - u * scale - v * slant
    placement[axis] += placement[axis + 2] * shift
    placement[axis + 4] += placement[axis + 2] * slant
    placement[axis + 2] *= 1 + scale
    return abs(shift) + (abs(scale) + abs(slant)) / 2


@kernel
def align_sketches(sketches: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """(pairs, 8, 7): for each turn, the correlation (0 if poor) and the placement."""
    found = np.zeros((len(pairs), 8, 7))
    for number in range(len(pairs)):
        ours, theirs = turned(sketches[pairs[number, 0], 0], 0), turned(sketches[pairs[number, 1], 0], 0)
        ours_16, theirs_16 = _halved(ours), _halved(theirs)
        ours_8, theirs_8 = _halved(ours_16), _halved(theirs_16)
        rough = np.array([correlation(ours_8, turned(theirs_8, turn))[0] for turn in range(8)])
        for turn in range(8):
            placement = found[number, turn, 1:]
            placement[2] = placement[3] = 1
            if (
                rough[turn] > max(0.4, rough.max() - 0.25)
                and refine(ours_16, turned(theirs_16, turn), placement, 10) > 0.9
            ):
                found[number, turn, 0] = refine(ours, turned(theirs, turn), placement, 4)
    return found
