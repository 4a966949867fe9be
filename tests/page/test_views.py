"""The page's logic, through Streamlit's AppTest. test_browser.py covers what needs a browser."""

import shutil
import sys

import pytest
import streamlit as st
from cbir_faiss.page import controls
from support.page import page_for
from support.pictures import write_photos

import cbir_faiss as cbir


@pytest.fixture(autouse=True)
def own_main_module(monkeypatch):
    """AppTest leaves its script as `__main__`, which processes that other tests spawn would then run."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])


def shown(page, grid="results"):
    assert not page.exception and not page.error
    return page.session_state["grids"][grid]


def button(page, label):
    return next(one for one in page.button if one.label == label)


def test_a_slow_choice_counts_although_the_next_click_stops_it(photos, monkeypatch):
    page, ends = page_for(photos.path, like=1).run(), [st.stop, lambda: 0.37]
    monkeypatch.setattr(controls, "starting_threshold", lambda visit: ends.pop(0)())
    page.segmented_control(key="mode").set_value("Threshold").run()
    assert "threshold" not in page.query_params
    assert page.run().query_params["threshold"] in ("0.37", ["0.37"])


def test_every_control_changes_the_results_at_once(photos, album):
    write_photos(album / "more", range(20, 50))
    photos.refresh()
    query, page = photos.photo(1), page_for(photos.path, like=1).run()

    def expect(*arguments, **options):
        assert shown(page) == [hit.id for hit in photos.search(query, *arguments, **options)]

    expect(k=24)
    assert any(caption.value.startswith("24 results in ") for caption in page.caption)
    page.slider("k").set_value(5).run()
    page.selectbox("first").select("sch").run()
    expect("sch", k=5)
    page.multiselect("others").select("remsf").run()
    page.slider("weight_sch").set_value(0.2).run()
    weights = {"sch": 0.2, "remsf": 1}
    expect(weights, k=5)
    page.toggle("exact").set_value(True).run()
    page.toggle("expand").set_value(True).run()
    expect(weights, k=5, expand=True)
    page.selectbox("under").set_value(str(album / "more")).run()
    expect(weights, k=5, expand=True, under=album / "more")
    page.button_group("mode").set_value("Threshold").run()
    page.slider("threshold").set_value(0.8).run()
    page.radio("combine").set_value("or").run()
    expect(weights, threshold=0.8, combine="or", under=album / "more")
    assert shown(page_for(photos.path, **dict(page.query_params)).run()) == shown(page)


def test_the_gallery_shows_the_chosen_folder(photos, album):
    page = page_for(photos.path, page=2).run()
    page.selectbox("under").set_value(str(album / "trip")).run()
    assert shown(page, "gallery") == [photos.photo(path).id for path in sorted((album / "trip").iterdir())]


def test_a_threshold_counts_all_matches_and_shows_the_first(photos, album):
    write_photos(album / "more", range(20, 280))
    photos.refresh()
    page, hits = page_for(photos.path, like=1, threshold=1).run(), photos.search(photos.photo(1), threshold=1)
    assert len(hits) > 240 and shown(page) == [hit.id for hit in hits[:240]]
    assert any(caption.value.startswith(f"{len(hits)} results in ") for caption in page.caption)


def test_the_gallery_is_paged_and_follows_the_index(photos, album):
    page = page_for(photos.path).run()
    assert len(shown(page, "gallery")) == 10
    write_photos(album / "z", range(20, 85))
    photos.refresh()
    assert len(shown(page.run(), "gallery")) == 60
    assert shown(button(page, "Next").click().run(), "gallery") == [photo.id for photo in photos.photos(60)]


@pytest.mark.parametrize(
    "url",
    [
        {"like": "../../etc/passwd", "page": "-4"},
        {"like": 10**30, "k": "many", "page": 10**30},
        {"like": 1, "method": "sift", "weight": "nan", "threshold": "inf", "under": "/etc", "index": "/tmp"},
        {"like": 1, "view": "compare", "compare": "nothing", "crop": [1, 2]},
        {"upload": True, "unlike": 2},
    ],
)
def test_nonsense_in_the_url_is_named_and_can_be_left_out(photos, url):
    page = page_for(photos.path, **url).run()
    assert page.warning and not page.session_state["grids"]
    next(one for one in page.button if one.label.startswith("Go on without")).click().run()
    assert not page.warning and page.session_state["grids"]
    assert not page.exception and not page.error and all(page.session_state["grids"].values())


def test_with_no_index_it_offers_to_make_one(album):
    page = page_for("default").run()
    page.text_input[0].set_value(str(album / "typo"))
    assert "does not exist" in button(page, "Index this folder").click().run().error[0].value
    page.text_input[0].set_value(str(album))
    assert len(shown(button(page, "Index this folder").click().run(), "gallery")) == 10


def test_the_demo_and_switching_indexes():
    page = page_for("default").run()
    assert len(shown(button(page, "Open the demo").click().run(), "gallery")) == 60
    assert page.selectbox("index").options == ["default", "demo-gallery"]
    assert button(page.selectbox("index").select("default").run(), "Index this folder")


def test_a_shared_page_hides_indexing_and_other_indexes(photos, album):
    cbir.ImageIndex.create("private", "sch").add(album / "trip")
    for url in ({"index": "private"}, {"view": "folders"}):
        assert (page := page_for(photos.path, shared=True, **url).run()).warning and not page.session_state["grids"]
    assert len(shown(button(page, "Go on without it").click().run(), "gallery")) == 10
    assert "Folders" not in [one.label for one in page.button] and "Index" not in [one.label for one in page.selectbox]


def test_palettes_and_copies(photos, album):
    shutil.copy(album / "0001.png", album / "twin.png")
    photos.refresh(methods=["palette"])
    page = page_for(photos.path, like=3).run()
    assert shown(button(page, "Its palette").click().run())[0] == 3
    assert sum(int(wish.split(":")[1]) for wish in page.query_params["color"]) == 100
    page = button(page_for(photos.path).run(), "Colours").click().run()
    page.color_picker("color_0").set_value("#ff0000").run()
    page.slider("share_0").set_value(90).run()
    assert page.query_params["color"] == ["#ff0000:90", "#008080:10"]
    assert shown(page) == [hit.id for hit in photos.search(colors={"red": 90, "teal": 10}, k=24)]
    assert set(shown(button(page, "Copies").click().run(), "group_0")) == {
        photos.photo(album / name).id for name in ("0001.png", "twin.png")
    }


def test_a_threshold_can_start_where_all_photos_are_the_same(tmp_path):
    (first,) = write_photos(tmp_path / "same", [1])
    shutil.copy(first, first.with_name("twin.png"))
    cbir.ImageIndex.update("default", first.parent, initial="remsf")
    page = page_for("default", like=1).run()
    assert shown(page.button_group("mode").set_value("Threshold").run()) == [2]


def test_an_index_that_is_dropped_gives_way_to_the_welcome(photos):
    page = page_for(photos.path).run()
    cbir.ImageIndex.drop(photos.path)
    assert button(page.run(), "Index this folder") and not page.error
