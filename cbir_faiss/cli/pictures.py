"""Results as pictures, in terminals that speak Kitty's graphics protocol or Sixel."""

import io
import logging
import os
import sys
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont, ImageOps
from rich.console import Console

_TILE, _GAP, _ACROSS = (192, 144), 6, 5
MOST = 20


def contact_sheet(thumbnails: Sequence[bytes | None]) -> Image.Image:
    """Numbered by rank."""
    across, down = min(len(thumbnails), _ACROSS), -(-len(thumbnails) // _ACROSS)
    sheet = Image.new("RGB", (across * (_TILE[0] + _GAP) - _GAP, down * (_TILE[1] + _GAP) - _GAP), "#202020")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(18)
    for number, thumbnail in enumerate(thumbnails):
        x, y = number % _ACROSS * (_TILE[0] + _GAP), number // _ACROSS * (_TILE[1] + _GAP)
        if thumbnail:
            sheet.paste(ImageOps.pad(Image.open(io.BytesIO(thumbnail)), _TILE, color="#202020"), (x, y))
        pen.text((x + 6, y + 3), str(number + 1), "white", font, stroke_width=2, stroke_fill="black")
    return sheet


def show(thumbnails: Sequence[bytes | None], *, always: bool) -> None:
    """With `always`, other terminals get coloured blocks."""
    if sys.stdout.isatty() and not all(os.get_terminal_size()):  # the library would divide by it
        return
    logging.getLogger("textual_image").setLevel(logging.CRITICAL)
    from textual_image import renderable  # importing it asks the terminal what it can do

    if always or renderable.Image in (renderable.SixelImage, renderable.TGPImage):
        console = Console()
        width = min(console.width, 110) * min(len(thumbnails), _ACROSS) // _ACROSS
        console.print(renderable.Image(contact_sheet(thumbnails), width=width, height="auto"))
