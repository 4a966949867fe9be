"""Small camera RAW files."""

import io

import numpy as np
import tifffile
from PIL import Image


def dng(sensor, preview=None, orientation=1):
    """A Bayer mosaic of `sensor` below a small first picture, and `preview` as a JPEG beside it."""
    light = (np.asarray(sensor) / 255) ** 2.2 * 4000
    mosaic = light[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = light[::2, ::2, 0], light[1::2, 1::2, 2]
    from_xyz = [32406, -15372, -4986, -9689, 18758, 415, 557, -2040, 10570]
    camera = [
        (271, "s", 0, "Maker"), (272, "s", 0, "Camera"), (274, "H", 1, orientation), (50706, "B", 4, (1, 4, 0, 0)),
        (50721, "2i", 9, [part for value in from_xyz for part in (value, 10_000)]), (50728, "2I", 3, (1,) * 6),
        (50778, "H", 1, 21), (36867, "s", 0, "2021:06:01 12:00:00"),
    ]  # fmt: skip
    with tifffile.TiffWriter(file := io.BytesIO()) as tiff:
        first = np.asarray(Image.new("RGB", (32, 24), "red"))
        tiff.write(first, subfiletype=1, subifds=1 + bool(preview), extratags=camera, metadata=None)
        pattern = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), (50717, "H", 1, 4095)]
        tiff.write(mosaic.astype(np.uint16), photometric="cfa", extratags=pattern, metadata=None)
        if preview:
            preview.save(jpeg := io.BytesIO(), "JPEG", quality=90)
            shape = preview.height, preview.width, 3
            options = {"compression": "jpeg", "photometric": "ycbcr", "rowsperstrip": preview.height, "metadata": None}
            tiff.write(iter([jpeg.getvalue()]), shape=shape, dtype="uint8", subfiletype=1, **options)
    return file.getvalue()
