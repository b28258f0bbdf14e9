"""How `make bench` words a figure against its target."""

import pytest

from bench import Row


@pytest.mark.parametrize("ours, accesses, verdict", [
    (60_000, None, "met"), (60_001, None, "[red]MISSED"), (60_000, 92_000, "met"),
    (93_000, 92_000, "over, by KVM's work"),
    (95_000, 92_000, "[red]MISSED"),  # One more exit
    (61_000, 92_000, "[red]MISSED"),  # The accesses cannot cost more than the whole.
])
def test_a_figure_may_exceed_its_target_only_by_the_cost_of_its_accesses(ours, accesses, verdict):
    row = Row("PMI", "instructions", 120_000, ours, 60_000, accesses)
    assert (row.verdict, row.fails) == (verdict, "MISSED" in verdict)
