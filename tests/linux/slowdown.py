"""How much the plugin slows a guest: QEMU's processor time for the same work with and without."""

import os
from dataclasses import replace
from pathlib import Path
from statistics import median

from pmicheck.machine import vpmu_table

from guests import BUILD, Run, linux

PROFILE = "intel"
REPEATS = 3
WORKLOADS = {"sorting": "sorts=150", "a tight loop": "instructions=2000000000"}
# By the number of counters that run.
TARGETS = {0: 1.5, 4: 4}


def processor_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def typical_times(machine, counters):
    """Statistics are off, because they keep the plugin counting when no counter runs."""
    names = list(WORKLOADS) * REPEATS
    jobs = " ".join(f"cycles,counters={counters},{WORKLOADS[name]}" for name in names)
    times = {name: [] for name in WORKLOADS}
    # The last job keeps QEMU's process there to be read.
    with Run(replace(machine, options=f"{jobs} {jobs.split()[-1]}"), counted=False) as run:
        for name in names:
            run.wait_for("# ready:")
            start = processor_seconds(run.guest.process.pid)
            run.wait_for("# job:")
            if not counters:
                times.setdefault("booting Linux", [start])
            times[name].append(processor_seconds(run.guest.process.pid) - start)
    if any(bool(job["count"]) != bool(counters) for job in run.records("job")):
        raise RuntimeError(f"expected {counters} counters to run:\n{run.text[-4000:]}")
    return {name: median(seconds) for name, seconds in times.items()}


def slowdowns():
    """Yields a name, the factor and its target."""
    emulated = linux(PROFILE)
    same_cpu = vpmu_table(BUILD, "profiles")[PROFILE][0]
    plain = typical_times(replace(emulated, target="plain", cpu_model=same_cpu), 0)
    for counters, target in TARGETS.items():
        for name, seconds in typical_times(emulated, counters).items():
            yield f"Plugin, {counters} counters, {name}", seconds / plain[name], target
