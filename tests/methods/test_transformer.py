import pickle

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from support.pictures import grainy, picture

import cbir_faiss as cbir
from cbir_faiss.methods import vq


def test_a_method_in_a_pipeline_and_a_grid_search():
    labels, random = np.arange(24) % 3, np.random.default_rng(0)
    images = np.array([grainy(picture(label), random) for label in labels])
    pipeline = make_pipeline(cbir.get_method("histogram"), KNeighborsClassifier(1))
    grid = GridSearchCV(pipeline, {"histogram__levels": [(1, 1, 1), (8, 2, 2)]}, cv=2).fit(images, labels)
    assert grid.best_params_ == {"histogram__levels": (8, 2, 2)}
    assert pickle.loads(pickle.dumps(grid)).predict([picture(2), picture(0)]).tolist() == [2, 0]
    assert pipeline.set_params(histogram__levels=[4, 1, 1])[:1].transform(images).shape == (24, 4)
    assert cbir.get_method("histogram").levels == (21, 3, 3)


@pytest.mark.parametrize("count", [0, 1, 21])
def test_describe_many(count):
    rows = cbir.describe_many(map(picture, range(count)), "remsf")
    assert np.array_equal(rows, np.reshape([cbir.describe(picture(n), "remsf") for n in range(count)], (count, 378)))


def test_vq_counts_each_blocks_nearest_word():
    words = vq.codebook()[[3, 3, 3, 200]].astype(np.uint8).reshape(4, 4, 4, 3)
    expected = np.bincount([3, 3, 3, 200], minlength=512) / 4
    assert np.array_equal(cbir.describe(np.hstack(words), "vq"), expected)
    assert cbir.describe(words[0, :1, :1], "vq").sum() == 1


def test_mdmsf_tells_directions_apart_where_msf_cannot():
    stripes = np.zeros((12, 12, 3), np.uint8)
    stripes[::2, :, 0] = stripes[1::4, :, 2] = 255
    lying, upright = (cbir.describe_all(one, ["msf", "mdmsf"]) for one in (stripes, stripes.swapaxes(0, 1)))
    across, down = lying["mdmsf"].reshape(4, -1)[:2]
    assert np.allclose(lying["msf"], upright["msf"]) and not np.allclose(across, down)
    assert np.allclose(upright["mdmsf"].reshape(4, -1)[:2], [down, across])
    assert sorted(4 * across[:189])[-3:] == [0.25, 0.25, 0.5]  # side by side, every pair is of one colour
