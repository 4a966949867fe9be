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

    junk: np.ndarray = np.empty(0, np.int64)
    """Images that count neither for nor against a result."""

    @property
    def relevant(self) -> np.ndarray:
        return self.related[self.related != self.image]


def from_labels(labels: Sequence[tuple[int, str]], count: int) -> list[Question]:
    """Images are relevant to each other where they share a label. Those without any are distractors.

    The first `count` images are the collection. Any others are queries from outside it.
    """
    members, own = defaultdict[str, list[int]](list), defaultdict(list)
    for image, label in sorted(set(labels)):
        members[label] += [image] * (image < count)
        own[image].append(label)
    related = {
        key: np.unique([image for label in key for image in members[label]]) for key in set(map(tuple, own.values()))
    }
    return _answerable([Question(image, " + ".join(key), related[tuple(key)]) for image, key in own.items()])


def from_pairs(pairs: Sequence[tuple[int, int]], junk: Sequence[tuple[int, int]]) -> list[Question]:
    related, ignored = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
    for lists, listed in ((related, set(pairs)), (ignored, set(junk) - set(pairs))):
        for query, other in sorted(listed):
            lists[query].append(other)
    return _answerable(
        [Question(image, "", np.array(others), np.array(ignored[image], np.int64)) for image, others in related.items()]
    )


def _answerable(queries: list[Question]) -> list[Question]:
    return [query for query in queries if (query.related[:2] != query.image).any()]
