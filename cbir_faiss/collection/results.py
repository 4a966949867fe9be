"""Results as rows for a spreadsheet, the header first. The command line and the page share them."""

from collections.abc import Sequence

from cbir_faiss.collection.search.hits import Hit
from cbir_faiss.store.catalog import Photo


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
