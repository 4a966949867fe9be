"""TIFF, with the layouts put right that Pillow would misread without an error."""

from PIL import TiffImagePlugin
from PIL.TiffImagePlugin import COMPRESSION, PLANAR_CONFIGURATION

_UNCOMPRESSED, _PACKBITS, _SEPARATE_PLANES = 1, 32773, 2
_NATIVE_ORDER = {"F;32BF": "F;32NF", "I;16BS": "I;16NS", "I;32BS": "I;32NS"}


class TiffFile(TiffImagePlugin.TiffImageFile):
    def _setup(self) -> None:
        tags = self.tag_v2
        if tags.get(PLANAR_CONFIGURATION) == _SEPARATE_PLANES and tags.get(COMPRESSION, 1) == _UNCOMPRESSED:
            # Pillow's own decoder takes every plane for 8-bit. This sends it to libtiff, which reads the true tag.
            tags[COMPRESSION] = _PACKBITS
        super()._setup()
        if self.use_load_libtiff:  # which has already swapped the bytes of a big-endian file
            (tile,) = self.tile
            assert isinstance(tile.args, tuple)
            layout, *rest = tile.args
            self.tile = [tile._replace(args=(_NATIVE_ORDER.get(layout, layout), *rest))]
