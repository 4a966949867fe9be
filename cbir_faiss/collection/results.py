"""Results as JSON values and as rows for a spreadsheet, the header first. Every front end shares them."""

from collections.abc import Sequence
from typing import Any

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
