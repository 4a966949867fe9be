"""keypoints: a picture's local features, by which `match` finds it inside other pictures."""

import dataclasses

import numpy as np

from cbir_faiss.kernels import read_only
from cbir_faiss.matching import features, fingerprints
from cbir_faiss.matching.sketches import sketch_of
from cbir_faiss.methods.base import KeypointMethod
from cbir_faiss.methods.context import ImageContext
from cbir_faiss.metrics import Euclidean


class _ByFingerprint(Euclidean):
    """Features have no order, so a distance between rows reads only the fingerprints that they start with."""

    name = "fingerprint"

    @staticmethod
    def measure(queries: np.ndarray, matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return Euclidean.measure(read_only(queries[:, : fingerprints.WHOLE_LENGTH].copy()), matrix, rows)

    def map_rows(self, matrix: np.ndarray) -> np.ndarray:
        return matrix[:, : fingerprints.WHOLE_LENGTH].copy()


@dataclasses.dataclass(frozen=True)
class Keypoints(KeypointMethod):
    name = "keypoints"
    summary = "The very same picture, inside a crop, a screenshot or a photo of a print: for `cbir match`."
    metric = _ByFingerprint()
    built_by_default = True

    @property
    def dim(self) -> int:
        return fingerprints.WHOLE_LENGTH + features.PACKED

    def describe(self, context: ImageContext) -> np.ndarray:
        row = self.probe(sketch_of(context.image))
        row[-features.PACKED :] = features.packed(features.photo_features(context.image))
        return row

    def probe(self, sketch: np.ndarray) -> np.ndarray:
        row = np.zeros(self.dim, np.float32)
        row[: fingerprints.WHOLE_LENGTH] = fingerprints.whole(sketch)
        return row
