import csv

import numpy as np
import pytest
from support.pictures import picture
from support.processes import cbir as run
from support.processes import cbir_json

import cbir_faiss as cbir

PLACES = {"a/0.png": 0, "a/1.png": 3, "b/2.png": 1, "b/3.png": 7, "a/4.png": 12}


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate([*(f"set/{name}" for name in PLACES), "asked/a/0.png", "asked/b/q.png"]):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        picture(seed % 5 if seed < 6 else 2).save(tmp_path / name)
    places = PLACES | {"asked/a/0.png": 11, "../asked/b/q.png": 6}
    np.savez(tmp_path / "mine.npz", files=list(places)[::-1], descriptors=np.array([*places.values()])[::-1, None])
    return tmp_path / "set"


def score(folder, **options):
    return cbir.evaluate(folder, features={"mine": (folder.parent / "mine.npz", "euclidean")}, **options)


def test_precomputed_features_and_each_querys_figures(folder, tmp_path):
    arguments = "evaluate", folder, "--features", f"{tmp_path / 'mine.npz'}:euclidean", "--per-query"
    result = cbir_json(*arguments, tmp_path / "each.csv")
    expected = {"a/0.png": (1 / 2 + 2 / 4) / 2, "a/1.png": (1 / 2 + 2 / 4) / 2, "a/4.png": (1 / 2 + 2 / 4) / 2}
    expected |= {"b/2.png": 1 / 3, "b/3.png": 1 / 3}
    assert list(result) == ["mine"] and result["mine"]["map"] == pytest.approx(np.mean([*expected.values()]))
    with (tmp_path / "each.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert {row["query"]: float(row["AP"]) for row in rows} == pytest.approx(expected, abs=1e-5)
    assert np.mean([float(row["P at recall 1.00"]) for row in rows]) == pytest.approx(
        result["mine"]["curve"]["precision"][-1], abs=1e-5
    )
    assert "would be overwritten" in run(*arguments, folder / "a/0.png", status=1).stderr


def test_queries_from_outside(folder):
    result = score(folder, queries=folder.parent / "asked", feedback=True, methods="histogram")
    assert (result.images, result["mine"]["queries"], result["histogram"]["precision"]["1"]) == (5, 2, 1)
    assert result["mine"]["map"] == pytest.approx(((1 + 2 / 3 + 3 / 5) / 3 + (1 + 2 / 3) / 2) / 2)


@pytest.mark.parametrize(
    "text", ["0 0 1 1\n0 0 2 -1\n0 0 3 0\n0 0 4 2\n", "0\tQ0\t1.png\t1\r\n0\tQ0\t2.png\t-1\r\n\r\n0\tQ0\t4.png\t1\r\n",
             "query,relevant,relevance\n0,1,1\n0,2,-1\n0,4,1"]
)  # fmt: skip
def test_junk_is_ignored_in_qrels_and_tables(folder, tmp_path, text):
    (tmp_path / "truth").write_bytes(text.encode())
    assert score(folder, labels=tmp_path / "truth")["mine"]["map"] == pytest.approx((1 + 2 / 3) / 2)
    outside = score(folder, labels=tmp_path / "truth", queries=tmp_path / "asked")
    assert outside["mine"]["map"] == pytest.approx((1 + 2 / 3) / 2)


def test_another_metric_for_a_method(folder, tmp_path):
    rows = cbir.describe_many([folder / name for name in PLACES], "msf")
    own = cbir.evaluate(folder, features={"own": ({"files": list(PLACES), "descriptors": rows}, "cosine")})["own"]
    result = cbir_json("evaluate", folder, "--metric", "msf=cosine")["msf"]
    assert (result["metric"], result["map"], result["threshold"]) == ("cosine", own["map"], own["threshold"])
    for options, message in [
        ({"methods": "msf", "metrics": {"sch": "cosine"}}, "not among the methods"),
        ({"features": {"own": ({"files": ["a/0.png"], "descriptors": rows[:1]}, "cosine")}}, "no row for a/1.png"),
        ({"features": {"own": (folder / "a/0.png", "cosine")}}, "Cannot read the features"),
    ]:
        with pytest.raises(cbir.InvalidInputError, match=message):
            cbir.evaluate(folder, **options)
