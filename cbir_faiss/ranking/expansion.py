"""Re-ranks results by their own neighbours: diffusion on a mutual-neighbour graph (after Iscen et al., 2017).

Averaging with neighbours hurts an image that has only one or two true matches. Here an edge's weight falls
steeply with its length against the local spacing, so a tight pair passes almost nothing to strangers.
"""

from collections.abc import Sequence

import numpy as np

from cbir_faiss.ranking.fusion import fusion_parts
from cbir_faiss.ranking.scored import Scored
from cbir_faiss.ranking.terms import Term

POOL = 256
_NEIGHBORS = 15
_STEEPNESS = 12
_SPREAD = 0.9
_ROUNDS = 15
_INFLUENCE = 1 / 6
_TINY = 1e-9


def expanded(terms: Sequence[Term], ranked: Scored) -> Scored:
    """`ranked` with the scores of its best `POOL` lowered by the support that they get."""
    places = ranked.scores.argsort(kind="stable")[:POOL]
    pool = ranked.ids[places]
    if len(pool) <= _NEIGHBORS:
        return ranked
    between = np.array([term.between(pool) for term in terms])
    floor = terms[0].floor if len(terms) == 1 else 0
    distances = np.zeros((len(pool) + 1, len(pool) + 1), np.float32)
    distances[1:, 1:] = between[0] - floor if len(terms) == 1 else fusion_parts(terms, between).sum(axis=0)
    distances[0, 1:] = distances[1:, 0] = ranked.scores[places] - floor
    support = _diffused(distances.clip(0))[1:].astype(np.float64) + _TINY
    scores = ranked.scores.astype(np.float64)
    scores[places] = floor + (scores[places] - floor) * (support.min() / support) ** _INFLUENCE
    return ranked._replace(scores=scores)


def _diffused(distances: np.ndarray) -> np.ndarray:
    """What reaches each node from node 0."""
    spacing = np.partition(distances, _NEIGHBORS, axis=1)[:, _NEIGHBORS] + np.float32(_TINY)
    starts, ends = np.nonzero(distances <= np.minimum.outer(spacing, spacing))
    starts, ends = starts[starts != ends], ends[starts != ends]
    weights = np.exp(-_STEEPNESS * distances[starts, ends] ** 2 / (spacing[starts] * spacing[ends]))
    degrees = np.bincount(starts, weights, len(distances)) + np.exp(-_STEEPNESS)
    weights = weights / np.sqrt(degrees[starts] * degrees[ends])
    reached = source = np.exp(-_STEEPNESS * distances[0] ** 2 / (spacing[0] * spacing))
    for _ in range(_ROUNDS):
        reached = _SPREAD * np.bincount(starts, weights * reached[ends], len(source)) + (1 - _SPREAD) * source
    return reached
