"""Why two pictures are as near as they are: by colour, by aspect and by place."""

import dataclasses
import itertools
from typing import cast

import numpy as np
from PIL import Image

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


def aspect_distances(method: Method, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """For each of the method's aspects, how far apart two descriptors would be if they differed in it alone."""
    differing = np.zeros((len(method.aspects), method.dim), bool)
    for row, entries in zip(differing, method.aspects.values(), strict=True):
        row[entries] = True
    return _distances_if(method, ours, theirs, differing)


def support(method: Method, picture: Image.Image, other: np.ndarray) -> np.ndarray:
    """For a grid of cells, from 0 to 1: how far from `other` the picture lies once that cell is hidden."""
    cells = 4 if method.is_slow else 6
    across, down = (np.linspace(0, side, cells + 1).round().astype(int).tolist() for side in picture.size)
    plain, versions = picture.resize((1, 1), Image.Resampling.BOX).getpixel((0, 0)), []
    for (top, bottom), (left, right) in itertools.product(itertools.pairwise(down), itertools.pairwise(across)):
        versions.append(picture.copy())
        versions[-1].paste(cast(tuple[int, ...], plain), (left, top, right, bottom))
    distances = method.metric.distances(other, method.describe_batch([*map(ImageContext, versions)]))
    return (distances - distances.min()).reshape(cells, cells) / (np.ptp(distances) or 1)


def _distances_if(method: Method, ours: np.ndarray, theirs: np.ndarray, differing: np.ndarray) -> np.ndarray:
    """Distances from `ours` to copies of it that take each row's `differing` entries from `theirs`."""
    blends = np.vstack([np.where(differing, theirs, ours), ours])
    blends.setflags(write=False)
    distances = method.metric.measure(blends[-1:], blends, np.arange(len(blends)))[0]
    return (distances[:-1] - distances[-1]).clip(0)
