"""What release 0.2.0 stores: some of format 1's drawn photos, and two entries that were put in under keys."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cbir_faiss as cbir

TESTS = Path(__file__).parents[1]
PHOTOS = TESTS / "format_1" / "photos"


@pytest.fixture
def index(tmp_path):
    with cbir.ImageIndex.open(shutil.copytree(TESTS / "format_2" / "index", tmp_path / "index")) as opened:
        yield opened


def test_it_opens_whole_and_is_searched(index):
    assert (len(index), index.info()["format"], index.info()["excluded"]) == (7, 2, ["/photos/city-02.jpg"])
    assert index.verify() == [] and [failure.path for failure in index.failures()] == ["/photos/cut.jpg"]
    assert index.vectors("remsf").shortlist.settings.factory == "HNSW8"
    for name in ("color-texture", "remsf", "vq"):
        (hit,) = index.search(PHOTOS / "sea-01.jpg", name, k=1)
        assert (hit.path, hit.metadata) == ("/photos/sea-01.jpg", {"shop": "b"}) and index.thumbnail(hit)
    assert [hit.key for hit in index.search(descriptors={"mine": [0.1, 1, 0]})] == ["bare", "dated"]
    assert [photo.key for photo in index.photos(taken=2019, camera="maker")] == ["dated"]
    assert index.match(Image.open(PHOTOS / "city-01.jpg").transpose(0))[0].path == "/photos/city-01.jpg"


def test_vq_still_gives_the_stored_descriptor(index):
    stored = index.vectors("vq").descriptors([index.photo("/photos/sea-01.jpg").id])[0]
    assert np.abs(cbir.describe(PHOTOS / "sea-01.jpg", "vq") - stored).sum() < 0.01


def test_it_can_be_written(index):
    index.relocate("/photos", PHOTOS)
    report = index.refresh()
    assert (report.added, report.unchanged, index.verify()) == (10, 5, [])
