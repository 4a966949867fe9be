"""A visitor's search. It lives in the URL, so that it can be bookmarked, and so that Back leads to the one before."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from cbir_faiss import CbirError, Photo

MAX_RESULTS = 240
UPLOAD = "upload"
"""In place of a photo's reference."""
SHAPES = ("landscape", "portrait", "square")
_TRAIL = 8
"""The browser's address may lag behind by so many changes."""


@dataclasses.dataclass(frozen=True)
class Search:
    """Each field is a URL parameter of the same name."""

    index: str = ""
    view: str = ""
    page: int = 1
    like: tuple[str, ...] = ()
    unlike: tuple[str, ...] = ()
    upload: str = ""
    crop: tuple[int, ...] = ()
    """Of the first example."""
    text: str = ""
    color: tuple[str, ...] = ()
    method: tuple[str, ...] = ()
    weight: tuple[float, ...] = ()
    compare: tuple[str, ...] = ()
    k: int = 24
    threshold: float = 0.0
    combine: str = "and"
    exact: bool = False
    expand: bool = False
    similar: bool = False
    under: str = ""
    taken: str = ""
    camera: str = ""
    shape: str = ""

    @property
    def has_query(self) -> bool:
        return bool(self.like or self.upload or self.text or self.color)


NO_QUERY: dict[str, Any] = {"like": (), "unlike": (), "upload": "", "crop": (), "text": "", "color": (), "page": 1}
_SWITCHES = {"true": True, "1": True, "false": False, "0": False}
_PARSERS: dict[str, Callable[[str], Any]] = {"crop": int, "weight": float}
_IS_SOUND: dict[str, Callable[[Any], bool]] = {
    "view": lambda view: view in ("", "compare", "copies", "folders"),
    "page": lambda page: page > 0,
    "crop": lambda crop: len(crop) == 4,
    "weight": lambda weights: all(0.05 <= weight <= 1 for weight in weights),
    "k": lambda k: 1 <= k <= MAX_RESULTS,
    "threshold": lambda share: share == 0 or 0.01 <= share <= 1,
    "combine": lambda word: word in ("and", "or"),
    "shape": lambda shape: shape in ("", *SHAPES),
}


def _address() -> dict[str, list[str]]:
    """The URL's parameters. A quick second click is sent with the URL from before the first, which must not count."""
    sent = {name: st.query_params.get_all(name) for name in st.query_params}
    trail, run = st.session_state.setdefault("trail", [sent]), get_script_run_ctx()
    if sent != trail[-1]:
        if sent in trail and not (run and run.is_history_navigation):
            st.query_params.from_dict(trail[-1])
        else:
            trail[:] = [sent]
    return dict(trail[-1])


def parsed() -> tuple[Search, list[str]]:
    """Also the parameters whose values make no sense."""
    values, unsound, address = dict[str, Any](), list[str](), _address()
    for name, default in vars(Search()).items():
        if given := address.get(name):
            with contextlib.suppress(ValueError, KeyError):
                if _IS_SOUND.get(name, lambda _: True)(value := _value(name, default, given)):
                    values[name] = value
            unsound += [name] * (name not in values)
    return Search(**values), unsound


def _value(name: str, default: object, given: list[str]) -> Any:
    if isinstance(default, tuple):
        return tuple(map(_PARSERS.get(name, str), given))
    return _SWITCHES[given[-1].lower()] if isinstance(default, bool) else type(default)(given[-1])  # type: ignore[call-arg]


def read() -> Search:
    return parsed()[0]


def change(**changes: Any) -> None:
    """One call is one step of the browser's history. It names the index, as servers differ in their main one."""
    search = dataclasses.replace(read(), **{"index": st.session_state.get("shown_index", "")} | changes)
    defaults = Search()
    address = {
        name: [str(item) for item in value] if isinstance(value, tuple | list) else [str(value)]
        for name, value in vars(search).items()
        if value != getattr(defaults, name)
    }
    st.session_state["trail"] = [*st.session_state["trail"][-_TRAIL:], address]
    st.query_params.from_dict(address)


def go_to_index(label: str, view: str = "") -> None:
    change(**vars(Search(index=label, view=view)))


def new_query(**fields: Any) -> None:
    """The way of searching and the filters stay."""
    change(**NO_QUERY | {"view": "compare" if read().view == "compare" else ""} | fields)


def reference(photo: Photo) -> str:
    """With a mark of its content, since the id alone means another photo in an index that was made anew."""
    return f"{photo.id}.{photo.hash.hex()[:8]}"


def act(action: str, photo: str, method: str | None = None) -> None:
    """Do what a photo's button asks."""
    search, image_id = read(), photo.partition(".")[0]
    likes, unlikes = (
        tuple(one for one in given if one.partition(".")[0] != image_id) for given in (search.like, search.unlike)
    )
    upload = "" if photo == UPLOAD else search.upload
    keeps_first = bool(upload) if search.upload else likes[:1] == search.like[:1]
    rest = {"like": likes, "unlike": unlikes, "upload": upload, "crop": search.crop if keeps_first else ()}
    if action == "open":
        open_dialog("photo", photo, method)
    elif action == "search":
        new_query(like=(photo,))
    elif action == "like":
        change(**rest | {"like": (*likes, photo), "color": ()})
    elif action == "unlike":
        change(**rest | {"unlike": (*unlikes, photo)})
    elif action == "remove":
        change(**rest if likes or upload or search.text else NO_QUERY)


def open_dialog(*what: Any) -> None:
    """It stays open through reruns, until it is closed or the URL changes."""
    st.session_state["dialog"] = read(), what


def close_dialog() -> None:
    st.session_state.pop("dialog", None)


def dialog() -> tuple[Any, ...]:
    search, what = st.session_state.get("dialog", (None, ()))
    if search != read():
        close_dialog()
        return ()
    return what


@contextlib.contextmanager
def errors_kept() -> Iterator[None]:
    """For callbacks, which run before the page. It shows the error next."""
    try:
        yield
    except CbirError as error:
        st.session_state["error"] = str(error)


def bound(key: str, value: Any, on_change: Callable[[Any], None] | None = None) -> dict[str, Any]:
    """Keywords for a widget that shows `value`, and by default writes to the URL parameter `key`."""
    if key not in st.session_state or st.session_state[key] != value:  # setting it would undo typing in progress
        st.session_state[key] = value
    write = on_change or (lambda new: change(**{key: new}))

    def changed() -> None:
        if key in st.session_state:  # a second click can arrive when its widget is gone
            st.session_state.setdefault("choices", {})[key] = functools.partial(write, st.session_state[key])
            finish_choices()

    return {"key": key, "on_change": changed}


def finish_choices() -> None:
    """Act on what was chosen in bound widgets. The next click stops a slow callback, so each is kept until it ends."""
    choices = st.session_state.get("choices", {})
    for key, choice in list(choices.items()):
        try:
            choice()
        except Exception:  # Streamlit's signal to stop is none, and a fault must not recur at every run
            choices.pop(key, None)
            raise
        choices.pop(key, None)


def current_page(search: Search, count: int, per_page: int) -> tuple[int, int]:
    """The page to show of `count` items, and how many there are."""
    pages = max(1, math.ceil(count / per_page))
    return min(search.page, pages), pages
