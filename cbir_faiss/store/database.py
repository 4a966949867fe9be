"""SQLite files that a kill never leaves half-made, and that open from read-only media."""

import contextlib
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from cbir_faiss import durable
from cbir_faiss.errors import StorageError, cause_of
from cbir_faiss.store import migrations
from cbir_faiss.store.migrations import Scripts
from cbir_faiss.store.tables import Tables

_APPLICATION_ID = int.from_bytes(b"CBIR")
_BUSY_SECONDS = 30
_LOG_HEADER = 32


def create(path: Path, scripts: Scripts, rows: Iterable[tuple[str, Mapping[str, Any]]] = ()) -> None:
    """A file in the newest format, with these rows, each given with its table."""
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        migrations.migrate(database, scripts)
        for table, row in rows:
            Tables(database).insert(table, row)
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


class Connection(sqlite3.Connection):
    shown_format = 0
    """The stored format for which `begin_reading` last set up its views."""


class FrozenConnection(Connection):
    """Takes no locks and notices no commits, so it must not be kept."""


def connect_reader(path: Path) -> Connection:
    return _following_the_log(path) or _connect(path, "immutable=1", FrozenConnection)


def begin_reading(connection: Connection, directory: Path, scripts: Scripts) -> None:
    """Start a transaction that sees one commit, in the newest format whichever is stored."""
    while True:
        connection.execute("BEGIN")
        stored = migrations.format_of(connection)
        if stored == (connection.shown_format or len(scripts)):
            return
        connection.rollback()
        durable.require_known_format(directory, stored, len(scripts))
        connection.executescript(f"PRAGMA temp_store = MEMORY; {migrations.stand_ins(scripts, stored)}")
        connection.shown_format = stored


class Pool:
    """Read-only connections to one file, each used by one thread at a time."""

    def __init__(self, path: Path, scripts: Scripts) -> None:
        self._path, self._scripts = path, scripts
        self._idle: list[Connection] = []

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Connection]:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = connect_reader(self._path)
        try:
            begin_reading(connection, self._path.parent, self._scripts)
            yield connection
        finally:
            connection.rollback()
            if isinstance(connection, FrozenConnection):
                connection.close()
            else:
                self._idle.append(connection)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


def _following_the_log(path: Path) -> Connection | None:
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
def writing(path: Path, scripts: Scripts) -> Iterator[sqlite3.Connection]:
    """A connection to the file, which is first brought to the newest format."""
    # The last writable connection to close deletes the log, which readers without write access need.
    # A read-only connection that outlives it keeps the log in place.
    with contextlib.closing(connect_reader(path)), contextlib.closing(_connect(path, "mode=rw")) as database:
        database.execute("PRAGMA synchronous = FULL")
        database.execute("PRAGMA cache_size = -32000")
        durable.require_known_format(path.parent, migrations.format_of(database), len(scripts))
        migrations.migrate(database, scripts)
        database.isolation_level = "DEFERRED"
        yield database
        database.execute("PRAGMA busy_timeout = 100")
        database.execute("PRAGMA main.wal_checkpoint(TRUNCATE)")


def _connect(path: Path, options: str, factory: type[Connection] = Connection) -> Connection:
    connection = sqlite3.connect(
        f"{path.as_uri()}?{options}",
        uri=True,
        factory=factory,
        timeout=_BUSY_SECONDS,
        isolation_level=None,
        check_same_thread=False,
    )
    connection.create_function("folded", 1, str.casefold, deterministic=True)  # SQLite's `lower` knows only ASCII
    return connection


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
