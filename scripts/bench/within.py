"""The exact work of a threshold of 0.25 among a million rows, with bounds and by a scan.

Usage: within.py METHOD...
"""

import sys

from common import side_by_side
from corpus import corpus, metric_of, queries

import cbir_faiss as cbir

QUERIES, SHARE = 30, 0.25


def compare(name: str) -> None:
    index, asked = cbir.MetricIndex.over(metric_of(name), corpus(name)), queries(name)[:QUERIES]
    runs = {
        "bounds": lambda: [index.within_share(query, SHARE, []) for query in asked],
        "scan": lambda: [index.distances(query).max() for query in asked],
    }
    print(name, {label: f"{1000 * taken / QUERIES:.0f} ms" for label, taken in side_by_side(runs, 3).items()})


if __name__ == "__main__":
    for name in sys.argv[1:]:
        compare(name)
