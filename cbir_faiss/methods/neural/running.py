"""Runs encoders on ONNX Runtime: in 8-bit integers on a CPU, and in floats on a GPU."""

import functools
import logging
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.methods.neural import models
from cbir_faiss.methods.neural.models import OWN_GRAPH, Model

GRAPHS = 1
"""Raise it with any change to the graphs, since they are cached."""
_GPUS = ("CUDAExecutionProvider", "DmlExecutionProvider")
_DEFAULT_SIDE = 224
_loading = threading.Lock()


@functools.cache
def _products_saturate() -> bool:
    """On x86 without VNNI they do, and the runtime's remedy halves the speed on any x86."""
    import onnxruntime

    def probe() -> bytes:
        from cbir_faiss.methods.neural.encoders import largest_product

        return largest_product()

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(models.cached(f"probe {GRAPHS}", probe), options, ["CPUExecutionProvider"])
    return bool(session.run(None, {"ones": np.ones((1, 64, 64), np.float32)})[0].min() < 63)


def _session(graph: Callable[[bool], bytes | str], providers: list[str] | None = None) -> Any:
    """`graph` is told whether it is for a CPU."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # our workers each run a picture of their own
    options.log_severity_level = 3
    if _products_saturate():
        options.add_session_config_entry("session.x64quantprecision", "1")
    gpus = [name for name in _GPUS if name in onnxruntime.get_available_providers()] if providers is None else providers
    session = onnxruntime.InferenceSession(graph(not gpus), options, [*gpus, "CPUExecutionProvider"])
    return _session(graph, []) if gpus and not set(gpus) & set(session.get_providers()) else session


def loaded(model: Model, part: str, *settings: object) -> Any:
    """A session for the function of that name in `encoders`."""

    def built(in_bytes: bool) -> bytes:
        from cbir_faiss.methods.neural import encoders

        logging.getLogger(__name__).info("Preparing the model for this machine. This happens once.")
        return getattr(encoders, part)(model, *settings, in_bytes)

    def graph(in_bytes: bool) -> bytes | str:
        if model.family == OWN_GRAPH:
            return str(model.weights[0])
        key = GRAPHS, model.digest, model.config, model.mean, model.spread, part, settings, in_bytes
        return models.cached(repr(key), functools.partial(built, in_bytes))

    try:
        return _session(graph)
    except Exception as error:  # a lacking weight is a KeyError, and the runtime has types of its own
        raise InvalidInputError(
            f"Cannot load the model in {model.folder} ({error!r}). Check its files, or export it as an .onnx file."
        ) from error


class PictureEncoder:
    def __init__(self, model: Model, side: int | None, merge: int) -> None:
        self._model, self._session = model, loaded(model, "for_pictures", side, merge)
        self._input = self._session.get_inputs()[0]
        sides = self._input.shape[2:] if model.family == OWN_GRAPH else self._input.shape[:2]
        self._size = tuple(one if isinstance(one, int) else side or _DEFAULT_SIDE for one in sides[::-1])
        outputs = [one.name for one in self._session.get_outputs()]
        self._output = "image_embeds" if "image_embeds" in outputs else outputs[0]
        if len(self._size) != 2 or len(self._session.get_inputs()) != 1:
            raise InvalidInputError(f"{model.weights[0]} must take one input, of shape (batch, 3, height, width).")

    def __call__(self, image: Image.Image) -> np.ndarray:
        pixels = np.asarray(image.resize(self._size, Image.Resampling.BICUBIC))  # type: ignore[arg-type]
        if self._model.family == OWN_GRAPH:
            pixels = (
                ((pixels / 255 - self._model.mean) / self._model.spread).transpose(2, 0, 1)[None].astype(np.float32)
            )
        (result,) = self._session.run([self._output], {self._input.name: pixels})[0]
        # Tokens start with the class token, and feature maps are averaged.
        return result[0] if result.ndim == 2 else result.reshape(len(result), -1).mean(axis=1)

    @functools.cached_property
    def dim(self) -> int:
        return len(self(Image.new("RGB", (1, 1))))


def picture_encoder(model: str, side: int | None, merge: int) -> PictureEncoder:
    with _loading:  # or each worker would build the graph
        return _picture_encoder(model, side, merge)


@functools.lru_cache(maxsize=4)
def _picture_encoder(model: str, side: int | None, merge: int) -> PictureEncoder:
    return PictureEncoder(models.fetch(model), side, merge)
