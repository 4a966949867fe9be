"""An ONNX graph, written as a formula over one sequence of tokens."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

type Value = str | np.ndarray | list[int] | float | int
"""A node's output, or a constant."""

_RUNTIME_OWN = {"DynamicQuantizeMatMul", "FastGelu", "Gelu", "MultiHeadAttention", "QuickGelu"}


class Graph:
    def __init__(self, in_bytes: bool) -> None:
        """With `in_bytes`, the large products are of 8-bit integers."""
        self._in_bytes = in_bytes
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def __call__(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        return self.several(operator, 1, *inputs, **attributes)[0]

    def several(self, operator: str, count: int, *inputs: Value, **attributes: Any) -> list[str]:
        outputs = [f"{operator}{len(self._nodes)}.{number}" for number in range(count)]
        domain = "com.microsoft" if operator in _RUNTIME_OWN else ""
        self._nodes.append(
            helper.make_node(operator, [*map(self._named, inputs)], outputs, domain=domain, **attributes)
        )
        return outputs

    def _named(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self._constants.append(numpy_helper.from_array(array, name := f"constant{len(self._constants)}"))
        return name

    def linear(
        self, tokens: str, weight: np.ndarray, bias: np.ndarray, *, exact: bool = False, by_token: bool = False
    ) -> str:
        """`weight` is (outputs, inputs). `by_token` scales each token by itself, where a few dwarf the others."""
        if exact or not self._in_bytes:
            return self("Add", self("MatMul", tokens, np.ascontiguousarray(weight.T)), bias)
        steps = np.maximum(np.abs(weight).max(axis=1), 1e-12) / 127
        levels = np.rint(weight / steps[:, None]).astype(np.int8).T.copy()
        if not by_token:
            return self("DynamicQuantizeMatMul", tokens, levels, steps, "", bias)
        sizes = self("Max", self("ReduceMax", tokens, [-1]), 0.2)
        return self(
            "Add", self("Mul", self("DynamicQuantizeMatMul", self("Div", tokens, sizes), levels, steps), sizes), bias
        )

    def serialised(self, inputs: dict[str, tuple[int, list[int | str]]], output: str, width: int) -> bytes:
        self._nodes.append(helper.make_node("Reshape", [output, self._named([1, width])], ["descriptor"]))
        given = [helper.make_tensor_value_info(name, *kind) for name, kind in inputs.items()]
        result = helper.make_tensor_value_info("descriptor", TensorProto.FLOAT, [1, width])
        graph = helper.make_graph(self._nodes, "encoder", given, [result], self._constants)
        operators = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=operators, ir_version=8).SerializeToString()
