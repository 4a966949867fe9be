"""Embedded rows → a list number and a 4-bit code, laid out for FAISS's inner-product fast scan.

A row x is projected (PCA), given to its nearest centroid c, and the residual is product-quantised, which
gives x̂. FAISS's L2 form of this index builds one look-up table per probed list, and that costs more than the
scan. Here one table serves all lists: the score is q·x̂ + b(x), and b, which holds −½‖x‖², is stored in two
more 4-bit codes. b also returns most of what the codes lose along x itself, where near queries lie.
"""

import dataclasses

import faiss
import numpy as np

from cbir_faiss.index.axes import in_bytes
from cbir_faiss.index.routing import Router, trained_router
from cbir_faiss.kernels import kernel

WORDS = 16
PAIR = 2
"""Dimensions per 4-bit code."""
BIAS_CODES = 2
BIAS_DIMS = BIAS_CODES * PAIR

USUAL_ALIGNMENT = 0.48
_CODEBOOK_ROWS = 8192
SPILLED, _SPILL_CHOICES, _SPILL_ASIDE = 0.35, 12, 3.0
"""This share of the rows is kept in two lists. More would lengthen the lists by as much as it saves of them."""

type Projection = tuple[np.ndarray, np.ndarray, np.ndarray, float]
"""For queries: the basis in bytes, which are quicker to read; each feature's step and mean; the projected mean; and the
factor by which the basis scales a squared length."""


@dataclasses.dataclass
class Codec:
    mean: np.ndarray
    basis: np.ndarray
    """(embedded, projected) dimensions. It also scales rows to about unit length."""
    router: Router
    codebook: np.ndarray
    """(projected / 2, 16, 2)"""
    bias_levels: np.ndarray
    """(2, 16): a coarse and a fine step of a row's bias around its list's."""

    spill_limit: float = 0.0
    """A row is kept in a second list too if that list's misfit is below this."""
    alignment: float = USUAL_ALIGNMENT
    """How far a typical query reaches along its neighbours, seen from the mean."""

    def encode(self, embedded: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each entry's row, list and packed code; and each row's squared distance from its centre along all axes."""
        rows, lists, codes, biases, residuals = self.quantise(embedded)
        _encode_biases(biases, self.bias_levels, codes)
        return rows, lists, codes, residuals

    def quantise(self, embedded: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        centred = embedded - self.mean
        projected, norms = centred @ self.basis, np.einsum("ij,ij->i", centred, centred) * self.scale
        homes, gaps, misfits = _two_homes(projected, self.router.centres, self.router.near(projected, _SPILL_CHOICES))
        rows, lists = _entries(homes, misfits < self.spill_limit)
        words = np.ascontiguousarray(self.codebook.transpose(2, 1, 0))
        codes, overlaps = _encode_residuals(projected[rows], self.router.centres, lists, words)
        biases = self.alignment * (norms[rows] - overlaps) - norms[rows] / 2 - self.router.biases[lists]
        return rows, lists, codes, biases, gaps + norms - np.einsum("ij,ij->i", projected, projected)

    def __post_init__(self) -> None:
        self.scale = float(self.basis[:, 0] @ self.basis[:, 0])
        axes, steps = in_bytes(self.basis)
        self.projection: Projection = axes, np.column_stack([steps, self.mean]), self.mean * steps @ axes, self.scale


def balanced_basis(axes: np.ndarray, variances: np.ndarray, dim: int) -> np.ndarray:
    """The first `dim` axes, a strong one paired with a weak one so that all codes carry a like load."""
    basis = np.zeros((len(axes), dim))
    basis[:, : len(axes)] = axes[:, :dim] / (np.sqrt(variances.sum()) or 1)
    order = np.column_stack([np.arange(dim // 2), np.arange(dim // 2, dim)[::-1]]).ravel()
    return np.ascontiguousarray(basis[:, order], np.float32)


def train(
    mean: np.ndarray, basis: np.ndarray, projected: np.ndarray, embedded: np.ndarray, lists: int, pull: float
) -> Codec:
    """Fit centroids to the shuffled rows `projected`, and the codes to other rows. `pull` is `Metric.outward_pull`."""
    router = trained_router(projected, lists)
    held_out = (embedded[:_CODEBOOK_ROWS] - mean) @ basis
    homes, _, misfits = _two_homes(held_out, router.centres, router.near(held_out, _SPILL_CHOICES))
    spill_limit = float(np.quantile(misfits, SPILLED))
    rows, homes = _entries(homes, misfits < spill_limit)
    quantizer = faiss.ProductQuantizer(basis.shape[1], basis.shape[1] // PAIR, 4)
    quantizer.cp.min_points_per_centroid, quantizer.cp.niter = 1, 12
    quantizer.train(held_out[rows] - router.centres[homes])
    codebook = faiss.vector_to_array(quantizer.centroids).reshape(-1, WORDS, PAIR)

    levels = np.zeros((BIAS_CODES, WORDS), np.float32)
    codec = Codec(mean, basis, router, codebook, levels, spill_limit, USUAL_ALIGNMENT * (1 - pull))
    low, high = np.quantile(codec.quantise(embedded)[3], [0.0002, 0.9998])
    step = (high - low) / WORDS
    codec.bias_levels[0] = low + step * (np.arange(WORDS) + 0.5)
    codec.bias_levels[1] = step * ((np.arange(WORDS) + 0.5) / WORDS - 0.5)
    return codec


def _entries(homes: np.ndarray, is_spilled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row and the list of each entry."""
    spilled = np.flatnonzero(is_spilled)
    return np.concatenate([np.arange(len(homes)), spilled]), np.concatenate([homes[:, 0], homes[spilled, 1]])


@kernel
def _two_homes(points: np.ndarray, centres: np.ndarray, near: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's first and second list, its squared distance from the first, and how badly the second fits.

    Queries miss the first list when they lie along the point's residual, so the second should lie in another direction
    (Sun and others, "SOAR", 2023). It gains most for points that are far from their first.
    """
    homes = np.empty((len(points), 2), np.int64)
    gaps, misfits = np.empty(len(points), np.float32), np.empty(len(points), np.float32)
    for row in range(len(points)):
        point, first, least = points[row], centres[near[row, 0]], 3e38
        homes[row, 0] = homes[row, 1] = near[row, 0]
        for choice in range(near.shape[1]):
            other, squared, along = centres[near[row, choice]], np.float32(0), np.float32(0)
            for column in range(len(point)):
                squared += (point[column] - other[column]) ** 2
                along += (point[column] - other[column]) * (point[column] - first[column])
            gaps[row] = gaps[row] if choice else squared
            loss = squared + _SPILL_ASIDE * along * along / max(gaps[row], 1e-12)
            if choice and loss < least:
                homes[row, 1], least = near[row, choice], float(loss)
        misfits[row] = min(least / max(gaps[row], 1e-12) ** 1.3, 3e38)
    return homes, gaps, misfits


@kernel
def projected_queries(embedded: np.ndarray, projection: Projection) -> tuple[np.ndarray, np.ndarray]:
    """Each query as FAISS takes it, and its squared length before the projection."""
    axes, features, origin, scale = projection
    dim = axes.shape[1]
    queries, norms = np.zeros((len(embedded), dim + BIAS_DIMS), np.float32), np.empty(len(embedded), np.float32)
    present, values = np.zeros(len(axes) + 4, np.uint64), np.empty(len(axes) + 4, np.float32)
    for number in range(len(embedded)):
        query, norm, count = queries[number], np.float32(0), 0
        for feature in range(len(axes)):  # most colours are absent from most photos
            value = embedded[number, feature]
            norm += (value - features[feature, 1]) ** 2
            present[count], values[count] = feature, value * features[feature, 0]
            count += value != 0
        for place in range(count, count + 4):
            values[place] = 0
        for column in range(dim):
            query[column] = -origin[column]
        for first in range(0, count, 4):  # four at a time, so that the sums are loaded and stored less often
            a, b, c, d = present[first], present[first + 1], present[first + 2], present[first + 3]
            p, q, r, s = values[first], values[first + 1], values[first + 2], values[first + 3]
            for column in range(dim):
                some = p * np.float32(axes[a, column]) + q * np.float32(axes[b, column])
                query[column] += some + r * np.float32(axes[c, column]) + s * np.float32(axes[d, column])
        for code in range(BIAS_CODES):
            query[dim + PAIR * code] = 1
        norms[number] = norm * scale
    return queries, norms


@kernel
def _encode_residuals(
    projected: np.ndarray, centroids: np.ndarray, lists: np.ndarray, words: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Packed codes with room for the bias, and each row's dot product with its reconstruction."""
    parts = words.shape[2]
    codes = np.zeros((len(projected), (parts + BIAS_CODES) // 2), np.uint8)
    overlaps = np.empty(len(projected), np.float32)
    first, second, least = (np.empty(parts, np.float32), np.empty(parts, np.float32), np.empty(parts, np.float32))
    chosen = np.empty(parts, np.uint32)
    for row in range(len(projected)):
        point, centroid = projected[row], centroids[lists[row]]
        for part in range(parts):
            first[part] = point[2 * part] - centroid[2 * part]
            second[part] = point[2 * part + 1] - centroid[2 * part + 1]
            least[part], chosen[part] = np.float32(3e38), 0
        for word in range(WORDS):
            for part in range(parts):
                a, b = first[part] - words[0, word, part], second[part] - words[1, word, part]
                error = a * a + b * b
                chosen[part] = np.uint32(word) if error < least[part] else chosen[part]
                least[part] = min(error, least[part])
        overlap = np.float32(0)
        for part in range(parts):
            overlap += point[2 * part] * (centroid[2 * part] + words[0, chosen[part], part])
            overlap += point[2 * part + 1] * (centroid[2 * part + 1] + words[1, chosen[part], part])
        overlaps[row] = overlap
        for byte in range(parts // 2):
            codes[row, byte] = chosen[2 * byte] | chosen[2 * byte + 1] << 4
    return codes, overlaps


def _encode_biases(biases: np.ndarray, levels: np.ndarray, codes: np.ndarray) -> None:
    coarse = np.abs(biases[:, None] - levels[0]).argmin(axis=1)
    fine = np.abs((biases - levels[0, coarse])[:, None] - levels[1]).argmin(axis=1)
    codes[:, -1] = coarse | fine << 4
