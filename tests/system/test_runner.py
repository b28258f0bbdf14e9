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


def test_bench_measures_everything_that_it_names(boot):
    log = boot("mode=bench")
    assert log.verdict == "pass" and not log.records("lost"), log
    measures = {record["name"]: record for record in log.records("measure")}
    assert {"access.rdpmc", "access.status-read", "nmi.round_trip", "pmi.latency"} < set(measures)
    for record in measures.values():
        assert record["n"] > 0 and record["median"] <= record["p99"] <= record["max"]
    # Under -icount an instruction is a cycle, so the guest's figures must agree with each other.
    cost = measures["pmi.cost"]["median"]
    assert str(cost) in log.stats["nmi"]["instructions"]
    assert measures["storm.loss"]["median"] == pytest.approx(cost * 100, rel=0.1)
    assert measures["pmi.rate"]["median"] == pytest.approx(1e9 / cost, rel=0.5)
