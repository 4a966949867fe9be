"""Finds a model's files and says what they hold, without loading them."""

import contextlib
import functools
import hashlib
import importlib.util
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import platformdirs
import xxhash

from cbir_faiss import durable
from cbir_faiss.errors import InvalidInputError, MissingExtraError
from cbir_faiss.methods.neural import hub

CLASS_TOKEN_FAMILIES = ("dinov2", "dinov2_with_registers", "vit")
PAIRED_FAMILIES = ("siglip", "clip")
"""Those with an encoder for words too."""
OWN_GRAPH = "onnx"
_FAMILIES = (*CLASS_TOKEN_FAMILIES, *PAIRED_FAMILIES, *(f"{name}_vision_model" for name in PAIRED_FAMILIES))
_PACKAGES = ("huggingface_hub", "onnx", "onnxruntime", "safetensors", "tokenizers")
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


class Model(NamedTuple):
    folder: Path
    weights: list[Path]
    family: str
    config: dict[str, Any]
    mean: list[float]
    spread: list[float]
    digest: str
    """Of the weights. Unlike a hub's commit, it is the same for a local copy, and survives an edited README."""


def canonical(model: str) -> str:
    """A folder or file becomes absolute, so that an index finds it from any working directory."""
    path = os.path.expanduser(model)
    return os.path.abspath(path) if os.path.isdir(path) or path.endswith(".onnx") else model


@functools.cache
def fetch(model: str, with_words: bool = False) -> Model:
    if not all(map(importlib.util.find_spec, _PACKAGES)):
        raise MissingExtraError("A neural method", "neural")
    try:
        if model.endswith(".onnx"):
            folder, weights, config = Path(model).parent, [Path(model)], {"model_type": OWN_GRAPH}
        else:
            needed = ["config.json", *["tokenizer.json"] * with_words]
            folder = Path(model) if os.path.isabs(model) else hub.folder_of(model, needed)
            weights = sorted(folder.glob("*.safetensors")) or [folder / "model.safetensors"]
            config = json.loads((folder / "config.json").read_bytes())
        preprocessing = folder / "preprocessor_config.json"
        colors = _IMAGENET | (json.loads(preprocessing.read_bytes()) if preprocessing.exists() else {})
        found = Model(
            folder, weights, config["model_type"], config, colors["image_mean"], colors["image_std"], _digest(weights)
        )
    except Exception as error:  # the hub's client raises many types
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise InvalidInputError(
            f"Cannot get the model '{model}' ({cause}). Check the connection, or give the name or folder of a "
            "vision transformer with safetensors weights."
        ) from error
    if found.family not in (PAIRED_FAMILIES if with_words else (*_FAMILIES, OWN_GRAPH)):
        wanted = (
            "SigLIP or CLIP model" if with_words else "DINOv2, ViT, SigLIP or CLIP model, or any other as an .onnx file"
        )
        raise InvalidInputError(f"'{model}' is a model of the kind '{found.family}'. Give a {wanted}.")
    return found


def _digest(weights: list[Path]) -> str:
    def hashed() -> bytes:
        digest = xxhash.xxh3_64()
        for path in weights:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest().encode()

    stamps = [
        (path.resolve(), (status := path.stat()).st_size, status.st_mtime_ns, status.st_ctime_ns) for path in weights
    ]
    return cached(f"digest {stamps}", hashed).decode()


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gives, kept in the user's cache folder where that can be written, and checked before use."""
    folder = Path(os.environ.get("CBIR_CACHE") or platformdirs.user_cache_dir("cbir-faiss", False)) / "models"
    path = folder / xxhash.xxh3_64_hexdigest(os.fsencode(key))
    with contextlib.suppress(OSError), path.open("rb", buffering=0) as file:
        checksum, data = file.read(8), file.read()
        if xxhash.xxh3_64_digest(data) == checksum:
            return data
    data = make()
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder / "lock"), durable.replacing(path) as new:
            new.writelines([xxhash.xxh3_64_digest(data), data])
    return data
