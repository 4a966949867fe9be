"""Candidates among pictures whose sketches all look alike, such as pages and screenshots: their keypoints differ."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from cbir_faiss.index.parallel import in_steps
from cbir_faiss.matching import features, geometry
from cbir_faiss.matching.sketches import decoded
from cbir_faiss.progress import Progress

_TRIED = 3
_FEWEST_POINTS = 10
_MOST_CUT = 0.2
"""Of a side. Pictures that only share a part are no copies."""


def told_apart(
    numbers: Sequence[int], thumbnail: Callable[[int], bytes], progress: Progress
) -> Iterator[tuple[tuple[int, int], np.ndarray]]:
    """Pairs, the smaller number first, each with its warp between unit squares."""
    if len(numbers) < 2:
        return
    from cbir_faiss.matching import feature_index

    rows, frames = np.empty((len(numbers), features.PACKED), np.float32), np.empty((len(numbers), 2))

    def describe(row: int) -> None:
        image = decoded(thumbnail(numbers[row]), mode="L")[0]
        rows[row] = features.packed(features.photo_features(image))
        frames[row] = np.multiply(image.size, features.FRAME / max(image.size))

    def pairs_of(row: int) -> Iterator[tuple[tuple[int, int], np.ndarray]]:
        own = features.unpacked(rows[row : row + 1])[0].with_mirror_images()
        others = feature_index.candidates([index], own)[0]
        for other in others[others != row][:_TRIED].tolist():
            fit = geometry.fit(features.unpacked(rows[other : other + 1])[0], own.frames, own.descriptors.T.copy())
            if not fit or len(fit.points) < _FEWEST_POINTS:
                continue
            warp = geometry.in_units(fit.warp, frames[other], frames[row])
            if (
                np.abs((places := geometry.applied(warp, geometry.corners((1, 1)))) - places.clip(0, 1).round()).max()
                < _MOST_CUT
            ):
                yield (numbers[min(row, other)], numbers[max(row, other)]), warp if other < row else np.linalg.inv(warp)

    in_steps("Describing look-alikes", describe, range(len(rows)), progress)
    feature_index.add(index := feature_index.trained(rows, np.arange(len(rows))), rows, 0)
    for pairs in in_steps("Pairing look-alikes", lambda row: [*pairs_of(row)], range(len(rows)), progress):
        yield from pairs
