"""An evaluation: describe a labelled folder, then use each image as a query."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from cbir_faiss.arguments import worker_count
from cbir_faiss.collection.search.query import method_weights
from cbir_faiss.errors import InvalidInputError
from cbir_faiss.evaluation import dataset
from cbir_faiss.evaluation.judge import Judge
from cbir_faiss.evaluation.results import Evaluation, summarised
from cbir_faiss.index import MetricIndex
from cbir_faiss.methods import Method
from cbir_faiss.methods.describing import Methods, by_name, resolve_methods
from cbir_faiss.methods.registry import THRESHOLD_PAIR, look_alike_methods
from cbir_faiss.progress import Progress, no_progress
from cbir_faiss.sources.locations import PathLike

_BLOCK = 16


def evaluate(
    folder: PathLike,
    methods: Methods | None = None,
    *,
    labels: PathLike | None = None,
    fusion: Mapping[str, float] | None = None,
    expand: bool = False,
    feedback: bool = False,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Evaluation:
    """Exact retrieval quality on a `<class>/<file>` folder, or with `labels`, a CSV of labels or of pairs.

    Several settings of one method are told apart as `remsf(regions=2)`. `fusion` adds a result for those methods
    fused by those weights. `feedback` adds P@20 over the unseen images, before and after the top 10 are marked by
    their labels.
    """
    resolved = resolve_methods((fusion or look_alike_methods()) if methods is None else methods)
    weights = method_weights(fusion) if fusion else {}
    given = by_name(method for method in resolved if method.name in weights)
    chosen = _labelled(resolved + resolve_methods([name for name in weights if name not in given]))
    if not chosen:
        raise InvalidInputError("There is no method to evaluate. Name one, or leave `methods` out.")
    systems = {name: {name: 1.0} for name in chosen}
    if len(weights) > 1:
        systems["+".join(f"{name}:{weight:g}" for name, weight in weights.items())] = weights
    combined = list(THRESHOLD_PAIR) if set(THRESHOLD_PAIR) <= chosen.keys() else list(chosen)

    workers = worker_count(jobs)
    root, table = Path(folder).expanduser(), Path(labels).expanduser() if labels else None
    with ThreadPoolExecutor(workers) as pool:
        data = dataset.load(root, table, chosen, pool, workers, progress)
    indexes = {name: MetricIndex.over(method.metric, data.descriptors[name]) for name, method in chosen.items()}
    judge = Judge(indexes, systems, combined, expand, feedback)
    sums: dict[str, dict[str, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
    blocks = [data.queries[start : start + _BLOCK] for start in range(0, len(data.queries), _BLOCK)]
    pool = ThreadPoolExecutor(workers)
    try:
        for done, (block, results) in enumerate(
            zip(blocks, pool.map(lambda block: [*map(judge.figures, block)], blocks), strict=True), 1
        ):
            for query, by_system in zip(block, results, strict=True):
                for system, figures in by_system.items():
                    total = sums[system][query.group]
                    total.update({key: total.get(key, 0) + value for key, value in (figures | {"queries": 1}).items()})
            progress("Ranking", min(done * _BLOCK, len(data.queries)), len(data.queries))
    finally:
        pool.shutdown(cancel_futures=True)
    results_by_system = {system: summarised(groups, combined) for system, groups in sums.items()}
    for label, method in chosen.items():
        results_by_system[label]["parameters"] = method.parameters
    return Evaluation(results_by_system, str(root), len(data.names), expand)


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
