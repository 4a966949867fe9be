import io
import zlib
from datetime import datetime

import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.pictures import encoded, picture, shot

from cbir_faiss.images.working import decode, read_header

NOON = datetime(2019, 6, 1, 12, 0, 5)


def details(data):
    from_header = read_header(io.BytesIO(data), "x")[0]
    assert from_header == decode(io.BytesIO(data), "x").details
    return from_header


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_every_format_that_holds_exif(format):
    exif = shot("2019:06:01 12:00:05", "NIKON CORPORATION", "NIKON D750", "07").tobytes()
    if format == "HEIF":
        pillow_heif.from_pillow(picture(1)).save(file := io.BytesIO(), exif=exif)
    data = file.getvalue() if format == "HEIF" else encoded(picture(1), format, exif=exif)
    assert details(data) == (NOON.replace(microsecond=70_000), "NIKON D750")


def test_exif_after_a_pngs_pixels():
    body, png = b"eXIf" + shot("2019:06:01 12:00:05").tobytes()[6:], encoded(picture(1))
    chunk = (len(body) - 4).to_bytes(4) + body + zlib.crc32(body).to_bytes(4)
    assert details(png[:-12] + chunk + png[-12:]).taken == NOON


@pytest.mark.parametrize(
    ("text", "taken"),
    [
        ("2019:06:01 12:00:05\0\0 ", NOON),
        ("2019-06-01T12:00:05+02:00", NOON),
        ("2019:06:01 12:00", NOON.replace(second=0)),
        ("0000:00:00 00:00:00", None),
        ("    :  :     :  :  ", None),
        ("2019:  :     :  :  ", None),
        (" " * 19, None),
        ("\0" * 19, None),
        ("2019:02:30 12:00:00", None),
        ("2019:06:01 25:61:00", None),
        ("yesterday", None),
        (20190601, None),
    ],
)
def test_dates_as_they_are_found(text, taken):
    assert details(encoded(picture(1), "JPEG", exif=shot(text, fraction="  "))).taken == taken


def test_an_editors_time_is_no_capture_time():
    exif = shot(make="Apple\0\0", model=" iPhone  8 ")
    exif[306] = "2024:01:01 00:00:00"
    assert details(encoded(picture(1), "JPEG", exif=exif)) == (None, "Apple iPhone 8")


@pytest.mark.filterwarnings("ignore")
@given(st.integers(6, 120), st.binary(min_size=1, max_size=8))
def test_broken_exif_loses_no_photo(place, noise):
    exif = bytearray(shot("2019:06:01 12:00:05", "Maker", "Model", "5").tobytes())
    exif[place : place + len(noise)] = noise
    taken, camera = details(encoded(picture(1), "JPEG", exif=bytes(exif)))
    assert isinstance(taken, datetime | None) and (camera is None or camera.encode())
