"""Tells a JPEG that only lacks its end marker from one that is cut short.

libjpeg paints over missing data without an error, and Pillow rejects both kinds or neither.
"""

import io
import os
import re
from typing import IO

import xxhash
from PIL import JpegImagePlugin

_END = b"\xff\xd9"
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")
_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_START_OF_SCAN = 0xDA
_COMPARED_SIDE = 2048


def has_plain_end(file: IO[bytes]) -> bool:
    file.seek(-2, os.SEEK_END)
    return file.read(2) == _END


def with_end_marker(data: bytes) -> bytes:
    """The whole picture in `data`, ending in its end marker. Raises OSError if part of it is missing."""
    end, scans_complete = _walk_markers(data)
    if end > 0:
        return data[:end]
    data = data[: -end or None]
    # An interrupted download leaves zeros where the rest should be, and zeros decode as picture data.
    if data.endswith(bytes(32)):
        data = data.rstrip(b"\0")
    data = data.removesuffix(b"\xff")
    if not scans_complete or _decoded_with(data, b"\x00") != _decoded_with(data, b"\xa9"):
        raise OSError("the file is cut short")
    return data + _END


def _walk_markers(data: bytes) -> tuple[int, bool]:
    """Where the end marker ends, and whether a last scan began for every coefficient.

    Without an end marker the place is 0, or minus that of another marker which follows the last scan.
    """
    unfinished: set[tuple[int, int]] = set()
    position, has_frame = 2, False
    while found := _MARKER.search(data, position):
        if found[0] == _END:
            return found.end(), True
        if has_frame and not unfinished:  # no picture data is due, so this is part of something appended
            return -found.start(), True
        position = found.end() + max(2, int.from_bytes(data[found.end() : found.end() + 2]))
        if position > len(data):
            return 0, False
        body = data[found.end() + 2 : position]
        if found[0][1] in _FRAME_MARKERS:
            has_frame = True
            unfinished = {(component, index) for component in body[6::3] for index in range(64)}
        elif found[0][1] == _START_OF_SCAN and body[-1] & 0x0F == 0:
            first, last = body[-3], body[-2]
            unfinished -= {(part, index) for part in body[1:-3:2] for index in range(first, last + 1)}
    return 0, not unfinished


def _decoded_with(data: bytes, filler: bytes) -> int:
    """A digest of the pixels when `filler` follows the data. A whole picture never reads the filler."""
    # A cut just before a restart marker skips the first filler, so the marker that is due comes next.
    restarts = len(_RESTART.findall(data, data.rfind(bytes([0xFF, _START_OF_SCAN]))))
    padding = filler * 256 + bytes([0xFF, 0xD0 + restarts % 8]) + filler * 256
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(data + padding + _END))
    image.draft(None, (min(image.width, _COMPARED_SIDE), min(image.height, _COMPARED_SIDE)))
    return xxhash.xxh3_64_intdigest(image.tobytes())
