"""An evaluation: describe a labelled folder, then use each image as a query."""

import itertools
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from cbir_faiss.arguments import worker_count
from cbir_faiss.collection.search.query import method_weights
from cbir_faiss.describing.pipeline import Pipeline
from cbir_faiss.errors import InvalidInputError
from cbir_faiss.evaluation import dataset
from cbir_faiss.evaluation.features import Arrays, rows_for
from cbir_faiss.evaluation.judge import Judge
from cbir_faiss.evaluation.labels import OUTSIDE
from cbir_faiss.evaluation.measures import BY_K
from cbir_faiss.evaluation.results import Evaluation, QueryResult, summarised
from cbir_faiss.methods import Method
from cbir_faiss.methods.describing import Methods, by_name, listed, resolve_methods
from cbir_faiss.methods.registry import THRESHOLD_PAIR, look_alike_methods
from cbir_faiss.metrics import get_metric
from cbir_faiss.metrics.base import Metric
from cbir_faiss.progress import Progress, no_progress
from cbir_faiss.sources.locations import PathLike
from cbir_faiss.threads import in_order

_BLOCK = 16


def evaluate(
    folder: PathLike,
    methods: Methods | None = None,
    *,
    labels: PathLike | None = None,
    queries: PathLike | None = None,
    features: Mapping[str, tuple[Arrays, str | Metric]] | None = None,
    metrics: Mapping[str, str | Metric] | None = None,
    fusion: Mapping[str, float] | None = None,
    expand: bool = False,
    feedback: bool = False,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Evaluation:
    """Exact retrieval quality on a `<class>/<file>` folder, or with `labels`: a CSV of labels or pairs, or TREC qrels.

    `queries` is a folder of queries from outside the collection. `features` names descriptors of your own, each with
    its metric, and `metrics` gives methods another metric. Several settings of one method are told apart as
    `remsf(regions=2)`. `fusion` adds a result for those methods fused by those weights. `feedback` adds P@20 over the
    unseen images, before and after the top 10 are marked by their labels.
    """
    own, weights = dict(features or {}), method_weights(fusion) if fusion else {}
    if methods is None:
        methods = [] if own or fusion else look_alike_methods()
    resolved = resolve_methods([one for one in listed(methods) if one not in list(own)])
    given = by_name(method for method in resolved if method.name in weights)
    chosen = _labelled(resolved + resolve_methods([name for name in weights if name not in {*given, *own}]))
    measured = _metrics(chosen, own, metrics or {})
    systems = {name: {name: 1.0} for name in measured}
    if len(weights) > 1:
        systems["+".join(f"{name}:{weight:g}" for name, weight in weights.items())] = weights
    combined = list(THRESHOLD_PAIR) if set(THRESHOLD_PAIR) <= chosen.keys() else list(measured)

    workers, root = worker_count(jobs), Path(folder).expanduser()
    table, outside = (Path(path).expanduser() if path else None for path in (labels, queries))
    with ThreadPoolExecutor(workers) as pool:
        data = dataset.load(root, outside, table, chosen, Pipeline(pool, workers, progress))
    for name, rows in data.descriptors.items():
        measured[name].checked(rows)
    for name, (arrays, _) in own.items():
        data.descriptors[name] = rows_for(
            name, arrays, measured[name], [_spellings(one, root, outside) for one in data.names]
        )
    judge = Judge(data.descriptors, measured, data.count, systems, combined, expand, feedback)
    results, per_query = _judged(judge, data, combined, workers, progress)
    for label, metric in measured.items():
        results[label] |= {"parameters": chosen[label].parameters if label in chosen else {}, "metric": metric.name}
    return Evaluation(results, str(root), data.count, expand, per_query)


def _metrics(
    chosen: Mapping[str, Method], own: Mapping[str, tuple[Arrays, str | Metric]], others: Mapping[str, str | Metric]
) -> dict[str, Metric]:
    if not (chosen or own):
        raise InvalidInputError("There is no method to evaluate. Name one, or leave `methods` out.")
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in own.values()):
        raise InvalidInputError("Features need their metric. Give features={'mine': ('mine.npz', 'cosine')}.")
    if unknown := others.keys() - {method.name for method in chosen.values()}:
        raise InvalidInputError(f"'{min(unknown)}' is given a metric, but is not among the methods. Add it.")
    named = {label: others.get(method.name, method.metric) for label, method in chosen.items()}
    named |= {name: metric for name, (_, metric) in own.items()}
    return {name: metric if isinstance(metric, Metric) else get_metric(metric) for name, metric in named.items()}


def _spellings(name: str, root: Path, outside: Path | None) -> list[str]:
    if not (outside and name.startswith(OUTSIDE)):
        return [name, f"{root.name}/{name}", os.path.abspath(root / name)]
    path = outside / name.removeprefix(OUTSIDE)
    return [
        os.path.relpath(path, root),
        f"{outside.name}/{name.removeprefix(OUTSIDE)}",
        os.path.abspath(path),
        name.removeprefix(OUTSIDE),
    ]


def _judged(
    judge: Judge, data: dataset.Dataset, combined: Sequence[str], workers: int, progress: Progress
) -> tuple[dict[str, dict[str, Any]], list[QueryResult]]:
    sums: dict[str, dict[str, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
    judged = in_order(lambda block: [*map(judge.figures, block)], itertools.batched(data.queries, _BLOCK), workers)
    per_query = []
    for done, (query, by_system) in enumerate(zip(data.queries, itertools.chain.from_iterable(judged), strict=True), 1):
        for system, figures in by_system.items():
            total = sums[system][query.group]
            total.update({key: total.get(key, 0) + value for key, value in (figures | {"queries": 1}).items()})
            values = np.hstack([figures[key] for key in ("map", *BY_K, "curve")], dtype=np.float32)
            per_query.append(QueryResult(system, data.names[query.image].removeprefix(OUTSIDE), query.group, values))
        progress("Ranking", done, len(data.queries))
    return {system: summarised(groups, combined) for system, groups in sums.items()}, per_query


def _labelled(methods: Sequence[Method]) -> dict[str, Method]:
    """Each under its name, and any parameters in which it differs from others of that name."""
    labelled = {}
    for method in methods:
        rivals = [other.parameters for other in methods if other.name == method.name]
        differing = [
            f"{key}={','.join(map(str, value)) if isinstance(value, tuple) else value}"
            for key, value in method.parameters.items()
            if any(rival.get(key) != value for rival in rivals)
        ]
        labelled[f"{method.name}({' '.join(differing)})" if differing else method.name] = method
    return labelled
