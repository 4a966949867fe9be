"""`WHERE` clauses with their values. Above the store they are only passed on."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple


class Condition(NamedTuple):
    sql: str
    values: tuple[Any, ...] = ()


EVERYTHING = Condition("1")


def joined(word: str, conditions: Sequence[Condition]) -> Condition:
    values = tuple(value for one in conditions for value in one.values)
    return Condition(f" {word} ".join(f"({one.sql})" for one in conditions), values)


def one_of(column: str, values: Iterable[Any]) -> Condition:
    """For any number of values: SQLite limits both the depth of an `OR` and the number of placeholders."""
    return Condition(f"{column} IN (SELECT value FROM json_each(?))", (json.dumps(list(values)),))
