import os
import sqlite3
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image, ImageDraw
from support.indexes import assert_like_new, counts, ids
from support.pictures import write_photos

from cbir_faiss.images import rendering
from cbir_faiss.sources import files

PASSED = [
    "$Recycle.Bin",
    "RECYCLER",
    "@recycle",
    "@Recently-Snapshot",
    "A Previews.lrdata",
    "A.photoslibrary/resources",
]


def test_bins_and_previews_are_counted_and_indexed_only_by_name(photos, album):
    for seed, folder in enumerate([*PASSED, "A.photoslibrary/originals", "resources", "recyclers"], 20):
        write_photos(album / folder / "deep", [seed])
    report = photos.refresh()
    assert report.added == 3 and {Path(path) for path in report.passed_over} == {album / folder for folder in PASSED}
    assert photos.add(album / "RECYCLER").added == 1 and len(photos.refresh().passed_over) == len(PASSED) - 1


@pytest.mark.parametrize("flags", [{"st_file_attributes": 0x400020}, {"st_flags": 0x40000000}])
def test_a_cloud_placeholder_is_not_opened(photos, album, decoded, monkeypatch, flags):
    write_photos(album, [20])
    os.utime(album / "0001.png", (0, 0))
    with monkeypatch.context() as patch:
        patch.setattr(files, "is_placeholder", lambda _, real=files.is_placeholder: real(SimpleNamespace(**flags)))
        report = photos.refresh()
    assert not decoded and len(photos) == 10 and "only in the cloud" in report.failures[0].reason
    assert counts(photos.refresh()) == {"added": 1, "unchanged": 10}


def test_what_an_older_release_read_wrongly_is_described_again(photos, album, decoded, monkeypatch):
    ImageDraw.Draw(logo := Image.new("RGBA", (60, 40))).ellipse((5, 5, 30, 30), "white")
    logo.save(album / "logo.png")
    with monkeypatch.context() as patch:
        patch.setattr(rendering, "_is_blank", lambda image: False)
        photos.refresh()
    before, blank = ids(photos), photos.thumbnail(photos.photo(album / "logo.png"))
    with sqlite3.connect(photos.path / "catalog.sqlite") as catalog:
        catalog.execute("UPDATE files SET details_version = 0")
    catalog.close()
    decoded.clear()
    photos.refresh()
    assert decoded == ["logo.png"] and ids(photos) == before
    assert photos.thumbnail(photos.photo(album / "logo.png")) != blank
    assert_like_new(photos)
