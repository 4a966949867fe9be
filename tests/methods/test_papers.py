import json

import numpy as np
import pytest
from hypothesis import given
from support import literal
from support.pixels import GENERATED, RED, YELLOW, small_images

import cbir_faiss as cbir


def assert_literal(pixels, name, **parameters):
    method = cbir.get_method(name, **parameters)
    descriptor = cbir.describe(pixels, method)
    assert (descriptor.dtype, descriptor.shape) == (np.float32, (method.dim,))
    expected = literal.METHODS[name](pixels, **parameters)
    np.testing.assert_allclose(descriptor, expected, rtol=1e-4, atol=1e-7, equal_nan=False)


@pytest.mark.parametrize("name", literal.METHODS)
class TestAgainstTheLiteralVersion:
    @pytest.mark.parametrize("image", GENERATED)
    def test_generated_images(self, name, image):
        assert_literal(GENERATED[image], name)

    def test_random_images(self, name):
        given(small_images)(lambda pixels: assert_literal(pixels, name))()

    def test_real_photos_and_their_distances(self, name, data):
        photos = [cbir.load_image(path) for path in sorted((data / "wang1000").rglob("*.jpg"))[::143]]
        for pixels in photos:
            assert_literal(pixels, name)
        metric = cbir.get_method(name).metric
        rows = np.array([cbir.describe(pixels, name) for pixels in [*photos, *GENERATED.values()]])
        for query in rows:
            expected = literal.distances(metric, query, rows)
            np.testing.assert_allclose(metric.distances(query, rows), expected, rtol=1e-5, atol=2e-6)

    def test_mirrors_and_quarter_turns_change_nothing(self, name):
        @given(small_images)
        def check(pixels):
            original = cbir.describe(pixels, name)
            turned = original[[1, 0, 3, 2, 5, 4]] if name.startswith("row-col") else original
            for moved, expected in [(pixels[::-1], original), (pixels[:, ::-1], original), (np.rot90(pixels), turned)]:
                np.testing.assert_allclose(cbir.describe(moved, name), expected, rtol=1e-5, atol=1e-8)

        check()


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("histogram", {"levels": (360, 2, 5)}),
        ("sch", {"levels": (8, 4, 4)}),
        ("annular", {"rings": 7}),
        ("annular", {"rings": 1}),
        ("correlogram", {"distances": (2, 11)}),
        ("msf", {"levels": (12, 1, 1), "steps": 3}),
        ("remsf", {"regions": 5, "steps": 7}),
    ],
)
def test_parameters(name, parameters):
    given(small_images)(lambda pixels: assert_literal(pixels, name, **parameters))()


def test_parameters_may_come_from_numpy_but_not_twice():
    method = cbir.get_method("remsf", regions=np.int64(4), levels=np.array([8, 3, 3]))
    assert json.dumps(method.parameters) == '{"levels": [8, 3, 3], "steps": 50, "regions": 4}'
    with pytest.raises(cbir.CbirError, match="two sets of parameters"):
        cbir.describe_all(GENERATED["noise"], [method, "remsf"])


def test_every_color_falls_in_its_integer_bin():
    from PIL import Image

    from cbir_faiss.methods.color_bins import color_bins

    cube = np.indices((256, 256, 256), np.uint8).reshape(3, 256, 256, 256).transpose(1, 2, 3, 0)
    for plane in cube:
        bins = color_bins(cbir.ImageContext(Image.fromarray(plane)), literal.LEVELS)
        assert np.array_equal(bins, literal.color_bins(plane))


def test_one_method_or_all_give_the_same():
    together = cbir.describe_all(GENERATED["noise"])
    assert set(literal.METHODS) <= set(together)
    for name, descriptor in together.items():
        assert np.array_equal(descriptor, cbir.describe(GENERATED["noise"], name))


class TestLimAndLuFigure1:
    all_red = np.full((256, 256, 3), RED, np.uint8)
    red_square = np.full((256, 256, 3), YELLOW, np.uint8)
    red_square[64:192, 64:192] = RED
    red, yellow = literal.color_bins(np.array([RED, YELLOW]))

    def test_spreads(self):
        cases = [(self.all_red, self.red), (self.red_square, self.red), (self.red_square, self.yellow)]
        sigmas = [256 * cbir.describe(image, "sch")[189 + color] for image, color in cases]
        loosenesses = [cbir.describe(image, "geostat")[189 + color] for image, color in cases]
        assert sigmas == pytest.approx([104.51, 52.25, 116.85], abs=0.005)
        assert loosenesses == pytest.approx([1.05, 1.05, 1.75], abs=0.005)

    @pytest.mark.parametrize(
        ("name", "spreads", "expected"),
        [("sch", (63.08 / 256, 107.46 / 256), [4.44, 3.99, 2.91]), ("geostat", (1.52, 4.43), [2.86, 3.68, 6.28])],
    )
    def test_distances_to_images_b_c_and_d(self, name, spreads, expected):
        rows = np.tile(cbir.describe(self.red_square, name), (3, 1))
        rows[1:, 189 + self.red] = spreads
        distances = cbir.get_method(name).metric.distances(cbir.describe(self.all_red, name), rows)
        assert distances == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("sift", {}, "Unknown method 'sift'. Choose one of: .*remsf"),
        ("sch", {"rings": 3}, "no parameter 'rings'. Its parameters: levels"),
        ("sch", {"levels": (21, 3)}, "hues, saturations and values"),
        ("sch", {"levels": (300, 300, 3)}, "at most 4096 bins"),
        ("annular", {"rings": 0}, "from 1 to 32"),
        ("remsf", {"steps": 2.5}, "whole number"),
        ("correlogram", {"distances": []}, "list of whole numbers"),
    ],
)
def test_wrong_names_and_parameters(name, parameters, message):
    with pytest.raises(cbir.CbirError, match=message):
        cbir.get_method(name, **parameters)
