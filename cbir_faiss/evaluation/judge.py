"""Scores blocks of queries against all other images, so that no n×n matrix exists."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cbir_faiss.evaluation import dataset, measures
from cbir_faiss.evaluation.truth import Query
from cbir_faiss.index import MetricIndex
from cbir_faiss.ranking import expansion, scoring

_JUDGED, _UNSEEN = 10, 20


class Judge:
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
