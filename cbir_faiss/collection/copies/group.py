"""What `duplicates` returns."""

from collections.abc import Iterable

from cbir_faiss.store.records import Photo

SPARE_KINDS = ("identical", "near")


class Group(list[Photo]):
    """A best copy, followed by files that hold nothing more, and then by any that are only similar."""

    def __init__(self, members: Iterable[tuple[Photo, str]] = (), reason: str = "") -> None:
        pairs = list(members)
        super().__init__(photo for photo, _ in pairs)
        self.kinds = [kind for _, kind in pairs]
        """For each photo: `best`, `identical`, `near` or `offline`, and if asked for, `similar` or `unsure`."""
        self.reason = reason
        """Why the first is the best, as a sentence."""

    @property
    def spare(self) -> list[Photo]:
        """Those that were verified against the best, which is there."""
        return [photo for photo, kind in zip(self, self.kinds, strict=True) if kind in SPARE_KINDS]
