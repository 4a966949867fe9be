"""Results go to stdout, messages and progress to stderr. File names stay text in both."""

import contextlib
import json
import logging
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from cbir_faiss.text import printable, progress_line, write_csv

_LOG_SECONDS = 10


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


@contextlib.contextmanager
def progress_display() -> Iterator[Callable[[str, int, int | None], None]]:
    """A bar with rate and time left on a terminal; an occasional line in a log."""
    if not sys.stderr.isatty():
        last = time.monotonic()

        def log(stage: str, done: int, total: int | None) -> None:
            nonlocal last
            if time.monotonic() - last > _LOG_SECONDS:
                last = time.monotonic()
                say(progress_line(stage, done, total))

        yield log
        return

    from rich import progress as bars
    from rich.console import Console

    columns = (
        "{task.description}",
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        "{task.fields[rate]}",
        bars.TimeRemainingColumn(),
        "left",
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as display:

        def show(stage: str, done: int, total: int | None) -> None:
            if not display.tasks or display.tasks[0].description != stage or done < display.tasks[0].completed:
                for task_id in display.task_ids:
                    display.remove_task(task_id)
                display.add_task(stage, total=total, rate="")
            task = display.tasks[0]
            display.update(task.id, completed=done, rate=f"{task.speed:,.1f}/s" if task.speed else "")

        yield show
