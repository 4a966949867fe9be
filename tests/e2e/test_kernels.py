"""One walk through the product that runs every kernel, for trying them on another kind of processor."""

import importlib
import pkgutil

import numba
import numpy as np
from PIL import ImageDraw, ImageOps
from support.lookalikes import invoice
from support.pictures import scene

import cbir_faiss as cbir
from cbir_faiss.methods.registry import default_methods


def kernels():
    modules = pkgutil.walk_packages(cbir.__path__, "cbir_faiss.")
    rooms = ("index.", "kernels", "matching.", "methods.", "metrics.", "ranking.")
    for name in (one.name for one in modules if one.name.partition(".")[2].startswith(rooms)):
        if ".neural" not in name:
            found = vars(importlib.import_module(name)).values()
            yield from (one for one in found if isinstance(one, numba.core.dispatcher.Dispatcher))


def use_photos(folder):
    (album := folder / "album").mkdir()
    for seed in range(4):
        scene(seed).save(album / f"{seed}.jpg", quality=90)
    ImageOps.scale(scene(0), 0.6).save(album / "small.jpg")
    invoice(1, "2.50").reduce(2).save(album / "page.png")
    with cbir.ImageIndex.create(folder / "index", [*default_methods(), "ccv", "vq", "mdmsf"]) as photos:
        photos.add(album)
        for method in set(photos.methods) - {"keypoints"}:
            assert photos.search(scene(2), method)[0].path.endswith("2.jpg"), method
        assert photos.search(colors=photos.palette(scene(3)))[0].path.endswith("3.jpg")
        ImageDraw.Draw(cut := scene(1).crop((60, 40, 500, 380))).text((20, 20), "A caption", "white")
        assert photos.match(cut)[0].path.endswith("1.jpg")
        assert photos.match(invoice(1, "2.50").reduce(2))[0].path.endswith("page.png")
        assert [[photo.path for photo in group] for group in photos.duplicates()] == [
            [str(album / "0.jpg"), str(album / "small.jpg")]
        ]


def use_rows():
    random = np.random.default_rng(0)
    rows = np.exp(random.normal(size=(10_050, 6)) @ random.normal(size=(6, 64)) / 3)
    rows /= rows.sum(axis=1, keepdims=True)
    for metric in ("chi-square", "cosine", "euclidean", "intersection", "signature", "spatial"):
        index = cbir.MetricIndex(metric, 64)
        index.add(rows[50:] if metric == "chi-square" else rows[50:500])
        index.metric.embed(rows[:2])
        assert index.range_search(rows[50:100], 1e-3)[2][:1].tolist() == [0] * (metric != "spatial")
        assert (index.search(rows[:50])[1] == index.search(rows[:50], exact=True)[1]).mean() > 0.97


def test_every_kernel_runs(tmp_path, monkeypatch):
    monkeypatch.setattr("cbir_faiss.index.bounds.LEAST_ROWS", 10_000)
    use_photos(tmp_path)
    use_rows()
    # A kernel that only other kernels call is inside their cached code, and is not loaded by itself.
    names = {one.__name__ for one in kernels() if not one.signatures}
    called = {name for one in kernels() for name in one.py_func.__code__.co_names}
    assert sorted(names - called) == []
