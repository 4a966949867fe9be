"""Files that a kill or a power cut never leaves half-written, for both kinds of stored index."""

import contextlib
import os
import re
import secrets
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO

from cbir_faiss.errors import StorageError

UNFINISHED = ".cbir-new"


def flush(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())
    if sys.platform == "darwin":  # there, `fsync` stops at the drive's own cache
        import fcntl

        with contextlib.suppress(OSError):  # not every file system has it
            fcntl.fcntl(file.fileno(), fcntl.F_FULLFSYNC)


def file_mode(directory: Path) -> int:
    """A new file is no more open than its directory, so one `chmod -R` shares an index for good."""
    return directory.stat().st_mode & 0o666 | 0o600


def open_new(path: Path, mode: str) -> IO[bytes]:
    return open(path, mode, opener=lambda name, flags: os.open(name, flags | os.O_CREAT, file_mode(path.parent)))


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole."""
    unfinished = path.with_name(path.name + UNFINISHED)
    try:
        with open_new(unfinished, "wb") as file:
            yield file
            flush(file)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def sync_directory(directory: Path) -> None:
    """Make new names in `directory` survive a power cut. Windows has no such call, and needs none."""
    if os.name == "posix":
        handle = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def new_generation() -> str:
    """Names a set of files. It is random, so that no file of an earlier set passes for a current one."""
    return secrets.token_hex(8)


def generation_files(stems: str, extensions: str) -> re.Pattern[str]:
    """Matches `STEM.GENERATION.EXTENSION`, finished or not."""
    return re.compile(rf"({stems})\.(?P<generation>[0-9a-f]{{16}})\.({extensions})({re.escape(UNFINISHED)})?")


def delete_other_generations(directory: Path, files: re.Pattern[str], kept: Collection[str]) -> None:
    for path in directory.iterdir():
        if (ours := files.fullmatch(path.name)) and ours["generation"] not in kept:
            with contextlib.suppress(PermissionError):  # Windows, while a reader has it mapped
                path.unlink()


def require_known_format(directory: Path, version: int, newest: int) -> None:
    if version > newest:
        raise StorageError(
            f"The index at {directory} has format version {version}, and this release reads up to "
            f"version {newest}. Upgrade cbir-faiss."
        )
