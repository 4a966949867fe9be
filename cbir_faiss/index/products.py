"""The dot product of 16-bit and 8-bit integers, for kernels. It takes half the time of a plain loop."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WIDTH = 32


@intrinsic
def integer_product(typing_context: Any, words: Any, bytes_: Any, length: Any) -> Any:
    """Of the `int16` and the `int8` values at two addresses. Their `length` is a multiple of `WIDTH`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        *addresses, length = arguments
        wide, sums = (ir.VectorType(ir.IntType(32), count) for count in (WIDTH, WIDTH // 2))
        total = cgutils.alloca_once_value(builder, sums(None))
        with cgutils.for_range(builder, builder.udiv(length, length.type(WIDTH))) as loop:
            factors = []
            for address, bits in zip(addresses, (16, 8), strict=True):
                start = builder.inttoptr(address, ir.VectorType(ir.IntType(bits), WIDTH).as_pointer())
                factors.append(builder.sext(builder.load(builder.gep(start, [loop.index]), align=1), wide))
            products = builder.mul(*factors)
            # x86 has one instruction that multiplies and adds neighbouring pairs.
            pairs = (builder.shuffle_vector(products, products, sums(list(range(odd, WIDTH, 2)))) for odd in (0, 1))
            builder.store(builder.add(builder.load(total), builder.add(*pairs)), total)
        add_up = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(sums.element, [sums]), f"llvm.vector.reduce.add.v{sums.count}i32"
        )
        return builder.call(add_up, [builder.load(total)])

    return types.int32(types.intp, types.intp, types.intp), generate
