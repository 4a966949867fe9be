"""Each image as a query against all others, one at a time, so that no n×n matrix exists."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from cbir_faiss.arguments import worker_count
from cbir_faiss.collection import expansion, scoring
from cbir_faiss.collection.locations import PathLike
from cbir_faiss.collection.query import method_weights
from cbir_faiss.collection.report import Progress, no_progress
from cbir_faiss.evaluation import dataset, measures
from cbir_faiss.evaluation.results import Evaluation, summarised
from cbir_faiss.evaluation.truth import Query
from cbir_faiss.index import MetricIndex
from cbir_faiss.methods.describing import Methods, resolve_methods
from cbir_faiss.methods.registry import THRESHOLD_PAIR

_JUDGED, _UNSEEN = 10, 20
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

    `fusion` adds a result for those methods fused by those weights. `feedback` adds P@20 over the unseen
    images, before and after the top 10 are marked by their labels.
    """
    chosen = {
        method.name: method for method in resolve_methods(list(fusion) if fusion and methods is None else methods)
    }
    weights = method_weights(fusion) if fusion else {}
    chosen |= {method.name: method for method in resolve_methods([name for name in weights if name not in chosen])}
    systems = {name: {name: 1.0} for name in chosen}
    if len(weights) > 1:
        systems["+".join(f"{name}:{weight:g}" for name, weight in weights.items())] = weights
    combined = list(THRESHOLD_PAIR) if set(THRESHOLD_PAIR) <= chosen.keys() else list(chosen)

    workers = worker_count(jobs)
    root, table = Path(folder).expanduser(), Path(labels).expanduser() if labels else None
    with ThreadPoolExecutor(workers) as pool:
        data = dataset.load(root, table, list(chosen.values()), pool, workers, progress)
    indexes = {name: MetricIndex.over(method.metric, data.descriptors[name]) for name, method in chosen.items()}
    judge = _Judge(indexes, data, systems, combined, expand, feedback)
    sums: dict[str, dict[str, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
    blocks = [data.queries[start : start + _BLOCK] for start in range(0, len(data.queries), _BLOCK)]
    pool = ThreadPoolExecutor(workers)
    try:
        for done, (block, results) in enumerate(zip(blocks, pool.map(judge.block, blocks), strict=True), 1):
            for query, by_system in zip(block, results, strict=True):
                for system, figures in by_system.items():
                    total = sums[system][query.group]
                    total.update({key: total.get(key, 0) + value for key, value in (figures | {"queries": 1}).items()})
            progress("Ranking", min(done * _BLOCK, len(data.queries)), len(data.queries))
    finally:
        pool.shutdown(cancel_futures=True)
    results_by_system = {system: summarised(groups, combined) for system, groups in sums.items()}
    return Evaluation(results_by_system, str(root), len(data.names), expand)


class _Judge:
    def __init__(
        self,
        indexes: dict[str, MetricIndex],
        data: dataset.Dataset,
        systems: dict[str, dict[str, float]],
        combined: Sequence[str],
        expand: bool,
        feedback: bool,
    ) -> None:
        self._indexes, self._rows, self._systems = indexes, data.descriptors, systems
        self._combined, self._expand, self._feedback = combined, expand, feedback
        self._ids = np.arange(len(data.names))

    def block(self, queries: Sequence[Query]) -> list[dict[str, dict[str, Any]]]:
        images = [query.image for query in queries]
        distances = {name: index.distances(self._rows[name][images]) for name, index in self._indexes.items()}
        return [
            self._query(query, {name: np.delete(block[row], query.image) for name, block in distances.items()})
            for row, query in enumerate(queries)
        ]

    def _terms(
        self, weights: dict[str, float], likes: Sequence[int], unlikes: Sequence[int] = ()
    ) -> list[scoring.Term]:
        return [
            scoring.Term(
                self._indexes[name],
                self._rows[name][likes],
                self._rows[name][unlikes] if len(unlikes) else None,
                weight,
            )
            for name, weight in weights.items()
        ]

    def _query(self, query: Query, distances: dict[str, np.ndarray]) -> dict[str, dict[str, Any]]:
        others, relevant_ids = np.delete(self._ids, query.image), query.relevant
        relevant = relevant_ids - (relevant_ids > query.image)  # places among `others`
        results: dict[str, dict[str, Any]] = {}
        for system, weights in self._systems.items():
            terms = self._terms(weights, [query.image])
            scored = scoring.fused(terms, others, np.array([distances[name] for name in weights]))
            scores = self._final(terms, scored)
            ranks = measures.ranks_of(relevant, scores)
            results[system] = dict(measures.ranking_measures(ranks))
            if self._feedback:
                before = np.count_nonzero((ranks > _JUDGED) & (ranks <= _JUDGED + _UNSEEN))
                seen = others[scores.argsort(kind="stable")[:_JUDGED]]
                results[system]["feedback"] = np.array([before, self._after_feedback(query, weights, seen)]) / _UNSEEN
        for name, own in distances.items():
            results[name]["threshold"] = measures.threshold_measures(scoring.relative(own[None], "and"), relevant)
        for combine in ("and", "or") if len(self._combined) > 1 else ():
            relative = scoring.relative(np.array([distances[name] for name in self._combined]), combine)
            figures = measures.threshold_measures(relative, relevant)
            for name in self._combined:
                results[name][combine] = figures
        return results

    def _final(self, terms: list[scoring.Term], scored: scoring.Scored) -> np.ndarray:
        """The scores in the order of `scored`, whose ids ascend."""
        scores = scored.scores.copy()
        if self._expand:
            head = expansion.expanded(terms, scored.best(expansion.POOL))
            scores[scored.ids.searchsorted(head.ids)] = head.scores
        return scores

    def _after_feedback(self, query: Query, weights: dict[str, float], seen: np.ndarray) -> int:
        liked = np.isin(seen, query.relevant)
        terms = self._terms(weights, [query.image, *seen[liked]], seen[~liked].tolist())
        unseen = np.delete(self._ids, [query.image, *seen])
        best = self._final(terms, scoring.score(terms, unseen)).argsort(kind="stable")[:_UNSEEN]
        return int(np.isin(unseen[best], query.relevant).sum())
