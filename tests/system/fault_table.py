"""
The tables of docs/checks.md. As a program, it writes them anew by running the suite with each
fault, or with those that are named: see `make fault-table`.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from conftest import BUILD, QEMU
from pmicheck.machine import vpmu_table

PAGE = Path(__file__).parents[2] / "docs" / "checks.md"
MARK = "<!-- `make fault-table` writes all that follows. -->\n"
CHECKS = dict(sorted(row.split("\t") for row in (BUILD / "checks.tsv").read_text().splitlines()))
FAULTS, ODDITIES = (
    {name: rest for name, (kind, *rest) in vpmu_table(BUILD, "faults").items() if kind == wanted}
    for wanted in ("fault", "oddity")
)
ALL = ["*"]
CANDIDATES, CHECKS_NAMED = 6, 3
NOISE_SEEDS = (1, 2, 3)
# A fault that corrupts registers can hang the kernel.
SILENCE_SECONDS = 30
# A sender, its target and a bystander.
SEVERAL_CPUS = 3


@dataclass
class Row:
    cpus: int
    checks: list
    others: int

    def is_blanket(self):
        return len(self.checks) + self.others > len(CHECKS) / 2


def witnessed(rows):
    """The checks that are seen to fail. A PMU so dead that most checks do shows nothing of one."""
    return {check for row in rows.values() if not row.is_blanket() for check in row.checks}


def committed_rows():
    cells = re.findall(r"^\| `(\S+)` \|.*\| (\d+) \| (`.*?)(?: and (\d+) more)? \|$",
                       PAGE.read_text(), re.M)
    return {
        fault: Row(int(cpus), re.findall(r"`(.*?)`", checks), int(others or 0))
        for fault, cpus, checks, others in cells
    }


def table(title, heading, rows):
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (heading, *rows)]
    return [f"\n## {title}\n", lines[0], "|---" * len(heading) + "|", *lines[1:]]


def caught_by(row):
    return ", ".join(f"`{check}`" for check in row.checks) + f" and {row.others} more" * (
        row.others > 0)


def render(rows):
    """The whole page, with its introduction as it is."""
    lines = [
        *table("The checks", ("Check", "What it expects"),
               ((f"`{check}`", text) for check, text in CHECKS.items())),
        *table("Faults, and the checks that catch them",
               ("Fault", "What the machine does", "Profile", "CPUs", "Caught by"),
               ((f"`{fault}`", text, f"`{profile}`", rows[fault].cpus, caught_by(rows[fault]))
                for fault, (profile, text) in FAULTS.items() if fault in rows)),
        *table("Oddities, which fail no check", ("Oddity", "What the machine does", "Profile"),
               ((f"`{oddity}`", text, f"`{profile}`")
                for oddity, (profile, text) in ODDITIES.items())),
    ]
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


def failing_checks(fault, cpus, checks=ALL, noise=None):
    with tempfile.NamedTemporaryFile("r") as output:
        subprocess.run(
            [BUILD / "pmicheck", "run", "--qemu", QEMU, "--boot", "kernel", "--fault", fault,
             "--cpus", str(cpus), *([f"--noise={noise}"] if noise else []), "--json", output.name,
             "--timeout", str(SILENCE_SECONDS), f"checks={','.join(checks)}"],
            stdout=subprocess.DEVNULL,
        )
        run = json.load(output)
    # A fault may damage the log of a long run, and still leave that of a short one whole.
    if checks != ALL and run["verdict"] != "fail":
        return []
    return [result["name"] for result in run["boots"][0]["results"] if result["status"] == "fail"]


def survey(fault):
    for cpus in (1, SEVERAL_CPUS):
        if checks := failing_checks(fault, cpus):
            break
    print(f"{fault} fails {len(checks)} checks", flush=True)
    return Row(cpus, checks, 0)


def most_reliable(fault, cpus, checks):
    """Noise moves the moments at which a fault strikes, so a check that was lucky drops out."""
    survivors = []
    for noise in (None, *NOISE_SEEDS):
        failed = failing_checks(fault, cpus, survivors or checks, noise)
        if not failed:
            return survivors[:1]
        survivors = [check for check in checks if check in failed]
    return survivors


def shorten(found, kept, pool):
    """Names the checks that fewest other faults fail, and then each check that is still missing."""
    popularity = Counter(check for row in (found | kept).values() for check in row.checks)

    def choose(fault):
        row = found[fault]
        candidates = row.checks if row.is_blanket() else sorted(row.checks, key=popularity.get)
        chosen = most_reliable(fault, row.cpus, candidates[:CANDIDATES])[:CHECKS_NAMED]
        return Row(row.cpus, chosen, len(row.checks) - len(chosen))

    caught = [fault for fault in found if found[fault].checks]
    rows = dict(zip(caught, pool.map(choose, caught)))
    narrow = [fault for fault in caught if not found[fault].is_blanket()]
    for check in CHECKS:
        if check in witnessed(rows | kept):
            continue
        # A check of several CPUs has not met the faults that one CPU could show.
        known = [fault for fault in narrow if check in found[fault].checks]
        for fault in sorted(known or narrow, key=lambda fault: len(found[fault].checks)):
            cpus = found[fault].cpus if known else SEVERAL_CPUS
            if all(failing_checks(fault, cpus, [check], noise) for noise in (None, *NOISE_SEEDS)):
                rows[fault].cpus = max(cpus, rows[fault].cpus)
                rows[fault].checks.append(check)
                rows[fault].others -= bool(known)
                break
    return {fault: row for fault, row in rows.items() if row.checks}


def main(faults):
    """Rows that are missing, or that name a check which is gone, are always renewed."""
    if unknown := set(faults) - set(FAULTS):
        sys.exit(f"no such fault: {', '.join(sorted(unknown))}")
    rows = {
        fault: row for fault, row in committed_rows().items()
        if fault in FAULTS and fault not in faults and set(row.checks) <= set(CHECKS)
    }
    faults = [fault for fault in FAULTS if fault not in rows]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        rows |= shorten(dict(zip(faults, pool.map(survey, faults))), rows, pool)
    PAGE.write_text(render(rows))
    gaps = [f"no check catches {fault}" for fault in FAULTS if fault not in rows]
    gaps += [f"no fault fails {check}" for check in CHECKS if check not in witnessed(rows)]
    sys.exit("\n".join(gaps) or None)


if __name__ == "__main__":
    main(set(sys.argv[1:] or FAULTS) - {"none"})
