"""MetricIndex with default settings beside the peers, each tuned to the recall that it reaches.

Usage: search.py [--sizes 10000,100000,1000000] [--curves FILE.csv] METHOD...
"""

import argparse
import csv
import tempfile
from pathlib import Path

import faiss
import numpy as np
from common import seconds, side_by_side
from corpus import corpus, queries
from peers import PEERS

import cbir_faiss as cbir
from cbir_faiss.index.shortlist import Effort

K = 10
TIMED_QUERIES = 400


class Judge:
    """A result is right when its true distance is within the true k-th distance."""

    def __init__(self, method: cbir.Method, rows: np.ndarray, asked: np.ndarray) -> None:
        self.metric, self.rows, self.asked = method.metric, rows, asked
        self.truth = cbir.MetricIndex.over(method.metric, rows).search(asked, 100, exact=True)[0]

    def recall(self, found: np.ndarray) -> float:
        k = found.shape[1]
        distances = [self.metric.distances(query, self.rows[ids]) for query, ids in zip(self.asked, found, strict=True)]
        return float(np.mean((distances <= self.truth[:, k - 1 : k] + 1e-6) & (found >= 0)))


def timed_runs(search, asked: np.ndarray) -> dict:
    asked = asked[:TIMED_QUERIES]
    singles = [query[None] for query in asked]
    return {"single": lambda: [search(query) for query in singles], "batch": lambda: search(asked)}


def milliseconds(searches: dict, asked: np.ndarray, rounds: int) -> dict:
    runs = {(name, mode): run for name, search in searches.items() for mode, run in timed_runs(search, asked).items()}
    return {key: 1000 * taken / TIMED_QUERIES for key, taken in side_by_side(runs, rounds).items()}


def least_effort(peer, judge: Judge, target: float) -> tuple[int, float, list[tuple[int, float]]]:
    """The smallest effort that reaches `target` (to within 6%), its recall, and the rungs on the way."""
    rungs = []
    for effort in (16 * 2**power for power in range(10)):
        rungs.append((effort, judge.recall(peer.searcher(effort)(judge.asked))))
        if rungs[-1][1] >= target:
            break
    high, recall = rungs[-1]
    low = high // 2
    for _ in range(3 if recall >= target else 0):
        middle = (low + high) // 2
        reached = judge.recall(peer.searcher(middle)(judge.asked))
        low, high, recall = (low, middle, reached) if reached >= target else (middle, high, recall)
    return high, recall, rungs


def compare(name: str, size: int, curves: list | None) -> None:
    method, rows = cbir.get_method(name), corpus(name, size)
    asked = method.metric.checked(queries(name))
    threads = faiss.omp_get_max_threads()
    judge = Judge(method, rows, asked)
    cbir.MetricIndex.over(method.metric, rows[:10_000]).build()  # loads the kernels
    built = cbir.MetricIndex(method.metric, method.dim)
    build_seconds = seconds(lambda: (built.add(rows), built.build()))
    peers = [peer(method, rows) for peer in PEERS]
    with tempfile.TemporaryDirectory() as folder:
        built.save(folder)
        index = cbir.MetricIndex.load(folder)
        index_bytes = next(Path(folder).glob("*.faiss")).stat().st_size
        recalls = {k: judge.recall(index.search(asked, k)[1]) for k in (1, K, 100)}
        settings = index.shortlist.settings
        print(f"\n{name}, {size:,} rows: {settings.factory}, {settings.efforts[K]}; recall {recalls}")
        tuned = {peer: least_effort(peer, judge, recalls[K]) for peer in peers}

        faiss.omp_set_num_threads(1)
        searches = {"MetricIndex": lambda batch: index.search(batch, K)[1]}
        searches |= {peer.name: peer.searcher(effort) for peer, (effort, _, _) in tuned.items()}
        timings = milliseconds(searches, asked, rounds=5)
        facts = {"MetricIndex": (recalls[K], build_seconds, index_bytes)}
        facts |= {peer.name: (recall, peer.build_seconds, peer.bytes) for peer, (_, recall, _) in tuned.items()}
        print("| | recall@10 | ms, single | ms, batch | build s | bytes per row |\n|---|---|---|---|---|---|")
        for label, (recall, taken, stored) in facts.items():
            single, batch = (
                f"{timings[label, mode]:.3f} ({timings[label, mode] / timings['MetricIndex', mode]:.1f}×)"
                for mode in ("single", "batch")
            )
            print(f"| {label} | {recall:.4f} | {single} | {batch} | {taken:.1f} | {stored / size:.0f} |", flush=True)

        if curves is not None:

            def point(label: str, search, recall: float) -> None:
                taken = seconds(timed_runs(search, asked)["single"]) * 1000 / TIMED_QUERIES
                curves.append([name, size, label, round(recall, 4), round(taken, 4)])

            default = settings.efforts[K]
            for scale in (0.125, 0.25, 0.5, 1, 2):
                settings.efforts[K] = Effort(max(1, int(default.breadth * scale)), max(K, int(default.length * scale)))
                point("MetricIndex", searches["MetricIndex"], judge.recall(searches["MetricIndex"](asked)))
            for peer, (_, _, rungs) in tuned.items():
                for effort, recall in rungs[-5:]:
                    point(peer.name, peer.searcher(effort), recall)
        faiss.omp_set_num_threads(threads)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="+")
    parser.add_argument("--sizes", default="1000000")
    parser.add_argument("--curves", type=Path)
    arguments = parser.parse_args()
    points = [] if arguments.curves else None
    for size in map(int, arguments.sizes.split(",")):
        for name in arguments.methods:
            compare(name, size, points)
    if points:
        with arguments.curves.open("w", newline="") as file:
            csv.writer(file).writerows([["method", "rows", "index", "recall", "ms"], *points])
