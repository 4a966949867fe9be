"""Photos in, photos out."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self

from PIL import Image

from cbir_faiss.arguments import positive, worker_count
from cbir_faiss.collection import roots
from cbir_faiss.collection.originals import open_unchanged, picture_of
from cbir_faiss.collection.search import query as queries
from cbir_faiss.collection.search.examples import Example, Examples, as_list, indexed_photo
from cbir_faiss.collection.search.hits import Hits
from cbir_faiss.collection.search.query import MethodChoice
from cbir_faiss.collection.sync.method_choice import choose_methods
from cbir_faiss.collection.sync.report import SyncReport
from cbir_faiss.collection.sync.run import Sync
from cbir_faiss.collection.upkeep import export, verify
from cbir_faiss.collection.upkeep.summary import summary
from cbir_faiss.errors import IndexNotFoundError, InvalidInputError
from cbir_faiss.images import MAX_SIDE, Crop
from cbir_faiss.index import MetricIndex
from cbir_faiss.methods import ImageContext, Method
from cbir_faiss.methods.describing import Methods, resolve_methods
from cbir_faiss.methods.explanation import Explanation, explain
from cbir_faiss.progress import Progress, no_progress
from cbir_faiss.sources.locations import PathLike, flattened, shown
from cbir_faiss.store import lifecycle, shortlists
from cbir_faiss.store.catalog import Failure, Photo
from cbir_faiss.store.home import index_directory
from cbir_faiss.store.reader import Reader
from cbir_faiss.store.writer import open_writer

if TYPE_CHECKING:
    from cbir_faiss.methods.palette.wishes import Colors


class ImageIndex:
    """A searchable collection of photos, kept in a directory. It never changes or deletes a photo.

    Any number of threads and processes may search, while one at a time writes. `location` is a name or a
    directory, as for the command line's `--index`.
    """

    def __init__(self, location: PathLike | None = None) -> None:
        self.path = index_directory(location)
        lifecycle.require_index(self.path)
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
            return [shown(root) for root in snapshot.catalog.roots().values()]

    def method(self, name: str) -> Method:
        """One of the index's methods, with the parameters that it recorded."""
        with self._reader.snapshot() as snapshot:
            return snapshot.stored(name).method

    def add(
        self,
        *folders: PathLike | Iterable[PathLike],
        methods: Methods = (),
        redo: Iterable[str] = (),
        jobs: int | None = None,
        executor: Executor | None = None,
        progress: Progress = no_progress,
    ) -> SyncReport:
        """Bring these folders up to date, and remember them. With none, refresh all that are known.

        `methods` join those that the index has, and those in `redo` are computed afresh. Files are read by
        `jobs` threads, or by `executor`, in which case `jobs` is its number of workers.
        """
        workers = worker_count(jobs)
        with open_writer(self.path) as writer, contextlib.ExitStack() as stack:
            choose_methods(writer, methods, redo)
            looked_at = [root for path in flattened(folders) for root in roots.add(writer.catalog, path)]
            writer.commit()
            executor = executor or stack.enter_context(ThreadPoolExecutor(workers))
            chosen = sorted(set(looked_at if folders else writer.catalog.roots()))
            report = Sync(writer, executor, workers, progress).run(chosen)
            report.faiss_seconds = shortlists.update(writer, progress)
        return report

    def refresh(self, **options: Any) -> SyncReport:
        """Bring every known folder up to date. Takes the keywords of `add`."""
        return self.add(**options)

    def remove(self, *paths: PathLike | Iterable[PathLike]) -> int:
        """Forget files or folders, and return the number of images. Below a root they stay out until added."""
        with open_writer(self.path) as writer:
            removed = roots.remove(writer, flattened(paths))
            shortlists.update(writer, no_progress)
        return removed

    def relocate(self, old: PathLike, new: PathLike) -> int:
        """Follow a folder that has moved, and return its number of images. Nothing is decoded."""
        with open_writer(self.path) as writer:
            return roots.relocate(writer.catalog, old, new)

    def rebuild(
        self,
        methods: Sequence[str] | None = None,
        *,
        factory: str | None = None,
        recall: float | None = None,
        progress: Progress = no_progress,
    ) -> None:
        """Build the FAISS indexes anew from the stored descriptors.

        `factory` (`"auto"` chooses by size) and `recall` are remembered for later updates.
        """
        with open_writer(self.path) as writer, self._reader.snapshot() as snapshot:
            names = [snapshot.stored(name).name for name in methods] if methods else snapshot.installed_methods
            for done, name in enumerate(names):
                progress("Building FAISS indexes", done, len(names))
                shortlists.rebuild(writer, name, factory, recall)
            progress("Building FAISS indexes", len(names), len(names))

    def search(
        self,
        query: Examples = (),
        method: MethodChoice | None = None,
        k: int | None = None,
        *,
        exact: bool = False,
        threshold: float | None = None,
        combine: str = "and",
        unlike: Examples = (),
        crop: Crop | None = None,
        under: PathLike | None = None,
        expand: bool = False,
        colors: "Colors | None" = None,
    ) -> Hits:
        """The photos most like one example or several, nearest first and ties by path.

        An example is a path, bytes, a file object, a PIL image, an RGB array or a `Photo`. Its own file is
        left out of the results. `method` is a name, several names, or weights by name. `k` defaults to 10;
        with `threshold`, a share of the largest distance, it defaults to all that match, and `combine` says
        whether a photo must pass under every method or under any. `expand` re-ranks by the results' own
        neighbours.

        `colors` searches by palette in place of an example: `["#d2691e:60", "teal"]` or `{"teal": 40}`.
        """
        with self._reader.snapshot() as snapshot:
            if colors is not None:
                if as_list(query) or as_list(unlike) or method or threshold or expand or crop is not None:
                    raise InvalidInputError("A search by colours takes only a count and a folder. Leave the rest out.")
                return queries.search_colors(snapshot, colors, k, under)
            return queries.search(
                snapshot,
                query,
                method=method,
                k=k,
                exact=exact,
                threshold=threshold,
                combine=combine,
                unlike=unlike,
                crop=crop,
                under=under,
                expand=expand,
            )

    def palette(self, example: Example, count: int = 5, *, crop: Crop | None = None) -> dict[str, float]:
        """A picture's main colours, as percentages by hex colour, which `search(colors=...)` takes."""
        from cbir_faiss.methods.palette import main_colors

        return main_colors(ImageContext(self.picture(example, crop=crop)), positive("count", count))

    def duplicates(self, *, progress: Progress = no_progress) -> list[list[Photo]]:
        """Groups of exact and near copies, the best copy first. The same photos always give the same groups."""
        from cbir_faiss.collection.copies import find_copies

        with self._reader.snapshot() as snapshot:
            return find_copies(snapshot, progress)

    def photos(self, offset: int = 0, limit: int | None = None, *, under: PathLike | None = None) -> list[Photo]:
        """The indexed photos, or those in one folder, by folder and name."""
        with self._reader.snapshot() as snapshot:
            return list(snapshot.catalog.page(offset, limit, under))

    def count(self, under: PathLike | None = None) -> int:
        """The number of photos, or of those in one folder."""
        with self._reader.snapshot() as snapshot:
            return snapshot.catalog.image_count(under)

    def folders(self) -> list[str]:
        """Every folder with indexed photos in or below it, for `under`."""
        with self._reader.snapshot() as snapshot:
            return snapshot.catalog.folders()

    def photo(self, id_or_path: int | PathLike) -> Photo | None:
        with self._reader.snapshot() as snapshot:
            if isinstance(id_or_path, str | os.PathLike):
                return snapshot.catalog.photo_at(id_or_path)
            return snapshot.catalog.photos([int(id_or_path)]).get(id_or_path)

    def thumbnail(self, photo: Photo) -> bytes | None:
        """A photo's stored JPEG, at most 384 pixels a side."""
        return self._reader.thumbnail(photo)

    def picture(self, example: Example, *, crop: Crop | None = None, longest: int = MAX_SIDE) -> Image.Image:
        """An example as a viewer shows it. An offline photo's thumbnail stands in for it."""
        with self._reader.snapshot() as snapshot:
            return picture_of(snapshot, indexed_photo(snapshot, example) or example, crop, longest).image

    def explain(self, query: Example, match: Example, method: str, *, crop: Crop | None = None) -> Explanation | None:
        """The colours behind the distance between two pictures. None if the method has no colours."""
        contexts = ImageContext(self.picture(query, crop=crop)), ImageContext(self.picture(match))
        return explain(self.method(method), *contexts)

    @staticmethod
    def original(photo: Photo) -> IO[bytes]:
        """The photo's own file, open for reading, provided that it still holds what was indexed."""
        return open_unchanged(photo)

    def vectors(self, method: str) -> MetricIndex:
        """One method's descriptors as they are now, labelled by photo id, for searching by descriptor."""
        with self._reader.snapshot() as snapshot:
            return snapshot.vectors(method)

    def failures(self) -> list[Failure]:
        """The picture files that could not be read, with reasons."""
        with self._reader.snapshot() as snapshot:
            return snapshot.catalog.failures(snapshot.catalog.roots())

    def info(self) -> dict[str, Any]:
        """Contents, size, and each method's FAISS index and estimated recall."""
        with self._reader.snapshot() as snapshot:
            return summary(snapshot)

    def verify(self) -> list[str]:
        """Read the whole index, and return what is wrong with it, with remedies. Empty if it is sound."""
        with self._reader.snapshot() as snapshot:
            return list(verify.problems(snapshot))

    def export(self, directory: PathLike, methods: Sequence[str] | None = None) -> dict[str, Any]:
        """Write plain FAISS, NumPy and CSV files to a new folder, and return their manifest."""
        with self._reader.snapshot() as snapshot:
            return export.export(snapshot, Path(directory).expanduser(), methods or snapshot.installed_methods)
