"""What release 0.1.0 stored, from the drawn photos beside it. It also holds the golden descriptors."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import cbir_faiss as cbir

STORED = Path(__file__).parents[1] / "format_1"


@pytest.fixture
def index(tmp_path):
    with cbir.ImageIndex.open(shutil.copytree(STORED / "index", tmp_path / "index")) as opened:
        yield opened


def original(photo):
    return STORED / "photos" / Path(photo.path).name


def test_it_opens_whole_and_is_searched(index):
    assert (len(index), len(index.methods), index.verify()) == (15, 12, [])
    assert [failure.path for failure in index.failures()] == ["/photos/cut.jpg"]
    assert index.info()["excluded"] == ["/photos/city-02.jpg"]
    assert index.vectors("remsf").shortlist.settings.factory == "HNSW8"
    for name in index.methods:
        (hit,) = index.search(STORED / "photos/sea-01.jpg", name, k=1)
        assert (hit.id, hit.path) == (13, "/photos/sea-01.jpg") and index.thumbnail(hit)
    assert index.search("/photos/sea-01.jpg", k=1)[0].path == "/photos/sea-02.jpg"


def test_it_can_be_written(index):
    index.relocate("/photos", STORED / "photos")
    report = index.refresh()
    assert (report.summary(), report.warnings, index.verify()) == ("15 unchanged, 1 failed", [], [])


def test_methods_still_give_the_stored_descriptors(index):
    """A planned change needs a new `version`, and then a golden descriptor of its own."""
    for name in index.methods:
        metric, vectors = index.method(name).metric, index.vectors(name)
        for photo in index.photos():
            stored, fresh = vectors.descriptors([photo.id])[0], cbir.describe(original(photo), name)
            if name in (
                "color-texture",
                "palette",
            ):  # another CPU's rounding can tip a patch or colour to another cluster
                assert metric.distances(fresh, [stored])[0] < 0.03, name
            else:
                np.testing.assert_allclose(fresh, stored, rtol=1e-4, atol=1e-7, err_msg=name)


def test_a_saved_metric_index_loads():
    index = cbir.MetricIndex.load(STORED / "metric-index")
    distances, ids = index.search([0, 0], 3)
    assert (ids.tolist(), distances.tolist()) == ([[30, 10, -1]], [[1, 5, np.inf]])
