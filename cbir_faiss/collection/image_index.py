"""Photos in, photos out."""

import contextlib
import copy
import itertools
import os
from collections.abc import Hashable, Iterable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from cbir_faiss.arguments import positive, worker_count
from cbir_faiss.collection.copies.group import Group
from cbir_faiss.collection.match.matches import Answer, Match
from cbir_faiss.collection.originals import Example, indexed_photo, is_edited, meant_picture, open_unchanged, picture_of
from cbir_faiss.collection.search.examples import Examples, as_list
from cbir_faiss.collection.search.hits import Hits
from cbir_faiss.collection.search.likeness import Likeness, likeness
from cbir_faiss.collection.search.query import MethodChoice, Query, queries_of, query_of
from cbir_faiss.collection.search.run import search, search_many
from cbir_faiss.collection.sync import folders as folder_changes
from cbir_faiss.collection.sync import given
from cbir_faiss.collection.sync.method_choice import choose_methods
from cbir_faiss.collection.sync.report import SyncReport
from cbir_faiss.collection.sync.run import Sync
from cbir_faiss.collection.upkeep import export, verify
from cbir_faiss.collection.upkeep.summary import RootState, root_states, summary
from cbir_faiss.describing.pipeline import Pipeline
from cbir_faiss.errors import IndexNotFoundError, InvalidInputError
from cbir_faiss.images import MAX_SIDE, Crop
from cbir_faiss.images.given import each_of
from cbir_faiss.images.working import ImageSource
from cbir_faiss.index import MetricView
from cbir_faiss.methods import ImageContext, Method
from cbir_faiss.methods.describing import Methods, listed, resolve_methods
from cbir_faiss.methods.explanation import Explanation, explain
from cbir_faiss.methods.registry import palette_method
from cbir_faiss.progress import Progress, no_progress
from cbir_faiss.sources.files import require_source
from cbir_faiss.sources.locations import PathLike, flattened, shown
from cbir_faiss.store import lifecycle, shortlists
from cbir_faiss.store.faults import require_index
from cbir_faiss.store.filters import Filter, checked_metadata
from cbir_faiss.store.home import index_directory
from cbir_faiss.store.reader import Reader, Snapshot
from cbir_faiss.store.records import Failure, Photo
from cbir_faiss.store.salvage import salvage
from cbir_faiss.store.writer import open_writer
from cbir_faiss.threads import chunk_size


class ImageIndex:
    """A searchable collection of photos, kept in a directory. It never changes or deletes a photo.

    Any number of threads and processes may search, while one at a time writes. `location` is a name or a
    directory, as for the command line's `--index`.
    """

    def __init__(self, location: PathLike | None = None) -> None:
        self.path = index_directory(location)
        require_index(self.path)
        self._reader = Reader(self.path)
        with self._reader.snapshot():
            pass  # a newer format or a damaged catalog is refused now

    @classmethod
    def open(cls, location: PathLike | None = None) -> Self:
        return cls(location)

    @classmethod
    def create(
        cls, location: PathLike | None = None, methods: Methods | None = None, *, exist_ok: bool = False
    ) -> Self:
        """A new, empty index. `methods` are names or `get_method` results; by default the default methods.

        With `exist_ok`, an index that is already there is opened as it is.
        """
        if exist_ok:
            with contextlib.suppress(IndexNotFoundError):
                return cls(location)
        lifecycle.create(index_directory(location), resolve_methods(methods))
        return cls(location)

    @classmethod
    def update(
        cls, location: PathLike | None, *folders: PathLike, initial: Methods | None = None, **options: Any
    ) -> SyncReport:
        """`add` folders to the index at `location`, which is first created with the `initial` methods if need be."""
        try:
            photos = cls(location)
        except IndexNotFoundError:
            if not folders:
                raise
            for folder in flattened(folders):  # a typo must not leave an empty index behind
                require_source(folder)
            photos = cls.create(location, initial)
        with photos:
            return photos.add(*folders, **options)

    @staticmethod
    def locate(location: PathLike | None = None) -> Path:
        """The directory of an index, whether or not it exists."""
        return index_directory(location)

    @staticmethod
    def drop(location: PathLike | None = None) -> list[str]:
        """Delete an index. Files that it did not write stay, and their names are returned."""
        return lifecycle.drop(index_directory(location))

    def close(self) -> None:
        self._reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[type[Self], tuple[Path]]:
        return type(self), (self.path,)

    def __len__(self) -> int:
        return self.count()

    def __repr__(self) -> str:
        return f"ImageIndex({str(self.path)!r})"

    @property
    def methods(self) -> list[str]:
        with self._reader.snapshot() as snapshot:
            return list(snapshot.methods)

    @property
    def installed_methods(self) -> list[str]:
        """Those of `methods` whose code is here. The others keep their data."""
        with self._reader.snapshot() as snapshot:
            return snapshot.installed_methods

    @property
    def default_method(self) -> str:
        with self._reader.snapshot() as snapshot:
            return snapshot.default_method

    @property
    def roots(self) -> list[str]:
        with self._reader.snapshot() as snapshot:
            return [shown(root) for root in snapshot.catalog.roots.all().values()]

    @property
    def revision(self) -> Hashable:
        """It changes with every commit, so it tells how long an answer stays good."""
        with self._reader.snapshot() as snapshot:
            return snapshot.revision

    def root_states(self) -> list[RootState]:
        """For each of `roots`: its number of photos, and whether it is unfinished or offline."""
        with self._reader.snapshot() as snapshot:
            return root_states(snapshot.catalog)

    def cameras(self) -> list[str]:
        """Those that took the photos, for `camera`."""
        with self._reader.snapshot() as snapshot:
            return snapshot.catalog.cameras()

    def method(self, name: str) -> Method:
        """One of the index's methods, with the parameters that it recorded."""
        with self._reader.snapshot() as snapshot:
            return copy.copy(snapshot.stored(name).method)

    def add(
        self,
        *folders: PathLike | Iterable[PathLike],
        methods: Methods = (),
        redo: Iterable[str] = (),
        drop: Iterable[str] = (),
        jobs: int | None = None,
        executor: Executor | None = None,
        progress: Progress = no_progress,
    ) -> SyncReport:
        """Bring these folders or files up to date, and remember them. With none, refresh all that are known.

        `methods` join those that the index has, those in `redo` are computed afresh, and those in `drop` are
        removed. Files are read by `jobs` threads, or by `executor`, in which case `jobs` is its number of workers.
        """
        workers = worker_count(jobs)
        with open_writer(self.path) as writer, contextlib.ExitStack() as stack:
            replacements = choose_methods(writer, methods, redo, drop)
            looked_at = folder_changes.add(writer, flattened(folders))
            writer.commit()
            executor = executor or stack.enter_context(ThreadPoolExecutor(workers))
            # A method is replaced as a whole, so that takes every folder.
            chosen = looked_at if folders and not replacements else writer.catalog.roots.all()
            report = Sync(writer, executor, workers, progress, replacements).run(set(chosen))
            report.faiss_seconds = shortlists.update(writer, progress)
        return report

    def refresh(self, **options: Any) -> SyncReport:
        """Bring every known folder up to date. Takes the keywords of `add`."""
        return self.add(**options)

    def put(
        self,
        keys: str | Iterable[str],
        images: ImageSource | Iterable[ImageSource] | None = None,
        *,
        metadata: Iterable[Mapping[str, Any] | None] | Mapping[str, Any] | None = None,
        descriptors: Mapping[str, ArrayLike] | None = None,
        jobs: int | None = None,
        executor: Executor | None = None,
        progress: Progress = no_progress,
    ) -> SyncReport:
        """Add pictures or descriptors under keys of your own. A known key is replaced, and keeps its id.

        A picture that cannot be read is listed in the report's `failures`, and changes nothing.
        """
        workers = worker_count(jobs)
        with open_writer(self.path) as writer, contextlib.ExitStack() as stack:
            executor = executor or stack.enter_context(ThreadPoolExecutor(workers))
            pipeline = Pipeline(executor, workers, progress, writer.commit_if_due)
            report = given.put(writer, pipeline, keys, images, metadata, {} if descriptors is None else descriptors)
            report.faiss_seconds = shortlists.update(writer, progress)
        return report

    def put_descriptors(self, photos: Iterable[Photo], method: str, descriptors: ArrayLike) -> None:
        """Give photos that are already indexed their rows of an `External` method. An edit of a file drops its row."""
        with open_writer(self.path) as writer:
            given.put_descriptors(writer, list(each_of(photos)), method, descriptors)
            shortlists.update(writer, no_progress)

    def delete(self, keys: str | Iterable[str]) -> int:
        """Forget what was put in under these keys, and return how many of them were known."""
        with open_writer(self.path) as writer:
            deleted = writer.delete(writer.catalog.keyed(given.checked_keys(keys)).values())
            shortlists.update(writer, no_progress)
        return deleted

    def drop_method(self, *names: str) -> None:
        """Delete these methods' descriptors, without looking at any folder."""
        with open_writer(self.path) as writer:
            choose_methods(writer, (), (), names)

    def annotate(self, paths: PathLike | Iterable[PathLike], metadata: Mapping[str, Any]) -> int:
        """Set metadata of your own on the photos at or below these paths, and return their number.

        A value of None removes that name. The files are not changed.
        """
        checked = checked_metadata(metadata)
        with open_writer(self.path) as writer:
            catalog = writer.catalog
            found = [catalog.ids(Filter(under=path).condition(catalog.roots)).tolist() for path in flattened([paths])]
            ids = set(itertools.chain(*found))
            writer.put_metadata(ids, checked)
        return len(ids)

    def remove(self, *paths: PathLike | Iterable[PathLike]) -> int:
        """Forget files or folders, and return the number of images. Below a root they stay out until added."""
        with open_writer(self.path) as writer:
            removed = folder_changes.remove(writer, flattened(paths))
            shortlists.update(writer, no_progress)
        return removed

    def relocate(self, old: PathLike, new: PathLike) -> int:
        """Follow a folder that has moved, and return its number of images. Nothing is decoded."""
        with open_writer(self.path) as writer:
            return folder_changes.relocate(writer.catalog, old, new)

    def rebuild(
        self,
        methods: Methods | None = None,
        *,
        factory: str | None = None,
        recall: float | None = None,
        progress: Progress = no_progress,
    ) -> None:
        """Build the FAISS indexes anew from the stored descriptors.

        `factory` (`"auto"` chooses by size) and `recall` are remembered for later updates.
        """
        with open_writer(self.path) as writer, self._reader.snapshot() as snapshot:
            names = _named(snapshot, methods)
            for done, name in enumerate(names):
                progress("Building FAISS indexes", done, len(names))
                shortlists.rebuild(writer, name, factory, recall)
            progress("Building FAISS indexes", len(names), len(names))

    def search(
        self, query: Examples | Query = (), method: MethodChoice | None = None, k: int | None = None, **options: Any
    ) -> Hits:
        """The photos most like one example or several, nearest first and ties by path.

        Give a `Query`, or examples with its other fields as keywords.
        """
        asked = query_of(query, method=method, k=k, **options)
        with self._reader.snapshot() as snapshot:
            return search(snapshot, asked)

    def search_many(
        self,
        queries: Iterable[Example | Query] = (),
        method: MethodChoice | None = None,
        k: int | None = None,
        *,
        descriptors: Mapping[str, ArrayLike] | None = None,
        jobs: int | None = None,
        **options: Any,
    ) -> list[Hits]:
        """A search for each example or `Query`, or for each row of `descriptors`, on all cores."""
        asked = queries_of(queries, descriptors, method=method, k=k, **options)
        workers = worker_count(jobs)
        return list(search_many(self._reader.snapshot, asked, chunk_size(queries, 32, workers), workers))

    def match(self, query: Example, **filters: Any) -> list[Match]:
        """The photos that a picture was made from, then other shots of the same thing. Empty means "not here"."""
        from cbir_faiss.collection.match.run import match

        return match(self._reader, query, Filter(**filters))

    def match_many(
        self,
        queries: Example | Iterable[Example],
        *,
        jobs: int | None = None,
        progress: Progress = no_progress,
        **filters: Any,
    ) -> list[Answer]:
        """`match` for each query, on all cores. A folder stands for its pictures."""
        from cbir_faiss.collection.match.run import match_many

        return match_many(self._reader, each_of(queries), Filter(**filters), worker_count(jobs), progress)

    def palette(self, example: Example, count: int = 5, *, crop: Crop | None = None) -> dict[str, float]:
        """A picture's main colours, as percentages by hex colour, which `search(colors=...)` takes."""
        return palette_method().main_colors(ImageContext(self.picture(example, crop=crop)), positive("count", count))

    def duplicates(
        self,
        *,
        prefer: PathLike | Iterable[PathLike] = (),
        similar: bool = False,
        progress: Progress = no_progress,
        **filters: Any,
    ) -> list[Group]:
        """Groups of exact and near copies, the likeliest original first. Ties go to the folders in `prefer`.

        `similar` adds separate shots, which are not copies: see `Group.kinds`.
        """
        from cbir_faiss.collection.copies.run import find_copies

        with self._reader.snapshot(with_thumbnails=True) as snapshot:
            folders = (snapshot.condition(Filter(under=folder)) for folder in flattened([prefer]))
            preferred = {image_id for folder in folders for image_id in snapshot.catalog.ids(folder).tolist()}
            return find_copies(snapshot, snapshot.condition(Filter(**filters)), preferred, similar, progress)

    def photos(self, offset: int = 0, limit: int | None = None, **filters: Any) -> list[Photo]:
        """The indexed photos, or those that pass filters, by folder and name."""
        with self._reader.snapshot() as snapshot:
            return list(snapshot.catalog.page(offset, limit, snapshot.condition(Filter(**filters))))

    def count(self, under: PathLike | None = None, **filters: Any) -> int:
        """The number of photos, or of those that pass filters."""
        with self._reader.snapshot() as snapshot:
            return snapshot.catalog.count(snapshot.condition(Filter(under=under, **filters)))

    def folders(self) -> list[str]:
        """Every folder with indexed photos in or below it, for `under`."""
        with self._reader.snapshot() as snapshot:
            return snapshot.catalog.folders()

    def photo(self, id_or_path: int | PathLike | None = None, *, key: str | None = None) -> Photo | None:
        with self._reader.snapshot() as snapshot:
            if key is not None:
                return snapshot.catalog.photo_by_key(next(given.checked_keys([key])))
            if isinstance(id_or_path, str | os.PathLike):
                return snapshot.catalog.photo_at(id_or_path)
            if not isinstance(id_or_path, int | np.integer):
                raise InvalidInputError(f"{id_or_path!r} names no photo. Give an id, a path, or key=….")
            return snapshot.catalog.photos([int(id_or_path)]).get(int(id_or_path))

    def thumbnail(self, photo: Photo) -> bytes | None:
        """A photo's stored JPEG, at most 384 pixels a side."""
        return self._reader.thumbnail(photo)

    def picture(self, example: Example, *, crop: Crop | None = None, longest: int = MAX_SIDE) -> Image.Image:
        """An example as a viewer shows it. An offline photo's thumbnail stands in for it."""
        with self._reader.snapshot() as snapshot:
            return picture_of(snapshot, meant_picture(example, indexed_photo(snapshot, example)), crop, longest).image

    def explain(self, query: Example, match: Example, method: str, *, crop: Crop | None = None) -> Explanation | None:
        """The colours behind the distance between two pictures. None if the method has no colours."""
        contexts = ImageContext(self.picture(query, crop=crop)), ImageContext(self.picture(match))
        return explain(self.method(method), *contexts)

    def likeness(self, examples: Examples, match: Example, method: str, *, crop: Crop | None = None) -> Likeness:
        """What a match shares with the nearest of the examples, and where. `crop` applies to the first."""
        with self._reader.snapshot() as snapshot:
            return likeness(snapshot, as_list(examples), match, method, crop)

    @staticmethod
    def is_edited(photo: Photo) -> bool:
        """Whether the photo's file is there, and holds something other than what was indexed."""
        return is_edited(photo)

    @staticmethod
    def original(photo: Photo) -> IO[bytes]:
        """The photo's own file, open for reading, provided that it still holds what was indexed."""
        return open_unchanged(photo)

    def vectors(self, method: str) -> MetricView:
        """One method's descriptors as they are now, labelled by photo id, for searching by descriptor."""
        with self._reader.snapshot() as snapshot:
            return snapshot.vectors(method)

    def failures(self) -> list[Failure]:
        """The picture files that could not be read, with reasons."""
        with self._reader.snapshot() as snapshot:
            return snapshot.catalog.failures()

    def info(self) -> dict[str, Any]:
        """Contents, size, and each method's FAISS index and estimated recall."""
        with self._reader.snapshot() as snapshot:
            return summary(snapshot)

    def verify(self) -> list[str]:
        """Read the whole index, and return what is wrong with it, with remedies. Empty if it is sound."""
        return list(verify.problems(self._reader))

    def repair(self, **options: Any) -> SyncReport:
        """Mend what `verify` finds, reading only the photos that it must. Takes the keywords of `add`."""
        salvage(self.path)
        self._reader.close()  # it may have mapped a file that has now been replaced
        return self.add(**options)

    def export(self, directory: PathLike, methods: Methods | None = None) -> dict[str, Any]:
        """Write plain FAISS, NumPy and CSV files to a new folder, and return their manifest."""
        with self._reader.snapshot() as snapshot:
            return export.export(snapshot, Path(directory).expanduser(), _named(snapshot, methods))


def _named(snapshot: Snapshot, methods: Methods | None) -> list[str]:
    names = [snapshot.stored(one.name if isinstance(one, Method) else one).name for one in listed(methods or ())]
    return names or snapshot.installed_methods
