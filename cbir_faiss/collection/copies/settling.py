"""From a chain of candidate pairs to groups, in which every member was compared with the best itself."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from PIL import Image

from cbir_faiss.collection.copies import merit
from cbir_faiss.collection.copies.candidates import Pairs
from cbir_faiss.collection.copies.relation import Champion, Is, Relation
from cbir_faiss.collection.copies.versions import Version
from cbir_faiss.images.details import Details, are_separate_shots
from cbir_faiss.index import MetricIndex
from cbir_faiss.metrics import Cosine
from cbir_faiss.progress import Progress, no_progress

_ONE_PICTURE = (Is.LESSER, Is.BETTER, Is.RIVAL)
_CROWD = (Is.LOOK_ALIKE, Is.UNSURE)
_ALIKE_SIGNATURES = 0.25

type Mapper = Callable[[Callable[[int], Relation], Sequence[int]], Iterable[Relation]]


@dataclasses.dataclass
class Family:
    best: int
    copies: dict[int, Relation]
    others: dict[int, Relation]
    """What resembles the best, and is no copy of it."""


class Settling:
    """Each version is compared a few times, so the work grows with the chain's length and not with its square."""

    def __init__(
        self,
        versions: Mapping[int, Version],
        pairs: Pairs,
        thumbnail: Callable[[int], Image.Image],
        wants_similar: bool,
        mapper: Mapper = map,
    ) -> None:
        self._versions, self._thumbnail, self._wants_similar, self._map = versions, thumbnail, wants_similar, mapper
        self._open = {number for number, version in versions.items() if version.files or version.offline}
        self._sifted: set[int] = set()
        self._near: dict[int, dict[int, list[np.ndarray]]] = defaultdict(dict)
        for (first, second), warps in pairs.items():
            self._link(first, second, warps)

    def _link(self, first: int, second: int, warps: list[np.ndarray]) -> None:
        self._near[first][second], self._near[second][first] = warps, [np.linalg.inv(warp) for warp in warps]

    def _promise(self, number: int) -> tuple[bool, bool, int, int, int]:
        """A guess at the best, which saves starting again."""
        photo = (version := self._versions[number]).photo
        return not version.files, not photo.camera, -photo.width * photo.height, -photo.size, number

    def families(self, progress: Progress = no_progress) -> list[Family]:
        families = []
        for number in sorted(self._open, key=self._promise):
            while number in self._open:
                progress("Comparing look-alikes", len(self._versions) - len(self._open), len(self._versions))
                families.append(family := self._family(number))
                self._open -= {family.best, *family.copies}
                self._sift(family.others)
        return families

    def _family(self, best: int) -> Family:
        deposed: dict[int, np.ndarray] = {}
        waiting: dict[int, list[np.ndarray]] = {}
        while True:
            found, better = self._compared(best, waiting, deposed)
            if better is None:
                break
            to_best = np.linalg.inv(found[better].warp)
            deposed[best] = np.eye(3)
            waiting = {n: [one.warp @ to_best] for n, one in found.items() if one.kind in _ONE_PICTURE} | {
                best: [to_best]
            }
            best = better
        _doubt_copies_of_look_alikes(found)
        copies: dict[int, Relation] = {}
        shot = Details()
        for number in sorted(found, key=self._promise):
            details = self._versions[number].photo.details
            # A best without a date may pass for several frames of a burst, but is a copy of one at most.
            # Mere hints can go round in a circle, so a former best that leads by nothing more is a copy too.
            is_lesser = found[number].kind is Is.LESSER or (
                found[number].kind is Is.BETTER and not {*found[number].reasons} & {*merit.CONTENT, merit.ONLINE}
            )
            if is_lesser and not are_separate_shots(shot, details):
                copies[number], shot = found[number], shot if shot.taken else details
        return Family(
            best, copies, {n: one for n, one in found.items() if n not in copies and one.kind is not Is.UNRELATED}
        )

    def _compared(
        self, best: int, waiting: dict[int, list[np.ndarray]], deposed: Mapping[int, object]
    ) -> tuple[dict[int, Relation], int | None]:
        """Outwards along the pairs, as far as the same picture reaches or until a better one turns up."""
        champion = Champion(self._versions[best], self._thumbnail(best), self._wants_similar)
        found: dict[int, Relation] = {}
        waiting = self._near[best] | waiting

        def relation(warps: Mapping[int, list[np.ndarray]], number: int) -> Relation:
            return champion.relation(self._versions[number], lambda: self._thumbnail(number), warps[number])

        while ring := sorted((waiting.keys() & self._open) - found.keys() - {best}, key=self._promise):
            found |= zip(ring, self._map(functools.partial(relation, waiting), ring), strict=True)
            for number in ring:
                if found[number].kind is Is.BETTER and number not in deposed:
                    return found, number
            waiting = {
                further: [warp @ found[number].warp for warp in warps]
                for number in reversed(ring)
                if self._leads_on(number, found[number].kind)
                for further, warps in self._near[number].items()
            }
        return found, None

    def _leads_on(self, number: int, kind: Is) -> bool:
        is_new = number not in self._sifted
        return kind in _ONE_PICTURE or (is_new and (kind in _CROWD or (kind is Is.SIMILAR and self._wants_similar)))

    def _sift(self, others: Mapping[int, Relation]) -> None:
        """Look-alikes stay paired only where they differ from the best in the same way."""
        crowd = [number for number, one in others.items() if one.kind in _CROWD and number not in self._sifted]
        self._sifted |= others.keys()
        signed = [(number, one) for number in crowd if (one := others[number].signature) is not None and one.any()]
        if len(signed) < 3:
            return
        numbers, rows = [number for number, _ in signed], np.array([row for _, row in signed])
        members = set(numbers)
        for number in numbers:
            self._near[number] = {other: warps for other, warps in self._near[number].items() if other not in members}
        distances, nearest = MetricIndex.over(Cosine(), rows).search(rows, 3)
        for row, (found, places) in enumerate(zip(distances, nearest.tolist(), strict=True)):
            for distance, other in zip(found, places, strict=True):
                is_mutual = other == places[1] and row == nearest[other, 1]
                if other != row and (distance < _ALIKE_SIGNATURES or is_mutual):
                    first, second = numbers[row], numbers[other]
                    self._link(first, second, [others[second].warp @ np.linalg.inv(others[first].warp)])


def _doubt_copies_of_look_alikes(found: dict[int, Relation]) -> None:
    """A copy too small to show a changed figure clearly still differs from the best as its own original does."""
    known = [one.signature for one in found.values() if one.kind is Is.LOOK_ALIKE]
    for number, one in found.items() if known else ():
        is_judged = one.kind is Is.LESSER and one.signature is not None
        if is_judged and Cosine().distances(np.array(one.signature), np.array(known)).min() < _ALIKE_SIGNATURES:
            found[number] = one._replace(kind=Is.LOOK_ALIKE)
