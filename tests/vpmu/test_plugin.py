"""The plugin, under a guest of its own that shares nothing with the kernel."""

import json
import os
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("PMICHECK_BUILD") or Path(__file__).parents[2] / "build").absolute()
QEMU = os.environ.get("PMICHECK_QEMU") or "qemu-system-x86_64"
ACCELERATORS = {
    "icount": ["-accel", "tcg", "-icount", "shift=0,sleep=off"],
    "threads": ["-accel", "tcg,thread=multi", "-smp", "2"],
}

# Instructions and branches, counted in guest.S. A faulting instruction does not retire.
FRAME = 4
EXPECTED = {
    "nothing": (FRAME, 0),
    "loop": (FRAME + 1 + 3 * 1000, 1000),
    "mmio": (FRAME + 1 + 6 * 100, 100),
    "mmio_before_loop": (FRAME + 2 + 2 * 100, 100),
    "repeated": (FRAME + 3, 0),
    "fault": (FRAME + 2 + 2, 1),
    "refused_msr": (FRAME + 2 + 3, 1),
    "software_interrupt": (FRAME + 2, 2),
    "intercepted": (FRAME + 4, 0),
    "changed_code": (FRAME + 4, 0),
    "split_lock": (FRAME + 3, 0),
    "indirect": (FRAME + 3 + 3 * 2, 2),
    "user": (1 + 2 * 10 + 1, 11),
    "disabled_apic": (FRAME + 1 - 1, 1),
    "halt": (FRAME + 2 + 1 - 3, 1),
    "countdown": (FRAME + 4 + 2 * 201_000, 201_000),
    "interrupted_countdown": (2 + 2 + FRAME - 1, 2499 + 2),
    "after_idle": (FRAME + 3, 3),
}


def run(*arguments, accelerator="icount", cpu="Nehalem", guest="guest"):
    return subprocess.run(
        [
            QEMU, "-nodefaults", "-no-reboot", "-display", "none", "-cpu", cpu,
            *ACCELERATORS[accelerator], "-kernel", BUILD / f"vpmu/{guest}.elf",
            "-device", "isa-debug-exit,iobase=0xf4", "-debugcon", "file:/dev/stdout",
            "-plugin", ",".join([str(BUILD / "vpmu.so"), *arguments]),
        ],
        capture_output=True, text=True, timeout=120,
    )


def readings(result):
    rows = map(str.split, result.stdout.splitlines())
    return {name: (int(first, 16), int(second, 16)) for name, first, second in rows}


def counts(result):
    return {name: pair for name, pair in readings(result).items() if name != "clock"}


def test_a_loaders_poll_and_all_turns_of_a_countdown_take_their_time():
    assert readings(run())["clock"] == (3 + 20_000 + 2 * 60_000_000, 0)


@pytest.mark.parametrize("accelerator", ACCELERATORS)
def test_counts_are_exact(accelerator):
    assert counts(run(accelerator=accelerator)) == EXPECTED


@pytest.mark.parametrize("accelerator", ACCELERATORS)
def test_the_vmcb_decides_who_serves_a_guest(accelerator):
    result = run("profile=amd-v2", accelerator=accelerator, cpu="EPYC,+svm", guest="hypervisor")
    seen = {
        name: tuple(int(number, 16) for number in (exit_code, eax, host, guest))
        for exit_code, eax, name, host, guest in map(str.split, result.stdout.splitlines())
    }
    rdpmc, cpuid, hlt, msr, frame = 0x6F, 0x72, 0x78, 0x7C, 6
    # An intercepted instruction does not retire.
    assert seen == {
        "loop": (hlt, 0, frame, 1 + 2 * 100),
        "cpuid_intercepted": (cpuid, 0, frame, 1),
        "cpuid_passed": (hlt, 0b111, frame, 2),  # PerfMonV2, LbrExtV2 and their freeze
        "rdpmc_intercepted": (rdpmc, 0, frame, 1),
        "rdpmc_passed": (hlt, 0x123, frame, 2),
        "only_write_intercepted": (msr, 0x124, frame, 3),
        "msrs_passed": (hlt, 0x456, frame, 6),
        "injected_once": (hlt, 1, frame, 2 + 2 * 30_000_000),
        "both_or_neither": (hlt, 0, frame + 1, frame + 1),
    }


@pytest.mark.parametrize("accelerator", ACCELERATORS)
def test_neither_a_host_nor_its_guest_runs_stale_code(accelerator):
    result = run("profile=amd-v2", accelerator=accelerator, cpu="EPYC,+svm", guest="stale_code")
    rows = map(str.split, result.stdout.splitlines())
    assert {name: int(returned, 16) for returned, name, *_ in rows} == {
        "kept": 1, "remapped": 2, "guest_remapped": 1, "rewritten": 3, "retranslated": 4,
        "refused_vmrun": 2,
    }


def test_statistics(tmp_path):
    assert counts(run(f"stats={tmp_path}/stats.json")) == EXPECTED
    stats = json.loads((tmp_path / "stats.json").read_text())
    assert stats["nmi"] == {"count": 2, "instructions": {"1": 1, "2": 1}, "accesses": {"0": 2}}
    assert (stats["pmis_delivered"], stats["pmis_dropped"], stats["nmis"]) == (2, 1, 2)
    assert stats["cpus"][0]["instructions"] == stats["instructions"] > 2 * 60_000_000


def test_a_fault_stays_on_its_counter_and_cpu():
    faults = "fault=count-doubled:counter=1", "fault=no-count:cpu=1"
    assert counts(run(*faults, accelerator="threads")) == {
        name: (instructions, 2 * branches) for name, (instructions, branches) in EXPECTED.items()
    }


@pytest.mark.parametrize("argument, message", [
    ("profile=pentium", "no such profile"),
    ("fault=pmi-los", "no such fault"),
    ("fault=pmi-lost:cpu=1", "no such CPU"),
    ("fault=pmi-lost:cpu=", "expected NAME"),
    ("fault=pmi-lost:counter=9", "no such counter"),
    ("fault=timer-early:counter=0", "not about one counter"),
    ("noise=-1", "whole number"),
    ("noise=18446744073709551616", "whole number"),
    ("stats=/", "Is a directory"),
    ("colour=red", "expected profile="),
])
def test_bad_arguments_are_refused(argument, message):
    result = run(argument)
    assert result.returncode and not result.stdout
    assert message in result.stderr and argument.split("=", 1)[1] in result.stderr


@pytest.mark.parametrize("version", ["6.2.0", "7.1.0", "9.2.4", "10.1.0", "12.0.1"])
def test_another_qemu_is_refused_by_name(version):
    command = [BUILD / "vpmu/other-qemu", BUILD / "vpmu.so", *version.split(".")]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert f"QEMU {version} is not supported. Use Debian's QEMU 7.2" in result.stderr


def test_every_fault_names_a_profile():
    def table(what):
        listing = subprocess.check_output([BUILD / "vpmu-list", what], text=True)
        return [row.split("\t") for row in listing.splitlines()]

    profiles, faults = {name for name, _, _ in table("profiles")}, table("faults")
    assert len({name for name, *_ in faults}) == len(faults)
    assert {kind for _, kind, _, _ in faults} == {"fault", "oddity"}
    assert {profile for _, _, profile, _ in faults} <= profiles
