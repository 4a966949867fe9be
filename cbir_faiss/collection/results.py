"""Results as JSON values and as rows for a spreadsheet, the header first. Every front end shares them."""

from collections.abc import Iterator, Sequence
from typing import Any

from cbir_faiss.collection.copies.group import Group
from cbir_faiss.collection.match.matches import Answer, Match
from cbir_faiss.collection.search.hits import Hit
from cbir_faiss.collection.sync.report import SyncReport
from cbir_faiss.store.records import Failure, Photo

_COPY_COLUMNS = ("group", "copy", "width", "height", "bytes", "path", "reason")


def photo_record(photo: Photo) -> dict[str, Any]:
    record = {name: getattr(photo, name) for name in ("id", "path", "width", "height", "camera", "key", "metadata")}
    return record | {"taken": photo.taken and photo.taken.isoformat()}


def hit_records(hits: Sequence[Hit]) -> list[dict[str, Any]]:
    return [
        {"rank": rank, **photo_record(hit), "distance": hit.distance, "distances": hit.distances, "shares": hit.shares}
        for rank, hit in enumerate(hits, 1)
    ]


def match_records(matches: Sequence[Match]) -> list[dict[str, Any]]:
    return [
        photo_record(match)
        | {name: getattr(match, name) for name in ("kind", "score", "corners", "is_query", "is_online")}
        for match in matches
    ]


def answer_records(answers: Sequence[Answer]) -> list[dict[str, Any]]:
    return [{"query": one.query, "matches": match_records(one.matches), "error": one.error} for one in answers]


def answer_rows(answers: Sequence[Answer]) -> list[Sequence[object]]:
    """A row for each match, and one for each query that has none."""
    rows: list[Sequence[object]] = [("query", "kind", "score", "note", "path")]
    for query, matches, error in answers:
        rows += [
            (
                query,
                one.kind,
                one.score,
                "this very file" if one.is_query else "" if one.is_online or one.key else "offline",
                one.path,
            )
            for one in matches
        ] or [(query, "unreadable" if error else "none", "", error or "", "")]
    return rows


def copy_records(groups: Sequence[Group]) -> list[dict[str, Any]]:
    return [
        {
            "paths": [photo.path for photo in group],
            "ids": [photo.id for photo in group],
            "reason": group.reason,
            "copies": [dict(zip(_COPY_COLUMNS, row, strict=True)) for row in _rows_of(number, group)],
        }
        for number, group in enumerate(groups, 1)
    ]


def failure_records(failures: Sequence[Failure]) -> list[dict[str, Any]]:
    return [failure._asdict() for failure in failures]


def failure_rows(failures: Sequence[Failure]) -> list[Sequence[object]]:
    return [Failure._fields, *failures]


def report_record(report: SyncReport) -> dict[str, Any]:
    return vars(report) | {"failures": failure_records(report.failures), "postponed": failure_records(report.postponed)}


def hit_rows(hits: Sequence[Hit]) -> list[list[object]]:
    return [
        ["rank", "path", "distance", *(hits[0].distances if hits else ())],
        *([rank, hit.path, hit.distance, *hit.distances.values()] for rank, hit in enumerate(hits, 1)),
    ]


def each_rows(found: Sequence[tuple[str, Sequence[Hit]]]) -> list[list[object]]:
    """Several searches, each with its query's name."""
    header = hit_rows(next((hits for _, hits in found if hits), ()))[0]
    return [["query", *header], *([name, *row] for name, hits in found for row in hit_rows(hits)[1:])]


def copy_rows(groups: Sequence[Group]) -> list[Sequence[object]]:
    return [_COPY_COLUMNS, *(row for number, group in enumerate(groups, 1) for row in _rows_of(number, group))]


def _rows_of(number: int, group: Group) -> Iterator[Sequence[object]]:
    for photo, kind in zip(group, group.kinds, strict=True):
        yield number, kind, photo.width, photo.height, photo.size, photo.path, group.reason if photo is group[0] else ""
