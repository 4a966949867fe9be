"""Which pictures are joined by a chain of pairs (union–find)."""

from collections import defaultdict
from collections.abc import Iterable


class Links:
    def __init__(self, pairs: Iterable[tuple[int, int]] = ()) -> None:
        self._leaders: dict[int, int] = {}
        for first, second in pairs:
            self.join(first, second)

    def leader(self, number: int) -> int:
        """One picture of its chain, the same for all of them."""
        leaders = self._leaders
        while leaders.setdefault(number, number) != number:
            leaders[number] = number = leaders[leaders[number]]
        return number

    def join(self, first: int, second: int) -> None:
        self._leaders[self.leader(first)] = self.leader(second)

    def chains(self) -> list[list[int]]:
        members = defaultdict(list)
        for number in sorted(self._leaders):
            members[self.leader(number)].append(number)
        return list(members.values())
