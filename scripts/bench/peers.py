"""The other ways to search a million rows under our metrics. One small adapter each."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import faiss
import numba
import numpy as np
import usearch.index as usearch
from common import CACHE, seconds
from corpus import corpus

import cbir_faiss as cbir


class Peer:
    """Builds take minutes, so a built index is kept with its build time. Delete the cache to time them anew."""

    name: str

    def __init__(self, method: cbir.Method, rows: np.ndarray) -> None:
        self.metric, self.rows = method.metric, rows
        path = CACHE / f"{type(self).__name__}-{method.name}-{method.revision}-{len(rows)}.index"
        record = path.with_suffix(".json")
        if record.exists():
            self.load(path)
        else:
            taken = seconds(self.build)
            self.save(path)
            record.write_text(json.dumps(taken))
        self.build_seconds = json.loads(record.read_text())
        self.bytes = path.stat().st_size


class FaissHnsw(Peer):
    """HNSW32 on square roots (with the spread's phase for the spatial metric), re-ranked by our kernel."""

    name = "FAISS HNSW32, re-ranked"

    def embed(self, rows: np.ndarray) -> np.ndarray:
        if self.metric.name == "euclidean":
            return np.ascontiguousarray(rows)
        if self.metric.name != "spatial":
            return np.sqrt(rows)
        shares, spreads = np.hsplit(rows, 2)
        root, angle = np.sqrt(shares), 1.5 * np.log(np.maximum(spreads, 1e-3))
        return np.hstack([0.6 * root, 0.8 * root * np.cos(angle), 0.8 * root * np.sin(angle)])

    def build(self) -> None:
        self.index = faiss.IndexHNSWFlat(self.embed(self.rows[:1]).shape[1], 32)
        self.index.add(self.embed(self.rows))

    def save(self, path: Path) -> None:
        faiss.write_index(self.index, str(path))

    def load(self, path: Path) -> None:
        self.index = faiss.read_index(str(path))

    def searcher(self, effort: int) -> Callable[[np.ndarray], np.ndarray]:
        parameters = faiss.SearchParametersHNSW(efSearch=effort)
        # Where the embedding is close to the metric, re-ranking all that the graph visits is wasted.
        shortlist = {"euclidean": 10, "chi-square": max(10, effort // 2)}.get(self.metric.name, effort)
        rows = self.rows.view(np.ndarray)

        def search(queries: np.ndarray) -> np.ndarray:
            _, found = self.index.search(self.embed(queries), shortlist, params=parameters)
            best = np.empty((len(queries), 10), np.int64)
            for number, candidates in enumerate(np.maximum(found, 0)):
                best[number] = candidates[
                    self.metric.measure(queries[number : number + 1], rows, candidates)[0].argsort()[:10]
                ]
            return best

        return search


class USearchHnsw(Peer):
    name = "USearch HNSW, true metric"

    def empty(self) -> usearch.Index:
        dim = self.rows.shape[1]
        if self.metric.name == "euclidean":
            return usearch.Index(ndim=dim, metric="l2sq", dtype="f32")
        self.function = _compiled(self.metric.name, dim)
        metric = usearch.CompiledMetric(
            self.function.address, usearch.MetricKind.Unknown, usearch.MetricSignature.ArrayArray
        )
        return usearch.Index(ndim=dim, metric=metric, dtype="f32")

    def build(self) -> None:
        self.index = self.empty()
        self.index.add(np.arange(len(self.rows)), np.array(self.rows))

    def save(self, path: Path) -> None:
        self.index.save(path)

    def load(self, path: Path) -> None:
        self.index = self.empty()
        metric = self.index.metric
        self.index.load(path)
        self.index.metric = metric  # loading resets it

    def searcher(self, effort: int) -> Callable[[np.ndarray], np.ndarray]:
        def search(queries: np.ndarray) -> np.ndarray:
            self.index.expansion_search = effort
            return self.index.search(queries, 10, threads=1).keys.reshape(len(queries), 10).astype(np.int64)

        return search


def _compiled(metric: str, dim: int):
    f32, half = np.float32, dim // 2
    pointer = numba.types.CPointer(numba.float32)

    def chi_square(a, b):
        total = f32(0)
        for i in range(dim):
            total += (a[i] - b[i]) * (a[i] - b[i]) / max(a[i] + b[i], f32(1e-30))
        return total

    def intersection(a, b):
        total = f32(0)
        for i in range(dim):
            total += min(a[i], b[i])
        return f32(1) - total

    def spatial(a, b):
        total = f32(0)
        for i in range(half):
            s, t = max(a[half + i], f32(1e-30)), max(b[half + i], f32(1e-30))
            total += min(a[i], b[i]) * min(s, t) / max(s, t)
        return f32(1) / (f32(0.1) + total)

    function = {"chi-square": chi_square, "intersection": intersection, "spatial": spatial}[metric]
    return numba.cfunc(numba.float32(pointer, pointer), fastmath=True, error_model="numpy")(function)


PEERS = (FaissHnsw, USearchHnsw)

if __name__ == "__main__":
    for peer in PEERS:
        for name in sys.argv[1:]:
            print(peer.name, name, peer(cbir.get_method(name), corpus(name)).build_seconds, flush=True)
