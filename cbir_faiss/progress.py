"""How long work tells its caller where it stands."""

from collections.abc import Callable

type Progress = Callable[[str, int, int | None], None]
"""Called with a stage's name, the items done, and their total where it is known."""


def no_progress(stage: str, done: int, total: int | None) -> None:
    pass
