"""One method's share of an index: what made its descriptors, and the files that hold them."""

import dataclasses
import functools
import json
from pathlib import Path

import numpy as np

from cbir_faiss.durable import new_generation
from cbir_faiss.errors import CbirError, InvalidInputError, StorageError
from cbir_faiss.images.working import VERSION as IMAGE_VERSION
from cbir_faiss.index import DEFAULT_RECALL
from cbir_faiss.methods import Method, get_method
from cbir_faiss.store.catalog import Catalog

DESCRIPTOR, ID = np.dtype("<f4"), np.dtype("<i8")


@dataclasses.dataclass(frozen=True)
class StoredMethod:
    """A row of the catalog's `methods` table."""

    name: str
    parameters: str
    metric: str
    dim: int
    revision: str
    image_version: int
    generation: str
    row_count: int = 0
    dead_count: int = 0
    checksum: int = 0
    """CRC-32 of the committed descriptors."""
    factory: str | None = None
    recall: float = DEFAULT_RECALL

    @classmethod
    def empty(cls, method: Method) -> "StoredMethod":
        parameters = json.dumps(method.parameters)
        return cls(
            method.name, parameters, method.metric.name, method.dim, method.revision, IMAGE_VERSION, new_generation()
        )

    @classmethod
    def read_all(cls, catalog: Catalog) -> dict[str, "StoredMethod"]:
        return {row[0]: cls(*row) for row in catalog.execute("SELECT * FROM methods ORDER BY rowid")}

    @property
    def images(self) -> int:
        return self.row_count - self.dead_count

    @functools.cached_property
    def method(self) -> Method:
        """The installed method with the recorded parameters."""
        return get_method(self.name, **json.loads(self.parameters))

    @property
    def is_installed(self) -> bool:
        try:
            return bool(self.method)
        except CbirError:
            return False

    def describer(self) -> Method:
        """The installed method, provided that it gives the descriptors that the stored ones were."""
        method = self.method
        if (method.revision, method.dim, IMAGE_VERSION) != (self.revision, self.dim, self.image_version):
            raise StorageError(
                f"The stored '{self.name}' descriptors come from another version of that method, and cannot be "
                f"compared with new ones. Run `cbir index --redo {self.name}`."
            )
        return method

    def require_same(self, method: Method) -> None:
        if method != self.method:
            raise InvalidInputError(
                f"The index holds '{self.name}' with {json.loads(self.parameters)}. "
                f"To replace those descriptors, index with `--redo {self.name}`."
            )

    def file(self, directory: Path, extension: str) -> Path:
        return directory / f"{self.name}.{self.generation}.{extension}"

    def descriptors(self, directory: Path) -> np.ndarray:
        return self._mapped(self.file(directory, "f32"), DESCRIPTOR, (self.row_count, self.dim))

    def ids(self, directory: Path) -> np.ndarray:
        return self._mapped(self.file(directory, "ids"), ID, (self.row_count,))

    def dead_rows(self, catalog: Catalog) -> np.ndarray:
        return catalog.integers("row", "dead_rows WHERE method = ?", (self.name,))

    def live_ids(self, directory: Path, catalog: Catalog) -> np.ndarray:
        return np.delete(self.ids(directory), self.dead_rows(catalog))

    def _mapped(self, path: Path, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        if not self.row_count:
            return np.empty(shape, dtype)
        try:
            return np.memmap(path, dtype, "r", shape=shape)
        except (FileNotFoundError, ValueError) as error:
            raise StorageError(f"{path} is missing or cut short. Run `cbir index --redo {self.name}`.") from error
