"""The stored formats. Each script leads from one format to the next, and a new index runs them all.

A new column needs one more script here, with a default that means "not known yet".
"""

import contextlib
import functools
import sqlite3

CATALOG_SCRIPTS = (
    """
    CREATE TABLE roots (id INTEGER PRIMARY KEY, location BLOB NOT NULL UNIQUE);
    CREATE TABLE excluded (location BLOB PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE files (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        root INTEGER NOT NULL, path BLOB NOT NULL, size INTEGER NOT NULL, stamp TEXT NOT NULL,
        hash BLOB NOT NULL, width INTEGER NOT NULL, height INTEGER NOT NULL,
        UNIQUE (root, path)
    );
    CREATE INDEX files_by_hash ON files (hash);
    CREATE TABLE failures (
        root INTEGER NOT NULL, path BLOB NOT NULL, size INTEGER NOT NULL, stamp TEXT NOT NULL,
        kind TEXT NOT NULL, reason TEXT NOT NULL,
        PRIMARY KEY (root, path)
    ) WITHOUT ROWID;
    CREATE TABLE hashed (
        root INTEGER NOT NULL, path BLOB NOT NULL, size INTEGER NOT NULL, stamp TEXT NOT NULL, hash BLOB NOT NULL,
        PRIMARY KEY (root, path)
    ) WITHOUT ROWID;
    CREATE TABLE methods (
        name TEXT NOT NULL UNIQUE, parameters TEXT NOT NULL, metric TEXT NOT NULL, dim INTEGER NOT NULL,
        revision TEXT NOT NULL, image_version INTEGER NOT NULL, generation TEXT NOT NULL,
        row_count INTEGER NOT NULL, dead_count INTEGER NOT NULL, checksum INTEGER NOT NULL,
        factory TEXT, recall REAL NOT NULL
    );
    CREATE TABLE dead_rows (method TEXT NOT NULL, row INTEGER NOT NULL, PRIMARY KEY (method, row)) WITHOUT ROWID;
    CREATE TABLE totals (images INTEGER NOT NULL);
    INSERT INTO totals VALUES (0);
    CREATE TRIGGER count_added AFTER INSERT ON files BEGIN UPDATE totals SET images = images + 1; END;
    CREATE TRIGGER count_removed AFTER DELETE ON files BEGIN UPDATE totals SET images = images - 1; END;
    """,
    """
    ALTER TABLE files ADD COLUMN taken TEXT;
    ALTER TABLE files ADD COLUMN camera TEXT;
    ALTER TABLE files ADD COLUMN details_version INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE files ADD COLUMN key TEXT;
    CREATE INDEX files_by_camera ON files (camera, root) WHERE camera IS NOT NULL;
    CREATE UNIQUE INDEX files_by_key ON files (key) WHERE key IS NOT NULL;
    CREATE TABLE metadata (
        id INTEGER NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (id, name)
    ) WITHOUT ROWID;
    CREATE INDEX metadata_by_value ON metadata (name, value);
    CREATE TRIGGER metadata_removed AFTER DELETE ON files BEGIN DELETE FROM metadata WHERE id = old.id; END;
    ALTER TABLE failures ADD COLUMN reader TEXT NOT NULL DEFAULT '';
    ALTER TABLE methods ADD COLUMN ids_checksum INTEGER;
    ALTER TABLE totals ADD COLUMN commit_mark INTEGER NOT NULL DEFAULT 0;
    CREATE TABLE links (root INTEGER NOT NULL, path BLOB NOT NULL, PRIMARY KEY (root, path)) WITHOUT ROWID;
    CREATE TABLE held (id INTEGER PRIMARY KEY, root INTEGER NOT NULL, path BLOB NOT NULL, since INTEGER NOT NULL);
    CREATE INDEX held_by_path ON held (root, path, since);
    CREATE TRIGGER held_removed AFTER DELETE ON files BEGIN DELETE FROM held WHERE id = old.id; END;
    ALTER TABLE roots ADD COLUMN is_unfinished INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE excluded ADD COLUMN inode TEXT;
    CREATE TABLE withheld (
        location BLOB PRIMARY KEY, size INTEGER NOT NULL, hash BLOB NOT NULL, is_unique INTEGER NOT NULL
    ) WITHOUT ROWID;
    CREATE INDEX withheld_by_content ON withheld (size, hash);
    -- With a second copy of every value that decides a result, SQLite's integrity check finds damage to it.
    CREATE INDEX files_by_shot ON files (taken, width, height, size, root);
    CREATE INDEX excluded_again ON excluded (location, inode);
    CREATE INDEX methods_again ON methods (parameters, metric, dim, revision, generation, row_count, factory, recall);
    """,
)
THUMBNAIL_SCRIPTS = (
    "CREATE TABLE thumbnails (hash BLOB NOT NULL UNIQUE, jpeg BLOB NOT NULL)",
    "ALTER TABLE thumbnails ADD COLUMN checksum INTEGER",
)

type Scripts = tuple[str, ...]


OLDEST_SQLITE = (3, 33)
"""For `UPDATE … FROM`."""


def format_of(connection: sqlite3.Connection) -> int:
    return connection.execute("PRAGMA main.user_version").fetchone()[0]


def migrate(connection: sqlite3.Connection, scripts: Scripts) -> None:
    """Each step is one transaction, so a kill leaves one format or the next."""
    for done in range(format_of(connection), len(scripts)):
        connection.executescript(f"BEGIN IMMEDIATE; {scripts[done]}; PRAGMA user_version = {done + 1}; COMMIT")


@functools.cache
def stand_ins(scripts: Scripts, stored_format: int) -> str:
    """A script of temporary views, through which a reader sees an older format as the newest without changing it."""
    old, new = _columns(scripts[:stored_format]), _columns(scripts)
    script = "".join(f"DROP VIEW IF EXISTS temp.{table};" for table in new)
    for table, columns in new.items():
        if added := [f"{default} AS {name}" for name, default in columns.items() if name not in old.get(table, ())]:
            kept, source = list(old.get(table, ())), f"FROM main.{table}" if table in old else "WHERE 0"
            script += f"CREATE TEMP VIEW {table} AS SELECT {', '.join(kept + added)} {source};"
    return script


def has_its_columns(connection: sqlite3.Connection, scripts: Scripts) -> bool:
    return _columns(scripts[: format_of(connection)]).items() <= _columns_in(connection).items()


@functools.cache
def _columns(scripts: Scripts) -> dict[str, dict[str, str]]:
    with contextlib.closing(sqlite3.connect(":memory:")) as model:
        migrate(model, scripts)
        return _columns_in(model)


def _columns_in(connection: sqlite3.Connection) -> dict[str, dict[str, str]]:
    """Each table's columns with their defaults."""
    tables = "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    columns = "SELECT name, coalesce(dflt_value, 'NULL') FROM pragma_table_info(?, 'main')"
    return {
        table: ({} if "WITHOUT ROWID" in sql else {"rowid": "NULL"}) | dict(connection.execute(columns, (table,)))
        for table, sql in connection.execute(tables).fetchall()
    }
