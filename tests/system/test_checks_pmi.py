"""What the PMI checks say about a fault, and what they measure."""

import pytest


@pytest.mark.parametrize(
    "fault, what, hint",
    [
        ("no-count", "counts_up_to_its_overflow", "starved"),
        ("status-not-set", "interrupts_without_a_status_bit", "no status bit"),
        ("pmi-lost", "interrupt_arrives", "the PMI is lost"),
    ],
)
def test_a_failure_says_which_step_to_the_interrupt_is_missing(boot, fault, what, hint):
    log = boot("checks=pmi.as_nmi", faults=[f"{fault}:counter=2"])
    failures = log.records("failure")
    assert {(failure["what"], failure["counter"]) for failure in failures} == {(what, "gp2")}, log
    assert hint in log.one("hint")["fault"]


@pytest.mark.parametrize(
    "fault, check, hint",
    [
        ("lvt-not-masked", "pmi.lvt_mask", "not masked"),
        ("lvt-masked-on-amd", "pmi.lvt_mask", "masked on an AMD guest"),
        ("double-pmi", "pmi.on_exit", "two PMIs"),
        ("false-overflow", "pmi.false_overflow", "legacy counter write"),
        ("status-stuck", "pmi.status", "does not clear"),
    ],
)
def test_a_fault_from_the_field_is_named(boot, fault, check, hint):
    log = boot(f"checks={check}", faults=[fault])
    assert log.failed == [check], log
    assert hint in log.one("hint")["fault"]


def test_the_hosts_watchdog_excuses_a_counter_but_no_lost_interrupt(boot):
    options = "checks=pmi.simultaneous,pmi.as_nmi host_watchdog=on"
    log = boot(options, faults=["host-watchdog", "pmi-lost:counter=0"])
    assert log.results == {"pmi.as_nmi": "fail", "pmi.simultaneous": "untested"}, log


@pytest.mark.parametrize("profile", ["intel-v1", "amd"])
def test_an_early_overflow_shows_without_a_status_register(boot, profile):
    log = boot("checks=pmi.overflow_point", profile=profile, faults=["overflow-early:counter=1"])
    assert log.one("failure")["counter"] == "gp1"


def test_a_rare_long_skid_is_the_maximum_and_no_failure(boot):
    log = boot("checks=pmi.skid", faults=["long-skid"])
    skid = log.one("measure", name="pmi.skid")
    assert log.verdict == "pass", log
    assert skid["median"] < 500 and 20000 <= skid["max"] < 20500


def test_thousands_of_overflows_give_as_many_nmis_as_the_emulator_delivered(boot):
    log = boot("checks=pmi.exact_count")
    totals = log.one("nmi-totals")
    assert log.verdict == "pass", log
    assert totals["claimed"] == totals["entries"] >= 7000
