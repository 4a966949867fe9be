import importlib.util
import signal
from pathlib import Path

import hypothesis
import pytest

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
hypothesis.settings.load_profile("seeded")

pytest_plugins = ["support.browser"] * bool(importlib.util.find_spec("playwright"))

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and the processes that the tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the third-party photo sets are not in ../shared/data")
    return DATA


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """No test sees or touches the user's own indexes."""
    monkeypatch.setenv("CBIR_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.delenv("CBIR_INDEX", raising=False)


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that indexing decodes, in a list that a test may clear."""
    from cbir_faiss.describing import jobs

    names, decode = [], jobs.decode

    def noting(file, name, **options):
        names.append(Path(name).name)
        return decode(file, name, **options)

    monkeypatch.setattr(jobs, "decode", noting)
    return names


@pytest.fixture
def album(tmp_path):
    from support.pictures import write_photos

    write_photos(tmp_path / "album", range(6))
    write_photos(tmp_path / "album" / "trip", range(6, 10))
    return tmp_path / "album"


@pytest.fixture
def photos(album, tmp_path):
    """An index of `album` with two methods."""
    from cbir_faiss import ImageIndex

    with ImageIndex.create(tmp_path / "photos.cbir", ["remsf", "sch"]) as index:
        index.add(album)
        yield index
