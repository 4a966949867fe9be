"""The served page, in headless Chromium."""

import base64
import http.client
import os
import re
import shutil
import socket
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from support.browser import click, expect_results, upload
from support.pictures import encoded, picture, write_photos
from support.processes import cbir as run
from support.processes import serving

import cbir_faiss as cbir

HOSTILE = os.fsdecode(b"<img src=x onerror=alert(1)> **b** ![i](x.png) :red[c] $x$ `\xff.png")


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    base = tmp_path_factory.mktemp("served")
    write_photos(base / "photos", range(30), (120, 80))
    picture(99, (120, 80)).save(base / "photos" / HOSTILE)
    with cbir.ImageIndex.create(base / "index") as created:
        created.add(base / "photos")
        yield created


@pytest.fixture(scope="module")
def url(index):
    with serving("--port", 0, "-i", index.path) as address:
        yield address


def request(url, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", urlsplit(url).port)
    connection.request("GET", path, headers=headers)
    return connection.getresponse()


def test_click_through_switch_method_and_reload(visit, url, index):
    page, query = visit(url), index.photo(4)
    click(page, "Search from this", query)
    expect_results(page, index.search(query, k=24))
    expect(page.locator(".st-key-results img").first).to_have_js_property("naturalWidth", 120)
    page.get_by_role("combobox", name="Method").first.click()
    page.get_by_role("option", name="geostat").click()
    expect_results(page, hits := index.search(query, "geostat", k=24))
    click(page, "Search from this", hits[2])
    expect_results(page, hits := index.search(hits[2], "geostat", k=24))
    expect_results(visit(page.url), hits)
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    assert hits[0].path.encode(errors="surrogateescape") in download.value.path().read_bytes()


def test_upload_paste_and_a_bad_file(visit, url, index):
    page = visit(url)
    page.locator("input[type=file]").set_input_files(
        {"name": "*bad* [a](b).jpg", "mimeType": "image/jpeg", "buffer": b"no"}
    )
    expect(page.get_by_role("alert")).to_contain_text("Cannot read *bad* [a](b).jpg: it is not in a picture format")
    page.locator("input[type=file]").set_input_files(
        {"name": "q.png", "mimeType": "image/png", "buffer": encoded(picture(70))}
    )
    expect_results(page, index.search(picture(70), k=24))
    send = """([kind, text, size]) => {
        const files = new DataTransfer();
        files.items.add(new File([Uint8Array.from(atob(text), (c) => c.charCodeAt(0)), new Uint8Array(size)], "p.png"));
        document.body.dispatchEvent(kind === "paste" ? new ClipboardEvent(kind, {clipboardData: files, bubbles: true})
            : new DragEvent(kind, {dataTransfer: files, bubbles: true, cancelable: true}));
    }"""
    for kind, seed in (("paste", 71), ("drop", 72)):
        page.evaluate(send, [kind, base64.b64encode(encoded(picture(seed))).decode(), 0])
        expect_results(page, index.search(picture(seed), k=24))
    page.evaluate(send, ["drop", "", 220 * 10**6])
    expect(page.get_by_role("alert")).to_contain_text("p.png is larger than the limit of 200 MB")


def test_feedback_and_crop(visit, url, index):
    page, query = visit(f"{url}?like=4"), index.photo(4)
    liked, *_, unliked = (hit for hit in index.search(query, k=8) if "<" not in hit.path)
    click(page, "Less like this", unliked)
    expect_results(page, index.search(query, unlike=unliked, k=24))
    click(page, "More like this", liked)
    expect_results(page, index.search([query, liked], unlike=unliked, k=24))
    expect(page.locator(".st-key-examples figure")).to_have_count(3)
    click(page, "Remove this example", unliked)
    expect_results(page, index.search([query, liked], k=24))
    click(page, "Remove this example", liked)
    page.get_by_role("button", name="Crop").click()
    expect(area := page.locator(".area img")).to_have_js_property("naturalWidth", 120)
    area.drag_to(area, source_position={"x": 10, "y": 10}, target_position={"x": 70, "y": 60}, force=True)
    expect(page.get_by_role("button", name="Whole picture")).to_be_visible()
    crop = tuple(map(int, re.findall(r"crop=(\d+)", page.url)))
    assert crop == pytest.approx((10, 10, 60, 50), abs=3)
    expect_results(page, index.search(query, crop=crop, k=24))


def test_compare_and_why(visit, url, index):
    page, query = visit(f"{url}?like=4&k=6&compare=sch&compare=msf"), index.photo(4)
    page.get_by_text("Compare", exact=True).click()
    for name in ("sch", "msf"):
        expect_results(page, index.search(query, name, k=6), f"compare_{name}")
    page.locator(".st-key-compare_sch .photo").first.click()
    page.get_by_role("tab", name="Why this match").click()
    page.get_by_text("Colour by colour").click()
    expect(page.locator(".histogram")).to_have_count(2)
    expect(page.locator(".contributions")).to_contain_text("Spread σ")


def test_a_hostile_file_name_stays_text(visit, url, index):
    (photo,) = (photo for photo in index.photos() if "<" in photo.path)
    page, shown = visit(url), HOSTILE.replace("\udcff", "\\xff")
    page.get_by_role("button", name=f"Large view: {shown}").click()
    expect(page.get_by_role("dialog")).to_contain_text(shown)
    assert page.locator("img[src=x], img[src='x.png'], .katex").count() == 0
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.path().read_bytes() == Path(photo.path).read_bytes()


def test_eight_visitors_get_their_own_results(visit, url, index):
    pages = {index.photo(number): visit(url) for number in range(1, 9)}
    for page in pages.values():
        expect(page.locator(".st-key-gallery .photo")).to_have_count(31)
    for photo, page in pages.items():
        page.get_by_role("button", name=f"Search from this: {Path(photo.path).name}").dispatch_event("click")
    for photo, page in pages.items():
        expect_results(page, index.search(photo, k=24))


def test_new_photos_appear_and_offline_ones_still_show(visit, photos, album):
    with serving("--port", 0, "-i", photos.path) as url:
        page = visit(url)
        expect(page.locator(".photo")).to_have_count(10)
        write_photos(album, [50])
        run("index", "-i", photos.path)
        expect(page.locator(".photo")).to_have_count(11)
        shutil.rmtree(album)
        click(page, "Large view", photos.photo(1))
        expect(page.get_by_role("dialog")).to_contain_text("offline")
        expect(page.get_by_role("dialog").locator("img")).to_have_js_property("naturalWidth", 48)


def test_another_host_needs_the_token(visit, index):
    with serving("--port", 0, "--host", "0.0.0.0", "-i", index.path) as url:
        address, token = url.split("?token=")
        assert {request(url, path).status for path in ("/", "/?token=x", "/photo/index%20(folder)/1/thumbnail")} == {
            401
        }
        socket_headers = {
            "Connection": "Upgrade",
            "Upgrade": "websocket",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": "A" * 22 + "==",
        }
        assert request(url, "/_stcore/stream", **socket_headers).status == 403
        page = visit(f"{address}?like=4")
        for offered in ("wrong", token):
            page.get_by_label("Access token").fill(offered)
            page.get_by_role("button", name="Open").click()
        expect_results(page, index.search(index.photo(4), k=24))
        assert page.get_by_role("button", name="Folders").count() == 0
        upload(page, encoded(picture(70)))
        expect_results(page, index.search(picture(70), k=24))
        assert request(url, f"/upload/{page.url.partition('upload=')[2][:24]}").status == 401
        expect((page := visit(url)).locator(".photo")).to_have_count(31)
        assert token not in page.url


def test_only_indexed_photos_are_served_and_only_to_our_own_address(photos, album, tmp_path):
    with serving("--port", 0, "-i", photos.path) as url:
        first = "/photo/photos%20(folder)/1"
        assert request(url, f"{first}/original").read() == (album / "0000.png").read_bytes()
        (tmp_path / "secret").write_text("secret")
        (album / "0000.png").unlink(), (album / "0000.png").symlink_to(tmp_path / "secret")
        for path in (f"{first}/original", f"{first}{'9' * 30}/view", "/photo/other/1/view", f"{first}/secret"):
            assert request(url, path).status == 404
        assert (
            request(url, "/", Host="rebound.test").status == request(url, "/", Origin="http://other.test").status == 403
        )


def test_a_busy_port(photos):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is in use" in run("serve", "--no-browser", "--port", taken.getsockname()[1], status=1).stderr
    with serving("-i", photos.path) as first, serving("-i", photos.path) as second:
        assert first != second and urlsplit(first).hostname == "127.0.0.1"
        assert request(second, "/").status == 200
