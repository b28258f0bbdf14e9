"""`make bench`: pmicheck beside Linux on the emulated PMU. Exits with 1 if a target is missed."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table

from costs import CASES, LOSS_TARGET, Cost, storm_loss_on_linux, storm_loss_on_pmicheck
from kvm_costs import KVM_HOSTS, TARGET_SHARE, is_explained_by
from slowdown import slowdowns


class Row(NamedTuple):
    name: str
    unit: str
    linux: float | None
    ours: float
    target: float
    accesses: float | None = None  # The cost of a handler with pmicheck's accesses and nothing else
    floor: float | None = None  # That of one with the fewest accesses

    @property
    def fails(self):
        return self.ours > self.target and not (
            self.accesses and is_explained_by(self.accesses, self.ours))

    @property
    def verdict(self):
        if self.fails:
            return "[red]MISSED"
        return "met" if self.ours <= self.target else "over, by KVM's work"


def kvm_rows(pool):
    runs = [(host, *map(pool.submit, (host.on_linux, host.on_pmicheck, host.floors)))
            for host in KVM_HOSTS]
    for host, *results in runs:
        (linux_one, linux_four), (one, four), floors = (each.result() for each in results)
        for name, theirs, cost, *bare in (
            ("PMI", linux_one, one, floors["one"], floors["one"]),
            ("4 counters together", linux_four, four, floors["halted"], floors["running"]),
        ):
            yield Row(f"{name}, under {host.name}", "instructions", theirs, cost,
                      TARGET_SHARE * theirs, *bare)


def counted_rows(pool):
    loss = [pool.submit(run) for run in (storm_loss_on_linux, storm_loss_on_pmicheck)]
    runs = [(case, pool.submit(case.on_linux), pool.submit(case.on_pmicheck)) for case in CASES]
    for case, linux, ours in runs:
        target = case.target(linux.result())
        for figures in zip(Cost._fields, linux.result(), ours.result(), target):
            yield Row(case.name, *figures)
    percents = (100 * share for share in (loss[0].result(), loss[1].result(), LOSS_TARGET))
    yield Row("Busy loop in a 100 kHz storm", "% of time lost", *percents)


def figure(value):
    return "" if value is None else f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def show(rows):
    table = Table("Measure", "Unit", box=box.MARKDOWN)
    for heading in ("Linux", "pmicheck", "At most", "Accesses alone", "Floor"):
        table.add_column(heading, justify="right")
    table.add_column("Target")
    for row in rows:
        figures = map(figure, (row.linux, row.ours, row.target, row.accesses, row.floor))
        table.add_row(row.name, row.unit, *figures, row.verdict)
    Console(width=150).print(table)


def main():
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        rows = [*kvm_rows(pool), *counted_rows(pool)]
    # Times are taken last, with nothing else running.
    rows += [Row(name, "times plain QEMU", None, *figures) for name, *figures in slowdowns()]
    show(rows)
    return int(any(row.fails for row in rows))


if __name__ == "__main__":
    sys.exit(main())
