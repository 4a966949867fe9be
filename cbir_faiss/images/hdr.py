"""HDR pictures (PQ and HLG, as ITU-R BT.2100 defines them) as an ordinary screen shows them."""

import numpy as np
from PIL import Image

_PQ, _HLG = 16, 18
_WHITE_NITS = 203
"""Paper white, by ITU-R BT.2408."""
_KNEE = 0.75
_TO_SRGB = {
    9: np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32),
    12: np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]], np.float32),
}
"""From BT.2020 and from Display P3."""


def coding_of(image: Image.Image) -> tuple[int, int] | None:
    """Its primaries and transfer function, if that is an HDR one."""
    profile = image.info.get("nclx_profile") or {}
    transfer = profile.get("transfer_characteristics")
    return (profile["color_primaries"], transfer) if transfer in (_PQ, _HLG) else None


def to_sdr(image: Image.Image, primaries: int, transfer: int) -> Image.Image:
    signal = np.arange(256, dtype=np.float32) / 255
    pixels = np.asarray(image.convert("RGB"))
    if transfer == _PQ:
        power = signal ** (1 / 78.84375)
        light = (10_000 * ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125))[
            pixels
        ]
    else:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)[
            pixels
        ]
        light = 1000 * scene * (scene @ np.array([0.2627, 0.678, 0.0593], np.float32))[..., None] ** 0.2
    light = (light / _WHITE_NITS @ _TO_SRGB.get(primaries, np.eye(3, dtype=np.float32)).T).clip(0)
    brightest = light.max(axis=2, keepdims=True)
    if np.quantile(brightest, 0.999) > 1.1:  # highlights are rolled off, and keep their hues
        excess = (brightest - _KNEE).clip(0)
        light *= (brightest - excess + excess / (1 + excess / (1 - _KNEE))) / np.maximum(brightest, 1e-6)
    coded = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return Image.fromarray(np.rint(255 * coded.clip(0, 1)).astype(np.uint8))
