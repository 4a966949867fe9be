"""Options as people spell them on the command line, in the HTTP API and on the page."""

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


def typed_path(text: str) -> str:
    """A path as people paste it: file managers add quotes, or give a `file://` address."""
    path = text.strip()
    if len(path) > 1 and path[0] + path[-1] in ('""', "''", "“”", "‘’"):
        path = path[1:-1]
    if not path.lower().startswith("file://"):
        return path
    from urllib.request import url2pathname  # slow to import

    try:
        return url2pathname(path, require_scheme=True)
    except OSError:  # a file on another host, which only Windows has a path for
        return path
