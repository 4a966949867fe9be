"""Draws the CSV files that `search.py --curves` writes as one SVG, on stdout."""

import csv
import math
import sys
from collections import defaultdict
from pathlib import Path

from cbir_faiss.evaluation.plots import HEIGHT, WIDTH, Axis, line_plot

# Recall is spaced by the logarithm of its misses, where the differences are.
RECALL = Axis("recall@10", {-math.log10(1 - recall): f"{recall:g}" for recall in (0.5, 0.9, 0.99, 0.999, 0.9999)})
SPEED = Axis("queries per second", {2: "100", 3: "1k", 4: "10k", 5: "100k"})

if __name__ == "__main__":
    plots = defaultdict(lambda: defaultdict(list))
    for path in sys.argv[1:]:
        for row in csv.DictReader(Path(path).read_text().splitlines()):
            point = -math.log10(max(1 - float(row["recall"]), 1e-4)), math.log10(1000 / float(row["ms"]))
            plots[row["method"], int(row["rows"])][row["index"]].append(point)
    methods, sizes = (sorted(set(values)) for values in zip(*plots, strict=True))
    print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH * len(sizes)} {HEIGHT * len(methods)}">')
    for (method, size), lines in plots.items():
        plot = line_plot(f"{method}, {size:,} rows", RECALL, SPEED, lines)
        print(f'<g transform="translate({WIDTH * sizes.index(size)} {HEIGHT * methods.index(method)})">{plot}</g>')
    print("</svg>")
