"""Profiles of real parts and of KVM's Intel half. test_faults.py runs the whole suite on each."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
OVERCOUNTS = {"instructions-overcounted", "branches-overcounted"}


def seen(log, **fields):
    return {record["name"] for record in log.records("erratum", **fields)}


@pytest.mark.parametrize(
    "profile, counters",
    [
        ("alder-lake", [0xF000000FF, 0x70000003F]),
        ("arrow-lake", [0xF000003FF, 0x77000000FF]),
        ("arrow-lake-h", [0xF000003FF, 0x77000000FF]),
    ],
)
def test_both_core_types_pass_on_all_their_counters(boot, profile, counters):
    log = boot(profile=profile, cpus=2)
    assert log.verdict == "pass", log
    assert [record["counters"] for record in log.records("pmu")] == counters
    assert (seen(log, cpu=0), seen(log, cpu=1)) == (set(), OVERCOUNTS)
    assert log.results["counter.topdown"] == ("skip" if profile == "alder-lake" else "pass")


@pytest.mark.parametrize(
    "profile, checks, errata",
    [
        ("n100", "counter.iret", OVERCOUNTS),
        ("goldmont", "counter.iret", OVERCOUNTS),
        ("intel-v2-legacy", "counter.exits", {"cpuid-branches"}),
        ("intel-v2-legacy", "counter.reserved_bits", {"select-high-bits"}),
        ("ibs-19h", "ibs.addresses", {"ibs-fetch-address"}),
    ],
)
def test_an_erratum_is_reported_as_seen_and_fails_nothing(boot, profile, checks, errata):
    log = boot(f"checks={checks}", profile=profile)
    assert log.verdict == "pass" and not log.records("retry"), log
    assert seen(log, check=checks) == errata <= set(log.one("pmu")["errata"].split(","))


def test_an_erratum_that_does_not_show_is_not_reported_as_seen(boot):
    log = boot("checks=counter.iret,counter.exits", profile="intel-e-core")
    assert log.verdict == "pass" and not seen(log), log
    assert set(log.one("pmu")["errata"].split(",")) == OVERCOUNTS


@pytest.mark.parametrize(
    "profile, fault, check",
    [
        ("n100", "count-doubled", "counter.iret"),
        ("intel-v2-legacy", "exit-counted-twice", "counter.exits"),
        ("intel-v2-legacy", "reserved-accepted", "counter.reserved_bits"),
        ("haswell", "pebs-imprecise", "pebs.addresses"),
        ("kvm-intel", "pebs-no-interrupt", "pebs.threshold"),
        ("kvm-haswell", "double-pmi", "pmi.on_exit"),
    ],
)
def test_a_parts_limits_excuse_no_fault(boot, profile, fault, check):
    assert boot(f"checks={check}", profile=profile, faults=[fault]).failed == [check]


@pytest.mark.parametrize("profile, can_freeze", [("haswell", True), ("kvm-haswell", False)])
def test_counters_are_frozen_in_smm_where_the_part_can(boot, profile, can_freeze):
    """The two that are left out turn the freeze off. Many CPUs make an SMI in a count certain."""
    log = boot("checks=counter.*,-counter.global_enable,-counter.read_back", profile=profile,
               faults=["smi"], cpus=16)
    assert log.verdict == "pass" and bool(log.records("retry")) != can_freeze, log


def test_kvm_with_its_known_bug_fails_as_real_kvm_does_on_amd(boot):
    known = (ROOT / "examples/known-failures-kvm-6.12.txt").read_text()
    log = boot(profile="kvm-intel", faults=["running-write-period"])
    causes = set(re.findall(r"^([\w.]+) +# ([\w-]+)$", known, re.M))
    assert {(hint["check"], hint["id"]) for hint in log.records("hint")} == causes
    assert set(log.failed) == {check for check, _ in causes}
    # KVM counts the WRMSR, and so gives an instruction counter its period anew.
    assert "instructions" not in {failure["about"] for failure in log.records("failure")}


@pytest.mark.parametrize(
    "profile, options",
    [
        ("sandy-bridge", "source=pebs"), ("haswell", "source=pebs period=40"),
        ("goldmont", "source=pebs"), ("kvm-intel", "source=pebs period=200"),
        ("kvm-intel", "source=pebs event=branches period=40"), ("kvm-haswell", "period=2"),
    ],
)
def test_a_storm_keeps_to_the_parts_rules(boot, profile, options):
    log = boot(f"mode=storm duration=20 rate=5000 {options}", profile=profile)
    assert log.verdict == "pass", log
    assert log.one("storm")["throttles"] >= 4 and not log.one("storm")["stalls"]


def test_the_page_has_each_erratum_of_the_table():
    table = (ROOT / "drivers/pmu/errata.def").read_text()
    page = (ROOT / "docs/errata.md").read_text()
    rows = re.findall(r'^ERRATUM\(\w+, "(.*?)", (?:NULL|"(.*?)"), "(.*)",\n.*\n\t"(.*)"\)', table,
                      re.M)
    assert len(rows) == table.count("\nERRATUM(") == page.count("\n| `")
    for name, ids, parts, effect in rows:
        assert f"| `{name}` | {ids.replace(',', ', ') or 'None'} | {parts} | {effect} |" in page


def test_a_spin_has_no_step_that_a_core_can_fold_at_rename():
    """No emulator folds them, so only the instructions can show it."""
    source = '#include "arch/x86/io.h"\nvoid spin(uint64_t turns) { cpu_spin(turns); }'
    assembly = subprocess.check_output(
        ["gcc", "-O2", "-S", "-o-", "-xc", f"-I{ROOT}", "-"], input=source, text=True
    )
    assert re.search(r"1: sub %r\w+, %rcx\s+jnz 1b", assembly)
