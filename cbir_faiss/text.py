"""Text for terminals, pages and spreadsheets. Users' file names and labels stay text in each."""

import codecs
import csv
import re
from collections.abc import Iterable
from typing import IO

# Controls, line separators, direction overrides, and the stand-ins for bytes that are not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` with everything that could steer a terminal or break a page written as an escape."""
    return _UNPRINTABLE.sub(_escape, text)


def hex_color(rgb: Iterable[int]) -> str:
    return "#" + "".join(f"{value:02x}" for value in rgb)


def _escape(found: re.Match[str]) -> str:
    code = ord(found[0])
    return f"\\x{code & 0xFF:02x}" if 0xDC80 <= code <= 0xDCFF else ascii(found[0])[1:-1]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def progress_line(stage: str, done: int, total: int | None) -> str:
    return f"{stage}: {done:,}" + (f" of {total:,}" if total else "")


def write_csv(file: IO[bytes], rows: Iterable[Iterable[object]], *, for_excel: bool = True) -> None:
    """No cell is read as a formula. Excel needs a byte-order mark to read UTF-8; programs do better without."""
    text = codecs.getwriter("utf-8-sig" if for_excel else "utf-8")(file, "surrogateescape")
    csv.writer(text).writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
