"""How `make bench` words a figure against its target."""

import pytest

from bench import Row


@pytest.mark.parametrize("ours, floor, verdict, fails", [
    (50, None, "met", False), (51, None, "[red]MISSED", True), (50, 75, "met", False),
    (77, 75, "at the floor", False), (80, 75, "[red]MISSED", True), (51, 40, "[red]MISSED", True),
])
def test_a_figure_at_its_floor_has_not_met_the_target(ours, floor, verdict, fails):
    row = Row("PMI", "instructions", 100, ours, 50, floor)
    assert (row.verdict, row.fails) == (verdict, fails)
