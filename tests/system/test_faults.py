"""Each check can fail, each fault is caught, and a healthy machine passes."""

import re

import pytest

from checks_page import CHECKS, FAULTS, ODDITIES, PAGE, render
from conftest import BUILD
from pmicheck.machine import vpmu_table

INSTRUCTIONS_MAX = 300_000_000
# With PMIs of 12 ms, the throttle's checks spin through windows of half a second.
INSTRUCTIONS_BY_ODDITY = {"slow-pmi": 10_000_000_000}
# Checks that one fault may fail, beside nmi.stray. The rest are to be blocked.
FAILURES_MAX = 3
WITHOUT_PMU = ("no-pmu", "no-pmu-zeroes")
LAST_GENERAL, LAST_PEBS4_GENERAL, FIRST_FIXED, LAST_FIXED = 3, 7, 32, 34
IBS_FETCH, IBS_OP = 0, 1

ON_LAST_CPU = [
    "count-leaks", "pmi-lost-in-user", "lvt-not-masked", "nmi-latch-lost", "timer-early",
    "global-no-restart", "ibs-stale-address", "pebs-overrun",
]
ON_ONE_COUNTER = [
    ("count-off-by-one", LAST_GENERAL), ("count-leaks", FIRST_FIXED), ("starved", LAST_GENERAL),
    ("user-filter-ignored", LAST_FIXED), ("edge-ignored", LAST_GENERAL),
    ("rdpmc-truncated", LAST_FIXED), ("pmi-lost", LAST_FIXED), ("pmi-sometimes-lost", LAST_GENERAL),
    ("status-stuck", LAST_FIXED), ("ibs-overwrites", IBS_FETCH), ("ibs-sometimes-lost", IBS_OP),
    ("pebs-no-reload", LAST_PEBS4_GENERAL), ("pebs-wrong-counter", FIRST_FIXED),
    ("ibs-wrong-period", IBS_FETCH),
]


def test_page_is_up_to_date():
    assert PAGE.read_text() == render(), "run: make checks-page"


def test_every_check_is_meant_to_catch_some_fault():
    assert {check for fault in FAULTS.values() for check in fault.checks} == set(CHECKS)


def test_every_check_says_why_it_exists_and_gives_its_source():
    assert not [check for check, words in CHECKS.items() if not all(words)]


def run_named_checks(boot, fault, place="", **settings):
    settings.setdefault("cpus", FAULTS[fault].cpus)
    log = boot(f"checks={','.join(FAULTS[fault].checks)}", faults=[fault + place], **settings)
    assert log.verdict == "fail", log
    return log


def assert_is_explained_rightly(log, fault):
    assert {hint["id"] for hint in log.records("hint")} <= FAULTS[fault].causes
    for failure in log.records("failure"):
        assert not re.search(r"->|[a-z]\(|\b[a-z]+_[a-z]", failure["what"]), failure


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_is_caught_by_its_checks_and_fails_few_others(boot, fault):
    whole = boot(faults=[fault], cpus=FAULTS[fault].cpus)
    assert whole.verdict == "fail", whole
    assert len(set(whole.failed) - {"nmi.stray"}) <= FAILURES_MAX, whole
    logs = [whole]
    # One that was blocked shows by itself that it can fail.
    for check in set(FAULTS[fault].checks) - set(whole.failed):
        assert whole.reasons[check].startswith("blocked by"), f"{check} missed it"
        logs.append(boot(f"checks={check}", faults=[fault], cpus=FAULTS[fault].cpus))
        assert logs[-1].failed == [check], logs[-1]
    for log in logs:
        assert_is_explained_rightly(log, fault)
    assert {hint["id"] for log in logs for hint in log.records("hint")} == FAULTS[fault].causes


@pytest.mark.parametrize("fault", ON_LAST_CPU)
def test_fault_on_the_last_cpu_is_caught_there(boot, fault):
    log = run_named_checks(boot, fault, ":cpu=2", cpus=3)
    assert {failure["cpu"] for failure in log.records("failure")} == {2}


@pytest.mark.parametrize("fault, counter", ON_ONE_COUNTER)
def test_fault_on_one_counter_is_caught(boot, fault, counter):
    groups = sorted({check.split(".")[0] + ".*" for check in FAULTS[fault].checks})
    log = boot(f"checks={','.join(groups)}", faults=[f"{fault}:counter={counter}"])
    assert log.verdict == "fail", log


def assert_whole_and_cheap(log, instructions=INSTRUCTIONS_MAX):
    assert set(log.results) == set(CHECKS)
    assert not log.records("lost")
    assert log.stats["instructions"] < instructions


@pytest.mark.parametrize("oddity", ODDITIES)
def test_oddity_fails_nothing(boot, oddity):
    log = boot(faults=[oddity])
    assert log.verdict == ("untested" if oddity in WITHOUT_PMU else "pass"), log
    assert_whole_and_cheap(log, INSTRUCTIONS_BY_ODDITY.get(oddity, INSTRUCTIONS_MAX))


@pytest.mark.parametrize("profile", vpmu_table(BUILD, "profiles"))
def test_profile_passes(boot, profile):
    log = boot(profile=profile)
    assert log.verdict == "pass", log
    assert_whole_and_cheap(log)


def test_several_unlike_cpus_pass(boot):
    log = boot(profile="intel-hybrid", cpus=3)
    assert log.verdict == "pass", log
    assert "one CPU" not in log.reasons.values()


def test_plain_qemu_still_shows_the_throttle(boot):
    log = boot(target="plain")
    assert log.verdict == "untested", log
    assert log.records("throttle", source="timer") and log.records("nmi-unclaimed")
    assert not log.records("lost")


def test_slow_machine_is_throttled_at_a_rate_that_it_sustains(boot):
    log = boot("checks=throttle.limit", profile="intel-slow")
    assert log.verdict == "pass" and log.one("note", name="throttle-rate"), log
    # 20 microseconds for each PMI allow at most 200 in a tick.
    assert all(0 < record["count"] == record["limit"] < 200 for record in log.records("throttle"))
    assert log.records("throttle")
