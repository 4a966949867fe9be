"""A query's examples: which indexed photo each is, if any, and its descriptors."""

import os
from collections.abc import Sequence

import numpy as np

from cbir_faiss.arguments import worker_count
from cbir_faiss.collection.originals import Example, indexed_photo, meant_picture, picture_of
from cbir_faiss.errors import InvalidInputError
from cbir_faiss.images import Crop
from cbir_faiss.methods import ImageContext
from cbir_faiss.store.reader import Snapshot
from cbir_faiss.store.records import Photo
from cbir_faiss.threads import in_order

type Examples = Example | Sequence[Example]


def as_list(examples: Examples) -> list[Example]:
    return list(examples) if isinstance(examples, list | tuple) else [examples]  # type: ignore[list-item]


class Described:
    """An example, decoded at most once, and only if the index does not hold its descriptor."""

    def __init__(self, snapshot: Snapshot, example: Example, crop: Crop | None) -> None:
        self._snapshot, self._crop = snapshot, crop
        self._context: ImageContext | None = None
        self._descriptors: dict[str, np.ndarray] = {}
        self.photo = indexed_photo(snapshot, example)
        self._source = meant_picture(example, self.photo)

    def descriptor(self, name: str) -> np.ndarray:
        if name not in self._descriptors:
            self._descriptors[name] = self._described(name)
        return self._descriptors[name]

    @property
    def is_outside_file(self) -> bool:
        """Such examples share nothing, so they may be read at the same time."""
        return isinstance(self._source, str | bytes | os.PathLike)

    def _described(self, name: str) -> np.ndarray:
        stored = self._snapshot.stored(name)
        if isinstance(self._source, Photo) and self._crop is None:
            index = self._snapshot.vectors(name, exact=True)
            if index.contains([self._source.id])[0]:
                try:
                    return index.metric.checked(index.descriptors([self._source.id]))[0]
                except InvalidInputError:
                    raise stored.damage from None
        return stored.describer().describe_batch([self.context])[0]

    @property
    def context(self) -> ImageContext:
        self._context = self._context or ImageContext(picture_of(self._snapshot, self._source, self._crop).image)
        return self._context


def described(snapshot: Snapshot, examples: Examples, crop: Crop | None = None) -> list[Described]:
    """`crop` applies to the first."""
    return [Described(snapshot, one, None if place else crop) for place, one in enumerate(as_list(examples))]


def descriptors_of(examples: Sequence[Described], name: str) -> np.ndarray:
    """One row for each. Decoding is most of a search, so several files share the cores."""
    files = [one for one in examples if one.is_outside_file]
    if len(files) > 1:  # each keeps its descriptor
        list(in_order(lambda one: one.descriptor(name), files, min(len(files), worker_count())))
    return np.array([one.descriptor(name) for one in examples])
