"""Pictures made from a photo, as people bring them: each function takes it, a random generator, and other photos."""

import io
import math

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

from support.lookalikes import words
from support.pictures import grainy


def _font(size):
    return ImageFont.load_default(int(size))


def _sized(image, side):
    zoom = side / max(image.size)
    return image.resize(
        (max(1, round(image.width * zoom)), max(1, round(image.height * zoom))), Image.Resampling.LANCZOS
    )


def crop(photo, random, others):
    area, stretch = random.uniform(0.2, 0.33), random.uniform(0.75, 1.33)
    width, height = photo.width * math.sqrt(area * stretch), photo.height * math.sqrt(area / stretch)
    x, y = random.uniform(0, photo.width - width), random.uniform(0, photo.height - height)
    part = photo.crop((x, y, x + width, y + height))
    return _sized(part, max(part.size) * random.uniform(0.9, 3))


def phone_screenshot(photo, random, others):
    dark = random.random() < 0.4
    screen, ink = Image.new("RGB", (750, 1624), "#111" if dark else "white"), "#ddd" if dark else "#222"
    pen = ImageDraw.Draw(screen)
    pen.rectangle((0, 0, 750, 130), "#24527a")
    pen.text((30, 20), "9:41                                             5G 87%", "white", _font(26))
    pen.text((30, 70), "< Back          Photos for you", "white", _font(36))
    shown = ImageOps.contain(photo, (int(random.uniform(420, 750)), 800), Image.Resampling.LANCZOS)
    top = int(random.uniform(200, 700))
    for line in range(150, 1500, 42):
        if not top - 45 < line < top + shown.height + 10:
            pen.text((24, line), words(random, 12)[: random.integers(30, 54)], ink, _font(28))
    pen.text((40, 1550), "Home       Search       Likes       Profile", ink, _font(34))
    screen.paste(shown, ((750 - shown.width) // 2, top))
    return screen


def meme(photo, random, others):
    image = _sized(photo, random.uniform(400, 800))
    pen, size = ImageDraw.Draw(image), image.width / random.uniform(9, 13)
    for y, anchor in ((0.02, "ma"), (0.98, "md")):
        text = words(random, 4).upper()[:18]
        pen.text(
            (image.width / 2, image.height * y), text, "white", _font(size), anchor, stroke_width=3, stroke_fill="black"
        )
    x, y, radius = *(random.uniform(0.2, 0.8, 2) * image.size), min(image.size) * random.uniform(0.08, 0.18)
    pen.ellipse((x - radius, y - radius, x + radius, y + radius), "#ffd93b", "black", 3)
    pen.arc((x - radius / 2, y - radius / 2, x + radius / 2, y + radius / 2), 20, 160, "black", 4)
    return image


def toned_print(photo, random, others):
    mix = random.dirichlet([4, 6, 2])
    grey = (np.asarray(photo, np.float32) @ mix / 255) ** random.uniform(0.6, 1.6)
    paper, ink = [((250, 250, 250), (10, 10, 10)), ((240, 222, 180), (70, 45, 20)), ((225, 225, 215), (60, 60, 75))][
        random.integers(3)
    ]
    image = Image.fromarray((ink + grey[..., None] * np.subtract(paper, ink)).astype(np.uint8))
    image = _sized(image, random.uniform(300, 900)).filter(ImageFilter.GaussianBlur(random.uniform(0, 1)))
    return ImageOps.expand(grainy(image, random, 4), int(random.integers(40)), paper)


def print_at_an_angle(photo, random, others):
    table = others[random.integers(len(others))].resize((1000, 750)).filter(ImageFilter.GaussianBlur(4))
    card = ImageOps.expand(_sized(photo, 700), int(random.integers(25)), "white").convert("RGBA")
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * card.size
    angle, (tilt, yaw) = random.uniform(-0.45, 0.45), random.uniform(-0.6, 0.6, 2)
    x, y = (corners - corners.mean(axis=0)).T
    depth = 1 + (x * math.sin(yaw) + y * math.sin(tilt)) / 1100
    seen = (x * math.cos(yaw) + 1j * y * math.cos(tilt)) / depth * np.exp(1j * angle) * random.uniform(0.65, 1) + (
        500 + 375j
    )
    equations = [
        row for (u, v), z in zip(corners, seen, strict=True) for a, b in [(z.real, z.imag)]
        for row in ([a, b, 1, 0, 0, 0, -a * u, -b * u], [0, 0, 0, a, b, 1, -a * v, -b * v])
    ]  # fmt: skip
    laid = card.transform(
        table.size, Image.Transform.PERSPECTIVE, np.linalg.solve(equations, corners.ravel()), Image.Resampling.BICUBIC
    )
    table.paste(laid, mask=laid)
    light = np.linspace(*random.uniform(0.65, 1.1, 2), 1000)[:, None] * random.uniform(0.88, 1.05, 3)
    lit = Image.fromarray((np.asarray(table) * light + random.uniform(0, 25)).clip(0, 255).astype(np.uint8))
    return grainy(lit.filter(ImageFilter.GaussianBlur(random.uniform(0.4, 1.4))), random, 3)


def mirrored_on_another(photo, random, others):
    ground = others[random.integers(len(others))].resize((900, 640), Image.Resampling.BICUBIC)
    shown = _sized(ImageOps.mirror(photo), random.uniform(300, 520))
    ground.paste(shown, (int(random.integers(900 - shown.width)), int(random.integers(640 - shown.height))))
    return ground


def turned(photo, random, others):
    angle = random.choice([90, 180, 270, random.uniform(0, 360)])
    image = (ImageOps.mirror(photo) if random.random() < 0.5 else photo).rotate(
        angle, Image.Resampling.BICUBIC, expand=True
    )
    return _sized(image, max(image.size) * random.uniform(0.5, 1.5))


def collage(photos, random):
    """Of four or six, each cut to fill its place."""
    across, cell = len(photos) // 2, (int(random.uniform(300, 480)), int(random.uniform(260, 360)))
    sheet = Image.new("RGB", (across * (cell[0] + 8) + 8, 2 * (cell[1] + 8) + 8), "white")
    for number, photo in enumerate(photos):
        place = (8 + number % across * (cell[0] + 8), 8 + number // across * (cell[1] + 8))
        sheet.paste(ImageOps.fit(photo, cell, Image.Resampling.LANCZOS), place)
    return sheet


def watermarked(photo):
    """Always the same logo and lettering, in the same places."""
    pen = ImageDraw.Draw(image := _sized(photo, 600), "RGBA")
    pen.rounded_rectangle((10, 10, 190, 80), 12, "#c22")
    pen.text((22, 20), "NEWS 24", "white", _font(38))
    pen.text((image.width / 2, image.height / 2), "© Stock & Co.", (255, 255, 255, 170), _font(56), "mm")
    return image


def as_jpeg(image, random):
    image.save(file := io.BytesIO(), "JPEG", quality=int(random.integers(55, 86)))
    return file.getvalue()


KINDS = {
    one.__name__: one
    for one in (crop, phone_screenshot, meme, toned_print, print_at_an_angle, mirrored_on_another, turned)
}
