import io
import pickle
import tarfile
import tracemalloc
from pathlib import Path

import numpy as np
import pandas
import pytest
from hypothesis import given, settings, strategies
from PIL import Image
from support.indexes import counts
from support.pictures import encoded, picture, scene, shot
from support.processes import cbir_json

import cbir_faiss as cbir

VECTORS = np.random.default_rng(0).normal(size=(10, 8)).astype(np.float32)
KEYS = [f"item {number}" for number in range(10)]


@pytest.fixture
def shop(tmp_path):
    with cbir.ImageIndex.create(tmp_path / "shop", ["histogram", cbir.External("mine", 8, "cosine")]) as index:
        yield index


def keys(hits):
    return [hit.key for hit in hits]


def test_every_kind_of_picture_gives_what_its_file_gives(shop, tmp_path):
    (path := tmp_path / "a.png").write_bytes(data := encoded(picture(1), exif=shot("2019:01:02 03:04:05")))
    kinds = [path, str(path), data, bytearray(data), io.BytesIO(data), Image.open(path), np.asarray(picture(1))]
    assert counts(shop.put(KEYS[:7], pandas.Series([*kinds, None], index=range(5, 13))[:7])) == {"added": 7}
    assert [hit.distance for hit in shop.search(picture(1))] == [0] * 7 and shop.count(taken=2019) == 6
    assert shop.verify() == []


def test_a_tar_stream_and_a_buffer_that_is_filled_anew(shop):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        for number in range(10):
            (member := tarfile.TarInfo(KEYS[number])).size = len(data := encoded(picture(number)))
            tar.addfile(member, io.BytesIO(data))
    archive.seek(0)
    with tarfile.open(fileobj=archive, mode="r|") as tar:
        shop.put(iter(KEYS), (tar.extractfile(member) for member in tar))
    assert [keys(hits) for hits in shop.search_many(map(picture, range(10)), k=1)] == [[key] for key in KEYS]

    def frames(buffer):
        for number in range(10):
            buffer[:] = picture(20 + number)
            yield buffer

    assert counts(shop.put(KEYS, frames(np.empty((32, 48, 3), np.uint8)))) == {"updated": 10}
    assert [keys(hits) for hits in shop.search_many(map(picture, range(20, 30)), k=1)] == [[key] for key in KEYS]


def test_memory_is_bounded(shop):
    shop.put("first", picture(0))
    tracemalloc.start()
    shop.put(map(str, range(150)), (np.full((1000, 1000, 3), number, np.uint8) for number in range(150)), jobs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(shop) == 151 and peak < 120e6


def test_own_descriptors_are_searched_filtered_and_fused(shop):
    shop.put(
        KEYS,
        map(picture, range(10)),
        metadata=[{"shop": "ab"[n % 2]} for n in range(10)],
        descriptors={"mine": VECTORS},
    )
    shop.put("bare", descriptors={"mine": -VECTORS[0], "histogram": cbir.describe(picture(50), "histogram")})
    assert keys(shop.search(descriptors={"mine": VECTORS[3]}, k=1)) == ["item 3"]
    assert set(keys(shop.search(descriptors={"mine": VECTORS[3]}, where={"shop": "a"}))) == set(KEYS[::2])
    fused = shop.search(picture(4), {"histogram": 1, "mine": 1}, descriptors={"mine": VECTORS[4]})
    assert (fused[0].key, fused[0].distances) == ("item 4", {"histogram": 0, "mine": 0})
    assert keys(shop.search(picture(50), k=1)) == ["bare"] and shop.thumbnail(shop.photo(key="bare")) is None
    assert [keys(hits) for hits in shop.search_many(descriptors={"mine": VECTORS}, k=1)] == [[key] for key in KEYS]
    assert "item 0" not in keys(shop.search(shop.photo(key="item 0"), "mine"))
    with pytest.raises(cbir.InvalidInputError, match="descriptors="):
        shop.search(picture(1), "mine")
    assert (shop.verify(), shop.duplicates(), shop.count(shape="square")) == ([], [], 0)
    assert keys(pickle.loads(pickle.dumps(shop)).search(picture(2), k=1)) == ["item 2"]
    assert cbir_json("info", "-i", shop.path)["details"]["mine"]["images"] == 11


def test_refreshes_leave_them_alone_and_a_key_is_never_opened(shop, album):
    shop.put([str(album / "0001.png"), "gone"], [scene(1), scene(2)], descriptors={"mine": VECTORS[:2]})
    report = shop.add(album, methods="keypoints")
    assert (counts(report), report.warnings, len(shop)) == ({"added": 10, "completed": 2}, [], 12)
    assert keys(shop.match(scene(2).crop((50, 50, 450, 350)))) == ["gone"]
    disguised = shop.photo(key=str(album / "0001.png"))
    assert shop.picture(disguised).size == (384, 256) and not disguised.is_online
    with pytest.raises(cbir.UnreadableImageError, match="under a key"):
        shop.original(disguised)
    shop.put_descriptors(shop.photos(under=album), "mine", VECTORS[::-1])
    shop.put_descriptors(shop.photos(under=album), "mine", VECTORS + 1)
    assert shop.search(descriptors={"mine": VECTORS[2] + 1})[0].path == str(album / "0002.png")
    shop.refresh(redo="histogram")
    assert (shop.remove(album), shop.repair().warnings, shop.verify()) == (10, [], [])
    assert len(shop.search(picture(1))) == len(shop.vectors("mine")) == 2


@settings(max_examples=20)
@given(
    strategies.lists(strategies.tuples(strategies.booleans(), strategies.lists(strategies.integers(0, 5))), max_size=6)
)
def test_it_behaves_as_a_dictionary(tmp_path_factory, steps):
    with cbir.ImageIndex.create(tmp_path_factory.mktemp("index"), [cbir.External("mine", 1, "euclidean")]) as index:
        model, ids = {}, {}
        for step, (deletes, numbers) in enumerate(steps):
            chosen, values = [KEYS[number] for number in numbers], 100 * step + np.arange(len(numbers))
            if deletes:
                assert index.delete(chosen) == len(model.keys() & chosen)
                model, ids = ({key: one[key] for key in one.keys() - chosen} for one in (model, ids))
            else:
                index.put(chosen, metadata=[{"value": v} for v in values], descriptors={"mine": values[:, None]})
                model |= zip(chosen, values, strict=True)
            hits = index.search(descriptors={"mine": [0]})
            assert {hit.key: hit.distance for hit in hits} == {hit.key: hit.metadata["value"] for hit in hits} == model
            assert all(ids.setdefault(hit.key, hit.id) == hit.id for hit in hits) and index.verify() == []


def test_bad_input_gets_a_message_and_loses_nothing(shop):
    shop.put("a", picture(1))
    report = shop.put(["a", "b"], [b"no picture", picture(2)])
    assert (counts(report), report.failures[0].path) == ({"added": 1, "failed": 1}, "a")
    wrong = [
        lambda: shop.put([1], [picture(1)]),
        lambda: shop.put(["a"], [5]),
        lambda: shop.put(["a", "b"], [picture(1)]),
        lambda: shop.put(iter(["a"]), iter([picture(5), picture(6)])),
        lambda: shop.put(["a"], [picture(5)], metadata=["text"]),
        lambda: shop.put(["a"], descriptors={"mine": [[np.nan] * 8]}),
        lambda: shop.put(["a"], descriptors={"mine": VECTORS[:1, :5]}),
        lambda: shop.put(["a"], descriptors={"other": VECTORS[:1]}),
        lambda: shop.put(["a"], descriptors=VECTORS[:1]),
        lambda: shop.put(["a"]),
        lambda: shop.put(None, picture(1)),
        lambda: shop.delete([1]),
        lambda: shop.add(picture(1)),
        lambda: shop.add(b"bytes"),
        lambda: shop.search(5),
        lambda: shop.photo(1.5),
        lambda: shop.refresh(redo="mine"),
        lambda: cbir.External("../mine", 8),
        lambda: cbir.External("histogram", 8),
        lambda: cbir.ImageIndex(5),
        lambda: cbir.describe_many([5]),
    ]
    for call in wrong:
        with pytest.raises(cbir.CbirError):
            call()
    assert keys(shop.search(picture(1))) == ["a", "b"] and shop.search(picture(1))[0].distance == 0


def test_single_files(shop, album):
    assert counts(shop.add([album / "0001.png", album / "trip/0007.png"])) == {"added": 2}
    assert shop.search(picture(7))[0].path == shop.photo(album / "trip/0007.png").path == str(album / "trip/0007.png")
    picture(30).save(album / "0001.png")
    assert counts(shop.refresh()) == {"updated": 1, "unchanged": 1}
    assert counts(shop.add(album))["added"] == 8 and counts(shop.add(album / "0002.png")).keys() == {"unchanged"}
    (album / "0001.png").unlink()
    assert (counts(shop.refresh())["removed"], shop.roots, shop.verify()) == (1, [str(album)], [])


def test_many_searches_give_what_single_ones_do(photos, album):
    examples = [*sorted(album.glob("*.png")), picture(40), encoded(picture(41))] * 3
    for options in ({}, {"k": 3, "under": album / "trip"}, {"method": ["remsf", "sch"]}, {"threshold": 0.8}):
        assert photos.search_many(examples, **options) == [photos.search(one, **options) for one in examples]
    printed = cbir_json("search", "--each", *examples[:2], "-k", 1, "-i", photos.path)
    assert [(Path(one["query"]), one["hits"][0]["id"]) for one in printed] == [
        (one, photos.search(one)[0].id) for one in examples[:2]
    ]
