"""Results go to stdout, and messages to stderr. File names stay text in both."""

import json
import logging
import sys
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from cbir_faiss.text import printable, write_csv


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


class _Say(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def route_messages() -> None:
    logger = logging.getLogger("cbir_faiss")
    logger.handlers, logger.propagate = [_Say()], False
    logger.setLevel(logging.INFO)
    warnings.filterwarnings("ignore", module="PIL")  # about metadata that we do without
    for decoder in ("imagecodecs", "tifffile"):
        logging.getLogger(decoder).setLevel(logging.CRITICAL)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_csv(rows: Iterable[Iterable[object]]) -> None:
    if sys.stdout.isatty():
        rows = ([printable(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    write_csv(sys.stdout.buffer, rows)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """One line per row, never wrapped or cut, so that a path can be copied or piped. Numbers align right."""
    from rich.cells import cell_len

    rows = list(rows)
    lines = [list(columns), *([_cell(value) for value in row] for row in rows)]
    widths = [max(cell_len(line[column]) for line in lines) for column in range(len(columns) - 1)]
    numeric = [any(isinstance(row[column], int | float) for row in rows) for column in range(len(widths))]
    for number, line in enumerate(lines):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=False)]
        cells = [gap + cell if right else cell + gap for cell, gap, right in zip(line, gaps, numeric, strict=False)]
        text = "  ".join([*cells, line[-1]])
        print(f"\x1b[1m{text}\x1b[0m" if number == 0 and sys.stdout.isatty() else text)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    return f"{value:,}" if isinstance(value, int) else printable(str(value))
