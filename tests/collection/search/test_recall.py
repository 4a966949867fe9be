"""A monochrome archive that gains colour photos, searched with colour photos."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

import cbir_faiss as cbir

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
