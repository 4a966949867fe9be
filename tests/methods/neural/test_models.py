"""The real models, which are downloaded at the first run."""

import importlib.util
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from support.pictures import picture, scene, write_photos
from support.processes import cbir as run
from support.processes import cbir_json

import cbir_faiss as cbir
from cbir_faiss.collection.sync import run as sync
from cbir_faiss.demo import draw_gallery
from cbir_faiss.methods.neural import models

needs_extra = pytest.mark.skipif(
    not importlib.util.find_spec("onnxruntime"), reason="the neural extra is not installed"
)
COLORS, SHAPES = ("red", "green", "blue", "yellow"), {"circle": 60, "triangle": 3, "square": 4}


def shape(color, name):
    ImageDraw.Draw(image := Image.new("RGB", (224, 224), "white")).regular_polygon(
        (112, 120, 90), SHAPES.get(name, 6), fill=color
    )
    return image


def names(hits):
    return [Path(hit.path).stem for hit in hits]


def test_without_the_extra_the_install_command_is_given(album):
    script = "import sys; sys.modules['onnxruntime'] = None; from cbir_faiss.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "index", album, "-m", "dinov2"], capture_output=True, text=True
    )
    assert done.returncode == 1 and 'pip install "cbir-faiss[neural]"' in done.stderr
    assert cbir.list_indexes() == []


def test_without_the_method_words_name_the_command_that_adds_it(photos):
    assert "cbir index --method siglip" in run("search", "--text", "a bus", "-i", photos.path, status=1).stderr
    for options in ({"text": " "}, {"text": 5}, {"text": "bus", "unlike_text": ""}, {"text": "bus", "threshold": 0.5}):
        with pytest.raises(cbir.InvalidInputError):
            cbir.Query(**options)


@needs_extra
def test_dinov2(tmp_path):
    draw_gallery(tmp_path / "gallery", per_theme=2, size=(300, 200))
    with cbir.ImageIndex.create(tmp_path / "index", ["dinov2", "histogram"]) as index:
        assert index.add(tmp_path / "gallery").warnings == []
        grey_flower = ImageOps.grayscale(index.picture(tmp_path / "gallery/flowers/flowers-01.jpg"))
        assert all("flowers" in hit.path for hit in index.search(grey_flower, "dinov2", k=2))
        (hit,) = index.search(tmp_path / "gallery/sea/sea-01.jpg", {"dinov2": 2, "histogram": 1}, k=1)
        assert hit.path.endswith("sea-02.jpg") and 0 < hit.shares["dinov2"] < 1

    default = cbir.get_method("dinov2")
    assert (default.revision, default.parameters) == (
        "1+4a6b7c7cdf7e45fa",
        {"model": "facebook/dinov2-small"},
    )  # as in 0.1.0
    local = cbir.get_method("dinov2", model=shutil.copytree(models.fetch(default.model).folder, tmp_path / "model"))
    assert (local.dim, local.revision) == (384, default.revision)
    batch = local.describe_batch([cbir.ImageContext(image) for image in (scene(2, (300, 200)), picture(1))])
    assert np.array_equal(batch[1], cbir.describe(picture(1), default))


@needs_extra
def test_a_long_run_makes_the_quick_methods_searchable_first(tmp_path, monkeypatch):
    monkeypatch.setattr(sync, "LONG_RUN", 10)
    write_photos(tmp_path / "album", range(12))
    with cbir.ImageIndex.create(tmp_path / "index", ["dinov2", "histogram"]) as index:
        seen = []

        def watch(stage, done, total):
            if len(index) and not seen:
                seen.extend(len(index.vectors(name)) for name in index.methods)

        assert index.add(tmp_path / "album", progress=watch).summary() == "12 added"
        assert (seen, len(index.vectors("dinov2")), index.verify()) == ([0, 12], 12, [])


@needs_extra
def test_words_alone_and_with_examples_unlikes_filters_and_fusion(tmp_path):
    for color in COLORS:
        (tmp_path / "shapes" / color).mkdir(parents=True)
        for name in SHAPES:
            shape(color, name).save(tmp_path / "shapes" / color / f"{color} {name}.png")
    with cbir.ImageIndex.create(tmp_path / "index", ["siglip", "histogram"]) as index:
        index.add(tmp_path / "shapes")
        assert names(index.search(text="A Blue Triangle!", k=1)) == ["blue triangle"]
        assert names(index.search(text="a triangle", under=tmp_path / "shapes/green", k=1)) == ["green triangle"]
        first = index.search(text="a triangle", k=1)
        color = names(first)[0].split()[0]
        for unlike in ({"unlike_text": color}, {"unlike": shape(color, "triangle").rotate(5, fillcolor="white")}):
            other_color, name = names(index.search(text="a triangle", k=1, **unlike))[0].split()
            assert (other_color != color, name) == (True, "triangle")
        # A hexagon has as much green as neither the circle nor the square, so the words choose between them.
        (hit,) = index.search(shape("green", "hexagon"), "histogram", text="a square", k=1)
        assert (names([hit]), list(hit.distances)) == (["green square"], ["histogram", "words"])
        assert names(index.search(tmp_path / "shapes/red/red circle.png", text="blue", k=1)) == ["blue circle"]
        for options, message in (({"text": "word " * 100}, "too long"), ({"text": "?!"}, "knows no word")):
            with pytest.raises(cbir.InvalidInputError, match=message):
                index.search(**options)
    assert Path(cbir_json("search", "--text", "a yellow square", "-i", index.path)[0]["path"]).stem == "yellow square"


@needs_extra
def test_real_photos_and_a_mixed_query_follows_both_its_parts(data, tmp_path):
    for path in sorted((data / "wang1000").rglob("*.jpg"))[::7]:
        (tmp_path / "photos" / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tmp_path / "photos" / path.parent.name)
    assert cbir.evaluate(tmp_path / "photos", "dinov2")["dinov2"]["map"] > 0.9

    def subjects(*arguments, **options):
        return Counter(Path(hit.path).parent.name for hit in index.search(*arguments, **options))

    with cbir.ImageIndex.create(tmp_path / "index", "siglip") as index:
        index.add(tmp_path / "photos")
        assert subjects(text="horses") == subjects(text="horses", expand=True) == {"horses": 10}
        mixed = subjects(index.search(text="an elephant", k=1), text="horses", k=24)
        assert min(mixed["horses"], mixed["elephants"]) >= 8
