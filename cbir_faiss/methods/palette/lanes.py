"""Work on a palette's 16 colours as single vector operations, which LLVM does not find in so short a loop."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from cbir_faiss.metrics.signature import COLORS

TOLERANCE = np.float32(0.16**2)
TOGETHER = 5
"""So many wanted colours, at three prices each, fill one vector."""
_PRICES = (0.2, 0.55, 0.85)

_FLOAT, _WORD = ir.FloatType(), ir.IntType(32)
_LANES, _WORDS = ir.VectorType(_FLOAT, COLORS), ir.VectorType(_WORD, COLORS)
_ZEROS, _FAST = ir.Constant(_LANES, None), ("fast",)


class _Vectors:
    def __init__(self, builder: Any) -> None:
        self._builder = builder

    def __getattr__(self, operation: str) -> Any:
        return lambda *operands: getattr(self._builder, operation)(*operands, flags=_FAST)

    def load(self, address: Any, place: int) -> Any:
        start = self._builder.inttoptr(address, _LANES.as_pointer())
        return self._builder.load(self._builder.gep(start, [_WORD(place)]), align=4)

    def picked(self, first: Any, second: Any, lanes: Any) -> Any:
        return self._builder.shuffle_vector(first, second, ir.Constant(_WORDS, list(lanes)))

    def larger(self, first: Any, second: Any) -> Any:
        return self._builder.select(self._builder.fcmp_ordered(">", first, second, flags=_FAST), first, second)

    def sums(self, vectors: list[Any]) -> Any:
        """Lane i holds the sum of vector i. Summed together, they take a third of the operations."""
        while len(vectors) > 1:
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            halves = range(0, 2 * COLORS, 2), range(1, 2 * COLORS, 2)
            vectors = [self.fadd(*(self.picked(*pair, half) for half in halves)) for pair in pairs]
        return vectors[0]


def _spread(value: float | np.float32) -> Any:
    return ir.Constant(_LANES, [float(value)] * COLORS)


@intrinsic
def least_cost(typing_context: Any, palette: Any, wanted: Any) -> Any:
    """A lower bound on the cost of filling some wanted colours. Both are addresses: the second is of `laid_out`.

    At any price t, filling share s costs at least s·t − Σ supply · max(0, t − cost), with cost = r² / (r² + tolerance).
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (palette, wanted), do, savings = arguments, _Vectors(builder), []
        supplies, *axes = (do.load(palette, part) for part in range(4))
        for want in range(TOGETHER):
            squared = _spread(TOLERANCE)
            for place, axis in enumerate(axes):
                gap = do.fsub(axis, do.load(wanted, 1 + 3 * want + place))
                squared = do.fadd(squared, do.fmul(gap, gap))
            free = builder.fdiv(do.fmul(supplies, _spread(TOLERANCE)), squared)
            savings += [do.larger(do.fsub(free, do.fmul(supplies, _spread(1 - t))), _ZEROS) for t in _PRICES]
        bounds = do.fsub(do.load(wanted, 0), do.sums([*savings, _ZEROS]))
        best = _ZEROS
        for price in range(3):
            lanes = [3 * want + price if want < TOGETHER else COLORS for want in range(COLORS)]
            best = do.larger(do.picked(bounds, _ZEROS, lanes), best)
        kind = ir.FunctionType(_FLOAT, [_FLOAT, _LANES])
        summed = builder.module.declare_intrinsic(f"llvm.vector.reduce.fadd.v{COLORS}f32", fnty=kind)
        return builder.call(summed, [_FLOAT(0), best], fastmath=_FAST)

    return types.float32(types.intp, types.intp), generate


def laid_out(wanted: np.ndarray) -> np.ndarray:
    """(4, n) shares and colours as one block for each five: share × price, then each coordinate in all lanes."""
    blocks = np.zeros((-(-wanted.shape[1] // TOGETHER), COLORS, COLORS), np.float32)
    for place, (share, *point) in enumerate(wanted.T):
        block, first = blocks[place // TOGETHER], 3 * (place % TOGETHER)
        block[0, first : first + 3], block[1 + first : 4 + first] = share * np.array(_PRICES), np.array(point)[:, None]
    return blocks
