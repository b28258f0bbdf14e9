"""Choosing checks, `require=`, bad options, and what the runner makes of a broken machine."""

import re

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
    assert log.verdict == "untested" and set(log.results.values()) == {"skip"}
    assert "every selected check was skipped" in log.one("end")["reason"]
    assert boot("checks=ibs.* require=pmu").verdict == "untested"
    assert boot("checks=ibs.*,nmi.self").verdict == "pass"
    log = boot("checks=ibs.* require=pmu,ibs")
    assert log.failed == ["require"] and log.one("failure")["what"] == "ibs"


def test_without_a_pmu_its_checks_are_untested(boot):
    log = boot("checks=pmi.*", target="plain")
    assert log.verdict == "untested" and set(log.reasons.values()) == {"no core PMU"}


def test_fewer_cpus_than_were_asked_for_is_untested(boot):
    log = boot("checks=nmi.self cpus=3", cpus=2)
    assert log.verdict == "untested" and "only 2 of the 3 CPUs" in log.one("end")["reason"]
    assert boot("checks=nmi.self cpus=2", cpus=3).verdict == "pass"


@pytest.mark.parametrize("fault, cause, blocked", [
    ("no-count", "counter.alone", "throttle.limit"), ("pmi-lost", "pmi.as_nmi", "pmi.skid"),
])
def test_what_builds_on_a_failed_check_is_blocked(boot, fault, cause, blocked):
    # The checks between the two are left out.
    log = boot(f"checks={blocked},{cause},nmi.self", faults=[fault])
    assert log.results == {cause: "fail", blocked: "blocked", "nmi.self": "pass"}
    assert log.reasons[blocked] == f"blocked by {cause}" and log.one("end")["blocked"] == 1


def test_a_fault_that_the_drivers_work_round_blocks_nothing(boot):
    log = boot(faults=["lvt-not-masked"])
    assert "pmi.lvt_mask" in log.failed and log.one("end")["blocked"] == 0


def test_every_discarded_miss_is_logged_and_counted(boot):
    log = boot("checks=counter.*", faults=["smi"], noise=9)
    retries = log.records("retry")
    assert log.verdict == "pass" and retries and all(retry["reason"] for retry in retries)
    lost = sum(record["count"] for record in log.records("lost", kind="retry"))
    assert log.one("end")["retries"] == len(retries) + lost


def test_a_miss_that_keeps_coming_back_is_a_failure_and_no_retry(boot):
    log = boot("checks=ibs.period", faults=["ibs-wrong-period:counter=1"])
    assert log.records("failure")[0]["attempts"] == 8 and not log.records("retry")


def test_a_refused_register_fails_its_check_and_the_suite_goes_on(boot):
    log = boot("checks=timer.deadline,timer.periodic", faults=["deadline-refused"])
    assert log.results == {"timer.deadline": "fail", "timer.periodic": "pass"}
    # In x2APIC mode the LVT write is the first to fault.
    assert re.match(r"WRMSR 0x(6e0|832) of 0x[0-9a-f]+ ", log.one("failure")["what"])


@pytest.mark.parametrize("cpus, cpu", [(1, 0), (2, 1)])
def test_a_check_that_hangs_is_abandoned_and_the_cpu_goes_on(boot, cpus, cpu):
    log = boot("checks=timer.one_shot,nmi.stray,timer.divisors", cpus=cpus,
               faults=[f"timer-storm:cpu={cpu}"])
    assert "timer.one_shot" in log.failed and log.results["nmi.stray"] == "pass"
    assert log.records("failure", cpu=cpu, what="the CPU ends the check in time")


def test_a_long_check_breaks_its_silence(boot):
    log = boot("checks=timer.one_shot", cpus=16, faults=["timer-storm:cpu=1"])
    assert "timer.one_shot" in log.records("note", name="still-running")[0]["message"]


def test_an_endless_stream_of_nmis_leaves_time_for_checks_without_nmis(boot):
    log = boot("checks=nmi.self,nmi.latch,timer.one_shot", faults=["nmi-stream"])
    assert log.results == {"nmi.self": "fail", "nmi.latch": "blocked", "timer.one_shot": "pass"}
    assert log.one("hint")["id"] == "nmi-stream"


def test_a_stream_from_outside_does_not_end_a_watch(live):
    guest = live("mode=watch duration=1500", faults=["nmi-stream"], icount=False)
    guest.wait_for("ready")
    guest.monitor("nmi")
    log = guest.finish()
    assert log.failed == ["watch"] and log.one("hint")["id"] == "nmi-stream"


def test_echoes_that_leave_the_cpu_time_are_no_stream(boot):
    log = boot("mode=storm source=ibs-op unclaimed=allow period=50000 duration=150",
               faults=["ibs-doubled"])
    assert log.verdict == "pass" and log.one("storm")["unclaimed"] > 2048


def test_a_refused_register_ends_an_endless_watch(boot):
    log = boot("mode=watch source=ibs-op raw=on period=1000000", faults=["ibs-data-faults"],
               icount=False)
    assert log.failed == ["watch"] and "RDMSR 0xc001103" in log.one("failure")["what"]


def test_a_miss_that_the_hosts_watchdog_explains_is_logged(boot):
    log = boot("checks=counter.together host_watchdog=on", faults=["host-watchdog"])
    assert log.verdict == "untested" and "nmi_watchdog" in log.records("retry")[0]["reason"]


@pytest.mark.parametrize("options, fault, verdict", [
    ("checks=throttle.stall", "nmi-once:at=2500000", "fail"),
    ("mode=storm", "pmi-sometimes-lost", "untested"),
    ("mode=bench", "timer-fires-once", "fail"),
    ("checks=timer.one_shot require=pmu", "pmi-lost", "fail"),
])
def test_a_broken_machine_does_not_pass(boot, options, fault, verdict):
    assert boot(options, faults=[fault]).verdict == verdict
