"""What the handlers cost, as counted by the emulated PMU. `make bench` adds Linux's figures."""

import pytest

from costs import CASES, LOSS_TARGET, storm_loss_on_pmicheck
from platform_tools import probing


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_handler_is_within_its_budget(case):
    cost = case.on_pmicheck()
    assert 0 < cost.instructions <= case.budget.instructions
    assert cost.accesses <= case.budget.accesses


def test_storm_leaves_the_loop_its_time():
    assert 0 < storm_loss_on_pmicheck() <= LOSS_TARGET


def test_start_up_probes_are_not_taken_for_the_work():
    """Four overflows need four reloads. A probe needs one access, and is the commoner NMI here."""
    [case] = (case for case in CASES if case.name == "Four counters together, PerfMonV2")
    assert case.on_pmicheck().accesses > 4


@pytest.mark.parametrize("noise", [1, 2])
def test_counters_stay_together_only_if_their_handler_halts_them(boot, build, noise):
    """Where an access takes time, as on silicon, those that run on raise more than one NMI."""
    log = boot("checks=floors", **probing(build, target="emulated", profile="amd-v2", noise=noise))
    halted, running = (log.one("floor", name=name) for name in ("halted", "running"))
    assert halted["nmis"] == halted["rounds"] == running["rounds"] > 0
    assert running["nmis"] >= 1.5 * halted["nmis"]
