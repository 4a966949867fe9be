"""Where indexes live, and which files in an index's directory are its own."""

import os
from pathlib import Path

import platformdirs

from cbir_faiss.durable import generation_files
from cbir_faiss.errors import InvalidInputError

SUFFIX = ".cbir"
CATALOG = "catalog.sqlite"
THUMBNAILS = "thumbnails.sqlite"
SALVAGED = "thumbnails.damaged"
LOCK = "cbir.lock"
VECTOR_FILE = generation_files("[a-z0-9][a-z0-9_-]*", "f32|ids|faiss|points")


def home() -> Path:
    return Path(os.environ.get("CBIR_HOME") or platformdirs.user_data_dir("cbir-faiss", False)).expanduser()


def index_directory(index: str | os.PathLike[str] | None = None) -> Path:
    """The directory of a name, or of a path: a `Path`, or text with a separator or ending in `.cbir`."""
    if index is None:
        index = os.environ.get("CBIR_INDEX") or "default"
    if not isinstance(index, str | os.PathLike):
        raise InvalidInputError(f"{index!r} is not an index. Give a name or a directory.")
    if index == "":
        raise InvalidInputError("The index's name is empty. Give a name or a directory.")
    if not isinstance(index, str) or index.endswith(SUFFIX) or index in (".", "..") or {"/", os.sep} & set(index):
        return Path(index).expanduser().absolute()
    return (home() / f"{index}{SUFFIX}").absolute()


def list_indexes() -> list[str]:
    """The names of the indexes in the user's data directory, or under `CBIR_HOME`."""
    return sorted(catalog.parent.name.removesuffix(SUFFIX) for catalog in home().glob(f"*{SUFFIX}/{CATALOG}"))


def file_identity(path: Path) -> object:
    """It changes when the file is replaced."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
