"""Progress, on stderr."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from cbir_faiss.cli.output import say
from cbir_faiss.text import progress_line

_LOG_SECONDS = 10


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
