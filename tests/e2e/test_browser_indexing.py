"""Indexing from the page, and what must not outlive a change to the index."""

import os
import re
import shutil

from playwright.sync_api import expect
from support.browser import click, expect_results, press
from support.pictures import picture, write_photos
from support.processes import cbir as run
from support.processes import cbir_json, serving

import cbir_faiss as cbir


def type_folder(page, text):
    page.get_by_label("Folder of photos on this computer").fill(str(text))


def test_indexing_outlives_clicks_and_can_be_stopped_and_resumed(visit, tmp_path):
    (folder := tmp_path / "many").mkdir()
    picture(1, (1500, 1000)).save(first := folder / "0.png")
    for number in range(1, 3000):
        (folder / f"{number}.png").hardlink_to(first)
    with serving(folder, "--port", 0) as url:
        page, progress = visit(url), re.compile(r"Describing: [\d,]+ of 3,000")
        expect(page.locator(".photo").first).to_be_visible()
        for step in (lambda: page.locator(".photo").first.click(), page.reload, lambda: press(page, "Copies")):
            step()
            expect(page.get_by_text(progress)).to_be_visible()
        press(page, "Folders")
        press(page, "Stop")
        expect(page.get_by_text("The work so far is kept")).to_be_visible()
    assert cbir_json("info")["unfinished"] == [str(folder)]
    with serving("--port", 0) as url:
        page = visit(f"{url}?view=folders")
        expect(page.get_by_text("unfinished")).to_be_visible()
        for path in sorted(folder.iterdir())[3:]:
            path.unlink()
        press(page, "Refresh all folders")
        expect(page.get_by_text("3 photos", exact=True)).to_be_visible()


def test_a_double_click_indexes_once_and_folders_keep_their_state(visit, album, tmp_path):
    for number in range(5):
        (album / f"bad{number}.jpg").write_text("no")
    with serving("--port", 0) as url:
        page = visit(url)
        type_folder(page, f"'{album.as_uri()}'")
        page.get_by_role("button", name="Index this folder").dblclick(delay=40)
        expect(page.locator(".photo")).to_have_count(10)
        assert "Another process" not in page.inner_text("body")
        album.rename(moved := tmp_path / "moved")
        page = visit(f"{url}?view=folders")
        expect(page.get_by_text("10 photos offline")).to_be_visible()
        expect(page.get_by_role("gridcell", name="it is not in a picture format", include_hidden=True)).to_have_count(5)
        press(page, "Relocate")
        page.get_by_label("Where the folder is now").fill(f'"{moved}"')
        press(page, "Follow it there")
        expect(page.get_by_text("10 photos", exact=True)).to_be_visible()
        assert cbir.ImageIndex().roots == [str(moved)]
        press(page, "Remove")
        press(page, "Remove from the index")
        expect(page.get_by_text("Start with a folder of your own")).to_be_visible()
    assert len(list(moved.rglob("*.png"))) == 10


def test_own_photos_never_go_into_the_demo_and_its_bookmarks_stay_its_own(visit, album, tmp_path):
    write_photos(tmp_path / "drawn", range(20, 24))
    cbir.ImageIndex.update("demo-gallery", tmp_path / "drawn", initial="sch")
    demo = cbir.ImageIndex("demo-gallery")
    with serving("--port", 0, "-i", "demo-gallery") as url:
        page = visit(url)
        click(page, "Search from this", demo.photo(1))
        expect_results(page, hits := demo.search(demo.photo(1)))
        bookmark = page.url.partition("?")[2]
        press(page, "Folders")
        expect(page.get_by_text("It goes into the index default.")).to_be_visible()
        type_folder(page, album)
        press(page, "Index this folder")
        expect(page.get_by_text("10 photos", exact=True)).to_be_visible()
    assert (len(demo), len(cbir.ImageIndex())) == (4, 10)
    with serving("--port", 0) as url:
        expect_results(visit(f"{url}?{bookmark}"), hits)
        elsewhere = visit(f"{url}?{bookmark.replace('demo-gallery', 'default')}")
        expect(elsewhere.get_by_role("alert")).to_contain_text("An example is not in this index")


def test_copies_and_folder_lists_do_not_outlive_their_files(visit, photos, album):
    shutil.copy(album / "0001.png", album / "twin.png")
    photos.refresh()
    with serving("--port", 0, "-i", photos.path) as url:
        page = visit(f"{url}?view=copies")
        expect(page.get_by_text("Why the first is best: They have the same bytes")).to_be_visible()
        (album / "0001.png").unlink()
        with page.expect_download() as download:
            press(page, "CSV")
        assert "identical" not in download.value.path().read_text()
        (album / "trip").rename(album / "journey")
        run("index", "-i", photos.path)
        expect(page.get_by_text("0 groups")).to_be_visible()
        page.get_by_role("combobox", name="Folder").click()
        expect(page.get_by_role("option")).to_have_text(["album", "album/journey"])


def test_changed_and_damaged_files_say_so(visit, photos, album):
    photos.refresh(methods=["palette"])
    picture(77).save(album / "0000.png", compress_level=1)
    damaged, status = album / "0001.png", (album / "0001.png").stat()
    damaged.write_bytes(bytes(status.st_size))
    os.utime(damaged, ns=(status.st_atime_ns, status.st_mtime_ns))
    with serving("--port", 0, "-i", photos.path) as url:
        page = visit(url)
        click(page, "Large view", photos.photo(album / "0000.png"))
        expect(page.get_by_role("dialog")).to_contain_text("The file has changed since it was indexed")
        expect(page.get_by_role("dialog").get_by_role("link", name="Download")).to_have_attribute("disabled", "")
        page = visit(url)
        click(page, "Large view", photos.photo(damaged))
        press(page, "Use its palette")
        expect(page.get_by_role("alert").or_(page.locator(".stripes")).first).to_be_visible()
        expect(page.get_by_role("dialog")).to_have_count(0)
