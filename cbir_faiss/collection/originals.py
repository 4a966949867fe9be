"""An indexed photo's own file, which may have changed or gone offline."""

import contextlib
import os
from typing import IO

from cbir_faiss.errors import StorageError, UnreachableImageError, cause_of
from cbir_faiss.images import MAX_SIDE, Crop, ImageSource, Picture, read_picture
from cbir_faiss.images.geometry import checked_crop, clip_crop, working_size
from cbir_faiss.images.working import decode
from cbir_faiss.sources.files import content_hash, open_original
from cbir_faiss.sources.listing import stamp_of
from cbir_faiss.sources.locations import is_url
from cbir_faiss.store.faults import REPAIR
from cbir_faiss.store.reader import Snapshot
from cbir_faiss.store.records import Photo

type Example = ImageSource | Photo


def indexed_photo(snapshot: Snapshot, example: Example) -> Photo | None:
    if isinstance(example, Photo):
        known = snapshot.catalog.photos([example.id]).get(example.id)
        # It may come from another index, where ids mean something else.
        if known and (known.hash, known.key) == (example.hash, example.key):
            return known
        return (
            snapshot.catalog.photo_at(example.path)
            if example.key is None
            else snapshot.catalog.photo_by_key(example.key)
        )
    return snapshot.catalog.photo_at(example) if isinstance(example, str | os.PathLike) else None


def meant_picture(example: Example, indexed: Photo | None) -> Example:
    """A `Photo` means the picture as it was indexed, and a path means whatever its file holds now."""
    return indexed if indexed and (isinstance(example, Photo) or not is_changed(indexed)) else example


def is_changed(photo: Photo) -> bool:
    """Whether the file is there, and not as it was indexed."""
    try:
        return photo.key is None and stamp_of(os.stat(photo.path)) != photo.stamp
    except OSError:
        return False


def is_edited(photo: Photo) -> bool:
    """Whether the file is there, and holds something else. One that was only touched or linked to is read to tell."""
    if not is_changed(photo):
        return False
    try:
        open_unchanged(photo).close()
    except UnreachableImageError:
        return True
    return False


def open_unchanged(photo: Photo) -> IO[bytes]:
    try:
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(_opened(photo))
            if content_hash(file) != photo.hash:
                raise OSError("it has changed since it was indexed")
            file.seek(0)
            stack.pop_all()
            return file
    except OSError as error:
        raise UnreachableImageError(photo.path, cause_of(error)) from error


def _opened(source: Photo | str) -> IO[bytes]:
    if isinstance(source, Photo) and source.key is not None:
        raise OSError("it was put in under a key, and has no file")
    return open_original(os.fsencode(source.path if isinstance(source, Photo) else source))


def sound_thumbnail(snapshot: Snapshot, photo: Photo) -> bytes:
    if (thumbnail := snapshot.thumbnail(photo)) is None:
        raise StorageError(f"{photo.path} has no sound thumbnail to compare. {REPAIR}")
    return thumbnail


def picture_of(snapshot: Snapshot, source: ImageSource | Photo, crop: Crop | None, longest: int = MAX_SIDE) -> Picture:
    """The picture of any example. The thumbnail stands in for a photo that is offline, or has been edited since."""
    crop = checked_crop(crop)
    if isinstance(source, Photo):
        path = source.path
    elif isinstance(source, str) and is_url(os.fsencode(source)):
        path = source
    else:
        return read_picture(source, crop=crop, longest=longest)
    try:
        with _opened(source if isinstance(source, Photo) else path) as file:
            may_differ = isinstance(source, Photo) and (is_changed(source) or is_url(os.fsencode(path)))
            if isinstance(source, Photo) and may_differ and content_hash(file) != source.hash:
                raise OSError("it has changed since it was indexed")
            return decode(file, path, crop, longest)
    except OSError as error:
        if isinstance(source, Photo) and (thumbnail := snapshot.thumbnail(source)):
            size = source.width, source.height
            return Picture(
                read_picture(thumbnail, crop=crop and _on_thumbnail(crop, size), longest=longest).image, size
            )
        raise UnreachableImageError(path, cause_of(error)) from error


def _on_thumbnail(crop: Crop, size: tuple[int, int]) -> Crop:
    x, y, width, height = clip_crop(crop, size)
    across, down = (small / full for small, full in zip(working_size(*size), size, strict=True))
    return int(x * across), int(y * down), max(1, round(width * across)), max(1, round(height * down))
