import io
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from support import literal
from support.pictures import picture, write_photos

import cbir_faiss as cbir


def names(hits):
    return [os.path.basename(hit.path) for hit in hits]


def true_distances(album, query, name):
    paths = sorted(album.rglob("*.png"))
    rows = [cbir.describe(path, name) for path in paths]
    distances = literal.distances(cbir.get_method(name).metric, cbir.describe(query, name), rows)
    return dict(zip(map(str, paths), distances, strict=True))


@pytest.mark.parametrize("name", ["remsf", "sch"])
def test_hits_carry_true_distances_in_order(photos, album, name):
    expected = true_distances(album, picture(99), name)
    hits = photos.search(picture(99), name, k=4)
    assert [hit.path for hit in hits] == sorted(expected, key=expected.get)[:4]
    assert [hit.distance for hit in hits] == pytest.approx(sorted(expected.values())[:4], rel=1e-5)
    assert (hits[0].width, hits[0].height, hits[0].distances) == (48, 32, {name: hits[0].distance})


def test_the_own_file_is_left_out_and_copies_tie_by_path(photos, album, tmp_path, monkeypatch):
    for name in "zyxwvutsrq":
        shutil.copy(album / "0001.png", album / f"{name}.png")
        photos.refresh()
    (tmp_path / "alias").symlink_to(album)
    monkeypatch.chdir(album / "trip")
    for query in (album / "0001.png", "../0001.png", tmp_path / "alias/0001.png", photos.photo(album / "0001.png")):
        assert names(photos.search(query, k=2)) == ["q.png", "r.png"]
    data = (album / "0001.png").read_bytes()
    for query in (data, io.BytesIO(data), picture(1), np.asarray(picture(1))):
        assert names(photos.search(query, k=2)) == ["0001.png", "q.png"]


def test_a_file_edited_since_indexing_is_described_as_it_is_now(photos, album):
    picture(2).save(album / "0001.png")
    (hit,) = photos.search(album / "0001.png", k=1)
    assert (names([hit]), hit.distance) == (["0002.png"], 0)


@pytest.mark.parametrize(("combine", "threshold"), [("and", 0.9), ("or", 0.8)])
def test_threshold_retrieval(photos, album, combine, threshold):
    relative = []
    for name in ("remsf", "sch"):
        distances = true_distances(album, album / "0001.png", name)
        del distances[str(album / "0001.png")]
        relative.append({path: distance / max(distances.values()) for path, distance in distances.items()})
    combined = {path: {"and": max, "or": min}[combine](one[path] for one in relative) for path in relative[0]}
    expected = sorted((path for path in combined if combined[path] < threshold), key=combined.get)
    hits = photos.search(album / "0001.png", ["remsf", "sch"], threshold=threshold, combine=combine)
    assert 1 < len(expected) < 9 and [hit.path for hit in hits] == expected
    assert photos.search(album / "0001.png", ["remsf", "sch"], k=1, threshold=threshold, combine=combine) == hits[:1]
    assert photos.search(album / "0001.png", ["remsf", "sch"], 1, threshold=threshold, combine=combine).matches == len(
        expected
    )


def test_a_threshold_retrieves_everything_where_the_largest_distance_is_zero(tmp_path):
    (tmp_path / "same").mkdir()
    for number in range(12):
        picture(1).save(tmp_path / "same" / f"{number}.png")
    index = cbir.ImageIndex.create(tmp_path / "i", ["histogram", "msf"])
    index.add(tmp_path / "same")
    assert len(index.search(picture(1), ["histogram", "msf"], threshold=0.25)) == 12


def test_fusion_weighs_methods_on_one_scale(photos, album):
    own = {name: true_distances(album, picture(99), name) for name in ("remsf", "sch")}
    floors, weights = {"remsf": 0, "sch": 1 / 1.1}, {"remsf": 3, "sch": 1}
    for hit in photos.search(picture(99), weights):
        parts = {
            name: weights[name] / 4 * (own[name][hit.path] - floor) / (np.mean(list(own[name].values())) - floor)
            for name, floor in floors.items()
        }
        assert hit.distance == pytest.approx(sum(parts.values()), rel=1e-4)
        assert hit.shares == pytest.approx({name: part / hit.distance for name, part in parts.items()}, rel=1e-4)
        assert hit.distances == pytest.approx({name: own[name][hit.path] for name in own}, rel=1e-5)
    assert photos.search(picture(99), {"remsf": 2, "sch": 0}) == photos.search(picture(99), "remsf")


@pytest.mark.parametrize("name", ["histogram", "annular", "msf", "geostat"])
def test_more_examples_pull_and_unlike_pushes(photos, album, name):
    photos.refresh(methods=[name])
    order = names(photos.search(picture(99), name))
    last = next(album.rglob(order[-1])).read_bytes()
    first = next(album.rglob(order[0])).read_bytes()
    assert names(photos.search([picture(99), last], name))[0] == order[-1]
    assert order[0] not in names(photos.search(picture(99), name, unlike=first))[:5]
    examples = [album / "0001.png", album / "0002.png"]
    assert len(photos.search(examples, name, unlike=[album / "0003.png"], k=99)) == 7


def test_crop_and_under(photos, album):
    collage = Image.new("RGB", (96, 32))
    collage.paste(picture(3), (0, 0)), collage.paste(picture(7), (48, 0))
    (hit,) = photos.search(collage, k=1, crop=np.array([48, 0, 48, 32]))
    assert (names([hit]), hit.distance) == (["0007.png"], 0)
    assert sorted(names(photos.search([collage, picture(5)], k=2, crop=(48, 0, 48, 32)))) == ["0005.png", "0007.png"]
    files = [(album / name).read_bytes() for name in ("0003.png", "0005.png")]
    assert photos.search(files) == photos.search([picture(3), picture(5)])
    write_photos(album / "trip 2", [3])
    photos.refresh()
    for options in ({}, {"method": ["remsf", "sch"]}, {"threshold": 1.0, "k": 3}):
        found = names(photos.search(picture(3), under=album / "trip", **options))
        assert len(found) >= 3 and set(found) <= {"0006.png", "0007.png", "0008.png", "0009.png"}


def test_browsing_one_folder(photos, album, tmp_path):
    write_photos(tmp_path / "other", [20])
    write_photos(album / "trip" / "inner", [21])
    photos.add(tmp_path / "other", album / "trip" / "inner")
    for folder, count in ((album / "trip", 5), (album, 11), (tmp_path, 12)):
        inside = [photo for photo in photos.photos() if photo.path.startswith(f"{folder}{os.sep}")]
        assert (photos.photos(under=folder), photos.count(folder), len(inside)) == (inside, count, count)
        assert photos.photos(1, 2, under=folder) == inside[1:3]


def test_its_vectors_cannot_be_changed_under_it(photos):
    vectors = photos.vectors("sch")
    for change in (lambda: vectors.add(vectors.descriptors([1])), lambda: vectors.remove([1]), vectors.build):
        with pytest.raises(cbir.CbirError, match="for searching only"):
            change()
    assert len(photos.search(picture(1), "sch", k=99)) == 10


def test_an_empty_index_finds_nothing(tmp_path):
    with cbir.ImageIndex.create(tmp_path / "i", ["sch", "msf"]) as index:
        for options in ({}, {"threshold": 0.2}, {"method": ["sch", "msf"]}):
            assert index.search(picture(1), **options) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "msf"}, "holds no method 'msf'"),
        ({"method": {"sch": -1}}, "weights of 0 or more"),
        ({"method": cbir.get_method("remsf", regions=7)}, "holds 'remsf' with .*'regions': 3"),
        ({"method": 5}, "a count as `k=`"),
        ({"crop": (0.1, 0.1, 0.5, 0.5)}, "whole pixels"),
        ({"crop": (1, 2, 3)}, "whole pixels"),
        ({"k": 0}, "k=0"),
        ({"threshold": 25}, "such as 0.25"),
        ({"combine": "xor"}, "'and' or 'or'"),
        ({"under": "/elsewhere"}, "none of the index's folders"),
        ({"query": []}, "at least one example"),
    ],
)
def test_wrong_options(photos, options, message):
    with pytest.raises(cbir.CbirError, match=message):
        photos.search(**{"query": picture(1), **options})


def test_recall_on_corel10800_through_faiss(data, tmp_path):
    outside = [cbir.load_image(path) for path in sorted((data / "wang1000").rglob("*.jpg"))[::4]]
    one_for_each_metric = ["color-texture", "histogram", "remsf", "geostat", "palette", "row-col-mean"]
    with cbir.ImageIndex.create(tmp_path / "corel", one_for_each_metric) as index:
        assert index.add(data / "corel10800").added == 10_800
        queries = [*index.photos()[::30], *outside]
        for name, details in index.info()["details"].items():
            assert details["faiss"] and index.vectors(name).shortlist.settings.efforts[100].breadth
            right = 0
            for query in queries:
                tenth = index.search(query, name, exact=True)[-1].distance
                right += sum(hit.distance <= tenth for hit in index.search(query, name))
            assert right / (10 * len(queries)) >= 0.99, name


@pytest.mark.parametrize("crop", [None, (0, 0, 48, 32)])
def test_an_edited_photo_means_one_picture_with_or_without_a_crop(photos, album, crop):
    shutil.copy(album / "0001.png", album / "as it was.png")
    photos.refresh()
    photo = photos.photo(album / "0001.png")
    picture(2).save(album / "0001.png")
    assert names(photos.search(photo, k=1, crop=crop)) == ["as it was.png"]
    assert names(photos.search(photo.path, k=1, crop=crop)) == ["0002.png"]


@pytest.mark.parametrize("seekable", [False, True])
def test_a_failing_stream_is_not_blamed_on_the_index(photos, seekable):
    class Failing(io.BytesIO):
        def seekable(self):
            return seekable

        def read(self, size=-1):
            raise ConnectionResetError(104, "Connection reset by peer")

    with pytest.raises(cbir.UnreadableImageError, match="the given file: Connection reset"):
        photos.search(Failing())


def test_one_method_may_be_named_without_a_list(photos, tmp_path):
    photos.rebuild("sch", factory="Flat")
    assert photos.info()["details"]["sch"]["faiss"] == "Flat"
    assert list(photos.export(tmp_path / "out", "sch")["methods"]) == ["sch"]
