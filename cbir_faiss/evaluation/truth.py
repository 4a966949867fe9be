"""Which images are relevant to which: from class folders, or from a table."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Question(NamedTuple):
    image: int
    group: str
    """Its class, for per-class figures. Empty where the truth is given as pairs."""
    related: np.ndarray
    """The relevant images. It may hold the query itself, so that a class shares one array."""

    @property
    def relevant(self) -> np.ndarray:
        return self.related[self.related != self.image]


def from_labels(labels: Sequence[tuple[int, str]]) -> list[Question]:
    """Images are relevant to each other where they share a label. Those without any are distractors."""
    members, own = defaultdict(list), defaultdict(list)
    for image, label in sorted(set(labels)):
        members[label].append(image)
        own[image].append(label)
    related = {
        key: np.unique(np.concatenate([members[label] for label in key])) for key in set(map(tuple, own.values()))
    }
    return _answerable([Question(image, " + ".join(key), related[tuple(key)]) for image, key in own.items()])


def from_pairs(pairs: Sequence[tuple[int, int]]) -> list[Question]:
    related = defaultdict(list)
    for query, relevant in sorted(set(pairs)):
        related[query].append(relevant)
    return _answerable([Question(image, "", np.array(others)) for image, others in related.items()])


def _answerable(queries: list[Question]) -> list[Question]:
    return [query for query in queries if len(query.related) > 1 or query.related[0] != query.image]
