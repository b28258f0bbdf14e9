"""What the counter checks say about a fault, and when they hold a host's watchdog to blame."""

import pytest


def test_a_failure_names_its_cpu_counter_and_values(boot):
    log = boot("checks=counter.exact", cpus=2, faults=["count-off-by-one:cpu=1:counter=2"])
    failures = log.records("failure")
    assert {(failure["cpu"], failure["counter"]) for failure in failures} == {(1, "gp2")}, log
    assert all(failure["observed"] == failure["expected"] + 1 for failure in failures)
    assert len(log.records("registers", cpu=1)) == len(failures)


def test_a_starved_counter_is_called_so(boot):
    log = boot("checks=counter.alone", faults=["starved:counter=1"])
    assert log.failed == ["counter.alone"], log
    assert "starved" in log.one("hint")["fault"]


@pytest.mark.parametrize("profile", ["intel", "amd"])
def test_one_counter_short_is_untested_under_the_hosts_watchdog(boot, profile):
    checks = "checks=counter.alone,counter.together"
    log = boot(f"{checks} host_watchdog=on", profile=profile, faults=["host-watchdog"])
    assert log.results == {"counter.alone": "pass", "counter.together": "untested"}, log
    assert "kernel.nmi_watchdog" in log.reasons["counter.together"]
    assert not log.records("failure")


@pytest.mark.parametrize(
    "check, watchdog, faults",
    [
        ("counter.together", "off", ["host-watchdog"]),
        ("counter.together", "on", ["host-watchdog", "no-count:counter=1"]),
        ("counter.alone", "on", ["no-count:counter=1", "no-count:counter=2"]),
        ("counter.alone", "on", ["count-leaks:counter=1"]),
        ("counter.alone", "on", ["count-doubled:counter=1"]),
    ],
)
def test_the_watchdog_excuses_nothing_else(boot, check, watchdog, faults):
    log = boot(f"checks={check} host_watchdog={watchdog}", faults=faults)
    assert log.failed == [check], log


@pytest.mark.parametrize("profile, verdict", [("intel-e-core", "pass"), ("intel", "fail")])
def test_overcounting_passes_only_on_models_with_the_erratum(boot, profile, verdict):
    log = boot("checks=counter.iret,counter.exits", profile=profile, faults=["iret-overcounted"])
    assert set(log.results.values()) == {verdict}, log


def test_noise_hides_no_fault_of_a_single_event(boot):
    log = boot("checks=counter.exact", noise=1, faults=["count-off-by-one:counter=32"])
    assert {failure["counter"] for failure in log.records("failure")} == {"fixed0"}, log
