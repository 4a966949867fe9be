"""SQLite files that a kill never leaves half-made, and that open from read-only media."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cbir_faiss import durable
from cbir_faiss.errors import StorageError, cause_of

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"CBIR")
_BUSY_SECONDS = 30
_LOG_HEADER = 32


def create(path: Path, script: str, rows: Mapping[str, list[tuple[Any, ...]]] | None = None) -> None:
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.executescript(
            f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}; {script}"
        )
        for table, values in (rows or {}).items():
            database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values[0]))})", values)
        database.commit()
        image = bytearray(database.serialize())
    image[18:20] = b"\x02\x02"  # WAL mode from the start: switching to it would go through a hot journal
    for log in files_of(path)[:2]:
        log.unlink(missing_ok=True)  # the log of a deleted database would be replayed into this one
    with durable.replacing(path) as file:
        file.write(image)


def files_of(path: Path) -> list[Path]:
    return [path.with_name(path.name + ending) for ending in ("-wal", "-shm", durable.UNFINISHED, "")]


def is_ours(path: Path) -> bool:
    # Through SQLite, because closing any other handle on the file would drop this process's locks on it.
    try:
        with contextlib.closing(_connect(path, "immutable=1")) as database:
            database.execute("PRAGMA writable_schema = ON")  # read the header even of a truncated file
            return database.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID
    except sqlite3.DatabaseError:
        return False


class FrozenConnection(sqlite3.Connection):
    """Takes no locks and notices no commits, so it must not be kept."""


def connect_reader(path: Path) -> sqlite3.Connection:
    database = _following_the_log(path) or _connect(path, "immutable=1", FrozenConnection)
    try:
        durable.require_known_format(path.parent, database.execute("PRAGMA user_version").fetchone()[0], FORMAT_VERSION)
    except StorageError:
        database.close()
        raise
    return database


def _following_the_log(path: Path) -> sqlite3.Connection | None:
    """None where SQLite cannot use the log, provided that it holds no commit."""
    log, shared_memory = files_of(path)[:2]
    # A kill can leave a log that is only a header. Without write access, SQLite retries on that until it gives up.
    if _size(log) == _LOG_HEADER and not os.access(shared_memory, os.W_OK):
        return None
    database = _connect(path, "mode=ro")
    try:
        database.execute("PRAGMA user_version").fetchone()
    except sqlite3.OperationalError:
        # WAL mode needs two side files, which a read-only folder or a full disk cannot give.
        database.close()
        if _size(log) > _LOG_HEADER:
            raise
        return None
    return database


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


@contextlib.contextmanager
def writing(path: Path) -> Iterator[sqlite3.Connection]:
    # The last writable connection to close deletes the log, which readers without write access need.
    # A read-only connection that outlives it keeps the log in place.
    with contextlib.closing(connect_reader(path)), contextlib.closing(_connect(path, "mode=rw")) as database:
        database.execute("PRAGMA synchronous = FULL")
        database.execute("PRAGMA cache_size = -32000")
        database.isolation_level = "DEFERRED"
        yield database
        database.execute("PRAGMA busy_timeout = 100")
        database.execute("PRAGMA main.wal_checkpoint(TRUNCATE)")


def _connect(path: Path, options: str, factory: type[sqlite3.Connection] = sqlite3.Connection) -> sqlite3.Connection:
    return sqlite3.connect(
        f"{path.as_uri()}?{options}",
        uri=True,
        factory=factory,
        timeout=_BUSY_SECONDS,
        isolation_level=None,
        check_same_thread=False,
    )


@contextlib.contextmanager
def storage_errors(directory: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.DatabaseError, OSError) as error:
        if isinstance(error, sqlite3.ProgrammingError | sqlite3.IntegrityError):
            raise
        if isinstance(error, sqlite3.OperationalError | OSError):
            remedy = "Check its free space and permissions, then run the command again."
        else:
            remedy = "Restore it from a backup, or run `cbir drop` and index the folders again."
        raise StorageError(f"Cannot use the index at {directory}: {cause_of(error)}. {remedy}") from error
