from datetime import date
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support.pictures import picture, shot
from support.processes import cbir as run
from support.processes import cbir_json

import cbir_faiss as cbir
from cbir_faiss.store.catalog import Catalog

CAMERAS = [(None, None), ("NIKON CORPORATION", "NIKON D750"), ("Ågfa".encode(), "100% _x")]
SIZES = [(60, 40), (40, 60), (50, 50), (1200, 900)]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    base = tmp_path_factory.mktemp("filters")
    for number in range(300):
        taken = f"{2017 + number % 4}:{1 + number % 12:02}:{1 + number % 28:02} 23:59:59" if number % 7 else None
        exif = shot(taken, *CAMERAS[number % 3], "999")
        exif[274] = 6 if number % 10 == 0 else 1
        (base / "album" / str(number % 5)).mkdir(parents=True, exist_ok=True)
        picture(number, SIZES[number // 5 % 4]).save(base / f"album/{number % 5}/{number}.jpg", exif=exif)
    with cbir.ImageIndex.create(base / "index", ["sch", "msf", "palette"]) as photos:
        photos.add(base / "album")
        photos.annotate([base / "album/1", base / "album/2"], {"shop": "b", "year": 2019})
        photos.annotate(base / "album/2", {"shop": "c", "sold": True, "year": None})
        yield photos


def folder(photo):
    return Path(photo.path).parent.name


def between(first, last):
    return lambda photo: photo.taken is not None and first <= photo.taken.date().isoformat() <= last


FILTERS = [
    ({"taken": "2019"}, between("2019", "2019-12-31")),
    ({"taken": 2019}, between("2019", "2019-12-31")),
    ({"taken": "2019-6..2020-04-04"}, between("2019-06", "2020-04-04")),
    ({"taken": "..2017"}, between("0", "2017-12-31")),
    ({"taken": (date(2020, 4, 4), None)}, between("2020-04-04", "9")),
    ({"camera": "d750"}, lambda photo: photo.camera == "NIKON D750"),
    ({"camera": "åGFA"}, lambda photo: photo.camera == "Ågfa 100% _x"),
    ({"camera": "%"}, lambda photo: photo.camera == "Ågfa 100% _x"),
    ({"shape": "portrait"}, lambda photo: Image.fromarray(cbir.load_image(photo.path)).size in [(40, 60), (288, 384)]),
    ({"shape": "square"}, lambda photo: photo.width == 50),
    ({"min_megapixels": 1.08}, lambda photo: max(photo.width, photo.height) == 1200),
    ({"where": {"shop": "b"}}, lambda photo: folder(photo) == "1"),
    ({"where": {"shop": ["b", "c"]}}, lambda photo: folder(photo) == "1" or folder(photo) == "2"),
    ({"where": {"year": "2019"}}, lambda photo: photo.metadata == {"shop": "b", "year": 2019}),
    ({"where": {"sold": True, "shop": "c"}}, lambda photo: folder(photo) == "2"),
]
SEARCHES = [
    {"query": picture(999)},
    {"query": picture(999), "expand": True},
    {"query": picture(999), "method": ["sch", "msf"]},
    {"query": [picture(999), picture(998)], "unlike": picture(3), "expand": True},
    {"query": picture(999), "threshold": 0.6},
    {"query": picture(999), "method": ["sch", "msf"], "threshold": 0.5, "combine": "or"},
    {"colors": ["teal:40"]},
]


@pytest.mark.parametrize(("options", "passes"), FILTERS, ids=[str(options) for options, _ in FILTERS])
def test_listing_and_counting(index, options, passes):
    expected = [photo for photo in index.photos() if passes(photo)]
    assert 0 < len(expected) < 300
    assert (index.photos(**options), index.count(**options)) == (expected, len(expected))


@settings(max_examples=150)
@given(st.lists(st.sampled_from(FILTERS), max_size=2), st.sampled_from(SEARCHES), st.sampled_from([None, "1", "3"]))
def test_a_filter_only_narrows(index, filters, search, folder):
    options = {name: value for one, _ in filters for name, value in one.items()}
    options["under"] = folder and f"{index.roots[0]}/{folder}"
    passing = {photo.id for photo in index.photos(**options)}
    # The first 256 are re-ranked whatever k is, so a longer list starts the same.
    expected = [hit for hit in index.search(k=300, **search) if hit.id in passing][:20]
    found = index.search(k=20, **search, **options)
    assert [hit.id for hit in found] == [hit.id for hit in expected]
    assert [hit.distance for hit in found] == pytest.approx([hit.distance for hit in expected], rel=1e-4)


def test_a_filter_is_worked_out_once_for_each_commit(photos, album, monkeypatch):
    asked, ids = [], Catalog.ids
    monkeypatch.setattr(Catalog, "ids", lambda *arguments: asked.append(1) or ids(*arguments))
    for _ in range(3):
        assert len(photos.search(picture(1), under=album / "trip")) == 4
    assert len(asked) == 1
    (album / "0001.png").rename(album / "trip/0001.png")
    photos.refresh()
    assert len(photos.search(picture(1), under=album / "trip")) == 5


def test_a_query_object_is_the_same_search(index):
    query = cbir.Query(examples=picture(999), method="msf", taken="2019", k=3)
    assert index.search(query) == index.search(picture(999), "msf", 3, taken="2019") == index.search(query, k=5)[:3]


def test_the_command_line(index, photos, album):
    flags = ["--taken", "2018..", "--camera", "nikon", "--shape", "landscape", "--min-megapixels", "0.001"]
    listed = cbir_json("search", "--color", "red", "-i", index.path, *flags, "--where", "shop=b", "--where", "shop=c")
    hits = index.search(colors="red", taken="2018..", camera="nikon", shape="landscape", where={"shop": ["b", "c"]})
    assert hits and [(one["path"], one["taken"]) for one in listed] == [
        (hit.path, hit.taken.isoformat()) for hit in hits
    ]
    assert "KEY=VALUE" in run("search", "--color", "red", "--where", "shop", status=2).stderr
    assert cbir_json("annotate", album / "trip", "--set", "a=x=y", "-i", photos.path) == {"annotated": 4}
    assert photos.count(where={"a": "x=y"}) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"taken": "06/01/2019"}, "Cannot read the date"),
        ({"taken": "2019-02-30"}, "Cannot read the date"),
        ({"taken": ".."}, "Cannot read the date"),
        ({"taken": "2020..2019"}, "end before they start"),
        ({"camera": " "}, "names no camera"),
        ({"shape": "wide"}, "no shape"),
        ({"min_megapixels": float("nan")}, "not a size"),
        ({"where": "shop=b"}, "as metadata"),
        ({"where": {"shop": object()}}, "as metadata"),
    ],
)
def test_wrong_filters(index, options, message):
    with pytest.raises(cbir.InvalidInputError, match=message):
        index.count(**options)


def test_filters_keep_the_recall_of_a_shortlist():
    random = np.random.default_rng(0)
    rows = random.dirichlet(np.full(30, 0.2), 60_200) @ random.dirichlet(np.full(64, 0.1), 30)
    index, queries = cbir.MetricIndex("chi-square", 64), rows[:200]
    index.add(rows[200:])
    for ids in (random.permutation(60_000)[:30_000], np.arange(0, 60_000, 5), np.argsort(rows[200:, 0])[:20_000]):
        among = index.select(ids)
        distances, found = index.search(queries, ids=among)
        assert np.isin(found, ids).all()
        assert (distances <= index.search(queries, exact=True, ids=ids)[0][:, -1:]).mean() >= 0.99
    index.remove([0])
    with pytest.raises(cbir.InvalidInputError, match="has changed"):
        index.search(queries, ids=among)
