"""A FAISS index of all photos' features. Each label also holds its feature's frame, so votes check their geometry."""

import math
from collections.abc import Sequence
from typing import Any

import faiss
import numpy as np

from cbir_faiss.index.shortlist import training_rows
from cbir_faiss.kernels import kernel
from cbir_faiss.matching.features import DIM, FRAME, PER_PHOTO, Features, unpacked
from cbir_faiss.matching.geometry import support

_FRAME_BITS = (8, 8, 6, 6)
_CODE_BITS = sum(_FRAME_BITS)
_ADD_ROWS = 1024
_SAMPLES_PER_LIST, _EXACT_LISTS = 32, 1024
NEIGHBORS = 8
_PROBES = 3
_LEAST_WEIGHT = np.float32(0.03)


def trained(packed: np.ndarray, live_rows: np.ndarray) -> Any:
    """An empty index that suits these rows."""
    lists = int(np.clip(2 ** round(math.log2(max(len(live_rows), 1) * PER_PHOTO) / 2), 16, 16384))
    sample = unpacked(packed[training_rows(live_rows, max(100, _SAMPLES_PER_LIST * lists // PER_PHOTO))])[0].descriptors
    if len(sample) < 8 * lists:  # pictures with hardly any features
        sample = np.vstack([sample, np.random.default_rng(0).normal(0, DIM**-0.5, (8 * lists, DIM)).astype(np.float32)])
    means = faiss.Kmeans(DIM, lists, niter=8, min_points_per_centroid=1)
    means.train(sample)
    # Among many lists, choosing one exactly would take longer than finding and describing the feature.
    quantizer = faiss.IndexFlatL2(DIM) if lists <= _EXACT_LISTS else faiss.IndexPQFastScan(DIM, DIM, 4)
    quantizer.train(means.centroids)
    quantizer.add(means.centroids)
    index = _empty(quantizer, lists)
    index.pq.cp.min_points_per_centroid = 1
    index.train(sample)
    return index


def trained_like(other: Any) -> Any:
    """An empty index whose distances compare with the other's."""
    index = _empty(faiss.clone_index(other.quantizer), other.nlist)
    index.pq, index.is_trained = other.pq, True
    return index


def _empty(quantizer: Any, lists: int) -> Any:
    index = faiss.IndexIVFPQFastScan(quantizer, DIM, lists, DIM // 2, 4)
    index.by_residual = False  # one look-up table then serves all of a query's lists
    return index


def add(index: Any, packed: np.ndarray, start: int) -> None:
    """Add the rows from `start` on."""
    for first in range(start, len(packed), _ADD_ROWS):
        (frames, descriptors), owners = unpacked(packed[first : first + _ADD_ROWS])
        steps = np.column_stack([frames[:, :2] * 256 / FRAME, np.log2(frames[:, 2]) * 8, frames[:, 3] * 32 / np.pi])
        labels = first + owners
        for column, bits in zip(steps.T, _FRAME_BITS, strict=True):
            labels = labels << bits | column.clip(0, 2**bits - 1).astype(np.int64)
        if len(labels):
            index.add_with_ids(descriptors, labels)


def candidates(indexes: Sequence[Any], query: Features, neighbors: int = NEIGHBORS) -> tuple[np.ndarray, np.ndarray]:
    """Rows and their votes, the most first. Each of the query's features votes for so many `neighbors`."""
    if not (indexes and len(query.frames)):
        return np.empty(0, np.int64), np.empty(0, np.float32)
    parameters = faiss.SearchParametersIVF(nprobe=_PROBES)
    found = [index.search(query.descriptors, neighbors, params=parameters) for index in indexes]
    distances, labels = (np.hstack(part) for part in zip(*found, strict=True))
    distances[labels < 0] = 4
    # A feature that many photos share, as letters are, has many neighbours that are nearly as near as its first.
    crowd = np.partition(distances, neighbors - 1, axis=1)[:, neighbors - 1 : neighbors].clip(max=1.2)
    weights = (crowd - distances).clip(0) + _LEAST_WEIGHT
    asked, place = np.nonzero((labels >= 0) & (distances <= crowd))
    labels, weights = labels[asked, place], weights[asked, place]
    order = np.lexsort((-weights, labels))
    order = order[np.diff(labels[order], prepend=-1) != 0]  # each stored feature votes once
    rows, votes = _votes(labels[order], query.frames[asked[order]], weights[order])
    order = np.argsort(-votes, kind="stable")
    return rows[order], votes[order]


@kernel
def _votes(labels: np.ndarray, frames: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row among the sorted labels, the most weight that agrees on one turn, scale and shift."""
    stored = np.empty((len(labels), 4), np.float32)
    for pair in range(len(labels)):
        stored[pair, 0] = ((labels[pair] >> 20 & 255) + 0.5) * FRAME / 256
        stored[pair, 1] = ((labels[pair] >> 12 & 255) + 0.5) * FRAME / 256
        stored[pair, 2] = 2 ** (((labels[pair] >> 6 & 63) + 0.5) / 8)
        stored[pair, 3] = ((labels[pair] & 63) + 0.5) * np.pi / 32
    rows, votes, count, start = np.empty(len(labels), np.int64), np.empty(len(labels), np.float32), 0, 0
    for stop in range(1, len(labels) + 1):
        if stop == len(labels) or labels[stop] >> _CODE_BITS != labels[start] >> _CODE_BITS:
            if stop - start > 1:
                totals = support(stored[start:stop], frames[start:stop], weights[start:stop])
                rows[count], votes[count] = labels[start] >> _CODE_BITS, 0
                for pair in range(stop - start):  # a lone pair agrees with itself, which proves nothing
                    votes[count] = max(votes[count], totals[pair] - np.float32(0.7) * weights[start + pair])
                count += 1
            start = stop
    return rows[:count], votes[:count]
