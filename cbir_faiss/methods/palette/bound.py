"""A lower bound on the cost of filling some wanted colours, which rules most palettes out in a few instructions.

At any price t, filling share s costs at least s·t − Σ supply · max(0, t − cost), with cost = r² / (r² + tolerance).
The saving t − cost is looked up by a colour's cell in a grid, for five wanted colours and three prices at once.
So a search reads only a *sketch* of most palettes, which is a quarter of their size: each colour's cell and share.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from cbir_faiss.kernels import kernel
from cbir_faiss.metrics.signature import COLORS

TOLERANCE = np.float32(0.16**2)
ONE = 2**16 - 1
"""Shares, savings and the bound count in so many steps."""
_TOGETHER, PRICES = 5, (0.2, 0.55, 0.85)
_SIDE = 32
_CORNER, _CELL = (0.0, -0.5, -0.6), (1 / _SIDE, 1.1 / _SIDE, 1.1 / _SIDE)
"""The grid covers the usual colours. Its outer cells go on for ever."""
_CELLS = _SIDE**3


@kernel
def sketches_of(matrix: np.ndarray) -> np.ndarray:
    """(palettes, 2, `COLORS`): cells, and shares that are rounded up."""
    f32, sketches = np.float32, np.empty((len(matrix), 2, COLORS), np.uint16)
    for row in range(len(matrix)):
        for color in range(COLORS):
            cell = np.int32(0)
            for axis in range(3):
                place = (matrix[row, (1 + axis) * COLORS + color] - f32(_CORNER[axis])) * f32(1 / _CELL[axis])
                cell = np.int32(_SIDE * cell + np.int32(min(max(place, f32(0)), f32(_SIDE - 1))))
            share = min(max(matrix[row, color] * f32(ONE) + f32(1), f32(0)), f32(ONE))
            sketches[row, 0, color], sketches[row, 1, color] = cell, np.int32(share)
    return sketches


def tables_for(wanted: np.ndarray) -> np.ndarray:
    """From (4, n) shares and colours, a table for each five: every cell's greatest savings, then share × price."""
    edges = np.array(_CORNER)[:, None] + np.outer(_CELL, np.arange(_SIDE + 1))
    edges[:, 0], edges[:, -1] = -np.inf, np.inf
    places = wanted[1:].T[:, :, None]
    # A little is taken off, since rounding may put a colour in the cell beside its own.
    gaps = (np.maximum(edges[:, :-1] - places, places - edges[:, 1:]) - 1e-5).clip(0)
    tables = np.zeros((-(-wanted.shape[1] // _TOGETHER), _CELLS + 1, COLORS), np.uint16)
    _fill(tables, wanted[0], gaps**2)
    return tables


@kernel
def _fill(tables: np.ndarray, shares: np.ndarray, squared_gaps: np.ndarray) -> None:
    reach = TOLERANCE * PRICES[-1] / (1 - PRICES[-1])
    for want in range(len(shares)):
        table, lane, gaps = tables[want // _TOGETHER], want % _TOGETHER, squared_gaps[want]
        for number, price in enumerate(PRICES):
            # Each of a palette's products is rounded down, by a step or two.
            table[_CELLS, lane + _TOGETHER * number] = max(ONE * shares[want] * price - 2 * COLORS, 0)
        for x in range(_SIDE):
            for y in range(_SIDE):
                for z in range(_SIDE if gaps[0, x] + gaps[1, y] < reach else 0):
                    squared = gaps[0, x] + gaps[1, y] + gaps[2, z]
                    cost, cell = squared / (squared + TOLERANCE), (x * _SIDE + y) * _SIDE + z
                    for number, price in enumerate(PRICES):
                        table[cell, lane + _TOGETHER * number] = max(ONE * (price - cost) + 1, 0)


_SHORT, _WORD = ir.IntType(16), ir.IntType(32)
_SHORTS, _WORDS = ir.VectorType(_SHORT, COLORS), ir.VectorType(_WORD, COLORS)


@intrinsic
def least_cost(typing_context: Any, sketch: Any, table: Any) -> Any:
    """In steps of 1 / `ONE`, from the addresses of a sketch and a table. LLVM would not vectorise so short a loop."""

    def generate(context: Any, do: Any, signature: Any, arguments: Any) -> Any:
        def loaded(address: Any, kind: Any, place: Any) -> Any:
            return do.load(do.gep(do.inttoptr(address, kind.as_pointer()), [place]), align=2)

        def picked(shorts: Any, lanes: list[int]) -> Any:
            return do.shuffle_vector(shorts, _SHORTS(None), _WORDS(lanes + [COLORS] * (COLORS - len(lanes))))

        def called(name: str, *shorts: Any) -> Any:
            kind = ir.FunctionType(_SHORT if "reduce" in name else _SHORTS, [_SHORTS] * len(shorts))
            return do.call(do.module.declare_intrinsic(f"llvm.{name}.v{COLORS}i16", fnty=kind), shorts)

        (sketch, table), saved, best = arguments, _SHORTS(None), _SHORTS(None)
        for color in range(COLORS):
            cell, share = (loaded(sketch, _SHORT, _WORD(start + color)) for start in (0, COLORS))
            shares = picked(do.insert_element(_SHORTS(None), share, _WORD(0)), [0] * COLORS)
            savings = loaded(table, _SHORTS, do.zext(cell, table.type))
            products = do.mul(do.zext(savings, _WORDS), do.zext(shares, _WORDS))
            saved = called("uadd.sat", saved, do.trunc(do.lshr(products, _WORDS([16] * COLORS)), _SHORTS))
        bounds = called("usub.sat", loaded(table, _SHORTS, _WORD(_CELLS)), saved)
        for first in range(0, _TOGETHER * len(PRICES), _TOGETHER):
            best = called("umax", best, picked(bounds, [*range(first, first + _TOGETHER)]))
        return called("vector.reduce.add", best)

    return types.uint16(types.intp, types.intp), generate
