"""Which photos a search, a listing or a count is about. Filters combine with AND."""

import dataclasses
import json
import math
import numbers
import re
from collections.abc import Iterator, Mapping
from datetime import date, datetime
from typing import Any

import numpy as np

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.sources.locations import PathLike
from cbir_faiss.store.conditions import EVERYTHING, Condition, joined, one_of
from cbir_faiss.store.roots import GIVEN, Roots, Span

SHAPES = {"landscape": "width > height", "portrait": "width < height", "square": "width = height AND width"}

_MOMENT = re.compile(r"(\d{4})(?:-(\d\d?)(?:-(\d\d?)(?:[T ](\d\d?)(?::(\d\d)(?::(\d\d))?)?)?)?)?")
_ISO_LENGTHS = (4, 7, 10, 13, 16, 19)

type Moment = str | int | date | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Filter:
    under: PathLike | None = None
    """A folder, with its sub-folders."""
    taken: Moment | tuple[Moment, Moment] = None
    """`"2019"`, `"2019-06..2020-02-14"` or `"..2017"`: both ends count. A photo without a date never passes."""
    camera: str | None = None
    """Part of the make and model, in any case."""
    shape: str | None = None
    """`landscape`, `portrait` or `square`, as the photo is shown."""
    min_megapixels: float | None = None
    where: Mapping[str, Any] | None = None
    """The user's own metadata. A list means any of its values."""

    def __post_init__(self) -> None:
        if self.taken is not None:
            _period(self.taken)
        if self.camera is not None and not (isinstance(self.camera, str) and self.camera.strip()):
            raise InvalidInputError(f"camera={self.camera!r} names no camera. Give part of a make or model.")
        if self.shape not in (None, *SHAPES):
            raise InvalidInputError(f"There is no shape {self.shape!r}. Give {', '.join(SHAPES)}.")
        least = self.min_megapixels
        if least is not None and not (isinstance(least, numbers.Real) and 0 <= float(least) < math.inf):
            raise InvalidInputError(f"min_megapixels={least!r} is not a size. Give a number from 0 up.")
        if self.where is not None:
            checked_metadata(self.where)

    @property
    def needs_details(self) -> bool:
        return self.taken is not None or self.camera is not None

    def condition(self, roots: Roots) -> Condition:
        """On `files`. Filters that mean the same give equal conditions."""
        parts = [] if self.under is None else _within(roots, roots.known_location(self.under))
        if self.taken is not None:
            parts.append(Condition("taken BETWEEN ? AND ?", _period(self.taken)))
        if self.camera is not None:
            cameras = "SELECT DISTINCT camera FROM files WHERE camera IS NOT NULL"
            wanted = " ".join(self.camera.casefold().split())
            parts.append(
                Condition(f"camera IN (SELECT camera FROM ({cameras}) WHERE instr(folded(camera), ?))", (wanted,))
            )
        if self.shape is not None:
            parts.append(Condition(SHAPES[self.shape]))
        if self.min_megapixels:
            parts.append(Condition("width * height >= ?", (round(float(self.min_megapixels) * 1e6),)))
        for name, given in checked_metadata(self.where or {}).items():
            wanted_values = given if isinstance(given, list) else [given]
            sql, values = one_of("value", sorted({text for one in wanted_values for text in _stored_forms(one)}))
            parts.append(Condition(f"files.id IN (SELECT id FROM metadata WHERE name = ? AND {sql})", (name, *values)))
        return joined("AND", parts) if parts else EVERYTHING


def _within(roots: Roots, location: bytes) -> list[Condition]:
    spans = roots.spans(location)
    whole = [span.root for span in spans if not span.path]
    if len(whole) == len(roots) and not roots.has_photos(Span(GIVEN)):
        return []
    return [joined("OR", [span.condition for span in spans if span.path] + [one_of("root", whole)] * bool(whole))]


def _period(taken: Moment | tuple[Moment, Moment]) -> tuple[str, str]:
    """The first and last stored time that passes. Times are ISO text, so a year is a prefix."""
    ends = taken.split("..") if isinstance(taken, str) else taken if isinstance(taken, tuple | list) else [taken]
    prefixes = [_prefix(end) for end in ends]
    if len(prefixes) not in (1, 2) or None in prefixes or not any(prefixes):
        raise InvalidInputError(
            f"Cannot read the date {taken!r}. Give a year, month or day, or a range: 2019, 2019-06..2020-02-14, ..2017."
        )
    first, last = f"{prefixes[0]}", f"{prefixes[-1]}~"
    if first > last:
        raise InvalidInputError(f"The dates {taken!r} end before they start. Give the earlier one first.")
    return first, last


def _prefix(moment: Moment) -> str | None:
    """Empty for an open end, and None for what is no date."""
    if isinstance(moment, datetime):
        return moment.replace(tzinfo=None).isoformat()
    text = "" if moment is None else str(moment).strip()
    if not (found := _MOMENT.fullmatch(text)):
        return None if text else ""
    fields = [int(field) for field in found.groups() if field]
    year, month, day, hour, minute, second = (*fields, *(1, 1, 1, 0, 0, 0)[len(fields) :])
    try:
        return datetime(year, month, day, hour, minute, second).isoformat()[: _ISO_LENGTHS[len(fields) - 1]]
    except ValueError:
        return None


def checked_metadata(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """The same in JSON's own types."""
    try:
        if not all(isinstance(name, str) and name.encode() for name in metadata):
            raise TypeError("every name must be text, and not empty")
        return json.loads(json.dumps({**metadata}, allow_nan=False, default=_plain))
    except (TypeError, ValueError) as error:
        raise InvalidInputError(
            f"Cannot use {metadata!r} as metadata: {error}. Give a mapping from names to text, numbers or lists."
        ) from None


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return list(value)
    raise TypeError(f"a {type(value).__name__} has no JSON form")


def _stored_forms(value: Any) -> Iterator[str]:
    """A command line has only text, so `2019` and `"2019"` are one value, and so are 2 and 2.0."""
    yield json.dumps(value)
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except ValueError:
            return
        if not isinstance(value, int | float):
            return
        yield json.dumps(value)
    else:
        yield json.dumps(json.dumps(value))
    if type(value) in (int, float) and abs(value) < 2**53 and value == int(value):
        yield from (f"{int(value)}", f"{int(value)}.0")
