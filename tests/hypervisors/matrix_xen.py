"""make matrix: both versions of Xen with 1, 2 and 4 CPUs, and what takes a boot to test."""

import shutil

import pytest

from findings import assert_fails_as_known, assert_host_is_blamed, assert_storm_holds

XEN = ["--target", "emulated-xen"]
BRIEF = ["mode=watch", "duration=1"]


@pytest.fixture(params=["4.17", "4.20"])
def xen(request, build):
    return [*XEN, "--host-kernel", build / f"hosts/xen-{request.param}"]


@pytest.mark.parametrize("cpus", "124")
def test_storm(run, xen, cpus):
    assert_storm_holds(run, *xen, "--cpus", cpus, "--boot", "kernel")


@pytest.mark.parametrize("cpus", "124")
def test_suite(run, xen, cpus):
    boot, = assert_fails_as_known(run, "xen", *xen, "--cpus", cpus).boots
    known = {each["name"] for each in boot["results"] if each["status"] == "known-failure"}
    assert ("nmi.halt_masked" in known) == (cpus != "1")


@pytest.mark.parametrize("options", [["checks=smp.init"], ["mode=persist", "duration=100"]])
def test_an_interrupt_can_wait_behind_the_task_priority(run, xen, options):
    boot, = run(*xen, "--cpus", "2", "--boot", "kernel", *options).boots
    assert boot["records"]["end"] and {each["status"] for each in boot["results"]} == {"pass"}


def test_an_idle_watch_is_woken_by_the_hpet(run, xen):
    assert run(*xen, "mode=watch", "duration=3000").status == 0


def test_without_vpmu_the_pmu_is_untested(run):
    done = run(*XEN, "--host-args", "vpmu=off", "checks=counter.alone")
    assert done.status == 4 and done.boots[0]["records"]["pmu"][0]["driver"] == "none"


def test_another_hypervisor_is_named_by_its_file(run, build):
    shutil.copy(*build.glob("hosts/xen-4.20/boot/xen-*.gz"), "mine.gz")
    done = run(*XEN, "--host-kernel", "mine.gz", *BRIEF, "--repeat", "2")
    assert done.status == 0 and [boot["host"] for boot in done.boots] == ["xen-mine.gz"] * 2


@pytest.mark.parametrize("words, status, reason, console", [
    (["--host-args", "vpmu=maybe"], 2, "the host refused its arguments: ", "maybe"),
    (["--host-args", "cpuid=no-svm"], 3, "the host could not start its guest: ", "libxl: error"),
    (["--timeout", "1"], 3, "the host hung before it started its guest", ""),
    (["--", '-no"such\\thing'], 2, "the host could not start its guest: ", '-no"such\\thing: '),
])
def test_a_host_in_trouble_is_named(run, words, status, reason, console):
    assert_host_is_blamed(run(*XEN, *BRIEF, *words), status, reason, console)
