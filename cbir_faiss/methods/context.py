"""One working image, and the work that methods share on it."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, Concatenate

import numpy as np
from PIL import Image

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.images import MAX_SIDE


class ImageContext:
    """A working image as methods see it."""

    def __init__(self, image: Image.Image) -> None:
        if image.mode != "RGB" or max(image.size) > MAX_SIDE:  # kernels size their sums for a working image
            raise InvalidInputError("That is not a working image. Give `Image.fromarray(load_image(...))`.")
        self.image = image
        """The working image, in mode RGB."""
        self.area = image.width * image.height
        self.packed = np.ndarray((image.height, image.width), "<u4", image.tobytes("raw", "RGBX"))
        """(H, W) words with red in the low byte, then green and blue: Pillow's layout, which vectorises."""
        self.memo: dict[Hashable, Any] = {}

    @property
    def pixels(self) -> np.ndarray:
        """(H, W, 3) `uint8` RGB, read-only."""
        return self.packed.view(np.uint8).reshape(*self.packed.shape, 4)[..., :3]


def shared[**Arguments, Result](
    compute: Callable[Concatenate[ImageContext, Arguments], Result],
) -> Callable[Concatenate[ImageContext, Arguments], Result]:
    """Compute `compute(context, *arguments)` once per image, whichever methods ask for it."""

    @functools.wraps(compute)
    def remembered(context: ImageContext, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        key = (compute, *args, *kwargs.items())
        if key not in context.memo:
            context.memo[key] = compute(context, *args, **kwargs)
        return context.memo[key]

    return remembered
