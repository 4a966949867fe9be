"""Keeps users' text (file names, labels) text, wherever it is shown."""

import re

# Controls, line separators, direction overrides, and the stand-ins for bytes that are not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` with everything that could steer a terminal or break a page written as an escape."""
    return _UNPRINTABLE.sub(_escape, text)


def _escape(found: re.Match[str]) -> str:
    code = ord(found[0])
    return f"\\x{code & 0xFF:02x}" if 0xDC80 <= code <= 0xDCFF else ascii(found[0])[1:-1]


def spreadsheet_text(text: str) -> str:
    """`text` for a CSV cell, never read as a formula. An absolute path or a URL comes back unchanged."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
