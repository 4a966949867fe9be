import csv
import io
import json
import os
import pty
import select
import subprocess
import sys
import termios

import faiss
import numpy as np
import pytest
from support.pictures import encoded, picture
from support.processes import CBIR, cbir, cbir_json

from cbir_faiss import describe, get_method

AWKWARD_NAMES = [
    b"two words.png",
    "写真 ü.png".encode(),
    b"latin\xe9\xff.png",
    b"line\nbreak.png",
    b"[bold red]x[link=y].png",
    b"\x1b[31mescape\x07.png",
    b'=SUM(1,"2");\'.png',
]


def test_index_search_and_manage(album, tmp_path):
    (album / "cut.jpg").write_bytes(encoded(picture(0, (300, 200)), "JPEG")[:1500])
    done = cbir("index", album, "-m", "remsf", "-m", "sch", "--param", "sch.levels=8,2,2", "--json")
    assert json.loads(done.stdout).items() >= {"added": 10, "updated": 0, "moved": 0, "removed": 0, "failed": 1}.items()
    assert f"Cannot read {album}/cut.jpg: the file is cut short" in done.stderr
    assert cbir("index", "-m", "histogram").stdout.startswith("10 unchanged, 1 failed, 10 completed in ")

    hits = cbir_json("search", album / "0001.png", "-k", 3)
    assert [hit["rank"] for hit in hits] == [1, 2, 3]
    table = cbir("search", album / "0001.png", "-k", 3).stdout.splitlines()
    assert [line.split() for line in table[1:]] == [
        [str(hit["rank"]), f"{hit['distance']:.4f}", hit["path"]] for hit in hits
    ]
    with (album / "0001.png").open("rb") as file:
        assert cbir_json("search", "-", "-m", "sch:2", "-m", "remsf", stdin=file)[0]["path"] == str(album / "0001.png")

    info = cbir_json("info")
    assert (info["images"], info["methods"], info["details"]["sch"]["dim"]) == (10, ["remsf", "sch", "histogram"], 64)
    assert [(one["name"], one["images"]) for one in cbir_json("list")] == [("default", 10)]
    assert "or choose one of: default" in cbir("info", "-i", "defualt", status=1).stderr
    assert cbir_json("failures") == [{"path": f"{album}/cut.jpg", "kind": "failed", "reason": "the file is cut short"}]
    assert cbir_json("rebuild", "--factory", "HNSW8", "--recall", 0.9)["sch"]["faiss"] == "HNSW8"
    assert "HNSW8" in cbir("info").stdout
    assert cbir_json("remove", album / "trip") == {"removed": 4}
    assert cbir_json("relocate", album, album.rename(tmp_path / "moved")) == {"moved": 6}
    assert cbir_json("verify") == {"ok": True, "problems": []}
    cbir("drop", input="n\n", status=1)
    cbir("drop", input="y\n")
    assert cbir_json("list") == [] and len(list((tmp_path / "moved").rglob("*.*"))) == 11


def test_awkward_names_survive_and_stay_text(tmp_path):
    folder = tmp_path / os.fsdecode(b"odd \xfe[dir]")
    folder.mkdir()
    paths = [folder / os.fsdecode(name) for name in AWKWARD_NAMES]
    for seed, path in enumerate(paths):
        path.write_bytes(encoded(picture(seed)))
    (folder / "\x1b[2Jbad.jpg").write_bytes(b"x")
    assert "\\x1b[2Jbad.jpg" in cbir("index", folder, "-m", "sch").stderr
    found = cbir_json("search", paths[2], "-k", 99)
    assert {hit["path"] for hit in found} == set(map(str, paths)) - {str(paths[2])}
    table = cbir("search", paths[0]).stdout
    assert len(table.splitlines()) == len(paths) and "\x1b" not in table + cbir("failures").stdout
    assert all(text in table for text in ("[bold red]x[link=y].png", "line\\nbreak", "latin\\xe9\\xff", "写真 ü"))
    cbir("export", tmp_path / "out")
    with (tmp_path / "out/images.csv").open(newline="", encoding="utf-8-sig", errors="surrogateescape") as file:
        assert {row["path"] for row in csv.DictReader(file)} == set(map(str, paths))


def test_tables_for_spreadsheets(photos, album):
    twin = album / os.fsdecode(b'a,"b"\n\xe9.png')
    twin.write_bytes((album / "0002.png").read_bytes())
    (album / "=cut.jpg").write_bytes(b"")
    photos.refresh()

    def table(*arguments):
        printed = subprocess.run([*CBIR, *arguments, "--csv", "-i", photos.path], capture_output=True).stdout
        assert printed.startswith(b"\xef\xbb\xbf")
        return list(csv.DictReader(io.StringIO(printed.decode("utf-8-sig", "surrogateescape"), newline="")))

    found = [(row["path"], float(row["distance"])) for row in table("search", album / "0001.png")]
    assert found == [(hit.path, hit.distance) for hit in photos.search(album / "0001.png")]
    copies = [(row["group"], row["copy"], row["path"]) for row in table("duplicates")]
    assert copies == [("1", "best", str(album / "0002.png")), ("1", "identical", str(twin))]
    assert table("failures") == [{"path": f"{album}/=cut.jpg", "kind": "failed", "reason": "the file is empty"}]


def test_an_export_needs_only_faiss_and_numpy(photos, album, tmp_path):
    photos.remove(album / "0000.png")
    out = tmp_path / "out"
    manifest = cbir_json("export", out, "-m", "remsf", "-i", photos.path)
    assert manifest == json.loads((out / "manifest.json").read_text())
    files = manifest["methods"]["remsf"]
    assert (files["metric"], files["embedding_version"]) == ("chi-square", 1)
    with (out / manifest["images"]).open(encoding="utf-8-sig") as file:
        paths = {int(row["id"]): row["path"] for row in csv.DictReader(file)}
    query = describe(album / "0004.png", "remsf")
    (label,) = faiss.read_index(str(out / files["index"])).search(np.sqrt(query)[None], 1)[1][0]
    assert paths[label] == str(album / "0004.png")
    ids = np.load(out / files["ids"])
    assert ids.tolist() == list(paths)
    assert np.array_equal(np.load(out / files["descriptors"])[ids.searchsorted(label)], query)


def test_mistakes_get_one_line_with_the_remedy(photos, album, tmp_path):
    (tmp_path / "text.jpg").write_text("not a picture")
    query, index = album / "0001.png", ["--index", photos.path]
    for arguments, remedy in [
        (["search", query], "Create one with `cbir index FOLDER`"),
        (["index"], "Create one with `cbir index FOLDER`"),
        (["index", tmp_path / "typo"], "does not exist"),
        (["index", album, "-m", "sift"], "Choose one of:"),
        (["search", query, "-m", "sift", *index], "Choose one of remsf, sch"),
        (["search", tmp_path / "text.jpg", *index], "Give a whole picture"),
        (["search", tmp_path / "typo.jpg", *index], "Check the path"),
        (["search", album, *index], "it is a folder"),
        (["search", query, "--under", album / "tirp", *index], "Check the path's spelling"),
        (["index", album, "--param", "sch.levels=4,2,2", "--param", "sch.levels=8,2,2"], "two sets of parameters"),
        (["rebuild", "--factory", "Nonsense", *index], "such as 'HNSW32'"),
    ]:
        done = cbir(*arguments, status=1)
        assert remedy in done.stderr and done.stderr.count("\n") == 1 and not done.stdout
    assert cbir_json("list") == []


@pytest.mark.parametrize("arguments", [[], ["a.jpg", "-k", "0"], ["a.jpg", "--crop", "1,2"], ["a.jpg", "-m", "sch:x"]])
def test_wrong_usage_exits_with_2(arguments):
    assert "Usage" in cbir("search", *arguments, status=2).stderr


def test_the_index_comes_from_the_option_then_the_environment(photos, monkeypatch):
    monkeypatch.setenv("CBIR_INDEX", "photos.cbir")
    assert cbir_json("info", cwd=photos.path.parent)["images"] == 10
    assert os.environ["CBIR_HOME"] in cbir("info", "--index", "other", status=1).stderr


def test_methods_are_listed():
    listed = {one["name"]: one for one in cbir_json("methods")}
    assert listed["annular"]["dim"] == get_method("annular").dim == 756
    assert sum(one["default"] for one in listed.values()) == 1
    assert all(name in cbir("methods").stdout for name in ("histogram", "row-col-variance"))


def test_a_terminal_gets_a_progress_bar(album):
    reader, terminal = pty.openpty()
    subprocess.run(
        [*CBIR, "index", album, "-m", "sch"], stderr=terminal, check=True, env=os.environ | {"TERM": "xterm"}
    )
    shown = os.read(reader, 2**16).decode()
    assert all(text in shown for text in ("Describing", "10/10", "left"))


@pytest.mark.parametrize(
    ("answer", "size", "pictures"), [(b"62;4c", (24, 80), True), (b"62c", (24, 80), False), (b"62;4c", (0, 0), False)]
)
def test_terminals_that_can_show_pictures_get_them(photos, album, answer, size, pictures):
    ours, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, size)
    process = subprocess.Popen(
        [*CBIR, "search", album / "0001.png", "-i", photos.path], stdin=terminal, stdout=terminal
    )
    shown = b""
    while (ready := select.select([ours], [], [], 0.01)[0]) or process.poll() is None:
        shown += (new := os.read(ours, 2**16) if ready else b"")
        if b"\x1b[c" in new:  # "what can you do?"; 4 stands for Sixel
            os.write(ours, b"\x1b[?" + answer)
    assert (process.returncode, b"\x1bP" in shown, b"Distance" in shown) == (0, pictures, True)


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", *CBIR[1:], "--help"], capture_output=True, text=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"faiss", "numba", "streamlit", "numpy"}


def test_shell_completion():
    words = {"_CBIR_COMPLETE": "complete_bash", "COMP_WORDS": "cbir search -m row", "COMP_CWORD": "3"}
    assert cbir(env=os.environ | words).stdout.split() == ["row-col-mean", "row-col-variance"]


@pytest.mark.parametrize("command", [[], ["search"], ["index"]])
def test_help_gives_flags_no_type(command):
    said = cbir(*command, "--help").stdout
    assert "--help" in said and "bool" not in said
