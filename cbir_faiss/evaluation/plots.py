"""Line plots as plain SVG, so that a report needs no script and no network."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

import numpy as np

_COLORS = [
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#6a3d9a",
    "#8c564b",
    "#7f7f7f",
    "#b2b200",
    "#e31a1c",
    "#17becf",
]
WIDTH, HEIGHT = 660, 332
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 436, 30, 290


class Axis(NamedTuple):
    title: str
    ticks: Mapping[float, str]
    """Labels by position. The first and last are the axis's ends."""

    def place(self, value: float, start: int, end: int) -> float:
        return round(float(np.interp(value, (min(self.ticks), max(self.ticks)), (start, end))), 1)


def unit_axis(title: str) -> Axis:
    return Axis(title, {step / 5: f"{step / 5:g}" for step in range(6)})


def line_plot(title: str, x: Axis, y: Axis, lines: Mapping[str, Sequence[tuple[float, float]]]) -> str:
    parts = [f'<text x="{_LEFT}" y="18" font-weight="600">{escape(title)}</text>']
    for value, label in x.ticks.items():
        at = x.place(value, _LEFT, _RIGHT)
        parts.append(f'<path d="M{at} {_TOP}V{_BOTTOM}" stroke="#ddd"/>')
        parts.append(f'<text x="{at}" y="{_BOTTOM + 16}" text-anchor="middle">{escape(label)}</text>')
    for value, label in y.ticks.items():
        at = y.place(value, _BOTTOM, _TOP)
        parts.append(f'<path d="M{_LEFT} {at}H{_RIGHT}" stroke="#ddd"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{at + 4}" text-anchor="end">{escape(label)}</text>')
    parts.append(f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_BOTTOM + 34}" text-anchor="middle">{escape(x.title)}</text>')
    parts.append(f'<text transform="translate(14 160) rotate(-90)" text-anchor="middle">{escape(y.title)}</text>')
    for number, (name, points) in enumerate(lines.items()):
        stroke, row = f'stroke="{_COLORS[number % len(_COLORS)]}" stroke-width="2"', _TOP + 8 + 18 * number
        path = " ".join(f"{x.place(a, _LEFT, _RIGHT)},{y.place(b, _BOTTOM, _TOP)}" for a, b in points)
        parts.append(f'<polyline points="{path}" fill="none" {stroke}><title>{escape(name)}</title></polyline>')
        parts.append(
            f'<path d="M{_RIGHT + 12} {row}h16" {stroke}/><text x="{_RIGHT + 34}" y="{row + 4}">{escape(name)}</text>'
        )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}" height="{HEIGHT}" '
        f'font-family="sans-serif" font-size="12" fill="#222"><rect width="{WIDTH}" height="{HEIGHT}" '
        f'fill="#fff"/>{"".join(parts)}</svg>'
    )
