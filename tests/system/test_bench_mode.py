"""mode=bench."""

import pytest


def test_bench_measures_everything_that_it_names(boot):
    log = boot("mode=bench")
    assert log.verdict == "pass" and not log.records("lost"), log
    measures = {record["name"]: record for record in log.records("measure")}
    assert {"access.rdpmc", "access.status-read", "nmi.round_trip", "pmi.latency"} < set(measures)
    for record in measures.values():
        assert record["n"] > 0 and record["median"] <= record["p99"] <= record["max"]
    # Under -icount an instruction is a cycle, so the guest's figures must agree with each other.
    cost = measures["pmi.cost"]["median"]
    assert cost == pytest.approx(min(map(int, log.stats["nmi"]["instructions"])), abs=5)
    assert measures["storm.loss"]["median"] == pytest.approx(cost * 100, rel=0.1)
    assert measures["pmi.rate"]["median"] == pytest.approx(1e9 / cost / 2, rel=0.5)
