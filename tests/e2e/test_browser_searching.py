"""What the page's addresses mean, what it explains, and how it handles with a keyboard or on a phone."""

import importlib.util
import re

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps
from playwright.sync_api import expect
from support.browser import PHONE, choose, click, expect_results, press, tile_button, upload
from support.pictures import encoded, picture, scene, shot, write_photos
from support.processes import serving

import cbir_faiss as cbir

LONG = "A long holiday in the high mountains with all of the family, part "
SCROLLED = "document.querySelector('[data-testid=stMain]').scrollTop"


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served") / "photos"
    write_photos(folder, range(70), (120, 80))
    for part, size in enumerate([(600, 400), (400, 600)], 1):
        (folder / f"{LONG}{part}").mkdir()
        exif = shot(f"202{part}:06:01 12:00:00", "Maker", f"Model {part}")
        scene(part, size).save(folder / f"{LONG}{part}" / f"scene{part}.jpg", exif=exif)
    with cbir.ImageIndex.create(folder.parent / "index") as created:
        created.add(folder)
        yield created


@pytest.fixture(scope="module")
def url(index):
    with serving("--port", 0, "-i", index.path) as address:
        yield address


def test_an_uploads_source_is_outlined_and_the_upload_opens_large(visit, url):
    (poster := Image.new("RGB", (1000, 800), "white")).paste(scene(1), (100, 200))
    upload(page := visit(url), encoded(poster), "poster.png")
    expect(page.locator(".st-key-originals")).to_contain_text("In your collection")
    expect(page.locator(".st-key-sources .name")).to_have_text(["scene1.jpg"])
    points = re.split("[ ,]", page.locator("polygon").get_attribute("points"))
    assert [*map(float, points)] == pytest.approx([0.1, 0.25, 0.7, 0.25, 0.7, 0.75, 0.1, 0.75], abs=0.01)
    expect(page).to_have_title(re.compile("^Like poster.png"))
    press(page, "Large view: poster.png")
    expect(page.get_by_role("dialog").locator("img")).to_have_js_property("naturalWidth", 1000)


def test_back_and_reload_show_the_upload_that_the_address_means(visit, url, index):
    pillow_heif.register_heif_opener()
    page, first, second = visit(url), encoded(picture(170, (200, 120)), "HEIF"), encoded(picture(171))
    upload(page, first, "q.heic")
    expect_results(page, hits := index.search(first, k=24))
    upload(page, second)
    expect_results(page, index.search(second, k=24))
    page.go_back()
    expect_results(page, hits)
    page.reload()
    expect_results(page, hits)


def test_an_address_that_cannot_be_followed_says_why(visit, url, index):
    page = visit(f"{url}?like=4&exact=False")
    expect(page.get_by_label("Exact search").first).not_to_be_checked()
    for query, reason in {
        "index=gone": "There is no index gone",
        "like=999": "An example is not in this index",
        "upload=abc": "no longer here",
        "like=4&under=/nowhere": "no photos in /nowhere",
        "text=bus": "cannot be searched by words",
        "like=4&method=sift": "no method sift",
    }.items():
        page.goto(f"{url}?{query}")
        expect(page.get_by_role("alert")).to_contain_text(reason)
        assert page.locator(".photo").count() == 0
    press(page, "Go on without it")
    expect_results(page, index.search(index.photo(4), k=24))


def test_filters_narrow_the_gallery_and_long_folder_names_differ(visit, url, index):
    page, (first, second) = visit(url), index.photos(taken="2021..")
    page.get_by_role("textbox", name="Taken").fill("2021..2022")
    page.keyboard.press("Enter")
    expect_results(page, [first, second], "gallery")
    page.get_by_text("Portrait").click()
    expect_results(page, [second], "gallery")
    page.goto(f"{url}?like=4")
    choose(page, "Camera", "Maker Model 1")
    expect_results(page, [first])
    page.get_by_role("combobox", name="Folder").click()
    for part in (1, 2):
        expect(option := page.get_by_role("option", name=f"family, part {part}")).to_be_visible()
        assert option.evaluate(
            "(one) => [one, ...one.querySelectorAll('*')].every((e) => e.scrollWidth <= e.clientWidth + 1)"
        )


def test_a_crop_by_keyboard_survives_more_like_this_and_marking_keeps_the_focus(visit, url, index):
    page, query = visit(f"{url}?like=4"), index.photo(4)
    press(page, "Crop")
    expect(page.locator(".area")).to_be_focused()
    for key in ("ArrowLeft", "Shift+ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("button", name="Whole picture")).to_be_visible()
    crop = tuple(map(int, re.findall(r"crop=(\d+)", page.url)))
    assert crop == pytest.approx((24, 20, 60, 44), abs=1)
    expect_results(page, hits := index.search(query, crop=crop, k=24))
    tile_button(page, "More like this", hits[2]).press("Enter")
    expect_results(page, hits := index.search([query, hits[2]], crop=crop, k=24))
    expect(tile_button(page, "More like this", hits[2])).to_be_focused()
    page.keyboard.press("Shift+Tab"), page.keyboard.press("Shift+Tab")
    ring = tile_button(page, "Large view", hits[2]).evaluate("(one) => getComputedStyle(one, '::after').boxShadow")
    assert "inset" in ring


def test_a_palette_is_one_step_and_is_remembered(visit, url, index):
    page, hits = visit(f"{url}?like=4"), index.search(index.photo(4), k=24)
    click(page, "Large view", hits[0])
    press(page, "Use its palette")
    expect(page).to_have_title(re.compile("^Colours"))
    colors = page.url
    page.go_back()
    expect_results(page, hits)
    press(page, "Colours")
    expect(page).to_have_url(colors)


@pytest.mark.parametrize("delay", [40, 100])
def test_double_clicks_do_one_thing(visit, url, index, delay):
    page, query = visit(url), index.photo(4)
    tile_button(page, "Search from this", query).dblclick(delay=delay)
    expect_results(page, index.search(query, k=24))
    tile_button(page, "Remove this example", query).dblclick(delay=delay)
    expect(page.locator(".st-key-gallery .photo")).to_have_count(60)


def test_why_uses_the_nearest_example_and_has_something_for_every_method(visit, url, index):
    hit = index.search(index.photo(9), k=1)[0]
    page = visit(f"{url}?like=4&like=9")
    click(page, "Large view", hit)
    page.get_by_role("tab", name="Why this match").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text(f"from 0008.png, the nearest example, is {hit.distance:.3f}")
    expect(dialog).to_contain_text("Texture, layout")
    for method, shown in {
        "Same palette (palette)": "The colours that they share",
        "(row-col-mean)": "Red, from row",
    }.items():
        choose(page, "As seen by", method)
        expect(dialog).to_contain_text(shown)
        expect(dialog.locator(".picture.medium rect")).to_have_count(72)


def test_a_threshold_starts_with_results_keeps_its_value_and_credits_rightly(visit, url, index):
    page, query, methods = visit(f"{url}?like=4&method=sch&method=remsf&combine=or"), index.photo(4), ["sch", "remsf"]
    page.get_by_text("Threshold", exact=True).click()
    expect(page).to_have_url(re.compile("threshold="))
    start = float(re.search(r"threshold=([\d.]+)", page.url)[1])
    expect_results(page, hits := index.search(query, methods, threshold=start, combine="or"))
    passing = {name: {hit.id for hit in index.search(query, name, threshold=start)} for name in methods}
    credits = [f"Passed by {', '.join(name for name in methods if hit.id in passing[name])}" for hit in hits]
    assert 24 <= len(hits) < 40
    expect(page.locator(".st-key-results .detail")).to_have_text(credits)
    page.get_by_role("slider", name="Share of the largest").press("ArrowLeft")
    expect(page).to_have_url(own := re.compile(f"threshold={round(start - 0.01, 2)}"))
    page.get_by_text("Nearest", exact=True).click()
    expect(page).not_to_have_url(own)
    page.get_by_text("Threshold", exact=True).click()
    expect(page).to_have_url(own)


def test_a_click_counts_although_the_next_is_sent_before_the_address_has_changed(visit, url, index):
    page, held, is_holding = visit("about:blank"), [], False

    def relay(socket):
        socket.connect_to_server().on_message(lambda sent: held.append(sent) if is_holding else socket.send(sent))
        relay.socket = socket

    page.route_web_socket(re.compile("stream"), relay)
    page.goto(f"{url}?like=4")
    expect_results(page, index.search(index.photo(4), k=24))
    is_holding = True
    for label, parameter in ("Exact search", b"exact=True"), ("Landscape", b"shape=landscape"):
        page.get_by_text(label, exact=True).click()
        while not any(parameter in sent for sent in held):
            page.wait_for_timeout(20)
    while held:
        relay.socket.send(held.pop(0))
    is_holding = False
    expect(page).to_have_url(re.compile("exact=True&shape=landscape$"))
    page.go_back()
    expect(page.get_by_role("radio", name="Landscape")).not_to_be_checked()
    expect(page).to_have_url(re.compile("exact=True$"))


def test_a_new_view_starts_at_the_top_and_back_returns_to_the_place(visit, url, index):
    page = visit(url)
    expect(page.locator(".photo")).to_have_count(60)
    page.get_by_role("button", name="Next").scroll_into_view_if_needed()
    place = page.evaluate(SCROLLED)
    assert place > 1000
    for leave in (lambda: press(page, "Next"), lambda: click(page, "Search from this", index.photos()[58])):
        leave()
        page.wait_for_function(f"{SCROLLED} === 0")
        page.go_back()
        expect(page.locator(".photo")).to_have_count(60)
        page.wait_for_function(f"Math.abs({SCROLLED} - {place}) < 5")


def test_narrow_compare_tiles_open_and_the_list_can_be_cleared(visit, url, index):
    page = visit(f"{url}?like=4&view=compare&k=4", viewport={"width": 900, "height": 900})
    page.locator(".st-key-compare_histogram .photo").first.click()
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    page.locator(".st-key-compared").get_by_label("Clear all").click()
    expect(page.get_by_text("Choose the methods to compare")).to_be_visible()


def test_on_a_phone_results_start_on_the_first_screen_under_an_opaque_header(visit, url):
    page = visit(f"{url}?like=4", **PHONE)
    expect(page.locator(".st-key-results .photo").first).to_be_in_viewport(ratio=1)
    assert page.get_by_test_id("stHeader").evaluate("(one) => getComputedStyle(one).backgroundColor").startswith("rgb(")
    assert page.evaluate("document.querySelector('[data-testid=stMain]').scrollWidth") <= 390


def test_filters_on_an_index_that_is_large_enough_for_faiss(visit, tmp_path):
    random = np.random.default_rng(0)
    rows = random.normal(size=(10_500, 6)) @ random.normal(size=(6, 48))
    with cbir.ImageIndex.create(tmp_path / "index", [cbir.External("mine", 48)]) as large:
        pictures = [picture(seed % 7, (6, 4) if seed % 3 else (4, 6)) for seed in range(len(rows))]
        large.put(map(str, range(len(rows))), pictures, descriptors={"mine": rows})
        assert large.info()["details"]["mine"]["faiss"]
        with serving("--port", 0, "-i", large.path) as url:
            page = visit(f"{url}?like=5&k=8&shape=portrait")
            expect_results(page, hits := large.search(large.photo(5), k=8, shape="portrait", exact=True))
            click(page, "Large view", hits[0])
            page.get_by_role("tab", name="Why this match").click()
            expect(page.get_by_role("dialog")).to_contain_text(f"is {hits[0].distance:.3f}")


@pytest.mark.skipif(not importlib.util.find_spec("onnxruntime"), reason="the neural extra is not installed")
def test_words_alone_and_beside_an_example(visit, tmp_path):
    (tmp_path / "photos").mkdir()
    for color in ("red", "green", "blue"):
        ImageOps.expand(Image.new("RGB", (120, 120), color), 50, "white").save(tmp_path / "photos" / f"{color}.png")
    with cbir.ImageIndex.create(tmp_path / "index", ["histogram", "siglip"]) as index:
        index.add(tmp_path / "photos")
        with serving("--port", 0, "-i", index.path) as url:
            page = visit(url)
            page.get_by_role("textbox", name="Or say what").fill(words := "a green square")
            page.keyboard.press("Enter")
            expect_results(page, hits := index.search(text=words))
            assert hits[0].path.endswith("green.png")
            click(page, "More like this", hits[2])
            choose(page, "Method", "Same description (siglip)")
            expect_results(page, index.search(hits[2], "siglip", text=words))
            click(page, "Large view", hits[0])
            page.get_by_role("tab", name="Why this match").click()
            expect(page.locator(".picture.medium rect")).to_have_count(32)
