"""Arrays at the edges of what methods take."""

import numpy as np
from hypothesis import strategies as st

RED, YELLOW = (255, 0, 0), (255, 255, 0)


def noise(height, width, seed=0, colors=None):
    random = np.random.default_rng(seed)
    if colors is None:
        return random.integers(0, 256, (height, width, 3), np.uint8)
    return random.integers(0, 256, (colors, 3), np.uint8)[random.integers(colors, size=(height, width))]


GENERATED = {
    "one pixel": noise(1, 1),
    "two pixels": noise(1, 2),
    "one row": noise(1, 50, colors=3),
    "one column": noise(50, 1, colors=3),
    "black": np.zeros((20, 30, 3), np.uint8),
    "largest flat": np.full((384, 384, 3), 255, np.uint8),
    "checkerboard": np.array([RED, YELLOW], np.uint8)[np.indices((16, 17)).sum(axis=0) % 2],
    "noise": noise(90, 120),
}

small_images = st.builds(noise, st.integers(1, 24), st.integers(1, 24), st.integers(0, 999), st.integers(1, 30))
