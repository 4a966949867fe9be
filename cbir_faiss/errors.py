"""Errors that a user can cause. Each message names the input and the remedy."""

import importlib.util
import shlex
import sys

_EXTRAS_FOR_3_14 = ("jxl", "neural")


class CbirError(Exception):
    """Base class of every error that this package raises on purpose."""


class InvalidInputError(CbirError, ValueError):
    """An argument has the wrong shape, range or spelling."""


class UnknownMethodError(InvalidInputError):
    """No method of that name is installed, or the index does not hold it."""


class PluginError(CbirError):
    """Another package's method cannot be loaded."""


class UnreadableImageError(CbirError):
    """A file is not a picture that we can decode."""

    remedy = "Give a whole picture in a common format such as JPEG"

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.name = name
        self.reason = reason

    def __str__(self) -> str:
        return f"Cannot read {self.name}: {self.reason}. {self.remedy}."


class UnsupportedImageError(UnreadableImageError):
    """A sound picture of a kind that we do not read."""

    remedy = "Give a copy in a common format such as JPEG or TIFF"


class TooLargeImageError(UnreadableImageError):
    """A picture with more pixels than we take."""

    remedy = "Give a smaller copy"


class UnreachableImageError(UnreadableImageError):
    """The file itself cannot be had."""

    remedy = "Check the path, its permissions, and that its drive is connected"


def cause_of(error: BaseException) -> str:
    """An error's text, without the number and path that an `OSError` adds."""
    return getattr(error, "strerror", None) or str(error)


class MissingExtraError(CbirError):
    """A feature needs an optional dependency."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(feature, extra)
        self.feature = feature
        self.extra = extra

    def __str__(self) -> str:
        needs = f"{self.feature} needs the '{self.extra}' extra"
        if self.extra in _EXTRAS_FOR_3_14 and sys.version_info >= (3, 15):
            return f"{needs}, which does not install on this Python yet. Install cbir-faiss with it on Python 3.14."
        # A bare `pip` is often another environment's, and one that uv made has none.
        python = shlex.quote(sys.executable)
        install = f"{python} -m pip install" if importlib.util.find_spec("pip") else f"uv pip install --python {python}"
        return f'{needs}. Install it with: {install} "cbir-faiss[{self.extra}]"'


class IndexNotFoundError(CbirError):
    """There is no index at that place."""


class IndexBusyError(CbirError):
    """Another writer holds the index."""


class StorageError(CbirError):
    """An index cannot be read or written: damage, a full disk, permissions or a newer format."""
