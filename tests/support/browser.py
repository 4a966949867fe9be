"""Headless Chromium, and what tests do in it."""

import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True}


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def visit(browser):
    """Opens pages as separate visitors. None may raise a dialog or ask another host for anything."""
    pages, surprises = [], []

    def open_page(address, **device):
        page = browser.new_page(**{"viewport": {"width": 1300, "height": 900}} | device)
        page.set_default_timeout(60_000)
        page.on("dialog", surprises.append)
        page.on(
            "request",
            lambda sent: urlsplit(sent.url).hostname in (None, "127.0.0.1", "localhost") or surprises.append(sent),
        )
        page.goto(address)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        surprises += page.get_by_test_id("stException").all_inner_texts()
        page.close()
    assert not surprises


def expect_results(page, hits, grid="results"):
    names = [Path(hit.path).name.replace("\udcff", "\\xff") for hit in hits]
    expect(page.locator(f".st-key-{grid} .name")).to_have_text(names)


def tile_button(page, action, photo):
    return page.get_by_role("button", name=f"{action}: {Path(photo.path).name}").first


def click(page, action, photo):
    tile_button(page, action, photo).click()


def press(page, name):
    page.get_by_role("button", name=name).last.click()


def choose(page, box, option):
    page.get_by_role("combobox", name=box).first.click()
    page.get_by_role("option", name=option).click()


def upload(page, data, name="q.png"):
    page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "image/png", "buffer": data})
