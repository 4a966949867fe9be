"""A monochrome archive that gains colour photos, searched with colour photos."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

import cbir_faiss as cbir
from cbir_faiss.images.details import Details
from cbir_faiss.index import cache
from cbir_faiss.store.records import File
from cbir_faiss.store.writer import open_writer

METHODS = ["color-texture", "histogram", "correlogram"]


def test_recall_holds_when_colour_comes_to_a_grey_archive(data, tmp_path):
    def write_grey(numbered):
        with Image.open(numbered[1]) as photo:
            photo.convert("L").resize((64, 48)).save(tmp_path / "grey" / f"{numbered[0]}.png", compress_level=1)

    (tmp_path / "grey").mkdir()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write_grey, enumerate(sorted((data / "corel10800").rglob("*.jpg"))[:10_100])))
    asked = sorted((data / "ukbench200").rglob("*.jpg"))
    queries = {name: np.array([cbir.describe(path, name) for path in asked]) for name in METHODS}
    with cbir.ImageIndex.create(tmp_path / "archive.cbir", METHODS) as index:
        for folder in (tmp_path / "grey", data / "wang1000"):
            index.add(folder)
            for name in METHODS:
                vectors = index.vectors(name)
                tenths = vectors.search(queries[name], exact=True)[0][:, -1:]
                assert (vectors.search(queries[name])[0] <= tenths + 1e-6).mean() >= 0.99, name
                assert vectors.shortlist.settings.calibrated_at == len(index)
                assert index.info()["details"][name]["recall"]["10"] >= 0.99
                assert vectors.sampled_recall() >= 0.98


def test_verify_finds_a_faiss_index_that_misses_its_target(tmp_path):
    random = np.random.default_rng(0)
    rows = (random.dirichlet(np.ones(4), 12_000) @ random.dirichlet(np.full(189, 0.1), 4)).astype(np.float32)
    with cbir.ImageIndex.create(tmp_path / "index.cbir", "histogram") as index:
        with open_writer(index.path) as writer:
            root = writer.catalog.roots.make(b"/offline")
            files = (File(b"", root, b"%d.jpg" % number, 1, "", None, None) for number in range(len(rows)))
            writer.append("histogram", [writer.put_photo(file, b"same", (1, 1), Details()) for file in files], rows)
            writer.thumbnails.put(b"same", b"thumbnail")
            stored = writer.methods["histogram"]
        index.rebuild(factory="IVF128,Flat")
        assert index.verify() == []
        shortlist = stored.read_shortlist(index.path)
        shortlist.index.reset()  # a whole file, whose lists lack half of the rows
        shortlist.index.add_with_ids(stored.method.metric.embed(rows[:6000]), np.arange(6000))
        cache.write(stored.file(index.path, "faiss"), stored.generation, shortlist)
        (problem,) = index.verify()
        assert "of the nearest images, not 99%" in problem and "cbir rebuild --method histogram" in problem
        index.rebuild("histogram")
        assert index.verify() == []
