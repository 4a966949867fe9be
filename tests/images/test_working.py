import io
import os
import struct
import threading
import time
import zlib

import numpy as np
import png
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFile, ImageOps
from support.pictures import difference, encoded, picture

import cbir_faiss as cbir
from cbir_faiss.images.budget import MemoryBudget


def grainy(seed, size=(200, 136)):
    grain = np.random.default_rng(seed).integers(-30, 30, (size[1], size[0], 3))
    return Image.fromarray((np.asarray(picture(seed, size)) + grain).clip(0, 255).astype(np.uint8))


def with_orientation(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif


def test_every_kind_of_query_gives_the_same_pixels(tmp_path):
    image, path = picture(1, (500, 300)), tmp_path / "wrong.JPG"
    path.write_bytes(encoded(image))
    expected = np.asarray(image.resize((384, 230), Image.Resampling.BOX))
    with path.open("rb") as file:
        for query in (path, str(path), path.read_bytes(), file, file, image, Image.open(path), np.asarray(image)):
            assert np.array_equal(cbir.load_image(query), expected)


@pytest.mark.parametrize(
    ("size", "shape"), [((10, 5), (5, 10)), ((385, 385), (384, 384)), ((2, 4000), (384, 1)), ((1000, 333), (128, 384))]
)
def test_working_size(size, shape):
    assert cbir.load_image(encoded(picture(0, size), "JPEG")).shape == (*shape, 3)


@pytest.mark.parametrize(
    ("format", "options"),
    [("JPEG", {}), ("JPEG", {"progressive": True}), ("WEBP", {}), ("AVIF", {}), ("GIF", {}), ("BMP", {})]
    + [("PPM", {}), ("JPEG2000", {}), ("JPEG2000", {"no_jp2": True})]
    + [("TIFF", {"compression": kind}) for kind in ("raw", "tiff_lzw", "jpeg")]
    + [(format, {"save_all": True, "append_images": [picture(9, (96, 64))]}) for format in ("MPO", "GIF", "TIFF")],
)
def test_formats_give_their_first_frame(format, options):
    image = picture(2, (96, 64))
    assert difference(cbir.load_image(encoded(image, format, **options)), image) < 6


def test_cmyk_jpeg():
    image = picture(2)
    assert difference(cbir.load_image(encoded(image.convert("CMYK"), "JPEG", quality=95)), image) < 3


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_orientation_is_applied_once_and_crops_follow_it(format, orientation):
    stored = picture(3, (96, 64))
    data = encoded(stored, format, exif=with_orientation(orientation), quality=95) if format != "TIFF" else None
    data = data or encoded(stored, format, exif=with_orientation(orientation))
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(encoded(stored, exif=with_orientation(orientation)))))
    assert difference(cbir.load_image(data), upright) < 3
    assert difference(cbir.load_image(data, crop=(5, 10, 30, 20)), upright.crop((5, 10, 35, 30))) < 3


def test_a_crop_comes_before_shrinking():
    image = grainy(4, (2000, 1500))
    crop, box = (300, 200, 900, 700), (300, 200, 1200, 900)
    assert np.array_equal(cbir.load_image(image, crop=crop), cbir.load_image(image.crop(box)))
    assert difference(cbir.load_image(encoded(image, "JPEG"), crop=crop), cbir.load_image(image.crop(box))) < 8
    assert cbir.load_image(image, crop=(1990, 0, 500, 20)).shape == (20, 10, 3)
    with pytest.raises(cbir.CbirError, match="no pixel of the 2000×1500"):
        cbir.load_image(image, crop=(2000, 0, 5, 5))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    "metadata",
    [{"exif": b"Exif\0\0garbage"}, {"exif": b"Exif\0\0II*\0\xff\xff\xff\x7f"}, {"icc_profile": b"broken" * 40}],
)
@pytest.mark.filterwarnings("ignore:.*EXIF")
def test_broken_metadata_does_not_lose_the_photo(format, metadata):
    image = picture(5)
    assert np.array_equal(cbir.load_image(encoded(image, format, **metadata)), cbir.load_image(encoded(image, format)))


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        (np.array([[0, 255, 0x1234, 0x4000]], np.uint16), [0, 0, 0x12, 0x40]),
        (np.array([[-1, 0.2, np.nan, 7]], np.float32), [0, 51, 0, 255]),
    ],
)
def test_deep_samples_are_not_stretched(samples, expected):
    for query in (encoded(Image.fromarray(samples), "TIFF"), Image.fromarray(samples), samples):
        assert cbir.load_image(query)[0, :, 1].tolist() == expected


@pytest.mark.parametrize("format", ["PNG", "WEBP", "TIFF", "GIF", "AVIF"])
def test_colors_under_transparency_stay_hidden(format):
    image = Image.new("RGBA", (64, 64), (0, 0, 255, 0))
    image.paste((255, 0, 0, 255), (0, 0, 32, 64))
    pixels = cbir.load_image(encoded(image, format, exact=True))
    assert difference(pixels[32, [5, 60]], [(255, 0, 0), (255, 255, 255)]) < 2


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"tile": (32, 32)}], ids=str)
def test_tiff_layouts_of_scanners(byteorder, options):
    def read(samples, **layout):
        tifffile.imwrite(file := io.BytesIO(), samples, byteorder=byteorder, **options, **layout)
        return cbir.load_image(file)

    color = np.asarray(picture(1))
    for samples in (color, color.astype(np.uint16) << 8):
        assert np.array_equal(read(samples), color)
        assert np.array_equal(read(samples.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"), color)
    grey = color[..., 1]
    for kind, unit in (("u1", 1), ("u2", 2**8), ("i2", 2**7), ("i4", 2**23), ("f4", 1 / 255)):
        assert np.array_equal(read((grey.astype(float) * unit).astype(kind))[..., 0], grey), kind


class TestJpeg2000:
    @given(
        st.tuples(st.integers(700, 3300), st.integers(40, 200)),
        st.sampled_from([None, (256, 256), (100, 130)]),
        st.integers(1, 3),
        st.booleans(),
    )
    @settings(max_examples=15)
    def test_a_reduced_decode_gives_the_picture(self, size, tile_size, resolutions, lossy):
        image = picture(1, size)
        data = encoded(image, "JPEG2000", tile_size=tile_size, num_resolutions=resolutions, irreversible=lossy)
        assert difference(cbir.load_image(data), cbir.load_image(image)) < 4
        assert difference(cbir.load_image(data, crop=(9, 9, 690, 30)), cbir.load_image(image, crop=(9, 9, 690, 30))) < 4
        with pytest.raises(cbir.UnreadableImageError):
            cbir.load_image(data[: len(data) // 2])

    def test_the_profile_is_converted(self):
        from PIL import ImageCms

        srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
        swapped = srgb.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
        data = encoded(picture(1), "JPEG2000")
        header, color = data.index(b"jp2h") - 4, data.index(b"colr") - 4
        length = int.from_bytes(data[header : header + 4]) + len(swapped) - 4
        box = struct.pack(">I4s3B", 11 + len(swapped), b"colr", 2, 0, 0) + swapped
        tagged = data[:header] + length.to_bytes(4) + data[header + 4 : color] + box + data[color + 15 :]
        assert difference(cbir.load_image(tagged), np.asarray(picture(1))[..., ::-1]) < 1

    def test_deep_grey_is_read_and_deep_color_is_refused(self):
        deep = Image.fromarray(np.array([[0, 0x1234, 0xFFFF]] * 40, np.uint16).repeat(20, axis=1))
        assert cbir.load_image(encoded(deep, "JPEG2000"))[0, ::20, 0].tolist() == [0, 0x12, 0xFF]
        data = encoded(picture(1), "JPEG2000").replace(b"\x07\x01\x01" * 3, b"\x0f\x01\x01" * 3)
        with pytest.raises(cbir.UnreadableImageError, match="deeper than 8 bits"):
            cbir.load_image(data)


class TestJpegEnds:
    kinds = pytest.mark.parametrize(
        "options", [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"optimize": True, "subsampling": 0}]
    )

    @kinds
    def test_a_missing_end_marker_or_trailing_bytes_change_nothing(self, options):
        for seed in range(15):
            whole = encoded(grainy(seed) if seed % 2 else picture(seed, (900, 700)), "JPEG", **options)
            for data in (whole[:-2], whole[:-1], whole + bytes(100), whole + b"\xff\xd8 trailer", whole + whole):
                assert np.array_equal(cbir.load_image(data), cbir.load_image(whole))

    @kinds
    def test_a_cut_anywhere_is_refused(self, options):
        whole = encoded(grainy(1), "JPEG", **options)
        start = whole.index(b"\xff\xda") + 20
        markers = [at for at in range(start, len(whole) - 30) if whole[at] == 0xFF and whole[at + 1]]
        for length in [*range(start, len(whole) - 30, 97), *markers]:
            with pytest.raises(cbir.UnreadableImageError, match="cut short"):
                cbir.load_image(whole[:length])

    @kinds
    def test_an_interrupted_download_is_refused(self, options):
        whole = encoded(grainy(1), "JPEG", **options)
        with pytest.raises(cbir.UnreadableImageError, match="cut short"):
            cbir.load_image(whole[: len(whole) // 2].ljust(len(whole), b"\0"))


@given(
    st.sampled_from(["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "JPEG2000", "PPM"]),
    st.randoms(use_true_random=False),
)
@pytest.mark.filterwarnings("ignore")
def test_damaged_files_give_pixels_or_our_error(format, random):
    data = bytearray(encoded(picture(6), format))
    for _ in range(3):
        data[random.randrange(40, len(data))] = random.randrange(256)
    try:
        assert cbir.load_image(bytes(data[: random.randrange(2 * len(data))])).shape[2] == 3
    except cbir.UnreadableImageError as error:
        assert error.reason


@pytest.mark.skipif(os.name == "nt", reason="Windows keeps no pipes in folders")
def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    with pytest.raises(cbir.CbirError, match="not a regular file"):
        cbir.load_image(tmp_path / "pipe.jpg")


def test_bad_queries_name_the_cause(tmp_path):
    cases = {
        "No such file|not found": tmp_path / "missing.jpg",
        "file is empty": b"",
        "not in a picture format": b"%!PS-Adobe-3.0 EPSF-3.0\n",
        r"shape \(3, 5, 7\)": np.zeros((3, 5, 7), np.uint8),
        "no known white level": np.zeros((3, 5, 3), np.int64),
        "Divide it by 255": np.asarray(picture(1), float),
        "from a int": 7,
    }
    for message, query in cases.items():
        with pytest.raises(cbir.CbirError, match=message):
            cbir.load_image(query)


@pytest.mark.filterwarnings("error")
class TestLargePictures:
    @pytest.mark.parametrize(
        ("format", "mode", "size", "options"),
        [
            ("JPEG", "L", (16320, 12240), {}),
            ("JPEG", "RGB", (30000, 2000), {}),
            ("TIFF", "1", (16320, 12240), {"compression": "group4"}),
        ],
    )
    def test_are_read_without_touching_pillows_limits(self, format, mode, size, options):
        limits = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
        pixels = cbir.load_image(encoded(Image.new(mode, size, "white"), format, **options))
        assert pixels.shape[1] == 384 and pixels.min() == 255
        assert limits == (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES)
        with pytest.raises(Image.DecompressionBombError):
            Image.new("1", (1, 1)).crop((0, 0, 16320, 12240))

    def test_past_the_limit_the_header_is_enough_to_refuse(self):
        data = bytearray(encoded(picture(0)))
        data[16:24] = struct.pack(">II", 50_000, 50_000)
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
        with pytest.raises(cbir.UnreadableImageError, match="past the limit of 1200 megapixels"):
            cbir.load_image(bytes(data))


def test_the_budget_is_shared_and_an_oversized_job_runs_alone():
    budget, running, seen = MemoryBudget(100), [], []

    def job(size):
        with budget.reserve(size):
            running.append(size)
            time.sleep(0.01)
            seen.append(list(running))
            running.remove(size)

    threads = [threading.Thread(target=job, args=(size,)) for size in [40, 40, 40, 500, 40, 500, 40, 40]]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(seen) == 8
    assert all(sum(sizes) <= 100 or sizes == [500] for sizes in seen)


class TestRealFiles:
    def test_every_sample_is_read(self, data):
        paths = [path for folder in ("formats", "camera") for path in (data / folder).rglob("*") if path.is_file()]
        assert len(paths) > 200
        assert all(0 < max(cbir.load_image(path).shape) <= 384 for path in paths if path.name != "cmyk_layers.jxl")

    def test_pngsuite_agrees_with_an_independent_decoder(self, data):
        for path in sorted((data / "formats/pngsuite").glob("*.png")):
            width, height, rows, info = png.Reader(bytes=path.read_bytes()).read()
            raw = np.array([list(row) for row in rows]).reshape(height, width, -1)
            if "palette" in info and raw.shape[2] == 1:
                rgba = np.array([(*color, 255)[:4] for color in info["palette"]])[raw[..., 0]]
            else:
                samples = raw >> 8 if info["bitdepth"] == 16 else raw * 255 // (2 ** info["bitdepth"] - 1)
                keyed = (raw == info.get("transparent", -1)).all(axis=2)
                alpha = samples[..., -1] if info["alpha"] else np.where(keyed, 0, 255)
                rgba = np.dstack([samples[..., [0, 0, 0] if info["greyscale"] else [0, 1, 2]], alpha])
            opacity = rgba[..., 3:] / 255
            expected = rgba[..., :3] * opacity + 255 * (1 - opacity)
            assert np.abs(cbir.load_image(path) - expected).max() <= 1, path.name

    def test_all_orientations_show_one_picture(self, data):
        first, *others = (cbir.load_image(path) for path in sorted((data / "formats/exif_orientation").iterdir()))
        assert len(others) == 7
        assert max(difference(first, other) for other in others) < 4

    def test_profiles_are_converted(self, data):
        from PIL import ImageCms

        for name in ("wide_gamut/rgb-to-gbr-test.jpg", "cmyk/Channel_digital_image_CMYK_color.jpg"):
            image = Image.open(data / "formats" / name)
            profile = io.BytesIO(image.info["icc_profile"])
            shown = ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB")
            pixels = cbir.load_image(image.filename)
            naive = cbir.load_image(np.asarray(image.convert("RGB")))
            assert difference(pixels, cbir.load_image(np.asarray(shown))) < min(4, difference(pixels, naive) / 2)

    def test_heic_is_turned_once(self, data):
        assert cbir.load_image(data / "camera/arrow.heic").shape == (384, 288, 3)
