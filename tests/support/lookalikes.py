"""Edits that make copies, and drawings that look like copies of each other but are not."""

import math

from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps

from support.pictures import grainy, sky


def words(random, count):
    return " ".join("".join(random.choice(list("etaoinshrdlucmfwyp"), random.integers(2, 9))) for _ in range(count))


def text_page(random):
    page, font = Image.new("RGB", (850, 1100), "white"), ImageFont.load_default(17)
    for top in range(90, 1010, 26):
        ImageDraw.Draw(page).text((80, top), words(random, 20)[:82], "black", font)
    return page


def screenshot(random):
    window, font = Image.new("RGB", (1280, 800), "#fafafa"), ImageFont.load_default(18)
    pen = ImageDraw.Draw(window)
    pen.rectangle((0, 0, 1280, 60), "#24527a")
    pen.rectangle((0, 60, 240, 800), "#dde3ea")
    for number, item in enumerate(("Inbox", "Sent", "Drafts", "Archive")):
        pen.text((30, 90 + 40 * number), item, "black", font)
    for top in range(100, 260, 40):
        pen.text((280, top), words(random, 9), "#222", font)
    return window


def object_on_white(random):
    """Always one colour, and about one size."""
    image = Image.new("RGB", (600, 600), "white")
    pen = ImageDraw.Draw(image)
    pen.ellipse((190, 170, 410, 430), "#b5442e")
    for _ in range(4):
        x, y = random.integers(150, 380, 2)
        pen.rounded_rectangle((x, y, x + random.integers(40, 90), y + random.integers(40, 90)), 12, "#7d2d1e")
    return image


def _resized(image, random):
    scale = random.uniform(0.4, 0.9)
    return image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.LANCZOS)


def _cropped(image, random):
    left, top, right, bottom = random.uniform(0, 0.07, 4) * (image.size * 2)
    return image.crop((left, top, image.width - right, image.height - bottom))


def _brightened(image, random):
    return ImageEnhance.Brightness(image).enhance(random.uniform(1.08, 1.3))


def _turned(image, random):
    return image.rotate(90 * random.integers(1, 4), expand=True)


def _straightened(image, random):
    """Turned by up to 2.5°, and cut to what is left without empty corners."""
    angle = random.uniform(0.3, 2.5) * random.choice([-1, 1])
    across, down = (1 + side * math.tan(math.radians(abs(angle))) / 2 for side in image.size[::-1])
    return image.rotate(angle, Image.Resampling.BICUBIC).crop((across, down, image.width - across, image.height - down))


def _enlarged(image, random):
    return ImageOps.scale(image, random.uniform(1.25, 2.2), Image.Resampling(random.choice([1, 2, 3])))


def _mirrored(image, random):
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)


def _edit(*steps, formats=("jpg",), quality=(75, 92)):
    def save(image, random, stem):
        for step in steps:
            image = step(image, random)
        image.save(f"{stem}.{random.choice(formats)}", quality=int(random.integers(*quality)))

    return save


EDITS = {
    "resized": _edit(_resized),
    "recompressed": _edit(quality=(25, 60)),
    "converted": _edit(formats=("png", "webp", "gif")),
    "exported": _edit(quality=(95, 100)),
    "enlarged": _edit(_enlarged),
    "mirrored": _edit(_mirrored),
    "turned": _edit(_turned, quality=(75, 98)),
    "cropped": _edit(_cropped),
    "straightened": _edit(_straightened),
    "brightened": _edit(_brightened),
    "several": _edit(_cropped, _brightened, _turned, _resized),
}


def invoice(number, total):
    lines = ["Invoice", f"No. {number}", f"Total {total}", *["Payment is due within thirty days of this date."] * 12]
    page = Image.new("RGB", (1240, 1754), "white")
    ImageDraw.Draw(page).text((100, 100), "\n\n".join(lines), "black", ImageFont.load_default(22))
    return page


def bird(random):
    """Always in the same sky."""
    pen, (x, y) = ImageDraw.Draw(image := sky(0)), random.integers(50, 550, 2).tolist()
    pen.line([x - 12, y - 6, x, y, x + 12, y - 4], "#222", 3)
    return grainy(image, random, 2)


def moment_later(photo, random):
    """A frame of a hand-held burst: a little shifted, with its own grain."""
    left, top = random.integers(0, 5, 2).tolist()
    return grainy(photo.crop((left, top, photo.width - 4 + left, photo.height - 4 + top)), random)
