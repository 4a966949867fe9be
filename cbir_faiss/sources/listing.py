"""Which files a root holds now."""

import contextlib
import heapq
import os
import stat
from collections import deque
from collections.abc import Iterator

from cbir_faiss.errors import cause_of
from cbir_faiss.sources.housekeeping import is_passed_over
from cbir_faiss.sources.locations import real_location
from cbir_faiss.sources.territory import Territory

type Entry = tuple[bytes, int, str]
"""A path relative to the root, a size, and a stamp that changes whenever the content may have."""

INDEX_MARK = "cbir.index" if os.name == "nt" else "cbir.lock"
"""A folder that holds this file is an index. On Windows, a lock file is there only while it is locked."""


def stamp_of(status: os.stat_result) -> str:
    # The change time catches what keeps size and mtime: two files that swap names, or an editor that restores it.
    # Windows gives the time of creation instead, which a swap may carry along, so there the file's number stands in.
    return f"{status.st_mtime_ns} {status.st_ino if os.name == 'nt' else status.st_ctime_ns}"


class Listing:
    """Iterating yields the root's files, and notes in `unreadable` what could not be listed."""

    def __init__(self, root: bytes, territory: Territory) -> None:
        self.root, self.territory = root, territory
        self.links: list[bytes] = []
        """The links that were followed."""
        self.aliases: list[bytes] = []
        """Links and folders whose files are listed under other paths."""
        self.unreadable: dict[bytes, str] = {}
        """Reasons by relative path. The empty path is the root."""
        self.dangling: list[bytes] = []
        """Broken links, which may lead to an unplugged drive."""
        self.housekeeping: list[bytes] = []
        """The recycle bins, snapshots and caches that were passed over."""
        self.mounts: list[bytes] = []
        """Sub-folders on which another file system is mounted, outermost first."""

    def __iter__(self) -> Iterator[Entry]:
        raise NotImplementedError


class FolderListing(Listing):
    def __iter__(self) -> Iterator[Entry]:
        with contextlib.suppress(OSError):
            if stat.S_ISREG((status := os.stat(self.root[:-1])).st_mode):  # a file that was added by itself
                yield b"", status.st_size, stamp_of(status)
                return
        # Links wait for the real folders, outer targets first, so that the most direct way always wins.
        waiting: list[tuple[int, bytes, os.stat_result]] = []
        yield from self._tree(b"", waiting)
        while waiting:
            _, path, status = heapq.heappop(waiting)
            if self.territory.claim(self.root + path) != self.root + path:
                self.aliases.append(path)
                continue
            self.links.append(path)
            if stat.S_ISDIR(status.st_mode):
                yield from self._tree(path + b"/", waiting)
            else:
                yield path, status.st_size, stamp_of(status)

    def _tree(self, top: bytes, links: list[tuple[int, bytes, os.stat_result]]) -> Iterator[Entry]:
        folders = deque([top])
        while folders:
            folder = folders.popleft()
            location = self.root + folder
            try:
                if not self.territory.enters(location[:-1], os.stat(location)):
                    self.aliases.append(folder[:-1])
                    continue
                if os.path.lexists(location + INDEX_MARK.encode()):
                    continue
                if folder and os.path.ismount(os.fsdecode(location[:-1])):
                    self.mounts.append(folder[:-1])
                subfolders: list[bytes] = []
                for path, status, is_link in self._entries(folder):
                    if is_link:
                        heapq.heappush(links, (len(real_location(self.root + path)), path, status))
                    elif stat.S_ISDIR(status.st_mode):
                        subfolders.append(path + b"/")
                    else:
                        yield path, status.st_size, stamp_of(status)
                folders.extend(sorted(subfolders))
            except OSError as error:
                self.unreadable[folder.rstrip(b"/")] = cause_of(error)

    def _entries(self, folder: bytes) -> Iterator[tuple[bytes, os.stat_result, bool]]:
        """The regular files and the folders worth entering, each with whether it is a link."""
        left_out = self.territory.left_out
        with os.scandir(self.root + folder) as entries:
            for entry in entries:
                name = entry.name
                path = folder + name
                if entry.path in left_out or name.startswith(b"._"):
                    continue
                try:
                    status = os.stat(entry.path)  # on Windows, the entry's own lacks the file's number
                except OSError as error:
                    if not os.access(self.root + folder, os.X_OK):
                        raise
                    if entry.is_symlink() and not isinstance(error, PermissionError):
                        self.dangling.append(path)
                    elif not isinstance(error, FileNotFoundError):
                        self.unreadable[path] = cause_of(error)
                    continue
                if stat.S_ISDIR(status.st_mode) and is_passed_over(self.root + folder, [name]):
                    self.housekeeping += [path] * (not name.startswith(b"."))
                elif stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
                    yield path, status, entry.is_symlink()
