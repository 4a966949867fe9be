"""What the headers of AVIF, PNG and BMP files say, and Pillow passes over."""

import struct
from typing import IO

from PIL import ImageFile

_HEADER_BYTES = 2**14


def note(image: ImageFile.ImageFile, file: IO[bytes]) -> None:
    if image.format == "BMP":
        (tile,) = image.tile
        if isinstance(tile.args, tuple) and tile.args[0] == "BGRX":
            image._mode, image.tile = "RGBA", [tile._replace(args=("BGRA", *tile.args[1:]))]
    elif image.format in ("AVIF", "PNG"):
        position = file.tell()
        file.seek(0)
        header = file.read(_HEADER_BYTES).partition(b"mdat" if image.format == "AVIF" else b"IDAT")[0]
        file.seek(position)
        coding = (
            _fields(header, b"colrnclx", ">2H") if image.format == "AVIF" else _fields(header, b"\0\0\0\4cICP", "2B")
        )
        if coding:
            image.info["nclx_profile"] = {"color_primaries": coding[0], "transfer_characteristics": coding[1]}
        if image.format == "AVIF" and (aperture := _fields(header, b"\0\0\0\x28clap", ">8i")) and all(aperture[1::2]):
            width, height, x, y = (top / bottom for top, bottom in zip(aperture[::2], aperture[1::2], strict=True))
            left, top = round((image.width - width) / 2 + x), round((image.height - height) / 2 + y)
            if 0 <= left < left + round(width) <= image.width and 0 <= top < top + round(height) <= image.height:
                image.info["aperture"] = left, top, left + round(width), top + round(height)


def _fields(header: bytes, mark: bytes, layout: str) -> tuple[int, ...] | None:
    rest = header.partition(mark)[2]
    return struct.unpack_from(layout, rest) if len(rest) >= struct.calcsize(layout) else None
