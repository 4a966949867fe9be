from pathlib import Path

import hypothesis
import pytest

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40
)
hypothesis.settings.load_profile("seeded")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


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
