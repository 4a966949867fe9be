"""Camera RAW files: how they are recognised, and their picture by way of LibRaw."""

import contextlib
import io
from typing import IO, Any

from PIL import ExifTags, Image, ImageFile, JpegImagePlugin, TiffImagePlugin

from cbir_faiss.errors import UnsupportedImageError
from cbir_faiss.images.geometry import Size

_STARTS = (b"FUJIFILMCCD", b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"II\x1a\0\0\0HEAPCCDR", b"\0MRM", b"FOVb")
_SENSOR_DATA = (32803, 34892)
_ORIENTATIONS = {0: 1, 1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}
"""EXIF's, by LibRaw's."""
_TAGS = ExifTags.Base
_SHOT = (_TAGS.DateTimeOriginal, _TAGS.SubsecTimeOriginal)


def starts_as_raw(prefix: bytes) -> bool:
    is_tiff = prefix[:4] in TiffImagePlugin.PREFIXES
    return (
        prefix.startswith(_STARTS) or prefix[4:12] == b"ftypcrx " or (is_tiff and prefix[8:12] in (b"CR\2\0", b"IIII"))
    )


def tiff_holds_raw(file: IO[bytes], is_named_raw: bool) -> bool:
    """Most RAW files are TIFFs whose first picture is a small preview, with the sensor's data below it."""
    try:
        tags = _directory(file, 0)
        below = tags.get(_TAGS.SubIFDs, ())
        directories = [tags, *(_directory(file, 0, at) for at in ((below,) if isinstance(below, int) else below[:8]))]
    except Exception:  # it is for the TIFF reader to say what is wrong
        return False
    finally:
        file.seek(0)
    has_sensor_data = any(one.get(_TAGS.PhotometricInterpretation) in _SENSOR_DATA for one in directories)
    return has_sensor_data or _TAGS.DNGVersion in tags or (is_named_raw and _TAGS.Make in tags)


def _directory(file: IO[bytes], start: int, offset: int | None = None) -> TiffImagePlugin.ImageFileDirectory_v2:
    """Several makers put a mark of their own where TIFF has its version."""
    file.seek(start)
    header = file.read(8)
    tags = TiffImagePlugin.ImageFileDirectory_v2((b"II*\0" if header[:2] == b"II" else b"MM\0*") + header[4:])
    if header[2:4] in (b"+\0", b"\0+"):
        raise ValueError("BigTIFF")
    file.seek(start + (offset or tags.next or 0))
    tags.load(file)
    return tags


class RawFile(ImageFile.ImageFile):
    """It loads as the camera's own preview where that is large enough, and otherwise as a quick development."""

    format = "RAW"

    def _open(self) -> None:
        import rawpy

        assert self.fp
        data = self.fp.read()
        self._raw = rawpy.RawPy()
        try:
            self._raw.open_buffer(io.BytesIO(data))
        except rawpy.LibRawFileUnsupportedError:
            raise UnsupportedImageError(str(self.filename), "LibRaw does not know this camera's RAW files") from None
        self._preview = self._embedded()
        sizes = self._raw.sizes
        self._mode, self._size = "RGB", (round(sizes.width * sizes.pixel_aspect), sizes.height)
        self._wanted = self._size
        self.info["exif"] = _exif(data, self._preview, _ORIENTATIONS.get(sizes.flip, 1))

    def _embedded(self) -> JpegImagePlugin.JpegImageFile | None:
        with contextlib.suppress(Exception):  # there is none, or it is no JPEG
            return JpegImagePlugin.JpegImageFile(io.BytesIO(self._raw.extract_thumb().data))
        return None

    def draft(self, mode: str | None, size: Size | None) -> None:
        self._wanted = size or self._wanted

    def load(self) -> Any:
        if self._im is None:
            picture = self._from_preview() or self._developed()
            self.im, self._size = picture.im, picture.size
            self._raw.close()
        return Image.Image.load(self)

    def _from_preview(self) -> Image.Image | None:
        preview = self._preview
        # One of another shape is cropped, padded with black bars, or already turned.
        if (
            not preview
            or preview.width < 0.97 * self._wanted[0]
            or abs(preview.width / preview.height * self.height / self.width - 1) > 0.03
        ):
            return None
        preview.draft("RGB", self._wanted)
        with contextlib.suppress(OSError):
            self.info["icc_profile"] = preview.info.get("icc_profile")
            return preview.convert("RGB")
        return None

    def _developed(self) -> Image.Image:
        import rawpy

        self.info.pop("icc_profile", None)
        pixels = self._raw.postprocess(
            half_size=2 * self._wanted[0] <= self.width + 1,
            demosaic_algorithm=rawpy.DemosaicAlgorithm.LINEAR,
            use_camera_wb=True,
            user_flip=0,
        )
        return Image.fromarray(pixels.squeeze()).convert("RGB")


def _exif(data: bytes, preview: Image.Image | None, orientation: int) -> bytes:
    """The camera and the time, from wherever this kind of file keeps them."""
    tags: dict[int, Any] = {}
    with contextlib.suppress(Exception):
        if preview:
            tags |= {**preview.getexif(), **preview.getexif().get_ifd(ExifTags.IFD.Exif)}
    with contextlib.suppress(Exception):
        if data[:2] in (b"II", b"MM"):
            tags |= (first := _directory(io.BytesIO(data), 0))
            tags |= _directory(io.BytesIO(data), 0, first[ExifTags.IFD.Exif])
        for box in (b"CMT1", b"CMT2") if data[4:8] == b"ftyp" else ():
            tags |= _directory(io.BytesIO(data[(start := data.index(box, 0, 2**16) + 4) : start + 2**16]), 0)
    exif = Image.Exif()
    exif.update({tag: tags[tag] for tag in (_TAGS.Make, _TAGS.Model) if isinstance(tags.get(tag), str)})
    exif[ExifTags.IFD.Exif] = {tag: tags[tag] for tag in _SHOT if isinstance(tags.get(tag), str)}
    exif[_TAGS.Orientation] = orientation
    return exif.tobytes()
