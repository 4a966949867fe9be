"""Options as the command line and the HTTP API both spell them."""

from cbir_faiss.errors import InvalidInputError


def parse_crop(text: str | None) -> tuple[int, int, int, int] | None:
    if text is None:
        return None
    try:
        x, y, width, height = map(int, text.split(","))
    except ValueError:
        raise InvalidInputError(f"{text!r} is not four whole numbers, X,Y,W,H.") from None
    return x, y, width, height


def parse_weights(choices: list[str] | None) -> dict[str, float] | None:
    weights = {}
    for choice in choices or ():
        name, colon, weight = choice.partition(":")
        try:
            weights[name] = float(weight) if colon else 1.0
        except ValueError:
            raise InvalidInputError(f"The weight in {choice!r} is not a number.") from None
    return weights or None


def parse_pairs(settings: list[str] | None) -> list[tuple[str, str]]:
    pairs = []
    for setting in settings or ():
        name, equals, value = setting.partition("=")
        if not (name and equals):
            raise InvalidInputError(f"{setting!r} is not KEY=VALUE.")
        pairs.append((name, value))
    return pairs


def parse_where(settings: list[str] | None) -> dict[str, list[str]]:
    wanted: dict[str, list[str]] = {}
    for name, value in parse_pairs(settings):
        wanted.setdefault(name, []).append(value)
    return wanted
