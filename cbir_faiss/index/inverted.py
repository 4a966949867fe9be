"""What FAISS's Python wrapper does not offer for an inverted index."""

import functools
from typing import Any

import faiss
import numpy as np

from cbir_faiss.index.rows import Selection
from cbir_faiss.kernels import kernel
from cbir_faiss.metrics.prefetch import prefetch, prefetch_bytes

_ANNOUNCED_CODES, _ANNOUNCED_IDS, _LISTS_WITH_IDS = 1024, 2048, 32
_VECTOR_BYTES = 24
"""The usual size of a C++ vector. Its addresses are never read, so another size would only waste a hint."""


def homes(index: Any) -> np.ndarray:
    """(rows, 2): the first and the last list that hold each row, for an index whose labels are row numbers."""
    lists = index.invlists
    sizes = [lists.list_size(home) for home in range(index.nlist)]
    held = (faiss.rev_swig_ptr(lists.get_ids(home), size) for home, size in enumerate(sizes) if size)
    rows = np.concatenate([np.empty(0, np.int64), *held])
    numbers = np.repeat(np.arange(index.nlist, dtype=np.int32), sizes)
    found = np.zeros((rows.max(initial=-1) + 1, 2), np.int32)
    found[rows[::-1], 0], found[rows, 1] = numbers[::-1], numbers
    return found


def addresses(index: Any) -> np.ndarray:
    """(lists, 4): where each list's codes and its ids begin, its size, and where FAISS keeps that size."""
    lists, found = faiss.downcast_InvertedLists(index.invlists), np.zeros((index.nlist, 4), np.int64)
    for home in range(index.nlist):
        if size := lists.list_size(home):
            found[home, :3] = int(lists.get_codes(home)), int(lists.get_ids(home)), size
    found[:, 3] = int(lists.ids.data().this) + _VECTOR_BYTES * np.arange(index.nlist)
    return found


@kernel
def announce(addresses: np.ndarray, lists: np.ndarray) -> None:
    """Ask memory for what FAISS would wait for: each list's size and first codes, and the likeliest lists' ids."""
    if not len(addresses):
        return
    for home in lists:
        prefetch(addresses[home, 3])
    for place in range(len(lists)):
        home = lists[place]
        prefetch_bytes(addresses[home, 0], _ANNOUNCED_CODES * (addresses[home, 2] > 0))
        prefetch_bytes(addresses[home, 1], min(8 * addresses[home, 2], _ANNOUNCED_IDS) * (place < _LISTS_WITH_IDS))


@functools.lru_cache(1024)
def _probing(lists: int) -> Any:
    return faiss.SearchParametersIVF(nprobe=lists)


def scan(
    index: Any,
    queries: np.ndarray,
    lists: np.ndarray,
    list_scores: np.ndarray,
    length: int,
    among: Selection | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The best rows of these lists, and their scores. FAISS refuses arrays that are not contiguous."""
    scores = np.empty((len(queries), length), np.float32)
    rows, pointer = np.empty(scores.shape, np.int64), faiss.swig_ptr
    if among is None:
        parameters = _probing(lists.shape[1])
    else:
        selector = faiss.IDSelectorBitmap(len(among.bitmap), pointer(among.bitmap))  # the parameters do not own it
        parameters = faiss.SearchParametersIVF(nprobe=lists.shape[1], sel=selector)
    # FAISS's Python wrapper takes no per-call parameters here.
    index.search_preassigned_c(
        len(queries),
        pointer(queries),
        length,
        pointer(lists),
        pointer(list_scores),
        pointer(scores),
        pointer(rows),
        False,
        parameters,
    )
    return rows, scores
