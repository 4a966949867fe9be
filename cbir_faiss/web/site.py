"""Which indexes the page may show. One object serves all visitors and the photo routes."""

import threading
from pathlib import Path

from cbir_faiss import ImageIndex, IndexNotFoundError, list_indexes
from cbir_faiss.store.home import SUFFIX, index_directory
from cbir_faiss.text import printable


class Site:
    def __init__(self, index: str, shared: bool = False) -> None:
        self.directory = index_directory(index)
        named = self.directory == index_directory(self.directory.stem)
        self.main = printable(self.directory.stem if named else f"{self.directory.name.removesuffix(SUFFIX)} (folder)")
        self.shared = shared
        """Whether other machines can connect. Then only the main index is shown, and nothing is indexed."""
        self._open: dict[Path, ImageIndex] = {}
        self._lock = threading.Lock()

    def indexes(self) -> dict[str, Path]:
        """Directories by label. A visitor chooses a label, never a path."""
        others = {} if self.shared else {printable(name): index_directory(name) for name in list_indexes()}
        return {self.main: self.directory} | others

    def open(self, label: str) -> ImageIndex:
        directory = self.directory if label == self.main else self.indexes().get(label)
        if directory is None:
            raise IndexNotFoundError("There is no such index. Create one with `cbir index FOLDER`.")
        with self._lock:
            if directory not in self._open:
                self._open[directory] = ImageIndex.open(directory)
            return self._open[directory]
