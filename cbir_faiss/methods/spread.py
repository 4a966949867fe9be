"""Lim and Lu's two spatial-chromatic descriptors: a histogram, then how widely each colour is spread."""

import dataclasses
from abc import abstractmethod
from typing import ClassVar

import numpy as np

from cbir_faiss.methods.base import ColorMap
from cbir_faiss.methods.color_bins import BinnedMethod, bin_moments, bin_variances
from cbir_faiss.methods.context import ImageContext
from cbir_faiss.metrics import Spatial


@dataclasses.dataclass(frozen=True)
class SpreadMethod(BinnedMethod):
    metric = Spatial()
    built_by_default = True
    spread_name: ClassVar[str]

    @property
    def dim(self) -> int:
        return 2 * self.bins

    @abstractmethod
    def spreads(self, variances: np.ndarray, areas: np.ndarray, image_area: int) -> np.ndarray: ...

    def color_map(self, context: ImageContext) -> ColorMap:
        return super().color_map(context)._replace(spreads=slice(self.bins, None), spread_name=self.spread_name)

    def describe(self, context: ImageContext) -> np.ndarray:
        areas = bin_moments(context, self.levels).area
        spreads = self.spreads(bin_variances(context, self.levels), areas, context.area)
        return np.concatenate((areas / context.area, spreads))


@dataclasses.dataclass(frozen=True)
class Sch(SpreadMethod):
    """σ = √(V / N) (eq. 3, 5). The paper's σ is in pixels; dividing by √N lets sizes differ."""

    name = "sch"
    finds = "Same colours and reach"
    summary = "Colours, and how far across the picture each one reaches."
    spread_name = "Spread σ, as a share of the picture's side"

    def spreads(self, variances: np.ndarray, areas: np.ndarray, image_area: int) -> np.ndarray:
        return np.sqrt(variances / image_area)


@dataclasses.dataclass(frozen=True)
class Geostat(SpreadMethod):
    """Looseness L = 2π·V / A (eq. 11), which is 1 for a disc of any size."""

    name = "geostat"
    finds = "Same colours and compactness"
    summary = "Colours, and whether each one is a compact patch or scattered."
    spread_name = "Looseness L, which is 1 for a disc"

    def spreads(self, variances: np.ndarray, areas: np.ndarray, image_area: int) -> np.ndarray:
        return 2 * np.pi * variances / np.maximum(areas, 1)
