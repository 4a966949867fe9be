"""The gallery's themes."""

from collections.abc import Callable

import numpy as np

from cbir_faiss.demo.canvas import Canvas, Color, ellipse, mix, rectangle

WHITE = np.full(3, 255, np.float32)


def _clouds(c: Canvas, color: Color, horizon: float, cover: float = 0.8) -> None:
    c.paint(cover * (c.noise(3, 7, 5) * 0.6 - 0.25).clip(0, 1) * (1 - c.y / horizon).clip(0, 1) ** 0.5, color)


def _stars(c: Canvas) -> None:
    c.paint(c.random.random(c.pixels.shape[1:], np.float32) ** 900 * (1 - c.y), WHITE)


def _firs(c: Canvas, ground: np.ndarray, count: int, height: float, color: Color) -> None:
    tiers = []
    for column in c.random.integers(ground.size, size=count):
        x, tall = c.x[0, column], height * c.between(0.6, 1.2)
        for tier in np.linspace(0, 0.75, 6):
            top, half = ground[0, column] - tall * (0.95 - tier), tall * (0.05 + 0.2 * tier)
            tiers.append([(x, top), (x + half, top + 0.28 * tall), (x - half, top + 0.28 * tall)])
    c.polygons(tiers, color)
    c.paint(c.below(ground), color)


def sunset(c: Canvas) -> None:
    *sky, sun, dark = c.palette(
        "#35184f #b8385f #f9803a #ffd27a #fff0b0 #1d0f2b",
        "#5a1a2e #d9482b #fca532 #ffe08a #fff4c2 #26101a",
        "#2c2363 #8f3f8c #f56a79 #ffc48c #ffe9c9 #191436",
    )
    horizon, x = c.between(0.55, 0.72), c.between(0.3, 1.2)
    c.paint(1, c.gradient(sky, 0, horizon))
    c.light(x, horizon - c.between(0.04, 0.2), c.between(0.04, 0.075), sun)
    _clouds(c, mix(sky[1], dark, 0.25), horizon)
    c.paint(c.below(c.ridge(horizon, 0.06, 4)), mix(sky[1], dark, 0.65))
    water = c.below(horizon)
    c.paint(water, c.gradient([sky[2], sky[1], dark], horizon, 1.1))
    ripples = c.noise(10, 110, 2)
    c.paint(water * ripples * 0.18, dark)
    c.paint(water * np.exp(-(((c.x - x) / (0.04 + 0.4 * abs(c.y - horizon))) ** 2)) * (0.45 - 0.5 * ripples), sun)


def mountains(c: Canvas) -> None:
    high, haze, rock = c.palette("#3c78c2 #dcebf7 #1c3350", "#6d8fc0 #f3e4e4 #2b3352", "#2f86b8 #d5f0f2 #143c4a")
    c.paint(1, c.gradient([high, haze], 0, 0.6))
    _clouds(c, WHITE, 0.6)
    for layer in range(4):
        level = 0.38 + 0.15 * layer
        ridge = c.ridge(level, 0.17 - 0.03 * layer, 4, 6)
        stone = mix(haze, rock, 0.4 + 0.2 * layer)
        c.paint(c.below(ridge), c.gradient([stone, mix(stone, haze, 0.55)], level - 0.05, level + 0.3))
        if layer == 0:
            c.paint(c.below(ridge) * (level - 0.02 - c.y + 0.035 * c.noise(26, 9)) * 60, mix(WHITE, haze, 0.2))
    _firs(c, c.ridge(0.98, 0.04, 3), 26, 0.14, rock * 0.6)


def sea(c: Canvas) -> None:
    high, low, deep, shallow, sand = c.palette(
        "#2b8be0 #cdeefc #075a94 #45d6cf #f4e2b8", "#49a5e6 #e6f7fb #0a6f8f #74e3c8 #ecd3a2"
    )
    horizon = c.between(0.3, 0.48)
    c.paint(1, c.gradient([high, low], 0, horizon))
    _clouds(c, WHITE, horizon, 1)
    c.paint(c.below(horizon), c.gradient([deep, shallow], horizon, 0.85))
    c.paint(c.below(horizon) * (c.noise(9, 70) - 0.7) * (c.y - horizon), WHITE)
    shore = c.ridge(c.between(0.78, 0.9), 0.05, 3, 3, smooth=True) + c.between(-0.12, 0.12) * (c.x - 0.75)
    c.paint(np.exp(-abs(c.y - shore) * 30) * (1.1 + 0.45 * c.noise(30, 50)), WHITE)
    c.paint(c.below(shore + 0.015), c.gradient([sand * 0.88, sand], 0.78, 1))
    for _ in range(c.random.integers(3)):
        x, y, tall = c.between(0.15, 1.35), horizon + c.between(0.04, 0.14), c.between(0.08, 0.16)
        sails = [[(x, y - tall), (x + side * tall, y), (x + side / 40, y)] for side in (0.5, -0.35)]
        c.polygons(sails, WHITE)
        c.polygons([ellipse(x, y + 0.012, 0.42 * tall, 0.008)], deep * 0.4)


def flowers(c: Canvas) -> None:
    petal, pale, heart = c.palette(
        "#d81b60 #ff9ec4 #ffd23f", "#f5a300 #ffe55c #5b3212", "#7b3fc4 #d5b3ff #ffe066", "#d7261e #ff7b54 #2b1210"
    )
    shade, leaf = c.palette("#0e2b16 #4f8f35")
    c.paint(1, shade)
    c.paint(0.4 + 0.25 * c.noise(6, 4), leaf)
    leaves = [ellipse(c.between(0, 1.5), c.between(0, 1), 0.17, 0.035, c.between(0, 3)) for _ in range(22)]
    c.polygons(leaves, leaf, 0.5)
    blooms = [(c.between(0, 1.5), c.between(0, 1), c.between(0.1, 0.17)) for _ in range(3)]
    for x, y, radius in [*blooms, (c.between(0.55, 0.95), c.between(0.4, 0.6), c.between(0.28, 0.4))]:
        count, start = int(c.random.integers(9, 15)), c.between(0, 1)
        for ring, reach in enumerate((1, 0.86, 0.6)):
            angles, half = start + (np.arange(count) + ring / 2) * 2 * np.pi / count, radius * reach / 2
            petals = [ellipse(x + half * np.cos(a), y + half * np.sin(a), half, half * 3.4 / count, a) for a in angles]
            c.polygons(petals, mix(petal * 0.85, pale, ring * 0.42))
        c.polygons([ellipse(x, y, radius / 5, radius / 5)], heart)


def forest(c: Canvas) -> None:
    mist, glow, dark = c.palette("#a9d3b5 #f4f7d4 #0b2b1e", "#8fc4b4 #e8f5e9 #0a2a2c", "#b9d48a #fff6c9 #17300f")
    c.paint(1, c.gradient([mist, glow], 0, 0.5))
    c.light(c.between(0.2, 1.3), c.between(0.12, 0.28), 0.04, glow)
    for layer in range(5):
        ground = c.ridge(0.42 + 0.14 * layer, 0.07, 3, 2, smooth=True)
        _firs(c, ground, 70 - 14 * layer, 0.09 + 0.06 * layer, mix(mist, dark, 0.18 + 0.2 * layer))
        c.paint((c.y - ground) * 1.6 * (layer < 4), mist)


def dunes(c: Canvas) -> None:
    high, low, lit, shadow = c.palette("#4f9bd1 #fbe7c6 #f2b264 #a3502a", "#e9b98a #fdf0d5 #e8914a #843a22")
    horizon = c.between(0.3, 0.45)
    c.paint(1, c.gradient([high, low], 0, horizon + 0.05))
    c.light(c.between(0.2, 1.3), c.between(0.1, 0.2), 0.04, low)
    for layer in range(5):
        crest = c.ridge(horizon + 0.125 * layer, 0.05 + 0.015 * layer, 4, 1, smooth=True)
        c.paint(c.below(crest), mix(low, lit, 0.5 + 0.125 * layer))
        depth = (c.y - crest).clip(0)
        wind = np.sin(depth * 260 + c.x * 30 + 2 * c.noise(6, 4, 1)) * 0.012 * layer
        c.paint(c.below(crest) * (depth * 3 + wind) * (0.55 + 0.11 * layer), shadow)


def city(c: Canvas) -> None:
    high, low, lamp, dark = c.palette("#070b2a #4a3a8c #ffd57a #060716", "#04142b #1c6089 #ffe9b0 #030a14")
    c.paint(1, c.gradient([high, low], 0, 0.8))
    _stars(c)
    c.light(c.between(0.15, 1.35), c.between(0.1, 0.25), 0.035, mix(WHITE, low, 0.2), 0.4)
    for layer in range(3):
        x, walls, windows = -0.03, [], []
        while x < c.width:
            width, top = c.between(0.06, 0.13), c.between(0.28, 0.6) + 0.13 * layer
            walls.append(rectangle(x, top, width, 1))
            for y in np.arange(top + 0.02, 1, 0.03):
                lit = [left for left in np.arange(x + 0.01, x + width - 0.012, 0.018) if c.random.random() < 0.35]
                windows += [rectangle(left, y, 0.008, 0.013) for left in lit]
            x += width + c.between(0, 0.03)
        c.polygons(walls, mix(low, dark, 0.45 + 0.27 * layer))
        c.polygons(windows, lamp, 0.3 + 0.33 * layer)


def aurora(c: Canvas) -> None:
    night, green, violet, snow = c.palette("#040d21 #3dfca4 #8a4fe0 #7fa6c4", "#061329 #42f0d4 #d04fb8 #8aa3cc")
    c.paint(1, c.gradient([night, mix(night, green, 0.2)]))
    _stars(c)
    for _ in range(2):
        above = c.ridge(c.between(0.3, 0.55), 0.14, 4, 2, smooth=True) - c.y
        rays = (0.75 + 0.14 * c.noise(45, 0.5, 2)) * (above * 22 + 1).clip(0, 1)
        c.paint(rays * 0.4 * np.exp(-abs(above - 0.2) * 8), violet)
        c.paint(rays * np.exp(-above.clip(0) * 8), green)
    c.paint(c.below(c.ridge(0.76, 0.08, 4)), c.gradient([snow * 0.7, night], 0.65, 1.05))
    _firs(c, c.ridge(0.96, 0.03, 3), 22, 0.17, night * 0.5)


SCENES: dict[str, Callable[[Canvas], None]] = {
    scene.__name__: scene for scene in (sunset, mountains, sea, flowers, forest, dunes, city, aurora)
}
