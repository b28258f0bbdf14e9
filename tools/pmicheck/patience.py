"""Tells a hung guest from one that a busy or slow host is holding up."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

POLL_SECONDS = 0.25
# A mode prints once in a second of its own time, which is 10^9 counted instructions, and a check
# that computes for as long is in trouble.
SILENT_INSTRUCTIONS = 3_000_000_000
# Below this a guest only takes ticks, and its clock skips ahead between them.
BUSY_INSTRUCTIONS_PER_SECOND = 100_000


def _threads(pid: str) -> Iterator[list[str]]:
    """proc(5)'s `stat` from the state on, with descendants: QEMU may be behind a script."""
    try:
        for task in Path("/proc", pid, "task").iterdir():
            yield (task / "stat").read_text().rpartition(")")[2].split()
            for child in (task / "children").read_text().split():
                yield from _threads(child)
    except OSError:
        return


class Patience:
    """
    A stopwatch for silence. It runs while QEMU computes or sleeps, and stands while QEMU waits
    for a core or a disk, or is stopped.
    """

    def __init__(self, pid: int, seconds: float, instructions: Callable[[], int] | None) -> None:
        self.seconds = seconds
        self._pid = str(pid)
        self._instructions = instructions
        self.restart()

    def restart(self) -> None:
        self.spent = 0.0
        self._looked = time.monotonic()
        self._computed: float | None = None
        self._first_count: int | None = None
        self._allowed = self.seconds

    def exhausted(self) -> bool:
        now = time.monotonic()
        if now - self._looked < POLL_SECONDS:
            return False
        passed, self._looked = min(now - self._looked, 2 * POLL_SECONDS), now
        threads = list(_threads(self._pid))
        computed = sum(int(stat[11]) + int(stat[12]) for stat in threads) / os.sysconf("SC_CLK_TCK")
        if any(stat[0] in "RDTt" for stat in threads):
            before = computed if self._computed is None else self._computed
            passed = min(passed, max(0, computed - before))
        self._computed = computed
        self.spent += passed
        if self._instructions and self._first_count is None and self.spent > self.seconds / 2:
            self._first_count = self._last_count = self._instructions()
        return self.spent > self._allowed and not self._is_merely_slow()

    def _is_merely_slow(self) -> bool:
        """Under -icount, however slow the host, a guest has until its next heartbeat is due."""
        if not self._instructions or self._first_count is None:
            return False
        count = self._instructions()
        busy = count - self._last_count > BUSY_INSTRUCTIONS_PER_SECOND * self.seconds / 2
        self._last_count = count
        self._allowed += self.seconds / 2
        return busy and count - self._first_count < SILENT_INSTRUCTIONS
