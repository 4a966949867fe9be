"""The few ways in which the store talks to SQLite. Rows are read and written by column name."""

import itertools
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

type Values = Sequence[Any] | Mapping[str, Any]


class Tables:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self.execute = connection.execute
        self.each = connection.executemany

    def value(self, sql: str, values: Values = ()) -> Any:
        row = self.execute(sql, values).fetchone()
        return row and row[0]

    def integers(self, sql: str, values: Values = ()) -> np.ndarray:
        return np.fromiter(itertools.chain.from_iterable(self.execute(sql, values)), np.int64)

    def rows(self, sql: str, values: Values = ()) -> Iterator[dict[str, Any]]:
        cursor = self.execute(sql, values)
        names = [column[0] for column in cursor.description]
        return (dict(zip(names, row, strict=True)) for row in cursor)

    def insert(self, table: str, row: Mapping[str, Any], *, replace: bool = False) -> int:
        """Returns the new row's id."""
        verb, places = "REPLACE" if replace else "INSERT", ", ".join("?" * len(row))
        return self.execute(f"{verb} INTO {table} ({', '.join(row)}) VALUES ({places})", [*row.values()]).lastrowid or 0

    def update(self, table: str, row_id: int, changes: Mapping[str, Any]) -> None:
        self.execute(f"UPDATE {table} SET {' = ?, '.join(changes)} = ? WHERE id = ?", [*changes.values(), row_id])
