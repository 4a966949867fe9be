"""Pictures and descriptors that a program puts in under keys of its own."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from cbir_faiss.collection.sync.report import SyncReport
from cbir_faiss.describing.jobs import POSTPONED, Batch, Given, Read, Unread, describing
from cbir_faiss.describing.pipeline import Pipeline
from cbir_faiss.errors import CbirError, InvalidInputError
from cbir_faiss.images.given import detached, each_of
from cbir_faiss.methods import Method
from cbir_faiss.store.filters import checked_metadata
from cbir_faiss.store.records import NO_PICTURE, Failure, Photo
from cbir_faiss.store.stored_method import require_method
from cbir_faiss.store.writer import Writer

LONGEST_KEY = 4096
_USUAL_FILE = 2**18
_ROWS = 4096
_END = object()


class _Item(NamedTuple):
    location: bytes | Given | None
    size: int
    key: str
    metadata: dict[str, Any]
    rows: dict[str, Any]


def checked_keys(keys: str | Iterable[str]) -> Iterator[str]:
    for key in keys if isinstance(keys, Iterable) and not isinstance(keys, str | bytes) else [keys]:
        if not (isinstance(key, str) and 0 < len(key) <= LONGEST_KEY and key.encode(errors="ignore").decode() == key):
            raise InvalidInputError(f"{key!r:.80} is not a key. Give text of 1 to {LONGEST_KEY:,} characters.")
        if "\0" in key:
            raise InvalidInputError(f"The key {key!r:.80} holds a null character. Leave that out.")
        yield str(key)


def put(
    writer: Writer,
    pipeline: Pipeline,
    keys: str | Iterable[str],
    images: Any,
    metadata: Any,
    descriptors: Mapping[str, ArrayLike],
) -> SyncReport:
    if not isinstance(descriptors, Mapping) or (images is None and not descriptors):
        raise InvalidInputError(
            "Give pictures, or descriptors as a mapping from each method's name to its rows, or both."
        )
    is_one, columns = isinstance(keys, str), dict[str, Any]()
    for name, rows in descriptors.items():
        require_method(writer.methods, name).describer()
        rows = np.asarray(rows) if hasattr(rows, "columns") or is_one else rows
        columns[f"rows of '{name}'"] = np.atleast_2d(rows) if is_one else rows
    if images is not None:
        columns["pictures"] = each_of(images)
    if metadata is not None:
        records = metadata.to_dict("records") if hasattr(metadata, "columns") else metadata
        columns["metadata"] = [records] if is_one and isinstance(records, Mapping) else records
    total = 1 if is_one else len(keys) if isinstance(keys, Sized) else None
    for label, column in columns.items():
        if isinstance(column, Mapping | str) or not isinstance(column, Iterable):
            raise InvalidInputError(f"The {label} are a {type(column).__name__}. Give one for each key.")
        if total is not None and isinstance(column, Sized) and len(column) != total:
            raise InvalidInputError(f"Got {total:,} keys and {len(column):,} {label}. Give one for each key.")
    items, putting = _items(checked_keys(keys), columns, list(descriptors)), _Putting(writer)
    if images is None:
        for some in itertools.batched(items, _ROWS):
            putting.store(some, Batch([Read(NO_PICTURE)] * len(some)))
            writer.commit_if_due()
    else:
        own = {
            name: one.describer()
            for name, one in writer.methods.items()
            if not (one.is_external or name in descriptors)
        }
        for chunk, batch in pipeline.run("Describing", describing(own), items, total):
            putting.store(chunk, batch)
        if pipeline.gave_up:
            writer.commit()
            raise CbirError(
                f"No pictures were coming through ({putting.report.postponed[-1].reason}), so the rest were not put."
            )
    return putting.report


def _items(keys: Iterator[str], columns: Mapping[str, Iterable[Any]], names: Sequence[str]) -> Iterator[_Item]:
    for key, *values in itertools.zip_longest(keys, *columns.values(), fillvalue=_END):
        if key is _END or any(value is _END for value in values):
            raise InvalidInputError(f"The keys and the {', '.join(columns)} differ in number. Give one for each key.")
        given = dict(zip(columns, values, strict=True))
        location, size = _located(detached(given["pictures"])) if "pictures" in given else (None, 0)
        rows = {name: np.array(row) for name, row in zip(names, values, strict=False)}
        own = {} if given.get("metadata") is None else checked_metadata(given["metadata"])
        yield _Item(location, size, str(key), own, rows)


def _located(picture: object) -> tuple[bytes | Given, int]:
    """Also the memory that it takes."""
    if isinstance(picture, str | os.PathLike):
        return os.fsencode(os.path.expanduser(picture)), _USUAL_FILE
    if isinstance(picture, Image.Image):
        return Given(picture), 4 * picture.width * picture.height
    if isinstance(picture, bytes | np.ndarray):
        return Given(picture), len(picture) if isinstance(picture, bytes) else picture.nbytes
    raise InvalidInputError(
        f"A {type(picture).__name__} is not a picture. Give paths, bytes, binary files, PIL images or RGB arrays."
    )


class _Putting:
    def __init__(self, writer: Writer) -> None:
        self._writer, self.report = writer, SyncReport()
        self._uncommitted: set[str] = set()

    def store(self, items: Sequence[_Item], batch: Batch) -> None:
        writer, report = self._writer, self.report
        for name, message in batch.method_errors.items():
            raise CbirError(f"'{name}' failed: {message}")
        read = []
        for item, outcome in zip(items, batch.outcomes, strict=True):
            if isinstance(outcome, Read):
                read.append((item, outcome))
            else:
                self._note(item.key, outcome)
        if not read:
            return
        matrices = dict(batch.descriptors)
        for name in read[0][0].rows:
            stored = writer.methods[name]
            matrices[name] = stored.method.metric.checked([item.rows[name] for item, _ in read], stored.dim)
            if len(matrices[name]) != len(read):
                raise InvalidInputError(f"The descriptors of '{name}' are no matrix. Give one row for each key.")
        last = {item.key: place for place, (item, _) in enumerate(read)}
        if last.keys() & self._uncommitted or len(self._uncommitted) > 100_000:  # only committed rows can be replaced
            writer.commit()
            self._uncommitted.clear()
        self._uncommitted |= last.keys()
        known, ids = writer.catalog.keyed(last), []
        for item, outcome in (read[place] for place in last.values()):
            length = item.size if isinstance(item.location, Given) and isinstance(item.location.picture, bytes) else 0
            ids.append(
                writer.put_keyed(item.key, known.get(item.key), outcome.hash, length, outcome.size, outcome.details)
            )
            writer.put_metadata(ids[-1:], item.metadata)
            if outcome.thumbnail:
                writer.thumbnails.put(outcome.hash, outcome.thumbnail)
        for name, matrix in matrices.items():
            writer.append(name, ids, matrix[list(last.values())])
        report.added += len(last) - len(known)
        report.updated += len(read) - len(last) + len(known)

    def _note(self, key: str, outcome: Unread) -> None:
        failure = Failure(key, "failed" if outcome.kind == "other" else outcome.kind, outcome.reason)
        (self.report.postponed if outcome.kind == POSTPONED else self.report.failures).append(failure)
        self.report.skipped += failure.is_skipped
        self.report.failed += not failure.is_skipped and outcome.kind != POSTPONED


class _Thumbnail(NamedTuple):
    location: Given
    size: int
    id: int


def complete_given(writer: Writer, pipeline: Pipeline, methods: Mapping[str, Method], ids: np.ndarray) -> int:
    """A method that comes later describes those of these images that were put in by their thumbnails."""
    photos = (
        photo for chunk in itertools.batched(ids.tolist(), _ROWS) for photo in writer.catalog.photos(chunk).values()
    )
    stored = ((photo.id, writer.thumbnails.get(photo.hash)) for photo in photos if photo.key is not None)
    items, done = (_Thumbnail(Given(jpeg), len(jpeg), image_id) for image_id, jpeg in stored if jpeg), 0
    for chunk, batch in pipeline.run("Completing", describing(methods, thumbnail=False), items, None):
        read = [item.id for item, outcome in zip(chunk, batch.outcomes, strict=True) if isinstance(outcome, Read)]
        for name, rows in batch.descriptors.items():
            writer.append(name, read, rows)
        done += len(read) * bool(batch.descriptors)
    return done


def put_descriptors(writer: Writer, photos: Sequence[Photo], name: str, descriptors: ArrayLike) -> None:
    if not (stored := require_method(writer.methods, name)).is_external:
        raise InvalidInputError(f"'{name}' is computed from the pictures. Give an `External` method.")
    matrix = stored.method.metric.checked(descriptors, stored.dim)
    if not all(isinstance(photo, Photo) for photo in photos) or not len(matrix) == len(photos) == len({*photos}):
        raise InvalidInputError("Give distinct `Photo`s of this index, and one row for each.")
    known = writer.catalog.photos(ids := [photo.id for photo in photos])
    for photo in photos:
        if photo.id not in known or known[photo.id].hash != photo.hash:
            raise InvalidInputError(f"{photo.path} has changed or left the index. Look it up again.")
    writer.replace_rows(name, np.array(ids, np.int64), matrix)
