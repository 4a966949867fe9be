"""A query's examples: which indexed photo each is, if any, and its descriptors."""

import os
from collections.abc import Sequence

import numpy as np

from cbir_faiss.collection.originals import is_changed, picture_of
from cbir_faiss.images import Crop, ImageSource
from cbir_faiss.methods import ImageContext
from cbir_faiss.store.reader import Snapshot
from cbir_faiss.store.records import Photo

Example = ImageSource | Photo
Examples = Example | Sequence[Example]


def as_list(examples: Examples) -> list[Example]:
    return list(examples) if isinstance(examples, list | tuple) else [examples]  # type: ignore[list-item]


class Described:
    """An example, decoded at most once, and only if the index does not hold its descriptor."""

    def __init__(self, snapshot: Snapshot, example: Example, crop: Crop | None) -> None:
        self._snapshot, self._example, self._crop = snapshot, example, crop
        self._context: ImageContext | None = None
        self.photo = indexed_photo(snapshot, example)
        # A `Photo` means the picture as it was indexed; a path means whatever the file holds now.
        self._as_indexed = self.photo is not None and (isinstance(example, Photo) or not is_changed(self.photo))

    def descriptor(self, name: str) -> np.ndarray:
        if self.photo and self._as_indexed and self._crop is None:
            index = self._snapshot.vectors(name, exact=True)
            if index.contains([self.photo.id])[0]:
                return index.descriptors([self.photo.id])[0]
        method = self._snapshot.stored(name).describer()
        if self._context is None:
            source = self.photo or self._example
            self._context = ImageContext(picture_of(self._snapshot, source, self._crop).image)
        return method.describe_batch([self._context])[0]


def indexed_photo(snapshot: Snapshot, example: Example) -> Photo | None:
    if isinstance(example, Photo):
        known = snapshot.catalog.photos([example.id]).get(example.id)
        # It may come from another index, where ids mean something else.
        return known if known and known.hash == example.hash else snapshot.catalog.photo_at(example.path)
    return snapshot.catalog.photo_at(example) if isinstance(example, str | os.PathLike) else None
