"""Words, as descriptors that compare with pictures'."""

import functools
import json

import numpy as np

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.methods.neural import models, running
from cbir_faiss.methods.neural.models import Model
from cbir_faiss.text import printable

_VOCABULARY = "text_model.embeddings.token_embedding.weight"
_PLACES = "text_model.embeddings.position_embedding.weight"
_MOST_CHARACTERS = 10_000


class WordEncoder:
    def __init__(self, model: Model) -> None:
        import safetensors
        import tokenizers

        try:
            stored = json.loads((model.folder / "tokenizer.json").read_bytes())
            loaded = tokenizers.Tokenizer.from_str(json.dumps(stored | {"padding": None, "truncation": None}))
            # From version 1 on it must be compiled. Beside transformers, which refuses that version, it cannot be.
            self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded
        except Exception as error:  # it has no type of its own
            raise InvalidInputError(
                f"Cannot read tokenizer.json in {model.folder} ({error}). Copy it there."
            ) from error
        files = [safetensors.safe_open(path, "np") for path in model.weights]
        self._vocabulary, places = (
            next(file.get_slice(name) for file in files if name in file.keys())  # noqa: SIM118
            for name in (_VOCABULARY, _PLACES)
        )
        self._longest, self._is_padded = places.get_shape()[0], model.family == "siglip"
        self._session = running.loaded(model, "for_words")

    def __call__(self, text: str) -> np.ndarray:
        ids = self._ids(text)
        if self._is_padded:  # SigLIP learnt to read its answer from the last place
            padding = self._tokenizer.token_to_id("</s>") or self._tokenizer.token_to_id("<pad>") or 0
            ids += [padding] * (self._longest - len(ids))
        tokens = np.concatenate([self._vocabulary[one : one + 1] for one in ids]).astype(np.float32)
        return self._session.run(None, {"tokens": tokens[None]})[0][0]

    def _ids(self, text: str) -> list[int]:
        encoded = self._tokenizer.encode(text[:_MOST_CHARACTERS].encode(errors="replace").decode().lower())
        if len(encoded.ids) > self._longest or len(text) > _MOST_CHARACTERS:
            raise InvalidInputError(
                f"The text is too long: the model reads {self._longest} tokens, "
                f"or about {self._longest * 2 // 3} words. Shorten it."
            )
        known = self._tokenizer.decode(encoded.ids, skip_special_tokens=True)
        if not any(map(str.isalnum, known)):
            raise InvalidInputError(f"The model knows no word of '{printable(text)}'. Describe the picture in English.")
        return encoded.ids


@functools.lru_cache(maxsize=2)
def word_encoder(model: str) -> WordEncoder:
    return WordEncoder(models.fetch(model, with_words=True))
