"""Choosing checks, `require=`, and options that cannot be obeyed."""

import pytest


def test_globs_select_and_leave_out(boot):
    everything = boot("checks=timer.*").results
    first = min(everything)
    assert len(everything) > 1 and all(name.startswith("timer.") for name in everything)
    assert set(boot(f"checks=-{first},timer.*").results) == set(everything) - {first}


@pytest.mark.parametrize(
    "options, named",
    [
        ("checks=pmi.*,pim.*", "pim.*"),
        ("checks=-pim.*", "pim.*"),
        ("checks=pmi.*,", "no check matches"),
        ("checks=-*", "every check is left out"),
        ("mode=storm quiet=1", "not running"),
        ("mode=strom", "storm"),
        ("perod=200", "period"),
    ],
)
def test_a_bad_option_is_named_and_nothing_runs(boot, options, named):
    log = boot(options, target="plain")
    assert log.verdict == "usage" and not log.results
    assert named in log.one("error")["message"]


def test_an_absent_feature_is_skipped_unless_it_is_required(boot):
    log = boot("checks=ibs.*")
    assert log.verdict == "pass" and set(log.results.values()) == {"skip"}
    log = boot("checks=ibs.* require=pmu,ibs")
    assert log.failed == ["require"] and log.one("failure")["what"] == "ibs"


def test_without_a_pmu_its_checks_are_untested(boot):
    log = boot("checks=pmi.*", target="plain")
    assert log.verdict == "untested" and set(log.reasons.values()) == {"no core PMU"}
