"""What FAISS's Python wrapper does not offer for an inverted index."""

from typing import Any

import faiss
import numpy as np

from cbir_faiss.index.rows import Selection
from cbir_faiss.kernels import brief_kernel
from cbir_faiss.metrics.prefetch import CACHE_LINE, prefetch

_ANNOUNCED_BYTES, _ANNOUNCED_IDS = 1024, 40


def homes(index: Any) -> np.ndarray:
    """The list of each row, for an index whose labels are row numbers."""
    found, lists = np.zeros(index.ntotal, np.int32), index.invlists
    for home in range(index.nlist):
        if size := lists.list_size(home):
            found[faiss.rev_swig_ptr(lists.get_ids(home), size)] = home
    return found


def addresses(index: Any) -> np.ndarray:
    """(lists, 3): where each list's codes begin, and where its ids begin and end."""
    lists, found = index.invlists, np.zeros((index.nlist, 3), np.int64)
    for home in range(index.nlist):
        if size := lists.list_size(home):
            ids = int(lists.get_ids(home))
            found[home] = int(lists.get_codes(home)), ids, ids + 8 * size
    return found


@brief_kernel
def announce(addresses: np.ndarray, lists: np.ndarray) -> None:
    """Ask memory for what FAISS would wait for: each list's first codes, and the ids of the likeliest lists."""
    for place in range(len(lists)):
        codes, ids, end = addresses[lists[place]]
        for address in range(codes, codes + _ANNOUNCED_BYTES, CACHE_LINE):
            prefetch(address)
        for address in range(ids, min(end, ids + 4 * _ANNOUNCED_BYTES) if place < _ANNOUNCED_IDS else ids, CACHE_LINE):
            prefetch(address)


def scan(
    index: Any,
    queries: np.ndarray,
    lists: np.ndarray,
    list_scores: np.ndarray,
    length: int,
    among: Selection | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The best rows of these lists, and their scores."""
    queries = np.ascontiguousarray(queries, np.float32)
    scores = np.empty((len(queries), length), np.float32)
    rows = np.empty(scores.shape, np.int64)
    parameters = faiss.SearchParametersIVF()
    parameters.nprobe = lists.shape[1]
    pointer = faiss.swig_ptr
    if among is not None:
        selector = faiss.IDSelectorBitmap(len(among.bitmap), pointer(among.bitmap))  # the parameters do not own it
        parameters.sel = selector
    # FAISS's Python wrapper takes no per-call parameters here, and searches must not share any.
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
