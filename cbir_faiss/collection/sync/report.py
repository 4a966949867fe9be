"""What a run tells its caller."""

import dataclasses

from cbir_faiss.sources.locations import shown
from cbir_faiss.store.records import Failure, File


@dataclasses.dataclass
class SyncReport:
    """What adding or refreshing did, in the folders that it looked at."""

    added: int = 0
    updated: int = 0
    """Files whose content changed."""
    moved: int = 0
    removed: int = 0
    held: int = 0
    """Those of the removed images that are kept out of sight for 30 days, in case their files return."""
    returned: int = 0
    """Held images whose files are back."""
    unchanged: int = 0
    failed: int = 0
    """Picture files that cannot be read, whether found now or earlier."""
    skipped: int = 0
    """Pictures in formats that this install does not read."""
    completed: int = 0
    """Unchanged or moved images that were given a method, a thumbnail or a date and camera that they lacked."""
    offline: list[str] = dataclasses.field(default_factory=list)
    """Folders that could not be listed. Their photos stay in the index."""
    passed_over: list[str] = dataclasses.field(default_factory=list)
    """Recycle bins, snapshots and applications' caches. Name one to have it indexed."""
    failures: list[Failure] = dataclasses.field(default_factory=list)
    """The failed and skipped files, with reasons."""
    postponed: list[Failure] = dataclasses.field(default_factory=list)
    """Files that the storage did not deliver. The next run tries them again."""
    warnings: list[str] = dataclasses.field(default_factory=list)
    stopped_early: bool = False
    """The storage or the workers were down, so some files were not tried."""
    faiss_seconds: float = 0.0
    """The part of the run spent on training and calibrating FAISS indexes."""

    def summary(self) -> str:
        """The counts that are not 0, in words."""
        counts = {name: value for name, value in vars(self).items() if type(value) is int}
        counts["postponed"] = len(self.postponed)
        return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "No pictures found"

    def note_held(self, count: int) -> None:
        self.removed += count
        self.held += count

    def postpone(self, file: File, reason: str) -> None:
        self.postponed.append(Failure(shown(file.location), "postponed", reason))

    def warn(self, message: str) -> None:
        if message not in self.warnings[-100:]:  # a repeat comes soon after the first, and there may be thousands
            self.warnings.append(message)
