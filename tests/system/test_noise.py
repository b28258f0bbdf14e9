"""No false alarms. CI takes a few runs of each kind, and `make soak` many."""

import os
import subprocess
import sys

import pytest

NOISY_RUNS = int(os.environ.get("PMICHECK_NOISY_RUNS", 6))
LOADED_RUNS = int(os.environ.get("PMICHECK_LOADED_RUNS", 1))
# Each kind of driver comes early. The length is odd, so each profile meets each number of CPUs.
PROFILES = [
    "intel", "ibs", "pebs4", "amd", "intel-slow", "intel-v1", "pebs2", "amd-v2", "intel-hybrid",
    "ibs-19h", "intel-v4", "amd-legacy", "pebs5", "ibs-17h", "intel-v6", "intel-e-core", "pebs1",
]


def machine(run):
    return dict(profile=PROFILES[run % len(PROFILES)], options=f"seed={run + 1}")


def assert_no_alarm(log):
    assert log.verdict in ("pass", "untested"), log
    assert not log.records("lost")
    # Otherwise a suite that gave up on everything would pass here.
    untested = [check for check, result in log.results.items() if result == "untested"]
    assert len(untested) <= len(log.results) // 10, untested


@pytest.mark.parametrize("run", range(NOISY_RUNS))
def test_noisy_machine(boot, run):
    assert_no_alarm(boot(**machine(run), noise=run + 1, cpus=2 if run % 4 == 3 else 1))


@pytest.fixture
def load():
    """A rival for one core, which the guest's threads then have to share."""
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
        yield
        rival.kill()


@pytest.mark.parametrize("run", range(LOADED_RUNS))
def test_thread_per_cpu_on_a_loaded_host(boot, load, run):
    assert_no_alarm(boot(**machine(run), icount=False, cpus=2 + run % 2))
