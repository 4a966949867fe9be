"""JPEG XL, through pillow-jxl-plugin's decoder. Its own `load` does not work with every Pillow."""

import struct
from typing import IO, Any

import imagecodecs
from PIL import Image
from pillow_jxl.JpegXLImagePlugin import JXLImageFile

from cbir_faiss.errors import UnsupportedImageError
from cbir_faiss.images import pixel_limit
from cbir_faiss.images.budget import DECODING

_RATIOS = (None, (1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))


class JxlFile(JXLImageFile):
    def __init__(self, file: IO[bytes], name: str, bytes_per_pixel: int) -> None:
        # Opening decodes the whole picture, so the limits come first.
        pixel_limit.check(size := stated_size(file))
        file.seek(0)
        with DECODING.reserve(bytes_per_pixel * size[0] * size[1]):
            super().__init__(file)
        if self.info.get("icc_profile", b"")[16:20] == b"CMYK":  # the decoder leaves out the black
            raise UnsupportedImageError(name, "JPEG XL files in CMYK are not read")

    def _open(self) -> None:
        super()._open()
        if self.jpeg:  # it gives back the JPEG that was packed, without the turn that the JPEG XL file asks for
            upright = Image.fromarray(imagecodecs.jpegxl_decode(self.fc))
            self._data, self._mode, self._size = upright.tobytes(), upright.mode, upright.size
        self.info["is_upright"] = True  # the format's own turn outranks EXIF's

    def load(self) -> Any:
        if self._im is None:
            self.im = Image.frombytes(self.mode, self.size, self._data).im
        return Image.Image.load(self)


def stated_size(file: IO[bytes]) -> tuple[int, int]:
    """Before any turn. The codestream begins with it, in fields that fill each byte from its lowest bit."""
    bits = int.from_bytes(_codestream_start(file), "little") >> 16

    def field(width: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 2**width)
        return value

    def side() -> int:
        return 8 * (field(5) + 1) if is_small else field((9, 13, 18, 30)[field(2)]) + 1

    is_small = field(1)
    height, ratio = side(), _RATIOS[field(3)]
    return height * ratio[0] // ratio[1] if ratio else side(), height


def _codestream_start(file: IO[bytes]) -> bytes:
    file.seek(position := 0)
    while not (start := file.read(32)).startswith(b"\xff\x0a"):
        length, kind, long_length = struct.unpack_from(">I4sQ", start)
        header, length = (16, long_length) if length == 1 else (8, length)
        file.seek(position := position + {b"jxlc": header, b"jxlp": header + 4}.get(kind, max(length, header)))
    return start
