"""JPEG XL, through pillow-jxl-plugin's decoder. Its own `load` does not work with every Pillow."""

from typing import Any

import imagecodecs
from PIL import Image
from pillow_jxl.JpegXLImagePlugin import JXLImageFile


class JxlFile(JXLImageFile):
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
