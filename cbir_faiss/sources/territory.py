"""Which path a file is indexed under when several lead to it. It goes by the identity of folders, not their names."""

import functools
import os
from collections.abc import Iterable

from cbir_faiss.sources.housekeeping import is_passed_over
from cbir_faiss.sources.identity import Identity, identity, identity_of
from cbir_faiss.sources.locations import enclosing_folders, is_url, real_location


class Territory:
    """Roots claim their folders first, then removed paths, then the links that lead somewhere new."""

    def __init__(self, roots: Iterable[bytes], excluded: Iterable[bytes] = (), links: Iterable[bytes] = ()) -> None:
        """`links` are those that earlier runs followed, so that a run over one root respects the others'."""
        tops = [root.rstrip(b"/") for root in roots]
        self.left_out = set(places := [*tops, *excluded])
        """What no listing enters, unless it starts there."""
        self._above_roots = {folder for top in tops for folder in enclosing_folders(top)}
        self._identity = functools.cache(identity)
        self._owners: dict[Identity, bytes] = {}
        self._visited: set[Identity] = set()
        for place in places:
            if not is_url(place) and (found := identity(place or b"/")):
                self._owners.setdefault(found, place)
        # Outer folders come before what lies in them.
        claims = {link: self.claim(link) for link in sorted(links, key=lambda link: len(real_location(link)))}
        self.displaced = {link: owner for link, owner in claims.items() if owner != link}
        """The `links` whose targets can now be reached another way, each with that way's start."""

    def claim(self, link: bytes) -> bytes:
        """Where the way to a link's target starts: at the link itself, if it leads somewhere new."""
        target = real_location(link)
        if target + b"/" in self._above_roots:
            return target
        is_folder = os.path.isdir(target)
        for folder in enclosing_folders(target):
            found = self._identity(folder[:-1] or folder)
            if found and (owner := self._owners.get(found)) is not None:
                if not is_passed_over(folder, target[len(folder) :].split(b"/")[: None if is_folder else -1]):
                    return owner
                break
        if found := self._identity(target):
            self._owners[found] = link
        return link

    def enters(self, folder: bytes, status: os.stat_result) -> bool:
        """Whether a listing should go into this folder: once only, and never into another's."""
        if (found := identity_of(status)) is None:
            return True
        if found in self._visited or self._owners.get(found, folder) != folder:
            return False
        self._visited.add(found)
        return True
