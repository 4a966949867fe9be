"""Recall@10 with default settings after a collection drifts, and for queries unlike its rows.

Usage: recall.py [--factory STRING] [METHOD...]
"""

import argparse
import functools

import numpy as np
from common import CACHE, photos

import cbir_faiss as cbir
from cbir_faiss.images import read_picture

METHODS = ["color-texture", "palette", "histogram", "correlogram", "remsf", "sch", "geostat"]


@functools.cache
def described(name: str, folder: str, mode: str = "RGB") -> np.ndarray:
    method = cbir.get_method(name)
    path = CACHE / f"{folder}-{mode}-{name}-{method.revision}.npy"
    if not path.exists():
        pictures = (read_picture(photo, longest=192).image.convert(mode).convert("RGB") for photo in photos(folder))
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, np.vstack([method.describe_batch([cbir.ImageContext(picture)]) for picture in pictures]))
    return np.load(path)


def recall(index: cbir.MetricIndex, queries: np.ndarray, ids: np.ndarray | None = None) -> float:
    tenths = index.search(queries, exact=True, ids=ids)[0][:, -1:]
    return float((index.search(queries, ids=ids)[0] <= tenths + 1e-6).mean())


def cases(name: str, factory: str | None) -> dict[str, float]:
    grey, corel = described(name, "corel10800", "L"), described(name, "corel10800")
    wang = np.random.default_rng(0).permutation(described(name, "wang1000"))
    added, queries = wang[200:], np.vstack([wang[:200], described(name, "ukbench200")])

    def built(*batches: np.ndarray) -> cbir.MetricIndex:
        index = cbir.MetricIndex(cbir.get_method(name).metric, grey.shape[1], factory)
        for batch in batches:
            index.add(batch)
            index.build()
        return index

    drifted, colour = built(grey, added), built(corel)
    found = {
        "grey only": recall(built(grey), queries),
        "then 800 in colour": recall(drifted, queries),
        "then 150 in colour": recall(built(grey, added[:150]), queries),
        "then 800 in a trickle": recall(built(grey, *np.split(added, 8)), queries),
        "built with 100 in colour": recall(built(np.vstack([grey, added[:100]])), queries),
        "filtered to the grey": recall(drifted, queries, np.arange(len(grey))),
        "another collection": recall(colour, queries),
        "grey queries": recall(colour, grey[::27]),
        "filtered by subject": recall(colour, queries, np.arange(7000)),
    }
    colour.remove(np.unique(colour.search(queries[:100], 20, exact=True)[1]))
    return found | {"neighbours removed": recall(colour, queries)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=METHODS)
    parser.add_argument("--factory")
    arguments = parser.parse_args()
    for number, name in enumerate(arguments.methods):
        recalls = cases(name, arguments.factory)
        if not number:
            print("| | " + " | ".join(recalls) + " |\n" + "|---" * (len(recalls) + 1) + "|")
        print(f"| `{name}` | " + " | ".join(f"{value:.3f}" for value in recalls.values()) + " |", flush=True)
