"""Painting with soft masks. `y` runs from 0 at the top to 1, and `x` from 0 to the aspect ratio."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageColor, ImageDraw

Color = np.ndarray


def mix(a: Color, b: Color, share: float) -> Color:
    return a + (b - a) * np.float32(share)


class Canvas:
    def __init__(self, size: tuple[int, int], random: np.random.Generator) -> None:
        self.size, self.random = size, random
        self.width = size[0] / size[1]
        self.y = (np.arange(size[1], dtype=np.float32) / size[1])[:, None]
        self.x = (np.arange(size[0], dtype=np.float32) / size[1])[None, :]
        self.pixels = np.zeros((3, size[1], size[0]), np.float32)

    def between(self, low: float, high: float) -> float:
        return float(self.random.uniform(low, high))

    def palette(self, *choices: str) -> list[Color]:
        """One of the space-separated lists of colours, a little varied."""
        names = choices[self.random.integers(len(choices))].split()
        tint = self.random.uniform(0.94, 1.06, 3)
        return [(np.array(ImageColor.getrgb(name)) * tint).astype(np.float32) for name in names]

    def paint(self, mask: ArrayLike, color: Color) -> None:
        self.pixels += np.clip(mask, 0, 1) * (color.reshape(3, -1, 1) - self.pixels)

    def gradient(self, colors: Sequence[Color], top: float = 0, bottom: float = 1) -> Color:
        """A colour for each row, to paint with."""
        stops = np.linspace(top, bottom, len(colors))
        return np.array([np.interp(self.y[:, 0], stops, channel) for channel in np.transpose(colors)], np.float32)

    def noise(self, across: float, down: float, octaves: int = 3) -> np.ndarray:
        """Smooth noise of about unit spread, with that many bumps across and down."""
        total = np.zeros(self.pixels.shape[1:], np.float32)
        for octave in range(octaves):
            grid = self.random.standard_normal((int(down * 2**octave) + 1, int(across * 2**octave) + 1), np.float32)
            total += np.asarray(Image.fromarray(grid).resize(self.size, Image.Resampling.BICUBIC)) / 2**octave
        return total

    def ridge(self, level: float, height: float, bumps: int, octaves: int = 5, smooth: bool = False) -> np.ndarray:
        """A skyline: its y at each x."""
        line = np.zeros((1, self.size[0]), np.float32)
        for octave in range(octaves):
            knots = Image.fromarray(self.random.uniform(-1, 1, (1, bumps * 2**octave + 1)).astype(np.float32))
            style = Image.Resampling.BICUBIC if smooth else Image.Resampling.BILINEAR
            line += np.asarray(knots.resize((self.size[0], 1), style)) / 2.1**octave
        return level + height * line

    def below(self, line: np.ndarray | float) -> np.ndarray:
        return np.clip((self.y - line) * self.size[1] + 0.5, 0, 1)

    def light(self, x: float, y: float, radius: float, color: Color, glow: float = 0.7) -> None:
        distance = np.hypot(self.x - x, self.y - y)
        self.paint(glow * np.exp(-distance / (3.5 * radius)), color)
        self.paint((radius - distance) * self.size[1], mix(color, np.full(3, 255, np.float32), 0.6))

    def polygons(self, shapes: Sequence[ArrayLike], color: Color, opacity: float = 1) -> None:
        mask = Image.new("L", (2 * self.size[0], 2 * self.size[1]))  # twice the size, for smooth edges
        pen = ImageDraw.Draw(mask)
        for shape in shapes:
            pen.polygon((np.asarray(shape) * mask.height).ravel().tolist(), fill=255)
        self.paint(np.asarray(mask.reduce(2)) * np.float32(opacity / 255), color)

    def finished(self) -> Image.Image:
        vignette = 1 - 0.22 * ((self.x - self.width / 2) ** 2 + (self.y - 0.5) ** 2)
        grain = self.random.standard_normal(self.pixels.shape[1:], np.float32) * 1.2
        return Image.fromarray((self.pixels * vignette + grain).clip(0, 255).astype(np.uint8).transpose(1, 2, 0))


def ellipse(x: float, y: float, long: float, short: float, angle: float = 0) -> np.ndarray:
    turns = np.linspace(0, 2 * np.pi, 28)
    points = complex(x, y) + (long * np.cos(turns) + 1j * short * np.sin(turns)) * np.exp(1j * angle)
    return np.column_stack([points.real, points.imag])


def rectangle(x: float, y: float, width: float, height: float) -> np.ndarray:
    return np.array([(x, y), (x + width, y), (x + width, y + height), (x, y + height)])
