"""JPEG 2000, the usual format of archives' scans. Pillow's reader lacks its profiles and a working reduced decode."""

import os
import struct
from typing import IO

from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

from cbir_faiss.errors import UnsupportedImageError

_SIZE, _CODING_STYLE, _START_OF_TILE = 0xFF51, 0xFF52, 0xFF90
_PROFILE_METHODS = (b"\x02", b"\x03")


class Jpeg2000File(Jpeg2KImageFile):
    def __init__(self, file: IO[bytes], name: str) -> None:
        super().__init__(file, "")
        file.seek(0)
        if self.codec == "jp2":
            self._read_boxes(file)
        segments = _main_header(file)
        width, height, left, top, across, down, *_, bands = struct.unpack_from(">8IH", segments[_SIZE], 2)
        if bands > 1 and max(depth & 0x7F for depth in segments[_SIZE][36::3]) >= 8:
            # Pillow rounds their brightest samples up to 256, which wraps to black.
            raise UnsupportedImageError(name, "JPEG 2000 files with colour deeper than 8 bits are not read")
        # Pillow fails where halving leaves a tile without pixels, which cannot happen while tiles halve evenly.
        edges = (left, top, across if across < width else 0, down if down < height else 0)
        levels = range(segments[_CODING_STYLE][5] + 1)
        self._halvings = max(level for level in levels if not any(edge % 2**level for edge in edges))

    def _read_boxes(self, file: IO[bytes]) -> None:
        """Note the profile, and stop at the codestream."""
        while True:
            length, kind = struct.unpack(">I4s", file.read(8))
            body = int.from_bytes(file.read(8)) - 16 if length == 1 else length - 8
            if kind == b"jp2c":
                return
            if body < 0:
                raise SyntaxError("a box is shorter than its header")
            if kind == b"colr" and (color := file.read(body))[:1] in _PROFILE_METHODS:
                self.info.setdefault("icc_profile", color[3:])
            elif kind not in (b"colr", b"jp2h"):  # the header box is read as the boxes inside it
                file.seek(body, os.SEEK_CUR)

    def draft(self, mode: str | None, size: tuple[int, int] | None) -> None:
        """Skip the finest wavelet levels. Twice `size` is kept, because their filter lets grain through."""
        if size and self.mode not in ("P", "PA"):  # a palette's indexes cannot be averaged
            halvings = min(self._halvings, min(self.width // size[0], self.height // size[1]).bit_length() - 2)
            if halvings > 0:
                # Pillow's own `reduce` rounds to the nearest size, where the codec rounds up.
                self._size = -(-self.width >> halvings), -(-self.height >> halvings)
                (tile,) = self.tile
                assert isinstance(tile.args, tuple)
                self.tile = [tile._replace(extents=(0, 0, *self.size), args=(self.codec, halvings, *tile.args[2:]))]


def _main_header(file: IO[bytes]) -> dict[int, bytes]:
    """A codestream's segments by marker, up to its first tile."""
    file.seek(2, os.SEEK_CUR)
    segments: dict[int, bytes] = {}
    while _START_OF_TILE not in segments:
        marker, length = struct.unpack(">HH", file.read(4))
        segments[marker] = file.read(max(length - 2, 0))
    return segments
