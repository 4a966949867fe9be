"""The other ways to search a million rows under our metrics. One small adapter each, all re-ranked by our kernel."""

import importlib.util
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import faiss
import numba
import numpy as np
import usearch.index as usearch
from common import CACHE
from corpus import corpus, metric_of

import cbir_faiss as cbir
from cbir_faiss.kernels import read_only

K = 10
BLOCK = 50_000


class Peer:
    """Builds take minutes, so a built index is kept with its build's CPU time. Delete the cache to time them anew."""

    name: str
    is_graph = False

    def __init__(self, corpus_name: str, metric: cbir.Metric, rows: np.ndarray) -> None:
        self.metric, self.rows = metric, read_only(rows)
        self.lists = 2 ** round(np.log2(4 * np.sqrt(len(rows))))
        self.axes = {"intersection": 192, "spatial": 256, "cosine": 256}.get(metric.name, 128)
        path = CACHE / f"{type(self).__name__}-{corpus_name}-{len(rows)}.index"
        record = path.with_suffix(".json")
        if not record.exists():
            started = time.process_time()
            self.build()
            taken = time.process_time() - started
            self.save(path)
            record.write_text(json.dumps(taken))
        self.load(path)
        self.build_seconds = json.loads(record.read_text())

    @staticmethod
    def suits(metric: cbir.Metric) -> bool:
        return True

    def embed(self, rows: np.ndarray) -> np.ndarray:
        return self.metric.map_rows(rows)

    def blocks(self):
        return (self.embed(self.rows[start : start + BLOCK]) for start in range(0, len(self.rows), BLOCK))

    def save(self, path: Path) -> None:
        faiss.write_index(self.index, str(path))

    def load(self, path: Path) -> None:
        self.index = faiss.read_index(str(path))

    def searcher(self, effort: int, length: int) -> Callable[[np.ndarray], np.ndarray]:
        propose = self.proposer(effort, length)

        def search(queries: np.ndarray) -> np.ndarray:
            found = propose(queries)
            if length == K:
                return found
            best = np.empty((len(queries), K), np.int64)
            for number, candidates in enumerate(np.maximum(found, 0)):
                distances = self.metric.measure(queries[number : number + 1], self.rows, candidates)[0]
                best[number] = candidates[distances.argpartition(K)[:K]]
            return best

        return search


class FaissHnsw(Peer):
    """On square roots. Under the other metrics, USearch's graph is the quicker one."""

    name, is_graph = "FAISS HNSW32", True

    @staticmethod
    def suits(metric: cbir.Metric) -> bool:
        return metric.name == "chi-square"

    def build(self) -> None:
        self.index = faiss.IndexHNSWFlat(self.embed(self.rows[:1]).shape[1], 32)
        for block in self.blocks():
            self.index.add(block)

    def proposer(self, effort: int, length: int):
        parameters = faiss.SearchParametersHNSW(efSearch=effort)
        return lambda queries: self.index.search(self.embed(queries), length, params=parameters)[1]


class FaissFastScan(Peer):
    """It is given our embedding."""

    name = "FAISS fast-scan"

    def factory(self) -> str:
        return f"PCAR{self.axes},IVF{self.lists},PQ{self.axes // 2}x4fs"

    def build(self) -> None:
        sample = self.embed(self.rows[: 30 * self.lists])
        self.index = faiss.index_factory(sample.shape[1], self.factory())
        lists = faiss.extract_index_ivf(self.index)
        lists.cp.niter, lists.cp.min_points_per_centroid = 8, 1
        self.index.train(sample)
        for block in self.blocks():
            self.index.add(block)

    def proposer(self, effort: int, length: int):
        lists = faiss.extract_index_ivf(self.index)

        def propose(queries: np.ndarray) -> np.ndarray:
            lists.nprobe = effort
            return self.index.search(self.embed(queries), length)[1]

        return propose


class FaissRabitq(FaissFastScan):
    name = "FAISS RaBitQ"

    @staticmethod
    def suits(metric: cbir.Metric) -> bool:
        return metric.name in ("chi-square", "cosine")

    def factory(self) -> str:
        return f"PCAR{min(2 * self.axes, self.embed(self.rows[:1]).shape[1])},IVF{self.lists},RaBitQfs"


class Scann(Peer):
    """It is given our embedding, on its principal axes. It takes part only where it installs."""

    name = "ScaNN"

    @staticmethod
    def suits(metric: cbir.Metric) -> bool:
        return bool(importlib.util.find_spec("scann"))

    def build(self) -> None:
        import scann

        self.pca = faiss.PCAMatrix((sample := next(self.blocks())).shape[1], self.axes, 0, True)
        self.pca.train(sample)
        builder = scann.scann_ops_pybind.builder(np.vstack([*map(self.pca.apply, self.blocks())]), K, "squared_l2")
        tree = builder.tree(self.lists, 100, 30 * self.lists, 1, 8, quantize_centroids=True)
        self.index = tree.score_ah(2).set_n_training_threads(2).build()

    def save(self, path: Path) -> None:
        path.mkdir(exist_ok=True)
        self.index.serialize(str(path))
        faiss.write_VectorTransform(self.pca, str(path / "pca"))

    def load(self, path: Path) -> None:
        import scann

        self.index, self.pca = (
            scann.scann_ops_pybind.load_searcher(str(path)),
            faiss.read_VectorTransform(str(path / "pca")),
        )

    def proposer(self, effort: int, length: int):
        def propose(queries: np.ndarray) -> np.ndarray:
            projected = self.pca.apply(self.embed(queries))
            if len(queries) == 1:
                return self.index.search(projected[0], length, length, effort)[0][None].astype(np.int64)
            return self.index.search_batched(projected, length, length, effort)[0].astype(np.int64)

        return propose


class USearchHnsw(Peer):
    """With the true metric compiled in."""

    name, is_graph = "USearch", True

    @staticmethod
    def suits(metric: cbir.Metric) -> bool:
        return metric.name in ("intersection", "spatial")

    def embed(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def empty(self) -> usearch.Index:
        self.function = _compiled(self.metric.name, dim := self.rows.shape[1])
        metric = usearch.CompiledMetric(
            self.function.address, usearch.MetricKind.Unknown, usearch.MetricSignature.ArrayArray
        )
        return usearch.Index(ndim=dim, metric=metric, dtype="f32")

    def build(self) -> None:
        self.index = self.empty()
        for block in self.blocks():
            self.index.add(len(self.index) + np.arange(len(block)), np.array(block))

    def save(self, path: Path) -> None:
        self.index.save(path)

    def load(self, path: Path) -> None:
        self.index = self.empty()
        metric = self.index.metric
        self.index.load(path)
        self.index.metric = metric  # loading resets it

    def proposer(self, effort: int, length: int):
        def propose(queries: np.ndarray) -> np.ndarray:
            self.index.expansion_search = effort
            found = self.index.search(self.embed(queries), length, threads=faiss.omp_get_max_threads())
            return found.keys.reshape(len(queries), -1).astype(np.int64)

        return propose


class USearchBytes(USearchHnsw):
    """On rows of unit length, rounded to bytes. Those of `color-texture` have that length too."""

    name = "USearch"

    @staticmethod
    def suits(metric: cbir.Metric) -> bool:
        return metric.name in ("euclidean", "cosine")

    def empty(self) -> usearch.Index:
        return usearch.Index(ndim=self.rows.shape[1], metric="cos", dtype="i8")


def _compiled(metric: str, dim: int):
    f32, half = np.float32, dim // 2
    pointer = numba.types.CPointer(numba.float32)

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

    function = {"intersection": intersection, "spatial": spatial}[metric]
    return numba.cfunc(numba.float32(pointer, pointer), fastmath=True, error_model="numpy")(function)


PEERS = (FaissHnsw, FaissFastScan, FaissRabitq, Scann, USearchHnsw, USearchBytes)


def peers_for(name: str, rows: np.ndarray, with_graphs: bool = True):
    metric = metric_of(name)
    return (peer(name, metric, rows) for peer in PEERS if peer.suits(metric) and (with_graphs or not peer.is_graph))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        for peer in peers_for(name, corpus(name)):
            print(name, peer.name, f"{peer.build_seconds:.0f} s", flush=True)
