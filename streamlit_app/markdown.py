"""Users' text for the places where Streamlit reads Markdown."""

import re

from cbir_faiss.text import printable


def plain(text: object) -> str:
    """Shown as it is. A code span also keeps addresses from becoming links."""
    parts = printable(str(text)).split("`")
    return "".join(
        f"`{part}`" if number % 2 and number < len(parts) - 1 else _escaped(part) for number, part in enumerate(parts)
    )


def _escaped(text: str) -> str:
    words = re.split(r"(\S*(?:/|@|www\.|:\w)\S*)", text)
    return "".join(
        f"`{word}`" if number % 2 else re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", word) for number, word in enumerate(words)
    )
