"""What the timer and throttle checks make of pauses, slow hosts and sources that stop."""

import pytest

PAUSE_NS = 12_000_000_000


@pytest.mark.parametrize("cpus", [1, 3])
def test_pauses_longer_than_any_timeout_fail_nothing(boot, cpus):
    """Each seed puts the pauses somewhere else."""
    logs = [
        boot("checks=timer.*,throttle.*", faults=["long-pauses"], noise=seed, cpus=cpus)
        for seed in range(1, 5)
    ]
    assert {log.verdict for log in logs} == {"pass"}, logs
    assert any(hold["t"] > PAUSE_NS for log in logs for hold in log.records("unthrottle"))


def test_a_pmi_that_an_smi_costs_with_the_tick_off_fails_nothing(boot):
    log = boot("checks=throttle.limit", faults=["smi-in-handler"])
    assert log.verdict == "pass" and log.stats["pmis_dropped"] == 1, log
    assert "SMI" in log.one("retry")["reason"]


def test_slow_cpus_that_share_one_core_are_repaired_in_time(boot):
    log = boot("checks=throttle.stall", profile="intel-slow", cpus=64, noise=250)
    assert log.verdict == "pass" and not log.records("note", name="still-running"), log


def test_several_interrupts_on_their_way_at_the_last_hold_fail_nothing(boot):
    log = boot("checks=throttle.progress", profile="haswell", faults=["late-nmi"], cpus=16,
               noise=1005)
    assert log.verdict == "pass" and log.records("nmi-swallowed", reason="own-echo"), log


def test_a_pace_that_a_longer_period_cures_is_logged_and_passes(boot):
    log = boot("checks=timer.drift_*", faults=["slow-ticks"])
    assert log.verdict == "pass", log
    assert {retry["check"] for retry in log.records("retry")} == set(log.results)


def test_a_late_timer_is_measured_again_and_an_early_one_is_not(boot):
    late, early = (
        boot("checks=timer.divisors", faults=[fault]) for fault in ("timer-late", "timer-early")
    )
    assert late.one("failure")["attempts"] > 1
    assert "attempts" not in early.one("failure").fields and not early.records("retry")


def test_a_source_that_stops_in_a_storm_fails_at_first_sight(boot):
    log = boot("checks=throttle.limit", faults=["pmi-only-once"])
    assert log.one("failure")["what"] == "the source keeps interrupting"
    assert not log.records("retry")


def test_stray_nmis_are_not_blamed_on_the_throttle(boot):
    log = boot("checks=throttle.*", faults=["nmi-spurious"])
    assert {failure["check"] for failure in log.records("failure")} == {"nmi.stray"}, log
    assert log.results["throttle.sources"] == "pass"


@pytest.mark.parametrize("fault", ["timer-storm", "timer-storm:cpu=1"])
def test_an_abandoned_timer_check_leaves_the_next_ones_intact(boot, fault):
    log = boot("checks=timer.one_shot,timer.periodic,timer.drift_*", faults=[fault], cpus=2)
    assert log.failed == ["timer.one_shot"], log
    assert list(log.results.values()).count("pass") == 3
