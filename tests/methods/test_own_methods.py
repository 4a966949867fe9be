"""color-texture, ccv and explanations."""

import numpy as np
import pytest
from hypothesis import given
from PIL import Image, ImageFilter, ImageOps
from support.pictures import picture
from support.pixels import GENERATED, RED, YELLOW, noise, small_images

import cbir_faiss as cbir
from cbir_faiss.methods.explanation import explain

CLASSICAL = [method for method in cbir.list_methods() if method.built_by_default or method.name == "ccv"]


@pytest.mark.parametrize("name", ["color-texture", "palette", "ccv"])
def test_any_image_gives_a_valid_descriptor(name):
    method = cbir.get_method(name)

    def check(pixels):
        descriptor = cbir.describe(pixels, name)
        assert descriptor.shape == (method.dim,)
        assert method.metric.distances(descriptor, [descriptor]).tolist() == [0]  # which also refuses NaN

    given(small_images)(check)()
    for pixels in [*GENERATED.values(), noise(384, 3), noise(2, 384)]:
        check(pixels)


def test_color_texture_sees_texture_and_color_but_not_size_or_mirrors():
    def distance(a, b):
        return float(np.linalg.norm(cbir.describe(a) - cbir.describe(b)))

    scene = Image.blend(picture(1, (768, 512)), Image.fromarray(noise(32, 48)).resize((768, 512)), 0.3)
    unrelated = distance(scene, picture(2, (768, 512)))
    assert distance(scene, scene.resize((256, 171), Image.Resampling.LANCZOS)) < unrelated / 3
    assert distance(scene, ImageOps.mirror(scene)) < unrelated / 3
    stripes = np.array([RED, YELLOW], np.uint8)[np.indices((96, 96))[0] // 4 % 2]
    assert distance(stripes, np.sort(stripes, axis=0)) > 2 * distance(stripes, np.roll(stripes, 4, axis=0))
    flat = [np.full((50, 50, 3), color, np.uint8) for color in ((200, 30, 30), (210, 40, 30), (30, 30, 200))]
    assert distance(flat[0], flat[1]) < distance(flat[0], flat[2]) / 2


@given(small_images)
def test_ccv_agrees_with_a_literal_flood_fill(pixels):
    colors = np.asarray(Image.fromarray(pixels).filter(ImageFilter.BoxBlur(1))) // 64 @ np.array([16, 4, 1])
    expected, unseen = np.zeros((64, 2)), set(np.ndindex(colors.shape))
    while unseen:
        region = [unseen.pop()]
        for y, x in region:
            around = {(y + dy, x + dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1)} & unseen
            joined = {place for place in around if colors[place] == colors[y, x]}
            unseen -= joined
            region += joined
        expected[colors[region[0]], int(len(region) < 0.05 * colors.size)] += len(region) / colors.size
    np.testing.assert_allclose(cbir.describe(pixels, cbir.get_method("ccv", coherence=0.05)), expected.ravel(), 1e-5)


@pytest.mark.parametrize("method", CLASSICAL, ids=lambda method: method.name)
def test_an_explanation_blames_the_colors_that_differ(method):
    first = np.full((60, 60, 3), (0, 0, 255), np.uint8)
    second = first.copy()
    first[:30], second[:30] = RED, YELLOW
    found = explain(method, *(cbir.ImageContext(Image.fromarray(pixels)) for pixels in (first, second)))
    if method.name.startswith(("row-col", "palette", "keypoints")):
        assert found is None
        return
    assert set(map(tuple, found.colors[:2].tolist())) == {RED, YELLOW}
    assert found.contributions[1] > 5 * found.contributions[2]
    assert found.shares.sum(axis=1) == pytest.approx([1, 1])
    assert tuple(found.quantized[0][5, 5]) == RED and tuple(found.quantized[1][5, 5]) == YELLOW
    assert (found.spreads is not None) == (method.name in ("sch", "geostat"))
