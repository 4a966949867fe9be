"""A sum over a palette's 16 colours as single vector operations, which LLVM does not find in so short a loop."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from cbir_faiss.metrics.signature import COLORS

_FLOAT = ir.FloatType()
_LANES = ir.VectorType(_FLOAT, COLORS)
_FAST = ("fast",)


@intrinsic
def savings(typing_context: Any, address: Any, color: Any, tolerance: Any, prices: Any) -> Any:
    """For the palette at an address and each price t: Σ share · max(0, t − cost), with cost = r² / (r² + tolerance)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def spread(value: Any) -> Any:
            first = builder.insert_element(ir.Constant(_LANES, None), value, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), COLORS), None))

        start, zeros = builder.inttoptr(arguments[0], _LANES.as_pointer()), ir.Constant(_LANES, None)
        shares, *axes = (builder.load(builder.gep(start, [ir.IntType(32)(part)]), align=4) for part in range(4))
        squared = zeros
        for place, axis in enumerate(axes):
            gap = builder.fsub(axis, spread(builder.extract_value(arguments[1], place)), flags=_FAST)
            squared = builder.fadd(squared, builder.fmul(gap, gap, flags=_FAST), flags=_FAST)
        costs = builder.fdiv(squared, builder.fadd(squared, spread(arguments[2])))
        summed = builder.module.declare_intrinsic(
            f"llvm.vector.reduce.fadd.v{COLORS}f32", fnty=ir.FunctionType(_FLOAT, [_FLOAT, _LANES])
        )
        sums = []
        for place in range(len(prices)):
            saved = builder.fsub(spread(builder.extract_value(arguments[3], place)), costs, flags=_FAST)
            saved = builder.select(builder.fcmp_ordered(">", saved, zeros, flags=_FAST), saved, zeros)
            sums.append(builder.call(summed, [_FLOAT(0), builder.fmul(saved, shares, flags=_FAST)], fastmath=_FAST))
        return context.make_tuple(builder, signature.return_type, sums)

    return prices(types.intp, color, types.float32, prices), generate
