"""Why two pictures are as near as they are, colour by colour."""

import dataclasses

import numpy as np

from cbir_faiss.methods.base import Method
from cbir_faiss.methods.context import ImageContext


@dataclasses.dataclass(frozen=True)
class Explanation:
    """Arrays have one entry per colour that either picture holds, the largest contribution first."""

    quantized: tuple[np.ndarray, np.ndarray]
    """The two pictures in the method's colours."""
    colors: np.ndarray
    """(n, 3) `uint8`: the mean of the pixels that fall in each."""
    shares: np.ndarray
    """(2, n)"""
    contributions: np.ndarray
    """How far apart the pictures would be if they differed in that colour alone."""
    uncolored: float
    """The same for everything in the descriptor that belongs to no colour."""
    spread_name: str | None
    spreads: np.ndarray | None
    """(2, n), where the method measures how each colour is spread."""


def explain(method: Method, first: ImageContext, second: ImageContext) -> Explanation | None:
    """None for a method that does not sort pixels into colours."""
    maps = method.color_map(first), method.color_map(second)
    if maps[0] is None or maps[1] is None:
        return None
    entries = maps[0].entries
    size = int(entries.max()) + 1
    bins = np.concatenate([maps[0].pixels.ravel(), maps[1].pixels.ravel()])
    pixels = np.concatenate([first.pixels.reshape(-1, 3), second.pixels.reshape(-1, 3)])
    counts = np.bincount(bins, minlength=size)
    colors = np.column_stack([np.bincount(bins, channel, size) / np.maximum(counts, 1) for channel in pixels.T])
    colors = np.rint(colors).astype(np.uint8)
    shares = np.array([np.bincount(part, minlength=size) / len(part) for part in np.split(bins, [first.area])])

    descriptors = method.describe_batch([first, second])
    present = np.flatnonzero(counts)
    differing = entries == np.append(present, -1)[:, None]
    alone = np.mean(
        [_distances_if(method, one, other, differing) for one, other in (descriptors, descriptors[::-1])], axis=0
    )
    order = np.argsort(-alone[:-1], kind="stable")
    shown, spreads = present[order], maps[0].spreads
    return Explanation(
        (colors[maps[0].pixels], colors[maps[1].pixels]),
        colors[shown],
        shares[:, shown],
        alone[order],
        float(alone[-1]),
        maps[0].spread_name,
        None if spreads is None else descriptors[:, spreads][:, shown],
    )


def _distances_if(method: Method, ours: np.ndarray, theirs: np.ndarray, differing: np.ndarray) -> np.ndarray:
    """Distances from `ours` to copies of it that take each row's `differing` entries from `theirs`."""
    blends = np.vstack([np.where(differing, theirs, ours), ours])
    blends.setflags(write=False)
    distances = method.metric.measure(blends[-1:], blends, np.arange(len(blends)))[0]
    return (distances[:-1] - distances[-1]).clip(0)
