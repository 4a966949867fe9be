"""Which pictures are joined by a chain of verified pairs (union–find), for several threads."""

import threading


class Links:
    def __init__(self, count: int) -> None:
        self._leaders = list(range(count))
        self._lock = threading.RLock()

    def leader(self, number: int) -> int:
        """One picture of its group, the same for all of them."""
        leaders = self._leaders
        with self._lock:
            while leaders[number] != number:
                leaders[number] = number = leaders[leaders[number]]
            return number

    def join(self, first: int, second: int) -> None:
        with self._lock:
            self._leaders[self.leader(first)] = self.leader(second)
