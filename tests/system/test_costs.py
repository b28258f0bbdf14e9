"""What the handlers cost, as counted by the emulated PMU. `make bench` adds Linux's figures."""

import pytest

from costs import CASES, LOSS_TARGET, storm_loss_on_pmicheck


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
