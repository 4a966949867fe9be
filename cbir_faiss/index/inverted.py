"""What FAISS's Python wrapper does not offer for an inverted index."""

from typing import Any

import faiss
import numpy as np

from cbir_faiss.index.rows import Selection


def homes(index: Any) -> np.ndarray:
    """The list of each row, for an index whose labels are row numbers."""
    found, lists = np.zeros(index.ntotal, np.int32), index.invlists
    for home in range(index.nlist):
        if size := lists.list_size(home):
            found[faiss.rev_swig_ptr(lists.get_ids(home), size)] = home
    return found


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
