import importlib.util
import shutil
import subprocess
import sys

import pytest
from PIL import ImageOps
from support.pictures import picture

import cbir_faiss as cbir
from cbir_faiss.demo import draw_gallery
from cbir_faiss.methods.neural import helper, models

needs_torch = pytest.mark.skipif(
    not importlib.util.find_spec("transformers"), reason="the neural extra is not installed"
)


def test_without_the_extra_the_install_command_is_given(album):
    script = "import sys; sys.modules['torch'] = None; from cbir_faiss.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "index", album, "-m", "dinov2"], capture_output=True, text=True
    )
    assert done.returncode == 1 and 'pip install "cbir-faiss[neural]"' in done.stderr
    assert cbir.list_indexes() == []


@needs_torch
def test_the_real_model(tmp_path):
    draw_gallery(tmp_path / "gallery", per_theme=2, size=(300, 200))
    with cbir.ImageIndex.create(tmp_path / "index", ["dinov2", "histogram"]) as index:
        assert index.add(tmp_path / "gallery").warnings == []
        grey_flower = ImageOps.grayscale(index.picture(tmp_path / "gallery/flowers/flowers-01.jpg"))
        assert all("flowers" in hit.path for hit in index.search(grey_flower, "dinov2", k=2))
        (hit,) = index.search(tmp_path / "gallery/sea/sea-01.jpg", {"dinov2": 2, "histogram": 1}, k=1)
        assert hit.path.endswith("sea-02.jpg") and 0 < hit.shares["dinov2"] < 1
    assert "torch" not in sys.modules

    default = cbir.get_method("dinov2")
    expected = cbir.describe(picture(1), default)
    for running in helper._running.values():
        running.stop()
    with pytest.raises(cbir.CbirError, match="neural model stopped"):
        cbir.describe(picture(1), default)
    local = cbir.get_method("dinov2", model=shutil.copytree(models.fetch(default.model).folder, tmp_path / "model"))
    assert (local.dim, local.revision) == (384, default.revision)
    assert cbir.describe(picture(1), local) == pytest.approx(expected, abs=1e-3)
    with pytest.raises(cbir.CbirError, match="Cannot get the model"):
        cbir.describe(picture(1), cbir.get_method("dinov2", model=tmp_path))


@needs_torch
def test_wang(data):
    result = cbir.evaluate(data / "wang1000", "dinov2")["dinov2"]
    assert (result["map"], result["precision"]["10"]) == pytest.approx((0.940, 0.988), abs=0.01)
