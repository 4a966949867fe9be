"""One query's matches: FAISS proposes photos, their keypoints give a warp, and the pixels decide."""

import functools
from typing import Any

import numpy as np
from PIL import Image

from cbir_faiss.collection.match.matches import KINDS, Match
from cbir_faiss.collection.match.queries import Asked
from cbir_faiss.collection.originals import is_edited, picture_of, sound_thumbnail
from cbir_faiss.errors import UnreadableImageError
from cbir_faiss.images import MAX_SIDE
from cbir_faiss.images.details import are_separate_shots
from cbir_faiss.kernels import read_only
from cbir_faiss.matching import feature_index, geometry, placement, verifier
from cbir_faiss.matching.features import FRAME, Features, unpacked
from cbir_faiss.matching.query import LONGEST
from cbir_faiss.matching.sketches import WHOLE, decoded, sketch_of
from cbir_faiss.methods.registry import KEYPOINT_METHOD, keypoint_method
from cbir_faiss.sources.identity import identity
from cbir_faiss.store.reader import Snapshot
from cbir_faiss.store.records import NO_PICTURE, Photo

_LEAST_VOTES = 0.5
_PATIENCE = 5
"""So many candidates in a row may fail before the rest, which have fewer votes, are given up."""
_FEWEST_POINTS = 6
_WHOLE_CANDIDATES, _WHOLE_DISTANCE = 4, 0.45


class Finder:
    def __init__(self, snapshot: Snapshot, indexes: list[Any], asked: Asked) -> None:
        self._snapshot, self._indexes, self._asked, self._sought = snapshot, indexes, asked, asked.sought
        self._rows = snapshot.rows(KEYPOINT_METHOD)
        self._found: dict[int, Match] = {}
        self._tried: dict[int, int] = {}
        self._is_edited = functools.cache(is_edited)
        self._own_file = asked.path and identity(asked.path)

    def matches(self) -> list[Match]:
        self._add_identical()
        seen: list[Features] = []
        for features in self._sought.looks():
            seen.append(features.with_mirror_images())
            for neighbors in feature_index.NEIGHBORS * 4 ** np.arange(3):
                self._add_by_keypoints(seen, int(neighbors))
                if len({match.hash for match in self._found.values()}) < neighbors / 2 * max(
                    len(self._sought.regions), 1
                ):
                    break  # otherwise there are so many versions that they may crowd each other out
        if not self._sought.regions:
            self._add_whole_copies()
        return sorted(self._found.values(), key=lambda match: (KINDS.index(match.kind), -match.score, match.path))

    def _add_identical(self) -> None:
        for photo in self._snapshot.catalog.photos_with(self._asked.hash) if self._asked.hash else ():
            if not self._is_edited(photo):
                rows = self._rows.find(np.array([photo.id]))
                score = len(unpacked(self._rows.matrix[rows[rows >= 0]])[1])
                self._add(photo, "identical", score, np.eye(3), self._sought.size)

    def _add_by_keypoints(self, seen: list[Features], neighbors: int) -> None:
        frames = np.vstack([one.frames for one in seen])
        columns = np.ascontiguousarray(np.vstack([one.descriptors for one in seen]).T)
        failures, rows = 0, self._rows
        for row, votes in zip(*feature_index.candidates(self._indexes, seen[-1], neighbors), strict=True):
            if votes < _LEAST_VOTES or failures == _PATIENCE:
                break
            if row >= len(rows) or not rows.live[row] or self._is_settled(image_id := int(rows.ids[row])):
                continue
            fit = geometry.fit(unpacked(rows.matrix[row : row + 1])[0], frames, columns)
            # A photo that has failed is tried again only on a better fit.
            least = max(_FEWEST_POINTS, 1.5 * self._tried.get(image_id, 0))
            is_found = fit is not None and len(fit.points) >= least and self._verify(image_id, fit)
            failures = 0 if is_found else failures + 1

    def _is_settled(self, image_id: int) -> bool:
        return image_id in self._found and self._found[image_id].kind != "scene"

    def _verify(self, image_id: int, fit: geometry.Fit) -> bool:
        photo, sought, self._tried[image_id] = self._photo(image_id), self._sought, len(fit.points)
        if (image := self._image(photo, "L")) is None:
            return False
        zoom, to_read = max(image.size) / FRAME, geometry.resizing(sought.size, sought.grey.size)
        closer = functools.partial(self._larger, photo, image)
        verdict = verifier.judged(
            image, sought.grey, to_read @ fit.warp @ geometry.scaling(1 / zoom), zoom * fit.points, closer
        )
        if verdict:
            self._add_with_twins(
                photo, verdict.kind, len(fit.points), np.linalg.inv(to_read) @ verdict.warp, image.size
            )
        return verdict is not None

    def _add_whole_copies(self) -> None:
        """For pictures with too few keypoints."""
        query = self._sought.picture.image
        sketch, in_color = sketch_of(query), functools.cache(lambda: query.convert("YCbCr"))
        distances, nearest = self._snapshot.vectors(KEYPOINT_METHOD).search(
            keypoint_method().probe(sketch), _WHOLE_CANDIDATES
        )
        for photo in map(self._photo, nearest[distances < _WHOLE_DISTANCE].tolist()):
            if self._is_settled(photo.id) or (image := self._image(photo, "YCbCr")) is None:
                continue
            (found,) = placement.align_sketches(read_only(np.array([sketch_of(image), sketch])), np.array([[0, 1]]))
            for rough in placement.warps(found, WHOLE, WHOLE):
                warp = verifier.whole_copy(image, in_color(), geometry.in_pixels(rough, image.size, query.size))
                if warp is not None and verifier.has_same_lettering(image, query, warp, self._larger(photo, image)):
                    to_original = geometry.resizing(query.size, self._sought.size)
                    self._add_with_twins(photo, verifier.SOURCE, 0, to_original @ warp, image.size)
                    break

    def _photo(self, image_id: int) -> Photo:
        for photo in self._snapshot.catalog.photos([image_id]).values():
            return photo
        raise self._snapshot.stored(KEYPOINT_METHOD).damage

    def _image(self, photo: Photo, mode: str) -> Image.Image | None:
        """A file that has changed since it was indexed is judged by what it holds now."""
        if photo.hash == NO_PICTURE:
            return None
        if self._is_edited(photo):
            try:
                return picture_of(self._snapshot, photo.path, None).image.convert(mode)
            except UnreadableImageError:
                return None
        return decoded(sound_thumbnail(self._snapshot, photo), mode=mode)[0]

    def _larger(self, photo: Photo, image: Image.Image) -> Image.Image:
        if max(photo.width, photo.height) <= MAX_SIDE:
            return image
        return picture_of(self._snapshot, photo.path if self._is_edited(photo) else photo, None, LONGEST).image.convert(
            "L"
        )

    def _add_with_twins(self, photo: Photo, kind: str, score: int, warp: np.ndarray, size: tuple[int, int]) -> None:
        """Files with the same bytes share their votes, so FAISS may not propose them all."""
        if kind == verifier.SOURCE and are_separate_shots(photo.details, self._sought.picture.details):
            kind = verifier.SCENE
        twins = [] if self._is_edited(photo) else self._snapshot.catalog.photos_with(photo.hash)
        for one in {photo, *(twin for twin in twins if not (self._is_edited(twin) or self._is_settled(twin.id)))}:
            self._add(one, "scene" if kind == verifier.SCENE else "source", score, warp, size)

    def _add(self, photo: Photo, kind: str, score: int, warp: np.ndarray, size: tuple[int, int]) -> None:
        if kind != "scene":
            self._sought.note(warp, size)
        corners = tuple(map(tuple, (geometry.applied(warp, geometry.corners(size)).round(1) + 0.0).tolist()))
        is_query = photo.key is None and (
            photo.path == self._asked.path or bool(self._own_file and self._own_file == identity(photo.path))
        )
        self._found[photo.id] = Match(**vars(photo), kind=kind, score=score, corners=corners, is_query=is_query)
