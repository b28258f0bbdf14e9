"""Turns a capture into a stream of plans, records, results and finished boots."""

from collections.abc import Iterable, Iterator

from .boot import Boot
from .capture import HEADER, EndlessLine, kernel_lines
from .records import Plan, Record, Result

Event = Plan | Record | Result | Boot


def read_log(chunks: Iterable[bytes]) -> Iterator[Event]:
    """Each Boot follows its own lines, as soon as it is known to be over. Memory stays constant."""
    boot = Boot(0)
    running = False
    # The line of a header that no record has followed yet. Linux's tests print the same one.
    header = 0
    after_header = False
    try:
        for line, match in kernel_lines(chunks):
            if match is None:
                after_header = False
                continue
            if match[0] == HEADER:
                if not after_header:
                    if running or header:
                        yield (boot if running else Boot(header)).close(line)
                    running, header, after_header = False, line, True
                continue
            after_header = False
            restarts = match["kind"] == b"boot" and boot.next_seq > 1
            if running and restarts:
                yield boot.close(line)
                running = False
            if not running:
                if not match["kind"]:
                    header = 0
                    continue
                if not header and not restarts and match[0] in boot.recent:
                    continue
                boot, running = Boot(header or line), True
                if not header:
                    boot.damage(line, "the start of this boot is missing")
                header = 0
            item = boot.add(line, match)
            if item is not None:
                yield item
            if boot.end:
                yield boot.close()
                running = False
    except EndlessLine as error:
        if not running:
            boot, running = Boot(header), True
        boot.problem = str(error)
    if running or header:
        yield (boot if running else Boot(header)).close()
