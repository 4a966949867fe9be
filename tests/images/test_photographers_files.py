import io
import shutil
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps, PngImagePlugin
from support.pictures import difference, encoded, scene
from support.raws import dng

import cbir_faiss as cbir

PLAIN = scene(1, (240, 160), grain=0)
PIXELS = np.asarray(PLAIN)
GREY = np.asarray(PLAIN.convert("L"))


def tiff(samples, **options):
    tifffile.imwrite(file := io.BytesIO(), samples, **options)
    return file.getvalue()


def with_chunk(png, kind, body, damage=0):
    return (
        png[:33]
        + struct.pack(">I", len(body))
        + kind
        + body
        + struct.pack(">I", zlib.crc32(kind + body) ^ damage)
        + png[33:]
    )


def as_hdr(transfer):
    """SDR white at 203 nits, in BT.2020."""
    coded = PIXELS / 255
    linear = np.where(coded <= 0.04045, coded / 12.92, ((coded + 0.055) / 1.055) ** 2.4)
    nits = 203 * linear @ np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]).T
    if transfer == 16:
        power = (nits / 10_000) ** (2610 / 16384)
        return ((3424 + 2413 * 32 * power) / (4096 + 2392 * 32 * power)) ** (2523 / 32)
    light = nits / 1000 / (nits / 1000 @ [0.2627, 0.678, 0.0593])[..., None] ** (1 / 6)
    return np.where(
        light <= 1 / 12, np.sqrt(3 * light), 0.17883277 * np.log((12 * light - 0.28466892).clip(1e-9)) + 0.55991073
    )


def hdr_heic(transfer):
    heif = pillow_heif.from_bytes("RGB;16", PLAIN.size, (as_hdr(transfer) * 65535).astype(np.uint16).tobytes())
    coding = {
        "color_primaries": 9,
        "transfer_characteristics": transfer,
        "matrix_coefficients": 9,
        "full_range_flag": 1,
    }
    heif.save(file := io.BytesIO(), quality=90, **coding)
    return file.getvalue()


def long_text():
    (info := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", "<rdf:li/>" * 300_000, zip=True)
    return encoded(PLAIN, pnginfo=info)


def lab_16():
    from PIL import ImageCms

    to_lab = ImageCms.buildTransform(ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB"), "RGB", "LAB")
    return tiff(np.asarray(to_lab.apply(PLAIN)).astype(np.uint16) << 8, photometric="cielab")


SHOWING_PLAIN = {
    "wrong checksum": lambda: with_chunk(encoded(PLAIN), b"iCCP", b"p\0\0" + zlib.compress(b"none"), 1),
    "long text": long_text,
    "trailer without an end": lambda: encoded(PLAIN, "JPEG", quality=95)[:-2] + np.random.default_rng(0).bytes(50_000),
    "turned by XMP": lambda: encoded(
        PLAIN.rotate(90, expand=True), "JPEG", quality=95, xmp=b'<x tiff:Orientation="6"/>'
    ),
    "PQ": lambda: hdr_heic(16),
    "HLG": lambda: hdr_heic(18),
    "PQ in a PNG": lambda: with_chunk(
        encoded(Image.fromarray(np.rint(as_hdr(16) * 255).astype(np.uint8))), b"cICP", b"\x09\x10\0\1"
    ),
    "Lab in 16 bits": lab_16,
    "12 bits in 16": lambda: tiff(PIXELS.astype(np.uint16) << 4, photometric="rgb"),
    "10 bits": lambda: tiff(PIXELS.astype(np.uint16) << 2, photometric="rgb", bitspersample=10),
    "planes of floats": lambda: tiff(
        (PIXELS.transpose(2, 0, 1) / 255).astype(np.float16), photometric="rgb", planarconfig="separate"
    ),
    "floats": lambda: tiff((PIXELS / 255).astype(np.float32), photometric="rgb"),
    "floats to 255": lambda: tiff(PIXELS.astype(np.float32), photometric="rgb"),
    "further channels": lambda: tiff(
        np.dstack([PIXELS] * 3), photometric="rgb", planarconfig="contig", extrasamples=[0] * 6
    ),
    "a fade": lambda: encoded(
        Image.new("RGB", PLAIN.size), save_all=True, append_images=[PLAIN.point(lambda v: v // 4), PLAIN]
    ),
    "BMP with an empty fourth byte": lambda: encoded(
        Image.merge("RGBA", [*PLAIN.split(), Image.new("L", PLAIN.size)]), "BMP"
    ),
}


@pytest.mark.parametrize("kind", SHOWING_PLAIN)
def test_a_sound_file_shows_its_picture(kind):
    assert difference(cbir.load_image(SHOWING_PLAIN[kind]()), PLAIN) < (5 if kind == "PQ" else 3.5)


@pytest.mark.parametrize("samples", [GREY.astype(np.uint16), GREY.astype(np.uint16) << 2, GREY.astype(np.float32)])
def test_a_sensors_grey_fills_its_own_range(samples):
    assert difference(cbir.load_image(tiff(samples))[..., 0], GREY) < 1


def test_transparency():
    ImageDraw.Draw(logo := Image.new("RGBA", (60, 40))).rectangle((0, 0, 29, 40), "white")
    assert cbir.load_image(encoded(logo))[0, [0, -1], 0].tolist() == [255, 64]
    ImageDraw.Draw(logo).rectangle((0, 0, 29, 40), "black")
    assert cbir.load_image(encoded(logo, "BMP"))[0, [0, -1], 0].tolist() == [0, 255]


def test_an_avifs_crop_box(tmp_path):
    if not shutil.which("avifenc"):
        pytest.skip("avifenc is not installed")
    PLAIN.save(tmp_path / "a.png")
    subprocess.run(["avifenc", "--crop", "20,40,100,60", "--irot", "1", "a.png", "a.avif"], cwd=tmp_path, check=True)
    assert difference(cbir.load_image(tmp_path / "a.avif"), PLAIN.crop((20, 40, 120, 100)).rotate(90, expand=True)) < 4


def test_a_cut_file_is_still_called_so():
    for data in (encoded(PLAIN), SHOWING_PLAIN["floats"](), dng(PLAIN)):
        with pytest.raises(cbir.UnreadableImageError):
            cbir.load_image(data[: len(data) // 2])


def test_jpeg_xl():
    import pillow_jxl  # noqa: F401

    assert difference(cbir.load_image(encoded(PLAIN, "JXL", lossless=True)), PLAIN) == 0


@given(st.sampled_from([(64, 64), (48, 40), (600, 400), (513, 7), (3, 8200), (256, 144)]), st.booleans())
def test_a_jpeg_xl_states_its_size_before_it_is_decoded(size, use_container):
    from cbir_faiss.images.jxl import stated_size

    assert stated_size(io.BytesIO(encoded(Image.new("L", size), "JXL", effort=1, use_container=use_container))) == size


def test_a_jpeg_xl_past_the_limit_is_refused_by_its_header():
    square = 3 << 1 | (40_000 - 1) << 3 | 1 << 33
    with pytest.raises(cbir.UnreadableImageError, match="40000×40000 pixels is past the limit"):
        cbir.load_image(b"\xff\x0a" + square.to_bytes(40, "little"))


def test_a_jpeg_xl_whose_black_would_be_lost_is_not_shown(data):
    with pytest.raises(cbir.UnreadableImageError, match="CMYK"):
        cbir.load_image(data / "formats" / "jxl" / "cmyk_layers.jxl")


def test_premultiplied_planes():
    half = np.dstack([PIXELS, np.full(PIXELS.shape[:2], 255)]).astype(np.uint16).transpose(2, 0, 1) << 7
    shown = cbir.load_image(tiff(half, photometric="rgb", planarconfig="separate", extrasamples=[1]))
    assert difference(shown, PIXELS / 2 + 128) < 1.5


class TestRaw:
    SENSOR, PREVIEW = scene(2, (900, 600), grain=0), scene(3, (600, 400), grain=0)

    def likeness(self, data, expected, **options):
        shown = cbir.images.read_picture(data, **options).image
        return np.corrcoef(np.ravel(shown), np.ravel(expected.resize(shown.size, Image.Resampling.BOX)))[0, 1]

    def test_the_preview_is_used_where_it_is_large_enough_and_upright(self):
        assert self.likeness(dng(self.SENSOR, self.PREVIEW), self.PREVIEW) > 0.99
        assert self.likeness(dng(self.SENSOR, self.PREVIEW), self.SENSOR, longest=800) > 0.95
        assert self.likeness(dng(self.SENSOR, self.PREVIEW.resize((160, 106))), self.SENSOR) > 0.95
        for preview, shown in ((self.PREVIEW, self.PREVIEW), (None, self.SENSOR)):
            assert self.likeness(dng(self.SENSOR, preview, 6), shown.rotate(-90, expand=True)) > 0.95

    def test_content_decides_and_a_raw_with_its_jpeg_is_a_pair(self, tmp_path):
        (folder := tmp_path / "photos").mkdir()
        (folder / "a.tif").write_bytes(dng(self.SENSOR, self.SENSOR))
        self.SENSOR.save(folder / "a.raw", "JPEG", quality=90)
        ImageOps.scale(self.SENSOR, 0.5).save(folder / "small.jpg")
        with cbir.ImageIndex.create(tmp_path / "index", "histogram") as index:
            assert index.add(folder).added == 3
            raw = index.photo(folder / "a.tif")
            assert (raw.width, raw.camera, raw.taken.year) == (900, "Maker Camera", 2021)
            assert [[photo.path for photo in group] for group in index.duplicates()] == [
                [str(folder / "a.raw"), str(folder / "small.jpg")]
            ]

    def test_without_the_extra_it_is_skipped_and_read_once_that_is_there(self, tmp_path):
        (tmp_path / "a.tif").write_bytes(dng(self.SENSOR))
        script = "import sys; sys.modules['rawpy'] = None; from cbir_faiss.cli import main; main()"
        done = subprocess.run([sys.executable, "-c", script, "index", tmp_path], capture_output=True, text=True)
        assert "1 skipped" in done.stdout and "cbir-faiss[raw]" in done.stderr
        assert cbir.ImageIndex().refresh().added == 1


def test_a_repacked_jpeg_takes_the_jpeg_xl_files_turn(data):
    path = data / "formats" / "jxl" / "bench_oriented_brg.jxl"
    assert cbir.images.read_picture(path).size == imagecodecs.jpegxl_decode(path.read_bytes()).shape[1::-1]
