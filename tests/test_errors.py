import importlib.util
import sys

from cbir_faiss import MissingExtraError


def test_the_command_for_an_extra_suits_the_environment(monkeypatch):
    error = MissingExtraError("Reading HEIC", "heic")
    for found, command in ((object(), "-m pip install"), (None, "uv pip install --python")):
        monkeypatch.setattr(importlib.util, "find_spec", lambda name, found=found: found)
        assert command in str(error) and sys.executable in str(error)


def test_no_command_is_offered_for_an_extra_that_this_python_lacks(monkeypatch):
    monkeypatch.setattr(sys, "version_info", (3, 15, 0))
    assert "Python 3.14" in str(MissingExtraError("A neural method", "neural"))
    assert "install" in str(heic := MissingExtraError("Reading HEIC", "heic")) and "Python 3.14" not in str(heic)
