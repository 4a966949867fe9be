"""One method's share of an index: what made its descriptors, and the files that hold them."""

import dataclasses
import functools
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from cbir_faiss.errors import CbirError, InvalidInputError, StorageError, UnknownMethodError
from cbir_faiss.images.working import VERSION as IMAGE_VERSION
from cbir_faiss.index import Rows, Settings, Shortlist, cache
from cbir_faiss.index.row_files import RowFiles
from cbir_faiss.index.staleness import DEFAULT_RECALL
from cbir_faiss.methods import Method, external, get_method


@dataclasses.dataclass(frozen=True, kw_only=True)
class StoredMethod(RowFiles):
    """A row of the catalog's `methods` table."""

    parameters: str
    metric: str
    revision: str
    image_version: int = IMAGE_VERSION
    dead_count: int = 0
    factory: str | None = None
    recall: float = DEFAULT_RECALL

    @classmethod
    def empty(cls, method: Method) -> StoredMethod:
        parameters, metric = json.dumps(method.parameters), method.metric.name
        return cls(name=method.name, dim=method.dim, parameters=parameters, metric=metric, revision=method.revision)

    @property
    def remedy(self) -> str:
        if self.is_external:
            return "Restore a backup. Or run `cbir repair`, which discards them, and put them in again."
        return f"Run `cbir repair`, which needs no more than `cbir index --redo {self.name}` would."

    @property
    def damage(self) -> StorageError:
        return StorageError(f"The '{self.name}' descriptors or their ids are damaged. {self.remedy}")

    def fits(self, rows: Rows, image_ids: np.ndarray) -> bool:
        """Whether each live row belongs to another of these images."""
        return rows.live_count == len(np.intersect1d(rows.ids[rows.live], image_ids))

    @property
    def images(self) -> int:
        return self.row_count - self.dead_count

    @functools.cached_property
    def method(self) -> Method:
        """The installed method with the recorded parameters."""
        if self.is_external:
            return external.External(self.name, self.dim, self.metric)
        return get_method(self.name, **json.loads(self.parameters))

    @property
    def is_external(self) -> bool:
        return self.revision == external.REVISION

    @property
    def is_installed(self) -> bool:
        try:
            return bool(self.method)
        except CbirError:
            return False

    def describer(self) -> Method:
        """The installed method, provided that it gives the descriptors that the stored ones were."""
        method = self.method
        if (method.revision, method.dim, IMAGE_VERSION) != (
            self.revision,
            self.dim,
            self.image_version,
        ) and not self.is_external:
            raise StorageError(
                f"The stored '{self.name}' descriptors come from another version of that method, and cannot be "
                f"compared with new ones. Run `cbir index --redo {self.name}`."
            )
        return method

    def is_comparable_with(self, other: StoredMethod) -> bool:
        makers = ("parameters", "dim", "revision", "image_version")
        return all(getattr(self, name) == getattr(other, name) for name in makers)

    def require_same(self, method: Method) -> None:
        if method != self.method:
            raise InvalidInputError(
                f"The index holds '{self.name}' with {json.loads(self.parameters) or self.method}. "
                f"To replace those descriptors, index with `--redo {self.name}`."
            )

    def read_settings(self, directory: Path) -> Settings | None:
        return cache.read_settings(self.file(directory, "faiss"), self.generation, self.method.metric)

    def read_shortlist(self, directory: Path) -> Shortlist | None:
        return cache.read(self.file(directory, "faiss"), self.generation, self.method.metric)


def require_method(methods: Mapping[str, StoredMethod], name: str) -> StoredMethod:
    if name not in methods:
        raise UnknownMethodError(
            f"The index holds no method '{name}'. Choose one of {', '.join(methods)}, "
            "or add one that `cbir methods` lists with `cbir index --method NAME`."
        )
    return methods[name]
