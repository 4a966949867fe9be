"""Embedded rows → a list number and a 4-bit code, laid out for FAISS's inner-product fast scan.

A row x is projected (PCA), given to its nearest centroid c, and the residual is product-quantised, which
gives x̂. FAISS's L2 form of this index builds one look-up table per probed list, and that costs more than the
scan. Here one table serves all lists: the score is q·x̂ + b(x), and b, which holds −½‖x‖², is stored in two
more 4-bit codes. b also returns most of what the codes lose along x itself, where near queries lie.
"""

import dataclasses

import faiss
import numpy as np

from cbir_faiss.index.parallel import map_blocks
from cbir_faiss.kernels import kernel

WORDS = 16
PAIR = 2
"""Dimensions per 4-bit code."""
BIAS_CODES = 2

_ALIGNMENT = 0.48  # how far a typical query reaches along its neighbours, seen from the mean
_LLOYD_ROUNDS = 5
_BLOCK = 256  # a block's scores against all centroids stay in the cache
_CODEBOOK_ROWS = 8192


@dataclasses.dataclass
class Codec:
    mean: np.ndarray
    basis: np.ndarray
    """(embedded, projected) dimensions. It also scales rows to about unit length."""
    centroids: np.ndarray
    """(lists, projected)"""
    codebook: np.ndarray
    """(projected / 2, 16, 2)"""
    list_biases: np.ndarray
    bias_levels: np.ndarray
    """(2, 16): a coarse and a fine step of a row's bias around its list's."""

    def encode(self, embedded: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's list, its packed code, and its squared distance from its centroid along all axes, kept or not."""
        lists, codes, biases, residuals = self.quantise(embedded)
        _encode_biases(biases - self.list_biases[lists], self.bias_levels, codes)
        return lists, codes, residuals

    def quantise(self, embedded: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        centred = embedded - self.mean
        projected = centred @ self.basis
        lists = nearest(projected, self.centroids)
        words = np.ascontiguousarray(self.codebook.transpose(2, 1, 0))
        codes, overlaps = _encode_residuals(projected, self.centroids, lists, words)
        norms = np.einsum("ij,ij->i", centred, centred) * (self.basis[:, 0] @ self.basis[:, 0])
        residuals = norms - 2 * (np.einsum("ij,ij->i", projected, self.centroids[lists]) + self.list_biases[lists])
        return lists, codes, _ALIGNMENT * (norms - overlaps) - norms / 2, residuals


def balanced_basis(axes: np.ndarray, variances: np.ndarray, dim: int) -> np.ndarray:
    """The first `dim` axes, a strong one paired with a weak one so that all codes carry a like load."""
    basis = np.zeros((len(axes), dim))
    basis[:, : len(axes)] = axes[:, :dim] / (np.sqrt(variances.sum()) or 1)
    order = np.column_stack([np.arange(dim // 2), np.arange(dim // 2, dim)[::-1]]).ravel()
    return np.ascontiguousarray(basis[:, order], np.float32)


def train(mean: np.ndarray, basis: np.ndarray, projected: np.ndarray, embedded: np.ndarray, lists: int) -> Codec:
    """Fit centroids to the shuffled rows `projected`, and the codes to other rows, `embedded`."""
    centroids = _k_means(projected, lists)
    held_out = (embedded[:_CODEBOOK_ROWS] - mean) @ basis
    quantizer = faiss.ProductQuantizer(basis.shape[1], basis.shape[1] // PAIR, 4)
    quantizer.cp.min_points_per_centroid, quantizer.cp.niter = 1, 12
    quantizer.train(held_out - centroids[nearest(held_out, centroids)])
    codebook = faiss.vector_to_array(quantizer.centroids).reshape(-1, WORDS, PAIR)

    list_biases = -0.5 * np.einsum("ij,ij->i", centroids, centroids)
    codec = Codec(mean, basis, centroids, codebook, list_biases, np.zeros((BIAS_CODES, WORDS), np.float32))
    homes, _, biases, _ = codec.quantise(embedded)
    low, high = np.quantile(biases - list_biases[homes], [0.0002, 0.9998])
    step = (high - low) / WORDS
    codec.bias_levels[0] = low + step * (np.arange(WORDS) + 0.5)
    codec.bias_levels[1] = step * ((np.arange(WORDS) + 0.5) / WORDS - 0.5)
    return codec


def nearest(points: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    # NumPy's BLAS does this three times as fast as the one in FAISS's wheels.
    half_norms = 0.5 * np.einsum("ij,ij->i", centroids, centroids)
    found = np.empty(len(points), np.int64)
    for start in range(0, len(points), _BLOCK):
        scores = points[start : start + _BLOCK] @ centroids.T
        scores -= half_norms
        scores.argmax(axis=1, out=found[start : start + _BLOCK])
    return found


def _k_means(points: np.ndarray, count: int) -> np.ndarray:
    distinct = np.unique(points.sum(axis=1, dtype=np.float64), return_index=True)[1]
    centroids = points[np.resize(np.sort(distinct), count)]  # copies of one row must not take many lists
    for _ in range(_LLOYD_ROUNDS):
        homes = np.concatenate(map_blocks(lambda part: nearest(points[part], centroids), len(points), 4096))
        _move_to_means(centroids, points, homes)
    return centroids


@kernel
def _move_to_means(centroids: np.ndarray, points: np.ndarray, homes: np.ndarray) -> None:
    counts = np.zeros(len(centroids), np.float32)
    for row in range(len(points)):
        home = homes[row]
        counts[home] += 1
        for column in range(points.shape[1]):
            centroids[home, column] += (points[row, column] - centroids[home, column]) / counts[home]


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
