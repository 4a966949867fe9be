"""The graphs that turn one picture, or one text, into a descriptor.

Integer products take their scale from all that they are given. One picture at a time keeps each free of the others.
"""

import math

import numpy as np
from onnx import TensorProto

from cbir_faiss.methods.neural.graph import Graph
from cbir_faiss.methods.neural.models import Model
from cbir_faiss.methods.neural.transformer import Transformer, Weights


def for_pictures(model: Model, side: int | None, merge: int, in_bytes: bool) -> bytes:
    """It takes (side, side, 3) bytes, by default at the model's own size. Each layer merges so many pairs of tokens."""
    tower = Transformer(model, graph := Graph(in_bytes))
    weights, has_class = tower.weights, "embeddings.class_embedding" in tower.weights
    tokens, side, count = _patches(model, tower, side)
    if "pre_layrnorm.weight" in weights:
        tokens = tower.norm(tokens, "pre_layrnorm")
    sizes: str | np.ndarray = np.ones((1, count, 1), np.float32)
    for layer in tower.layers:
        is_last = layer == tower.layers[-1]
        tokens, keys = tower.attention(tokens, layer, 0 if has_class and is_last else None)
        if not is_last and (pairs := min(merge, (count - 2) // 2)) > 0:
            tokens, sizes = _merged(graph, tokens, keys, sizes, count, pairs)
            count -= pairs
        tokens = tower.perceptron(tokens, layer)
    tokens = tower.norm(tokens, "post_layernorm")
    if not has_class:
        tokens = _pooled(
            tower, tokens, "" if isinstance(sizes, np.ndarray) else graph("Log", graph("Reshape", sizes, [1, 1, 1, -1]))
        )
    if "visual_projection.weight" in weights:
        tokens = graph.linear(tokens, *weights.dense("visual_projection"), exact=True)
    return graph.serialised({"pixels": (TensorProto.UINT8, [side, side, 3])}, tokens, width_of(weights))


def width_of(weights: Weights) -> int:
    return len(
        weights["visual_projection.weight" if "visual_projection.weight" in weights else "post_layernorm.weight"]
    )


def _patches(model: Model, tower: Transformer, side: int | None) -> tuple[str, int, int]:
    """The first tokens, the picture's side, and their number."""
    graph, weights = tower.graph, tower.weights
    kernels, bias = weights.dense("embeddings.patch_embedding")
    width, patch = len(kernels), kernels.shape[-1]
    places = weights["embeddings.position_embedding.weight"].reshape(-1, width)
    grid = math.isqrt(len(places))
    across = side // patch if side else grid
    side, leading = side or grid * patch, len(places) - grid**2
    kernels = kernels / np.reshape(model.spread, (3, 1, 1))
    bias = bias - (kernels * np.reshape(model.mean, (3, 1, 1))).sum(axis=(1, 2, 3))
    pixels = graph("Slice", "pixels", [0, 0], [across * patch] * 2)
    pixels = graph("Transpose", graph("Reshape", pixels, [across, patch, across, 3 * patch]), perm=[0, 2, 1, 3])
    pixels = graph("Cast", graph("Reshape", pixels, [1, across**2, -1]), to=TensorProto.FLOAT)
    tokens = graph.linear(pixels, kernels.transpose(0, 2, 3, 1).reshape(width, -1) / 255, bias, exact=True)
    smooth = model.family == "dinov2_with_registers"
    resized = graph(
        "Resize", places[leading:].T.reshape(1, width, grid, grid), "", "", [1, width, across, across], mode="cubic",
        cubic_coeff_a=-0.5 if smooth else -0.75, antialias=int(smooth), exclude_outside=int(smooth),
    )  # fmt: skip
    tokens = graph("Add", tokens, graph("Transpose", graph("Reshape", resized, [1, width, -1]), perm=[0, 2, 1]))
    if not leading:
        return tokens, side, across**2
    first = weights["embeddings.class_embedding"].reshape(1, width) + places[:1]
    if "embeddings.register_tokens" in weights:
        first = np.vstack([first, weights["embeddings.register_tokens"][0]])
    return graph("Concat", first[None], tokens, axis=1), side, across**2 + len(first)


def _merged(graph: Graph, tokens: str, keys: str, sizes: str | np.ndarray, count: int, pairs: int) -> tuple[str, str]:
    """Token merging (Bolya et al., 2023): the odd tokens that are most like an even one join it."""
    even, odd = np.arange(0, count, 2), np.arange(1, count, 2)
    directions = graph("LpNormalization", keys, axis=-1)
    targets = graph("Transpose", graph("Gather", directions, even[1:], axis=1), perm=[0, 2, 1])  # never the class token
    likeness = graph("Reshape", graph("MatMul", graph("Gather", directions, odd, axis=1), targets), [len(odd), -1])
    order = graph.several("TopK", 2, graph("ReduceMax", likeness, [1], keepdims=0), [len(odd)])[1]
    joining, staying = graph.several("Split", 2, order, [pairs, len(odd) - pairs])
    joined = graph("Add", graph("Gather", graph("ArgMax", likeness, axis=1), joining), 1)
    kept, leaving = graph("Concat", even, graph("Gather", odd, staying), axis=0), graph("Gather", odd, joining)
    places = graph(
        "Cast",
        graph("Equal", np.arange(count - pairs)[:, None], graph("Reshape", joined, [1, -1])),
        to=TensorProto.FLOAT,
    )

    def summed(values: str | np.ndarray) -> str:
        return graph(
            "Add",
            graph("Gather", values, kept, axis=1),
            graph("MatMul", places, graph("Gather", values, leaving, axis=1)),
        )

    return graph("Div", summed(graph("Mul", tokens, sizes)), new_sizes := summed(sizes)), new_sizes


def _pooled(tower: Transformer, tokens: str, bias: str) -> str:
    """SigLIP has no class token. One learned query attends to all the others."""
    graph, weights = tower.graph, tower.weights
    matrices, biases = (np.split(weights[f"head.attention.in_proj_{name}"], 3) for name in ("weight", "bias"))
    query = graph("Identity", weights["head.probe"] @ matrices[0].T + biases[0])
    keys, values = (graph.linear(tokens, matrices[part], biases[part]) for part in (1, 2))
    seen = graph.linear(tower.attend(query, keys, values, bias=bias), *weights.dense("head.attention.out_proj"))
    return tower.perceptron(seen, "head.", "layernorm")


def for_words(model: Model, in_bytes: bool) -> bytes:
    """It takes the tokens' own embeddings, so that a search need not load the whole vocabulary's."""
    tower = Transformer(model, graph := Graph(in_bytes), "text_model.")
    weights, places = tower.weights, tower.weights["text_model.embeddings.position_embedding.weight"]
    tokens = graph("Add", "tokens", graph("Slice", places, [0], graph("Shape", "tokens", start=1, end=2)))
    for layer in tower.layers:
        only = -1 if layer == tower.layers[-1] else None
        tokens = tower.perceptron(tower.attention(tokens, layer, only, causal=model.family == "clip")[0], layer)
    head = weights.dense("text_projection" if model.family == "clip" else "text_model.head")
    tokens = graph.linear(tower.norm(tokens, "text_model.final_layer_norm"), *head, exact=True)
    return graph.serialised({"tokens": (TensorProto.FLOAT, [1, "length", places.shape[1]])}, tokens, len(head[0]))


def largest_product() -> bytes:
    """Its values are all 64, unless the processor cuts large products short."""
    graph = Graph(in_bytes=True)
    product = graph.linear("ones", np.ones((64, 64)), np.zeros(64))
    return graph.serialised({"ones": (TensorProto.FLOAT, [1, 64, 64])}, product, 64 * 64)
