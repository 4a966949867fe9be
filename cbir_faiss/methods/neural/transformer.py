"""The layers that the DINOv2, ViT, SigLIP and CLIP families share, read from their publishers' weights."""

import re
from typing import Any

import numpy as np
import safetensors

from cbir_faiss.methods.neural.graph import Graph
from cbir_faiss.methods.neural.models import Model

# The families' names for one thing, brought to CLIP's.
_RENAMINGS = {
    r"^(vit|dinov2|dinov2_with_registers|vision_model)\.": "",
    r"encoder\.layer\.": "encoder.layers.",
    r"attention\.attention\.(q|k|v)[a-z]+": r"self_attn.\1_proj",
    r"attention\.output\.dense": "self_attn.out_proj",
    r"intermediate\.dense|mlp\.weights_in": "mlp.fc1",
    r"output\.dense|mlp\.weights_out": "mlp.fc2",
    r"layernorm_before|\bnorm1": "layer_norm1",
    r"layernorm_after|\bnorm2": "layer_norm2",
    r"^layernorm\.": "post_layernorm.",
    r"patch_embeddings\.projection": "patch_embedding",
    r"position_embeddings$": "position_embedding.weight",
    r"cls_token": "class_embedding",
}
_DEFAULTS: dict[str, tuple[Any, ...]] = {
    "siglip": ({"num_attention_heads": 12}, {"num_attention_heads": 12}, "gelu_pytorch_tanh", 1e-6),
    "clip": ({"num_attention_heads": 12}, {"num_attention_heads": 8}, "quick_gelu", 1e-5),
    "vit": ({"num_attention_heads": 12}, {}, "gelu", 1e-12),
    "dinov2": ({"num_attention_heads": 12}, {}, "gelu", 1e-6),
}
"""What transformers assumes where a config is silent: for pictures, for words, the activation, and the epsilon."""
_ACTIVATIONS = {"gelu": "Gelu", "gelu_new": "FastGelu", "gelu_pytorch_tanh": "FastGelu", "quick_gelu": "QuickGelu"}


class Weights:
    def __init__(self, model: Model) -> None:
        self._places: dict[str, tuple[Any, str]] = {}
        for path in model.weights:
            file = safetensors.safe_open(path, "np")
            for stored in file.keys():  # noqa: SIM118
                name = stored
                for old, new in _RENAMINGS.items():
                    name = re.sub(old, new, name)
                self._places[name] = file, stored

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def __getitem__(self, name: str) -> np.ndarray:
        file, stored = self._places[name]
        return file.get_tensor(stored).astype(np.float32, copy=False)

    def dense(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        weight = self[f"{name}.weight"]
        return weight, self[f"{name}.bias"] if f"{name}.bias" in self else np.zeros(len(weight), np.float32)


class Transformer:
    """One encoder of a model: that for pictures, or with `prefix` that for words."""

    def __init__(self, model: Model, graph: Graph, prefix: str = "") -> None:
        self.graph, self.weights, self._prefix = graph, Weights(model), prefix
        *own, activation, epsilon = _DEFAULTS[model.family.split("_")[0]]
        stated = model.config.get("text_config" if prefix else "vision_config") or model.config
        self._config: dict[str, Any] = (
            own[bool(prefix)] | {"hidden_act": activation, "layer_norm_eps": epsilon} | stated
        )
        self.layers: list[str] = []
        while f"{(layer := f'{prefix}encoder.layers.{len(self.layers)}.')}layer_norm1.weight" in self.weights:
            self.layers.append(layer)

    def norm(self, tokens: str, name: str) -> str:
        return self.graph(
            "LayerNormalization", tokens, *self.weights.dense(name), epsilon=self._config["layer_norm_eps"]
        )

    def _scaled(self, name: str, scale: str) -> tuple[np.ndarray, np.ndarray]:
        weight, bias = self.weights.dense(name)
        return (
            (weight * self.weights[scale][:, None], bias * self.weights[scale])
            if scale in self.weights
            else (weight, bias)
        )

    def attend(self, queries: str, keys: str, values: str, *, bias: str = "", causal: bool = False) -> str:
        heads, extra = self._config["num_attention_heads"], ["", "", bias] if bias else []
        return self.graph(
            "MultiHeadAttention", queries, keys, values, *extra, num_heads=heads, unidirectional=int(causal)
        )

    def attention(
        self, tokens: str, layer: str, only: int | None = None, *, bias: str = "", causal: bool = False
    ) -> tuple[str, str]:
        """The tokens afterwards, and their keys. In the last layer, `only` names the one token that is still needed."""
        graph, parts = self.graph, [self.weights.dense(f"{layer}self_attn.{name}_proj") for name in "qkv"]
        together = graph.linear(
            self.norm(tokens, f"{layer}layer_norm1"), *map(np.concatenate, zip(*parts, strict=True))
        )
        queries, keys, values = graph.several("Split", 3, together, axis=-1, num_outputs=3)
        if only is not None:
            tokens, queries = (graph("Gather", one, [only], axis=1) for one in (tokens, queries))
        seen = self.attend(queries, keys, values, bias=bias, causal=causal and only is None)
        change = graph.linear(seen, *self._scaled(f"{layer}self_attn.out_proj", f"{layer}layer_scale1.lambda1"))
        return graph("Add", tokens, change), keys

    def perceptron(self, tokens: str, layer: str, norm: str = "layer_norm2") -> str:
        graph = self.graph
        hidden = graph.linear(self.norm(tokens, layer + norm), *self.weights.dense(f"{layer}mlp.fc1"))
        if self._config.get("use_swiglu_ffn"):
            gate, gated = graph.several("Split", 2, hidden, axis=-1, num_outputs=2)
            hidden = graph("Mul", graph("QuickGelu", gate, alpha=1.0), gated)
        else:
            hidden = graph(_ACTIVATIONS[self._config["hidden_act"]], hidden)
        weights = self._scaled(f"{layer}mlp.fc2", f"{layer}layer_scale2.lambda1")
        return graph("Add", tokens, graph.linear(hidden, *weights, by_token=True))
