"""Ranks all other images for one query at a time, as a search would, so that no n×n matrix exists."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cbir_faiss.evaluation import measures
from cbir_faiss.evaluation.truth import Question
from cbir_faiss.index import MetricIndex
from cbir_faiss.metrics.base import Metric
from cbir_faiss.ranking.fusion import relative
from cbir_faiss.ranking.plan import Plan, rank
from cbir_faiss.ranking.scored import Scored
from cbir_faiss.ranking.terms import ExampleTerm

_JUDGED, _UNSEEN = 10, 20


class Judge:
    def __init__(
        self,
        descriptors: dict[str, np.ndarray],
        metrics: Mapping[str, Metric],
        count: int,
        systems: dict[str, dict[str, float]],
        combined: Sequence[str],
        expand: bool,
        feedback: bool,
    ) -> None:
        """The first `count` descriptors are searched. Any others are queries only."""
        self._descriptors, self._systems, self._combined, self._feedback = descriptors, systems, combined, feedback
        self._indexes = {name: MetricIndex.over(metrics[name], rows[:count]) for name, rows in descriptors.items()}
        self._plan = Plan(k=count, exact=True, expand=expand)

    def _ranked(
        self, question: Question, weights: dict[str, float], likes: Sequence[int] = (), unlikes: Sequence[int] = ()
    ) -> Scored:
        """Every image but the examples and the junk, by ascending id."""
        likes = [question.image, *likes]
        terms = [
            ExampleTerm(
                index=self._indexes[name],
                likes=self._descriptors[name][likes],
                unlikes=self._descriptors[name][unlikes] if unlikes else None,
                weight=weight,
            )
            for name, weight in weights.items()
        ]
        return rank(terms, self._plan, np.array([*likes, *unlikes, *question.junk]))

    def figures(self, question: Question) -> dict[str, dict[str, Any]]:
        left_out = np.union1d(question.junk, [question.image])
        relevant = question.relevant - left_out.searchsorted(question.relevant)  # places among the other images
        results: dict[str, dict[str, Any]] = {}
        distances: dict[str, np.ndarray] = {}
        for system, weights in self._systems.items():
            scored = self._ranked(question, weights)
            distances.update(zip(weights, scored.distances, strict=True))
            ranks = measures.ranks_of(relevant, scored.scores)
            results[system] = dict(measures.ranking_measures(ranks))
            if self._feedback:
                before = np.count_nonzero((ranks > _JUDGED) & (ranks <= _JUDGED + _UNSEEN))
                after = self._after_feedback(question, weights, scored.best(_JUDGED).ids[:_JUDGED])
                results[system]["feedback"] = np.array([before, after]) / _UNSEEN
        for name, own in distances.items():
            results[name]["threshold"] = measures.threshold_measures(relative(own[None], "and"), relevant)
        for combine in ("and", "or") if len(self._combined) > 1 else ():
            shares = relative(np.array([distances[name] for name in self._combined]), combine)
            figures = measures.threshold_measures(shares, relevant)
            for name in self._combined:
                results[name][combine] = figures
        return results

    def _after_feedback(self, question: Question, weights: dict[str, float], seen: np.ndarray) -> int:
        liked = np.isin(seen, question.relevant)
        unseen = self._ranked(question, weights, seen[liked].tolist(), seen[~liked].tolist())
        return int(np.isin(unseen.best(_UNSEEN).ids[:_UNSEEN], question.relevant).sum())
