"""mode=bench."""

import pytest


def test_bench_measures_everything_that_it_names(boot):
    log = boot("mode=bench")
    assert log.verdict == "pass" and not log.records("lost"), log
    measures = {record["name"]: record for record in log.records("measure")}
    assert {"access.rdpmc", "access.status-read", "nmi.round_trip", "pmi.latency"} < set(measures)
    for record in measures.values():
        assert record["n"] > 0 and record["median"] <= record["p99"] <= record["max"]
    # Under -icount an instruction is a cycle, so the guest must agree with the plugin.
    cost = measures["pmi.cost"]["median"]
    counted = log.stats["nmi"]["instructions"]
    assert any(abs(int(length) - cost) <= 5 and counted[length] >= 10000 for length in counted)
    assert measures["storm.loss"]["median"] == pytest.approx(cost * 100, rel=0.1)
    assert measures["pmi.rate"]["median"] == pytest.approx(1e9 / cost / 2, rel=0.5)


def test_a_slow_tick_does_not_make_it_long(boot):
    log = boot("mode=bench hz=1 rate=1000")
    assert log.verdict == "pass" and log.one("measure", name="storm.loss")["n"] == 1, log


def test_slow_pmis_do_not_make_it_long(boot):
    log = boot("mode=bench counters=4", profile="intel-slow")
    assert log.verdict == "pass" and 0 < log.one("measure", name="pmi.rate")["n"] < 25, log


def test_a_second_of_very_slow_pmis_is_a_whole_sample(boot):
    log = boot("mode=bench hz=10", faults=["slow-pmi"])
    assert log.verdict == "pass" and 1 < log.one("measure", name="pmi.latency")["n"] < 512, log


@pytest.mark.parametrize("fault", ["pmi-lost", "pmi-only-once"])
def test_a_dead_source_fails_it_without_a_hang(boot, fault):
    log = boot("mode=bench", faults=[fault])
    assert log.verdict == "fail" and log.one("failure", about="pmu"), log


def test_counters_that_interrupt_one_after_the_other_are_timed(boot):
    log = boot("mode=bench counters=2", profile="amd", noise=2)
    assert log.verdict == "pass" and log.one("measure", name="pmi.cost")["n"] == 512, log
