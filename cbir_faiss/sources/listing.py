"""Which files a root holds now."""

import os
import stat
from collections import deque
from collections.abc import Collection, Iterator

from cbir_faiss.errors import cause_of

Entry = tuple[bytes, int, str]
"""A path relative to the root, a size, and a stamp that changes whenever the content may have."""

_HOUSEKEEPING = {b"@eaDir", b"#recycle", b"#snapshot", b"$RECYCLE.BIN", b"System Volume Information", b"lost+found"}
INDEX_MARK = "cbir.lock"
"""A folder that holds this file is an index."""


def is_passed_over(folder_name: bytes) -> bool:
    return folder_name.startswith(b".") or folder_name in _HOUSEKEEPING


def stamp_of(status: os.stat_result) -> str:
    # The change time catches what keeps size and mtime: two files that swap names, or an editor that restores it.
    return f"{status.st_mtime_ns} {status.st_ctime_ns}"


class Listing:
    """Iterating yields the root's files, and notes in `unreadable` what could not be listed."""

    def __init__(self, root: bytes, roots: Collection[bytes], excluded: Collection[bytes]) -> None:
        self.root = root
        self.roots = roots
        elsewhere = {*excluded, *(other.rstrip(b"/") for other in roots)}
        self.left_out = {location[len(root) :] for location in elsewhere if location.startswith(root)}
        self.unreadable: dict[bytes, str] = {}
        """Reasons by relative path. The empty path is the root."""
        self.dangling: list[bytes] = []
        """Broken links, which may lead to an unplugged drive."""
        self.mounts: list[bytes] = []
        """Sub-folders on which another file system is mounted, outermost first."""

    def __iter__(self) -> Iterator[Entry]:
        raise NotImplementedError


class FolderListing(Listing):
    def __iter__(self) -> Iterator[Entry]:
        folders = deque([b""])
        visited: set[tuple[int, int]] = set()
        while folders:
            folder = folders.popleft()
            try:
                status = os.stat(self.root + folder)
                if status.st_ino and (status.st_dev, status.st_ino) in visited:
                    continue
                visited.add((status.st_dev, status.st_ino))
                if os.path.lexists(self.root + folder + INDEX_MARK.encode()):
                    continue
                if folder and os.path.ismount(self.root + folder[:-1]):
                    self.mounts.append(folder[:-1])
                subfolders: list[bytes] = []
                yield from self._files_in(folder, subfolders)
                folders.extend(sorted(subfolders))  # of two links to one folder, always the same one wins
            except OSError as error:
                self.unreadable[folder.rstrip(b"/")] = cause_of(error)

    def _files_in(self, folder: bytes, subfolders: list[bytes]) -> Iterator[Entry]:
        with os.scandir(self.root + folder) as entries:
            for entry in entries:
                name = entry.name
                path = folder + name
                if path in self.left_out or name.startswith(b"._"):
                    continue
                try:
                    status = entry.stat()
                except OSError as error:
                    if not os.access(self.root + folder, os.X_OK):
                        raise
                    if entry.is_symlink() and not isinstance(error, PermissionError):
                        self.dangling.append(path)
                    elif not isinstance(error, FileNotFoundError):
                        self.unreadable[path] = cause_of(error)
                    continue
                if entry.is_symlink() and not self._leads_somewhere_new(entry.path):
                    continue
                if stat.S_ISREG(status.st_mode):
                    yield path, status.st_size, stamp_of(status)
                elif stat.S_ISDIR(status.st_mode) and not is_passed_over(name):
                    subfolders.append(path + b"/")

    def _leads_somewhere_new(self, link: bytes) -> bool:
        """False for a link back up the tree, or to something that is listed under its own name."""
        target = os.path.realpath(link).replace(os.sep.encode(), b"/").rstrip(b"/") + b"/"
        for root in self.roots:
            if root.startswith(target):
                return False
            if target.startswith(root):
                parts = target[len(root) : -1].split(b"/")
                if not any(map(is_passed_over, parts if os.path.isdir(link) else parts[:-1])):
                    return False
        return True
