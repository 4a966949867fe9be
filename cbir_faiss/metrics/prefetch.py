"""Row access for distance kernels. Re-ranking reads scattered rows, so it waits on memory unless told ahead."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

_ROWS_AHEAD, _PAGES_AHEAD = 6, 256
CACHE_LINE = 64


@intrinsic
def prefetch(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], function_type)
        read, keep_close, data = word(0), word(3), word(1)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), read, keep_close, data])

    return types.void(types.intp), generate


@register_jitable(inline="always")
def prefetch_bytes(start: int, size: int) -> None:
    for offset in range(0, size, CACHE_LINE):
        prefetch(start + offset)


@register_jitable(inline="always")
def fetch_row(matrix: np.ndarray, rows: np.ndarray, position: int) -> int:
    """`rows[position]`, after asking memory for a later row unless the rows are consecutive."""
    ahead = rows[min(position + _ROWS_AHEAD, len(rows) - 1)]
    if ahead != rows[position] + _ROWS_AHEAD:
        if position % _PAGES_AHEAD == 0:  # the processor looks up many pages at once, if it is asked for them together
            for far in rows[position : position + _PAGES_AHEAD]:
                prefetch(np.intp(matrix.ctypes.data) + far * matrix.strides[0])
                prefetch(np.intp(matrix.ctypes.data) + (far + 1) * matrix.strides[0] - 1)
        prefetch_bytes(np.intp(matrix.ctypes.data) + ahead * matrix.strides[0], matrix.strides[0])
    return rows[position]
