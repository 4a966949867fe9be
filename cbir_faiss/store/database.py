"""SQLite files that a kill never leaves half-made, and that open from read-only media."""

import contextlib
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from cbir_faiss import durable
from cbir_faiss.errors import CbirError
from cbir_faiss.sources.identity import Identity, identity
from cbir_faiss.store import migrations
from cbir_faiss.store.migrations import OLDEST_SQLITE, Scripts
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
        with contextlib.closing(_connect(path, "mode=ro&immutable=1")) as database:
            database.execute("PRAGMA writable_schema = ON")  # read the header even of a truncated file
            return database.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID
    except sqlite3.DatabaseError:
        return False


class Connection(sqlite3.Connection):
    shown_format = 0
    """The stored format for which `begin_reading` last set up its views."""
    file: Identity | None = None


class FrozenConnection(Connection):
    """Takes no locks and notices no commits, so it must not be kept."""


def connect_reader(path: Path) -> Connection:
    return _following_the_log(path) or _connect(path, "mode=ro&immutable=1", FrozenConnection)


def begin_reading(connection: Connection, directory: Path, scripts: Scripts) -> None:
    """Start a transaction that sees one commit, in the newest format whichever is stored."""
    while True:
        connection.execute("BEGIN")
        stored = migrations.format_of(connection)
        if stored == (connection.shown_format or len(scripts)):
            return
        connection.rollback()
        _require_format(directory, stored, scripts)
        connection.executescript(f"PRAGMA temp_store = MEMORY; {migrations.stand_ins(scripts, stored)}")
        connection.shown_format = stored


def _require_format(directory: Path, stored: int, scripts: Scripts) -> None:
    if stored < 1:
        raise sqlite3.DatabaseError("its header names no format")
    durable.require_known_format(directory, stored, len(scripts))


class Pool:
    """Read-only connections to one file, each used by one thread at a time."""

    def __init__(self, path: Path, scripts: Scripts) -> None:
        self._path, self._scripts = path, scripts
        self._idle: list[Connection] = []

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Connection]:
        connection = self._connection()
        try:
            begin_reading(connection, self._path.parent, self._scripts)
            yield connection
        finally:
            connection.rollback()
            if isinstance(connection, FrozenConnection):
                connection.close()
            else:
                self._idle.append(connection)

    def _connection(self) -> Connection:
        """One to the file that has this name now: the index may have been dropped and made anew."""
        file = identity(self._path)
        with contextlib.suppress(IndexError):
            while (connection := self._idle.pop()).file != file:
                connection.close()
            return connection
        connection = connect_reader(self._path)
        connection.file = file
        return connection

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
        database.execute("PRAGMA fullfsync = ON")  # for macOS
        database.execute("PRAGMA cache_size = -32000")
        database.execute("PRAGMA secure_delete = ON")  # a removed photo's thumbnail must not linger in a free page
        _require_format(path.parent, migrations.format_of(database), scripts)
        migrations.migrate(database, scripts)
        database.isolation_level = "DEFERRED"
        yield database
        database.execute("PRAGMA busy_timeout = 100")
        database.execute("PRAGMA main.wal_checkpoint(TRUNCATE)")


def uri_of(path: Path) -> str:
    """SQLite takes no host, so the server of a Windows share becomes part of the path."""
    return re.sub("^file://(?!/)", "file:////", path.as_uri())


def _connect(path: Path, options: str, factory: type[Connection] = Connection) -> Connection:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise CbirError(f"This Python has SQLite {sqlite3.sqlite_version}. Use one with 3.33 or later.")
    connection = sqlite3.connect(
        f"{uri_of(path)}?{options}",
        uri=True,
        factory=factory,
        timeout=_BUSY_SECONDS,
        isolation_level=None,
        check_same_thread=False,
    )
    connection.create_function("folded", 1, str.casefold, deterministic=True)  # SQLite's `lower` knows only ASCII
    return connection
