"""Reads a CSV of labels or of query–relevant pairs, as spreadsheets save it, or TREC qrels.

Columns are recognised by what they hold: one column of file names means labels, two mean pairs.
"""

import csv
import io
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bs4.dammit import UnicodeDammit

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.images.formats import PICTURE_SUFFIXES

MAX_BYTES = 256 * 2**20
OUTSIDE = "//"
"""Starts the name of a query from outside the collection, as no relative path does."""
_QRELS = re.compile(r"^[ \t]*([^\s,;]+)[ \t]+Q?\d+[ \t]+([^\s,;]+)[ \t]+(-?\d+)[ \t\r]*$")
_DELIMITERS = ",;\t|"
_SAMPLE_CHARACTERS = 2**16
_LABEL_HEADERS = {"label", "class", "category"}
_GRADE_HEADERS = {"relevance", "rel", "grade"}


class Table(NamedTuple):
    labels: list[tuple[str, str]]
    pairs: list[tuple[str, str]]
    junk: Sequence[tuple[str, str]] = ()


def _key(text: str) -> str:
    return unicodedata.normalize("NFKC", " ".join(text.split())).casefold()


class _Files:
    """Finds a file by its relative path, its name, or its name without the extension."""

    def __init__(self, folder: Path, names: Sequence[str], queries: Path | None) -> None:
        self._exact: dict[str, set[str]] = defaultdict(set)
        self._by_key: dict[str, set[str]] = defaultdict(set)
        for name in names:
            path, base = name.removeprefix(OUTSIDE), posixpath.basename(name)
            self._exact[path].add(name)
            home = queries if queries and name.startswith(OUTSIDE) else folder
            for spelling in (path, base, posixpath.splitext(base)[0], f"{home.name}/{path}"):
                self._by_key[_key(spelling)].add(name)

    def matching(self, cell: str) -> set[str]:
        if cell in self._exact:
            return self._exact[cell]
        parts = _key(cell).replace("\\", "/").split("/")
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        return next((self._by_key[tail] for tail in tails if tail in self._by_key), set())

    def looks_like_one(self, cell: str) -> bool:
        return bool(self.matching(cell)) or posixpath.splitext(cell)[1].lower() in PICTURE_SUFFIXES


def read_table(path: Path, folder: Path, names: Sequence[str], queries: Path | None = None) -> Table:
    """`names` are the relative paths of the picture files in the folder, and of any in `queries`."""
    files = _Files(folder, names, queries)
    rows = _rows(path, files)
    first = next((place for place, (_, row) in enumerate(rows) if any(map(files.looks_like_one, row))), None)
    if first is None:
        raise InvalidInputError(
            f"No cell of {path} names a picture in {folder}. Give rows of file,label or query,relevant."
        )
    body = rows[first:]
    columns = [column for column in range(len(body[0][1])) if any(row[column] for _, row in body)]
    headers = [_key(cell) for cell in rows[first - 1][1]] if first else [""] * len(body[0][1])
    if first and any(rows[first - 1][1]):  # some exports repeat the header on each page
        body = [(line, row) for line, row in body if row != rows[first - 1][1]]
    label_columns = [column for column in columns if headers[column] in _LABEL_HEADERS]
    file_columns = [
        column
        for column in columns
        if headers[column] not in _LABEL_HEADERS | _GRADE_HEADERS
        and 2 * sum(files.looks_like_one(row[column]) for _, row in body) >= sum(bool(row[column]) for _, row in body)
    ]
    others = [column for column in columns if column not in file_columns]

    def file_at(line: int, cell: str, is_query: bool | None = None) -> str:
        found = files.matching(cell)
        if queries and is_query is not None:
            found = {name for name in found if name.startswith(OUTSIDE) == is_query}
        if len(found) != 1:
            problem = (
                "could be several files. Give its full relative path"
                if found
                else f"is no picture in {(is_query and queries) or folder}. Correct or delete that row"
            )
            raise InvalidInputError(f"{path}, line {line}: '{cell}' {problem}.")
        return next(iter(found))

    if len(file_columns) == 1 and len(label_columns or others) == 1:
        (file,), (label,) = file_columns, label_columns or others
        spellings: dict[str, str] = {}
        labelled = [(file_at(line, row[file]), row[label]) for line, row in body]
        return Table([(name, spellings.setdefault(_key(text), text)) for name, text in labelled if text], [])
    grades = [column for column in others if headers[column] in _GRADE_HEADERS]
    if len(file_columns) == 2 and not label_columns and (first or not others):
        query, relevant = sorted(file_columns, key=lambda column: "query" not in headers[column])
        # Numbers can be file names as well as labels; only a header settles which.
        if "query" in headers[query] or not _all_numbers(body, relevant):
            graded = [(_grade(path, line, row[grades[0]]) if grades else 1, line, row) for line, row in body]
            pairs, junk = (
                [
                    (file_at(line, row[query], True), file_at(line, row[relevant], False))
                    for grade, line, row in graded
                    if sign * grade > 0
                ]
                for sign in (1, -1)
            )
            return Table([], pairs, junk)
    raise InvalidInputError(
        f"Cannot tell what the columns of {path} mean. "
        "Head them file,label or query,relevant (and optionally relevance)."
    )


def _all_numbers(body: list[tuple[int, list[str]]], column: int) -> bool:
    return all(row[column].isdigit() for _, row in body)


def _grade(path: Path, line: int, grade: str) -> float:
    if not re.fullmatch(r"[-+−]?\d+([.,]\d+)?", grade):
        raise InvalidInputError(f"{path}, line {line}: the relevance '{grade}' is not a number. Give 1, 0 or -1.")
    return float(grade.replace(",", ".").replace("−", "-"))


def _rows(path: Path, files: _Files) -> list[tuple[int, list[str]]]:
    """The rows that hold anything, with their line numbers, trimmed and all of one length."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InvalidInputError(f"{path} is past the limit of {MAX_BYTES // 2**20} MB. Give a smaller table.")
        text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
        lines = [
            (number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip()[:1] not in ("", "#")
        ]
        judged = (
            [(number, _QRELS.fullmatch(line)) for number, line in lines] if lines and _QRELS.match(lines[0][1]) else []
        )
        for number, found in judged:
            if not found:
                raise InvalidInputError(
                    f"{path}, line {number}: TREC qrels need a query, 0, a picture and a relevance."
                )
        if judged:
            return [(0, ["query", "relevant", "relevance"]), *((n, [*found.groups()]) for n, found in judged if found)]

        def files_found(delimiter: str) -> int:
            sample = csv.reader(
                io.StringIO(text[:_SAMPLE_CHARACTERS], newline=""), delimiter=delimiter, skipinitialspace=True
            )
            return sum(bool(files.matching(cell.strip())) for row in sample if len(row) > 1 for cell in row)

        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=max(_DELIMITERS, key=files_found), skipinitialspace=True
        )
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except (OSError, csv.Error) as error:
        raise InvalidInputError(f"Cannot read {path}: {error}. Give a CSV file.") from error
    rows = [(line, row) for line, row in rows if any(row) and (not row[0].startswith("#") or files.matching(row[0]))]
    width = max((len(row) for _, row in rows), default=0)
    return [(line, row + [""] * (width - len(row))) for line, row in rows]
