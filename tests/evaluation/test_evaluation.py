import csv
import re
import shutil

import numpy as np
import pytest
import pytrec_eval
from support.pictures import picture, write_photos
from support.processes import cbir as run
from support.processes import cbir_json

import cbir_faiss as cbir

LABELS = {f"{seed:04}.png": ["café", "sea", "=1+1"][seed % 3] for seed in range(24)}


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """The same photos and labels as class folders, and as a flat folder."""
    base = tmp_path_factory.mktemp("labelled")
    for path in write_photos(base / "flat", range(24)):
        (base / "classes" / LABELS[path.name]).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, base / "classes" / LABELS[path.name])
    return base, cbir.evaluate(base / "classes", "remsf")["remsf"]


def test_measures_agree_with_trec_eval(labelled):
    base, ours = labelled
    rows = {name: cbir.describe(base / "flat" / name, "remsf") for name in LABELS}
    metric = cbir.get_method("remsf").metric
    ranking = {a: {b: -float(metric.distances(rows[a], rows[b])[0]) for b in rows if b != a} for a in rows}
    truth = {a: {b: int(LABELS[a] == LABELS[b]) for b in rows if b != a} for a in rows}
    depths = ",".join(map(str, range(1, 21)))
    judged = pytrec_eval.RelevanceEvaluator(truth, {"map", f"P.{depths}", f"recall.{depths}", "iprec_at_recall"})
    by_query = judged.evaluate(ranking)

    def mean(measure, names=LABELS):
        return pytest.approx(np.mean([by_query[name][key] for name in names for key in np.atleast_1d(measure)]))

    assert ours["map"] == mean("map")
    for k in (1, 5, 10, 20):
        assert (ours["precision"][str(k)], ours["recall"][str(k)]) == (mean(f"P_{k}"), mean(f"recall_{k}"))
        assert ours["mean_precision"][str(k)] == mean([f"P_{depth + 1}" for depth in range(k)])
        assert ours["mean_recall"][str(k)] == mean([f"recall_{depth + 1}" for depth in range(k)])
    for level in (0, 0.5, 1):  # at other levels trec_eval rounds the number of relevant results
        assert ours["curve"]["precision"][int(20 * level)] == mean(f"iprec_at_recall_{level:.2f}")
    assert ours["classes"]["sea"]["map"] == mean("map", [name for name in LABELS if LABELS[name] == "sea"])


def test_it_ranks_as_search_does(labelled, tmp_path):
    base, _ = labelled
    weights = {"sch": 2, "msf": 1}
    result = cbir.evaluate(base / "classes", fusion=weights, expand=True)
    with cbir.ImageIndex.create(tmp_path / "i", list(weights)) as index:
        index.add(base / "flat")
        for system, method in {"sch": "sch", "sch:2+msf:1": weights}.items():
            found = {name: index.search(base / "flat" / name, method, 5, expand=True) for name in LABELS}
            right = [LABELS[hit.path[-8:]] == LABELS[name] for name, hits in found.items() for hit in hits]
            assert result[system]["precision"]["5"] == pytest.approx(np.mean(right))


def test_several_settings_of_one_method_are_compared(labelled):
    base, expected = labelled
    grid = [f"--param=remsf.{setting}" for setting in ("regions=1", "regions=3", "levels=21,3,3")]
    result = cbir_json("evaluate", base / "classes", "-m", "remsf", "-m", "msf", *grid)
    assert list(result) == ["remsf(regions=1)", "remsf(regions=3)", "msf"]
    assert result["remsf(regions=1)"]["map"] == pytest.approx(result["msf"]["map"])
    assert result["remsf(regions=3)"]["map"] == pytest.approx(expected["map"]) != result["msf"]["map"]
    assert result["remsf(regions=1)"]["parameters"] == {"levels": [21, 3, 3], "steps": 50, "regions": 1}


def lines(template, **options):
    return "".join(template.format(name=name, stem=name[:4], label=label, **options) for name, label in LABELS.items())


PAIRS = [(a, b) for a in LABELS for b in LABELS if a != b and LABELS[a] == LABELS[b]]
TABLES = {
    "bare": lines("{name},{label}\n").encode(),
    "Excel UTF-8": ("File,Label\r\n" + lines("{name},{label}\r\n")).encode("utf-8-sig"),
    "European Excel": ("sep=;\r\nBild;Klasse;\r\n" + lines("{name};{label};\r\n") + ";;\r\n").encode("cp1252"),
    "Unicode text": ("file\tlabel\r\n" + lines("{name}\t{label}\r\n")).encode("utf-16"),
    "title and spaces": ("My labels, 2026\n\nlabel , file\n" + lines(' {label} , "{name}"\n\n')).encode(),
    "Windows paths": ("n,path,class\n" + lines("7,C:\\Photos\\flat\\{name},{label}\n").upper()).encode(),
    "no extensions": ("image,category\r" + lines("{stem},{label}\r")).encode(),
    "pairs": "".join(f"{a},{b}\n" for a, b in PAIRS).encode(),
    "graded pairs": (
        "relevant;query;relevance\n0001.png;0000.png;0\n" + "".join(f"{b};{a};1,0\n" for a, b in PAIRS)
    ).encode(),
}


@pytest.mark.parametrize("kind", TABLES)
def test_tables_as_spreadsheets_save_them(labelled, tmp_path, kind):
    base, expected = labelled
    (tmp_path / "labels.csv").write_bytes(TABLES[kind])
    result = cbir.evaluate(base / "flat", "remsf", labels=tmp_path / "labels.csv")["remsf"]
    assert (result["queries"], result["map"]) == (24, pytest.approx(expected["map"]))


@pytest.mark.parametrize("label", ["Ruë Lârö-Doçdüvä", "挎姐睹凹", "Gore 👩‍💻 ✅"])
def test_short_utf_8_tables_keep_their_labels(labelled, tmp_path, label):
    (tmp_path / "labels.csv").write_bytes(f"0000.png,{label}\n0001.png,{label}\n".encode())
    assert list(cbir.evaluate(labelled[0] / "flat", "sch", labels=tmp_path / "labels.csv")["sch"]["classes"]) == [label]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label\n0000.png,a\n9999.png,a\n0001.png,a\n", "line 3: '9999.png' is no picture"),
        ("9999.png,a\n0000.png,a\n0001.png,a\n", "line 1: '9999.png' is no picture"),
        ("0000.png,a,b\n0001.png,a,b\n", "Cannot tell what the columns"),
        ("a,b\nc,d\n", "No cell of"),
        ("0000.png,a\n0001.png,b\n", "has a relevant other"),
    ],
)
def test_unclear_tables_name_the_cause(labelled, tmp_path, text, message):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(cbir.CbirError, match=message):
        cbir.evaluate(labelled[0] / "flat", "sch", labels=tmp_path / "labels.csv")


def test_lone_and_unreadable_images_are_no_queries(tmp_path, caplog):
    write_photos(tmp_path / "pair", [1])
    picture(1).save(tmp_path / "pair" / "same.png")
    write_photos(tmp_path / "alone", [2])
    (tmp_path / "alone" / "broken.jpg").write_bytes(b"")
    result = cbir.evaluate(tmp_path, "sch")["sch"]
    assert (result["queries"], result["map"]) == (2, 1) and "Left out alone/broken.jpg" in caplog.text


def test_the_command_and_its_report(labelled, tmp_path):
    base, expected = labelled
    flat = shutil.copytree(base / "flat", tmp_path / "<b>flat")
    (flat / "labels.csv").write_bytes(TABLES["bare"])
    for _ in range(2):  # a report may replace an earlier one
        result = cbir_json("evaluate", flat, "-m", "remsf", "-m", "sch", "--report", tmp_path / "report")
    assert list(result) == ["remsf", "sch"] and result["remsf"]["precision"] == pytest.approx(expected["precision"])
    page = (tmp_path / "report/report.html").read_text()
    assert page.count("<polyline") == 4 and "remsf AND sch" in page and "&lt;b&gt;flat" in page
    assert not re.search(r"<script|src=|href=|<b>", page)
    with (tmp_path / "report/classes.csv").open(encoding="utf-8-sig") as file:
        assert {row["Class"] for row in csv.DictReader(file)} == {"café", "sea", "'=1+1"}
    (tmp_path / "summary.csv").write_text("mine")
    assert "would be overwritten" in run("evaluate", flat, "--report", tmp_path, status=1).stderr


class TestPublishedFigures:
    def test_wang(self, data):
        result = cbir.evaluate(data / "wang1000", feedback=True)
        reference = {
            "histogram": (0.500, 0.718),
            "annular": (0.344, 0.584),
            "sch": (0.504, 0.716),
            "geostat": (0.475, 0.693),
            "correlogram": (0.440, 0.689),
            "msf": (0.516, 0.734),
            "remsf": (0.505, 0.737),
            "row-col-mean": (0.220, 0.324),
            "row-col-variance": (0.232, 0.327),
        }
        for name, figures in reference.items():
            assert (result[name]["map"], result[name]["precision"]["10"]) == pytest.approx(figures, abs=0.003)
        mean, variance = result["row-col-mean"], result["row-col-variance"]
        tables = [mean["threshold"], variance["threshold"], mean["combined"]["and"], mean["combined"]["or"]]
        found = [figure for table in tables for figure in table["0.25"].values()]
        assert found == pytest.approx([0.22, 0.30, 0.22, 0.60, 0.32, 0.22, 0.18, 0.68], abs=0.006)
        assert result["color-texture"]["map"] >= 0.66 and result["color-texture"]["precision"]["10"] >= 0.85
        assert all(one["feedback"]["after"] > one["feedback"]["before"] for one in result.values())
        assert cbir.evaluate(data / "wang1000", "color-texture", expand=True)["color-texture"]["map"] >= 0.72

    def test_ukbench(self, data, tmp_path):
        names = [method.name for method in cbir.list_methods() if not method.is_slow and method.name != "keypoints"]
        result = cbir.evaluate(data / "ukbench200", names)
        assert max(result, key=lambda name: result[name]["map"]) == "color-texture"
        shutil.copytree(
            data / "ukbench200", tmp_path / "pairs", ignore=lambda _, names: sorted(names)[2:] * (len(names) == 4)
        )
        for folder in (data / "ukbench200", tmp_path / "pairs"):
            plain, expanded = (cbir.evaluate(folder, "color-texture", expand=expand) for expand in (False, True))
            assert expanded["color-texture"]["map"] >= plain["color-texture"]["map"] - 0.002
