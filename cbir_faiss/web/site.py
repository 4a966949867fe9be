"""Which indexes the page may show, and what goes on in them. One object serves all visitors and the photo routes."""

import threading
from collections.abc import Sequence
from pathlib import Path

from cbir_faiss import ImageIndex, IndexNotFoundError, list_indexes
from cbir_faiss.demo import INDEX_NAME as DEMO
from cbir_faiss.store.home import SUFFIX, index_directory
from cbir_faiss.text import printable
from cbir_faiss.web.jobs import Jobs, said_of
from cbir_faiss.web.uploads import Uploads

_OWN = "default"


class Site:
    def __init__(self, index: str, shared: bool = False) -> None:
        self.directory = index_directory(index)
        named = self.directory == index_directory(self.directory.stem)
        self.main = printable(self.directory.stem if named else f"{self.directory.name.removesuffix(SUFFIX)} (folder)")
        self.shared = shared
        """Whether other machines can connect. Then only the main index is shown, and visitors index nothing."""
        self.jobs, self.uploads = Jobs(), Uploads()
        self._open: dict[Path, ImageIndex] = {}
        self._made: list[str] = []
        self._lock = threading.Lock()

    def indexes(self) -> dict[str, Path]:
        """Directories by label. A visitor chooses a label, never a path."""
        names = [] if self.shared else [*list_indexes(), *self._made]
        return {self.main: self.directory} | {printable(name): index_directory(name) for name in names}

    def open(self, label: str) -> ImageIndex:
        directory = self.directory if label == self.main else self.indexes().get(label)
        if directory is None:
            raise IndexNotFoundError("There is no such index. Create one with `cbir index FOLDER`.")
        with self._lock:
            if directory not in self._open:
                self._open[directory] = ImageIndex.open(directory)
            return self._open[directory]

    def home_for_photos(self, label: str) -> str:
        """The index that takes a folder which is added while `label` is shown. It is never the demo's."""
        return _OWN if label == DEMO else label

    def announce(self, name: str) -> None:
        """List an index that a job is about to make."""
        self._made += [name] * (name not in self.indexes())

    def index_folders(self, label: str, folders: Sequence[str]) -> None:
        """In the background. Without folders, all known ones are refreshed."""
        self.announce(label)
        directory = self.indexes()[label]
        self.jobs.start(
            f"Indexing {', '.join(folders)}" if folders else f"Refreshing {label}",
            lambda progress: said_of(ImageIndex.update(directory, *folders, progress=progress)),
        )
