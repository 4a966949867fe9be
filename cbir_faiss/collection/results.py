"""Results as JSON values and as rows for a spreadsheet, the header first. Every front end shares them."""

from collections.abc import Sequence
from typing import Any

from cbir_faiss.collection.match.matches import Answer, Match
from cbir_faiss.collection.search.hits import Hit
from cbir_faiss.collection.sync.report import SyncReport
from cbir_faiss.store.records import Failure, Photo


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
                "this very file" if one.is_query else "" if one.is_online else "offline",
                one.path,
            )
            for one in matches
        ] or [(query, "unreadable" if error else "none", "", error or "", "")]
    return rows


def copy_records(groups: Sequence[Sequence[Photo]]) -> list[dict[str, Any]]:
    return [{"paths": [photo.path for photo in group], "ids": [photo.id for photo in group]} for group in groups]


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


def copy_rows(groups: Sequence[Sequence[Photo]]) -> list[list[object]]:
    return [
        ["group", "copy", "width", "height", "bytes", "path"],
        *(
            [number, kind_of_copy(photo, group), photo.width, photo.height, photo.size, photo.path]
            for number, group in enumerate(groups, 1)
            for photo in group
        ),
    ]


def kind_of_copy(photo: Photo, group: Sequence[Photo]) -> str:
    if not photo.is_online:
        return "offline"
    return "best" if photo is group[0] else "identical" if photo.hash == group[0].hash else "near"
