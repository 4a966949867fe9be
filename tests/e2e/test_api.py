import http.client
import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import requests
from support.pictures import encoded, scene
from support.processes import cbir_json, serving

import cbir_faiss as cbir

TOKEN = {"authorization": "Bearer open sesame"}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("served") / "photos" / "trip").mkdir(parents=True)
    for seed in range(6):
        scene(seed, (300, 200)).save(
            (folder if seed % 2 else folder.parent) / (f"{seed}é.jpg" if seed else "0\udcff.jpg")
        )
    with cbir.ImageIndex.create(folder.parents[1] / "index") as created:
        created.add(folder.parent)
        created.put("=key", scene(9, (300, 200)), metadata={"shop": "b"})
        yield created


@pytest.fixture(scope="module")
def api(index):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CBIR_TOKEN", "open sesame")
        with serving("--no-page", "--port", 0, "-i", index.path) as url:
            patch.undo()
            yield url


def post(url, *images, **fields):
    parts = [
        (name, (None, str(one)))
        for name, given in fields.items()
        for one in (given if isinstance(given, list) else [given])
    ]
    return requests.post(
        url, files=[*(("image", ("q.jpg", one)) for one in images), *parts], headers=TOKEN, timeout=120
    )


def test_it_answers_as_the_commands_do(api, index, tmp_path):
    (query := tmp_path / "q.jpg").write_bytes(data := encoded(scene(3, (300, 200)).crop((20, 20, 280, 180)), "JPEG"))
    trip = f"{index.roots[0]}/trip"
    printed = cbir_json("search", query, "-m", "sch:2", "-m", "msf", "-k", 2, "--under", trip, "-i", index.path)
    assert post(f"{api}/search", data, method=["sch:2", "msf"], k=2, under=trip).json() == printed
    assert post(f"{api}/match", data).json() == cbir_json("match", "q.jpg", "-i", index.path, cwd=tmp_path)
    assert requests.get(f"{api}/info", headers=TOKEN).json()["images"] == 7
    assert requests.get(f"{api}/photos/{index.photos()[0].id}", headers=TOKEN).json()["path"].endswith("/0?.jpg")
    (hit,) = post(f"{api}/search", id=printed[0]["id"], where="shop=b").json()
    assert requests.get(f"{api}/photos/{hit['id']}", headers=TOKEN).json()["key"] == "=key"
    thumbnail = requests.get(f"{api}/photos/{hit['id']}/thumbnail", headers=TOKEN).content
    assert thumbnail == index.thumbnail(index.photo(hit["id"])) and len(post(f"{api}/search", color="teal").json()) == 7


def test_the_guard_paths_and_limits(api, index):
    statuses = [requests.get(f"{api}/info", headers=headers).status_code for headers in (
        {}, {"authorization": "Bearer wrong"}, TOKEN | {"host": "elsewhere.test"}, TOKEN | {"origin": "http://elsewhere.test"}
    )]  # fmt: skip
    assert statuses == [401, 401, 403, 403]
    path, data = index.photos()[0].path.encode(errors="surrogateescape"), encoded(scene(1, (60, 40)))
    assert post(f"{api}/search", image=index.roots[0]).status_code == 422
    assert "not in a picture format" in post(f"{api}/search", path).json()["detail"]
    outside = {post(f"{api}/search", data, under=place).text for place in ("/tmp", "/nowhere", f"{index.roots[0]}/..")}
    assert len(outside) == 1 and "none of the index's folders" in outside.pop()
    refused = (
        post(f"{api}/search", data, k=1001),
        post(f"{api}/search", *[data] * 33),
        post(f"{api}/search", data, takn=1),
    )
    assert [answer.status_code for answer in refused] == [422] * 3
    assert (post(f"{api}/search", id=999).status_code, post(f"{api}/search", text="a bus").status_code) == (404, 400)
    connection = http.client.HTTPConnection(urlsplit(api).netloc, timeout=30)
    connection.request("POST", "/api/v1/search", headers=TOKEN | {"content-length": str(2**30)})
    assert "200 MB" in json.load(answer := connection.getresponse())["detail"] and answer.status == 413


def test_it_is_beside_the_page_too(index):
    with serving("--port", 0, "-i", index.path) as url:
        assert "/search" in requests.get(f"{url}api/v1/openapi.json").json()["paths"]
        assert len(post(f"{url}api/v1/search", id=1, k=2).json()) == 2


def test_schemathesis_finds_no_crash_and_no_undocumented_answer(api, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{api}/openapi.json",
        "--url",
        api,
        "--checks",
        checks,
    ]
    options = [
        "--header",
        "Authorization: Bearer open sesame",
        "--max-examples",
        "30",
        "--seed",
        "1",
        "--mode",
        "positive",  # it cannot yet make wrong lists of files; `test_the_guard_paths_and_limits` sends those
        "--phases",
        "coverage,fuzzing",
    ]
    done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and re.search(r"\d{3,} generated", done.stdout), done.stdout[-4000:]
