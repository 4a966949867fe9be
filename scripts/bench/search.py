"""MetricIndex with default settings beside the peers, each tuned to its quickest way to a recall of 0.99.

Usage: search.py [--sizes 10000,1000000] [--no-graphs] METHOD...
"""

import argparse
import math
import tempfile
import time
from pathlib import Path

import faiss
import numpy as np
from common import side_by_side
from corpus import corpus, metric_of, queries
from peers import K, Peer, peers_for

import cbir_faiss as cbir

TARGET = 0.99
TIMED_QUERIES, SHUFFLED = 400, 200
ROUNDS = 21
"""A round among 10,000 rows takes a tenth of a second, which one hiccup of the machine can double."""
LONGEST = 4096


class Judge:
    """A result is right when its true distance is within the true k-th distance."""

    def __init__(self, metric: cbir.Metric, rows: np.ndarray, asked: np.ndarray) -> None:
        self.metric, self.rows, self.asked = metric, rows, asked
        self.truth, self.nearest = cbir.MetricIndex.over(metric, rows).search(asked, 100, exact=True)

    def recall(self, found: np.ndarray) -> float:
        k = found.shape[1]
        distances = [self.metric.distances(query, self.rows[ids]) for query, ids in zip(self.asked, found, strict=True)]
        return float(np.mean((distances <= self.truth[:, k - 1 : k] + 1e-6) & (found >= 0)))

    def needed_length(self, candidates: np.ndarray) -> int | None:
        """How many of each query's candidates must be re-ranked to reach the target."""
        is_found = candidates[:, :, None] == self.nearest[:, None, :K]
        places = is_found.argmax(axis=1)[is_found.any(axis=1)]
        enough = np.flatnonzero(np.bincount(places).cumsum() >= TARGET * K * len(candidates))
        return max(K, int(enough[0]) + 1) if len(enough) else None


def settings_at_target(peer: Peer, judge: Judge) -> list[tuple[int, int]]:
    """The least effort that reaches the target, to within 6%, and some greater ones, each with its list's length."""

    def length_at(effort: int) -> int | None:
        longest = effort if peer.is_graph else min(LONGEST, len(peer.rows) // 8)
        return judge.needed_length(peer.proposer(effort, longest)(judge.asked))

    high = next((effort for effort in 2 ** np.arange(4, 13) if length_at(int(effort))), None)
    if high is None:
        return []
    low, high = int(high) // 2, int(high)
    for _ in range(4):
        low, high = (low, middle) if length_at(middle := (low + high) // 2) else (middle, high)
    efforts = [math.ceil(high * factor) for factor in (1, 1.15, 1.4, 1.8)[: 2 if peer.is_graph else None]]
    return [(effort, length) for effort in efforts if (length := length_at(effort))]


def singly(search, asked: np.ndarray):
    return lambda: [search(asked[number : number + 1]) for number in range(TIMED_QUERIES)]


def compare(name: str, size: int, with_graphs: bool) -> None:
    metric, rows = metric_of(name), corpus(name, size)
    asked, threads = metric.checked(queries(name)), faiss.omp_get_max_threads()
    judge = Judge(metric, rows, asked)
    cbir.MetricIndex.over(metric, rows[:10_000]).build()  # loads the kernels
    built, started = cbir.MetricIndex.over(metric, rows), time.process_time()
    built.build()
    builds = {"MetricIndex": time.process_time() - started}
    with tempfile.TemporaryDirectory() as folder:
        built.save(folder)
        index, stored = cbir.MetricIndex.load(folder), next(Path(folder).glob("*.faiss")).stat().st_size
        recalls = ", ".join(f"{judge.recall(index.search(asked, k)[1]):.3f}" for k in (1, K, 100))
        print(f"\n{name}, {size:,} rows: {stored / size:.0f} bytes a row; recall at 1, 10, 100: {recalls}")
        shuffled = Judge(metric, rows, metric.checked(np.random.default_rng(0).permutation(asked[:SHUFFLED], axis=1)))
        print(f"Recall at 10 with the queries' values shuffled: {shuffled.recall(index.search(shuffled.asked)[1]):.3f}")
        searches = {"MetricIndex": lambda batch: index.search(batch, K)[1]}
        for peer in peers_for(name, rows, with_graphs):
            choices = {setting: peer.searcher(*setting) for setting in settings_at_target(peer, judge)}
            if not choices:
                print(f"{peer.name} does not reach the target.")
                continue
            faiss.omp_set_num_threads(1)
            timings = side_by_side({setting: singly(search, asked) for setting, search in choices.items()}, 3)
            faiss.omp_set_num_threads(threads)
            label = f"{peer.name} {(best := min(timings, key=timings.get))}"
            searches[label], builds[label] = choices[best], peer.build_seconds
        reached = {label: judge.recall(search(asked)) for label, search in searches.items()}
        faiss.omp_set_num_threads(1)
        single = side_by_side({label: singly(search, asked) for label, search in searches.items()}, ROUNDS)
        batch = side_by_side(
            {label: lambda s=search: s(asked[:TIMED_QUERIES]) for label, search in searches.items()}, 1
        )
        faiss.omp_set_num_threads(threads)
    print("| | recall@10 | ms, single | ms, batch | CPU seconds to build |\n|---|---|---|---|---|")
    for label in searches:
        cells = (
            f"{1000 * one[label] / TIMED_QUERIES:.3f} ({one[label] / one['MetricIndex']:.2f}×)"
            for one in (single, batch)
        )
        print(f"| {label} | {reached[label]:.4f} | {' | '.join(cells)} | {builds[label]:.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="+")
    parser.add_argument("--sizes", default="1000000")
    parser.add_argument("--no-graphs", action="store_true", help="they take up to half an hour each to build")
    arguments = parser.parse_args()
    for size in map(int, arguments.sizes.split(",")):
        for name in arguments.methods:
            compare(name, size, not arguments.no_graphs)
