"""The target emulated-kvm itself: what it passes on to its host, and what it says about it."""

import json
import shutil
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from findings import assert_host_is_blamed

KVM = ["--target", "emulated-kvm"]
BRIEF = ["mode=watch", "duration=1"]


def test_the_iso_with_every_output(run, build):
    done = run(*KVM, "--boot", "iso", "--pmu", "amd", "--cpus", "2", *BRIEF, "--log", "a,b.log",
               "--junit", "run.xml", "--host-log", "host.log",
               "--host-args", "nmi_watchdog=1 trace=kvm:kvm_set_irq",
               "--", "-cpu", "host,model-id=for the guest")
    boot, = done.boots
    assert done.status == 0 and boot["host"].startswith("linux-6.12.")
    assert boot["host"] in done.json["target"] and not boot["host_console"]
    named = ElementTree.parse("run.xml").find(".//property[@name='host']")
    assert named.get("value") == boot["host"]
    records = boot["records"]
    assert records["boot"][0]["loader"] == "multiboot2"
    assert "host_watchdog=on" in records["boot"][0]["options"]
    assert [(cpu["hypervisor"], cpu["brand"]) for cpu in records["cpu"]] == [
        ("KVMKVMKVM", "for the guest")] * 2
    assert {pmu["version"] for pmu in records["pmu"]} == {1}
    assert "kvm_set_irq: gsi" in Path("host.log").read_text()
    again = subprocess.check_output([build / "pmicheck", "check", "a,b.log"], text=True)
    assert f"host {boot['host']}" in again


def test_a_fault_of_the_cpu_reaches_the_guest(run):
    done = run(*KVM, "--fault", "no-count", "checks=counter.exact")
    assert done.status == 1 and done.boots[0]["results"][0]["status"] == "fail"


def test_a_warning_fails_a_run_that_passed(run):
    done = run("--host-args", "rcutree.rcu_fanout_leaf=1 kvm.enable_pmu=0", *BRIEF,
               "--junit", "run.xml")
    boot, = done.boots
    assert done.status == 1 and boot["records"]["end"][0]["verdict"] == "pass"
    assert boot["records"]["pmu"][0]["driver"] == "none"
    assert boot["reason"].startswith("the host warned: ") and "rcu_init_geometry" in boot["reason"]
    assert "Call Trace:" in done.output
    assert "Call Trace:" in ElementTree.parse("run.xml").find(".//failure").text


@pytest.mark.parametrize("words, status, reason, console", [
    (["--host-args", "clearcpuid=svm"], 3, "the host could not start its guest: ", "kvm_amd.ko"),
    (["--host-args", "kvm_amd.avic=1"], 2, "the host refused its arguments: ", "avic"),
    (["--host-args", "mem=1M"], 3, "the host crashed: ", "can not alloc memory"),
    (["--host-args", "rdinit=/none root=/dev/vdz rootwait", "--timeout", "1"], 3,
     "the host hung ", ""),
    (["--", "-no-such-thing"], 2, "the host could not start its guest: ", "invalid option"),
])
def test_a_host_in_trouble_is_named(run, words, status, reason, console):
    assert_host_is_blamed(run(*KVM, *BRIEF, *words), status, reason, console)


def test_an_image_without_its_modules_has_no_kvm(run, build):
    shutil.copy(*build.glob("hosts/linux-6.12/boot/vmlinuz-*"), "bzImage")
    done = run("--host-kernel", "bzImage", *BRIEF)
    assert done.status == 3 and done.boots[0]["reason"].startswith("the host has no KVM")


def test_ctrl_c_judges_a_watch_and_ends_the_host(build, tmp_path):
    command = [build / "pmicheck", "run", *KVM, "--clock", "instructions", "mode=watch",
               "--json", tmp_path / "run.json"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert any(line.startswith("heartbeat") for line in process.stdout)
        qemu = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().strip()
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 0 and not Path("/proc", qemu).exists()
    assert json.loads((tmp_path / "run.json").read_text())["verdict"] == "pass"


@pytest.mark.parametrize("words, message", [
    ("--target emulated-kvm --pmu intel-v4", "needs an AMD profile"),
    ("--target emulated-kvm --fault pebs-moved", "needs an AMD profile"),
    ("--target kvm --host-args quiet", "--host-args is for an emulated host"),
    ("--host-kernel missing", "missing: No such file"),
    ("--host-kernel old.log", "old.log is not a bzImage"),
    ("--host-kernel .", "no Linux image is there"),
    ("--host-kernel a.deb --host-log a.deb", "--host-log a.deb would overwrite --host-kernel"),
    ("--host-args " + "x" * 2000, "--host-args is too long"),
])
def test_bad_usage_is_refused_before_the_log_is_touched(run, words, message):
    Path("old.log").write_text("precious")
    done = run(*words.split(), *(["--log", "old.log"] * ("old.log" not in words)))
    assert done.status == 2 and message in done.output
    assert Path("old.log").read_text() == "precious"
