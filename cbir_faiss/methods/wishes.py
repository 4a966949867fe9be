"""Palettes as people write them: `#d2691e:60`, `teal`."""

import math
import re
from collections.abc import Mapping, Sequence

from PIL import ImageColor

from cbir_faiss.errors import InvalidInputError

MAX_COLORS = 32
type Colors = str | Sequence[str] | Mapping[str, float | None]


type Wishes = list[tuple[str, float]]


def parse(colors: Colors) -> Wishes:
    """Hex colours with their percentages. Those given without one split what is left of 100."""
    if isinstance(colors, Mapping):
        colors = [color if share is None else f"{color}:{share}" for color, share in colors.items()]
    texts = [colors] if isinstance(colors, str) else list(map(str, colors))
    wishes = [_parse_one(text) for text in texts]
    if not 0 < len(wishes) <= MAX_COLORS:
        raise InvalidInputError(f"Got {len(wishes)} colours. Give from 1 to {MAX_COLORS}.")
    given, unshared = sum(share or 0 for _, share in wishes), sum(share is None for _, share in wishes)
    if given and all((share or 0) < 1 for _, share in wishes) and "%" not in "".join(texts):
        raise InvalidInputError("Shares are percentages, and these look like fractions. Give 60 for 0.6, or 0.6%.")
    if given > 101 or (unshared and given >= 100):  # 101 allows for rounding
        raise InvalidInputError(
            f"The shares add up to {given:g}%{', and leave none for the other colours' * (given <= 101)}. "
            "Give at most 100 in all."
        )
    return [(color, share * 100 / max(given, 100) if share else (100 - given) / unshared) for color, share in wishes]


def _parse_one(text: str) -> tuple[str, float | None]:
    name, colon, number = (part.strip() for part in text.partition(":"))
    try:
        # A shell reads a bare # as a comment, so people leave it out.
        color = ImageColor.getrgb(f"#{name}" if re.fullmatch(r"([0-9a-fA-F]{3}){1,2}", name) else name.replace(" ", ""))
        share = float(number.removesuffix("%")) if colon else None
        if share is None or 0 < share < math.inf:
            return f"#{bytes(color[:3]).hex()}", share
    except ValueError:
        pass
    raise InvalidInputError(
        f"Cannot read the colour '{text}'. Give a CSS name or hex, and optionally a percentage: teal, '#d2691e:60'."
    )
