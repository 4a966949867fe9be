"""Rows on disk, for both kinds of stored index: append-only files that a manifest or a catalog counts."""

import contextlib
import dataclasses
import itertools
import zlib
from pathlib import Path
from typing import IO, Self

import numpy as np
from numpy.typing import ArrayLike

from cbir_faiss import durable
from cbir_faiss.errors import StorageError
from cbir_faiss.index.rows import Rows

DESCRIPTOR, ID = np.dtype("<f4"), np.dtype("<i8")
_COPY_ROWS = 8192


@dataclasses.dataclass(frozen=True, kw_only=True)
class RowFiles:
    """One committed state of a generation's files. Bytes past `row_count` rows do not count."""

    name: str
    dim: int
    generation: str = dataclasses.field(default_factory=durable.new_generation)
    row_count: int = 0
    checksum: int = 0
    """CRC-32 of the descriptors."""
    ids_checksum: int | None = 0
    """CRC-32 of the ids. Format 1 kept none."""

    def file(self, directory: Path, extension: str) -> Path:
        return directory / f"{self.name}.{self.generation}.{extension}"

    def emptied(self) -> Self:
        """A new generation, without rows."""
        return dataclasses.replace(self, generation=durable.new_generation(), row_count=0, checksum=0, ids_checksum=0)

    def mapped(self, directory: Path) -> tuple[np.ndarray, np.ndarray]:
        """The descriptors and their ids. Once mapped, they outlive a compaction that deletes the files."""
        return (
            self._mapped(self.file(directory, "f32"), DESCRIPTOR, (self.row_count, self.dim)),
            self._mapped(self.file(directory, "ids"), ID, (self.row_count,)),
        )

    def _mapped(self, path: Path, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        if not self.row_count:
            return np.empty(shape, dtype)
        try:
            return np.memmap(path, dtype, "r", shape=shape)
        except (FileNotFoundError, ValueError) as error:
            raise StorageError(f"{path} is missing or damaged. {self.remedy}") from error

    @property
    def remedy(self) -> str:
        return "Restore it, or build the index again."

    def are_its_ids(self, ids: np.ndarray) -> bool:
        return self.ids_checksum in (None, zlib.crc32(ids.data))

    def is_intact(self, directory: Path) -> bool:
        """It reads both files."""
        try:
            descriptors, ids = self.mapped(directory)
        except StorageError:
            return False
        return self.are_its_ids(ids) and zlib.crc32(descriptors.data) == self.checksum


class RowWriter:
    """Appends to the row files of one directory. Record what it returns only after `flush`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._open: dict[str, tuple[IO[bytes], IO[bytes]]] = {}

    def append[Files: RowFiles](self, files: Files, ids: ArrayLike, descriptors: np.ndarray) -> Files:
        rows, labels = np.ascontiguousarray(descriptors, DESCRIPTOR), np.ascontiguousarray(ids, ID)
        if not len(rows):
            return files
        for file, data in zip(self._opened(files), (rows.data, labels.data), strict=True):
            file.write(data)
        earlier = (
            zlib.crc32(files.mapped(self._directory)[1].data) if files.ids_checksum is None else files.ids_checksum
        )
        return dataclasses.replace(
            files,
            row_count=files.row_count + len(rows),
            checksum=zlib.crc32(rows.data, files.checksum),
            ids_checksum=zlib.crc32(labels.data, earlier),
        )

    def copy[Files: RowFiles](self, files: Files, rows: Rows, numbers: np.ndarray) -> Files:
        """Append those of `rows`, in bounded memory."""
        for start in range(0, len(numbers), _COPY_ROWS):
            block = numbers[start : start + _COPY_ROWS]
            files = self.append(files, rows.ids[block], rows.matrix[block])
        return files

    def _opened(self, files: RowFiles) -> tuple[IO[bytes], IO[bytes]]:
        if files.generation not in self._open:
            # Mapping refuses a file that is cut short, which writing past its end would pad with zeros.
            sizes = [array.nbytes for array in files.mapped(self._directory)]
            descriptors, ids = (
                durable.open_new(files.file(self._directory, ending), "r+b") for ending in ("f32", "ids")
            )
            self._open[files.generation] = descriptors, ids
            for file, size in zip((descriptors, ids), sizes, strict=True):
                # Write over what a killed run left, which Windows cannot cut off while a reader maps the file.
                file.seek(size)
                with contextlib.suppress(OSError):
                    file.truncate()
            durable.sync_directory(self._directory)
        return self._open[files.generation]

    def flush(self) -> None:
        for file in itertools.chain(*self._open.values()):
            durable.flush(file)

    def close(self) -> None:
        while self._open:
            for file in self._open.popitem()[1]:
                with contextlib.suppress(OSError):  # on a full disk; nothing that is committed is buffered
                    file.close()
