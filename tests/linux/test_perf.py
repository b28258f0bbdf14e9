"""Linux's own drivers sample on the emulated PMU, so the model is more than our own belief."""

import re

import pytest

from guests import linux, run_to_end

INSTRUCTIONS = 20_000_000
BRANCHES = INSTRUCTIONS // 10
SAMPLES = 200
TOLERANCE = 0.02

# A job, and how many of its events the loop holds. The model takes one cycle an instruction.
CORE = {"cycles,user=1": INSTRUCTIONS, "instructions,user=1": INSTRUCTIONS,
        "branches,user=1": BRANCHES}
PEBS = {"instructions,user=1,precise=1": INSTRUCTIONS,
        "instructions,user=1,precise=1,batch=1": INSTRUCTIONS}
IBS = {"ibs-op": INSTRUCTIONS, "ibs-fetch": INSTRUCTIONS}

# What Linux must say that it found, and the jobs.
PROFILES = {
    "intel": ("Nehalem events, full-width counters, Intel PMU.*version: +2", CORE),
    "intel-v1": ("core PMU.*version: +1", CORE),
    "intel-v2-legacy": ("Core2 events, Intel PMU.*bit width: +40", CORE),
    "intel-v6": ("generic architected perfmon.*version: +6", CORE),
    "intel-hybrid": ("Intel PMU.*version: +5", CORE),
    "pebs1": ("PEBS fmt1.*version: +3", CORE | PEBS),
    "pebs2": ("PEBS fmt2.*Haswell events", CORE | PEBS),
    "pebs3": ("PEBS fmt3.*version: +4", CORE | PEBS),
    "pebs4": ("PEBS fmt4.-baseline.*version: +5", CORE | PEBS),
    "pebs5": ("PEBS fmt4.-baseline.*Sapphire Rapids events", CORE | PEBS),
    "amd-legacy": ("AMD PMU.*generic registers: +4", CORE),
    "amd": ("core perfctr, AMD PMU.*version: +0", CORE),
    "amd-v2": ("core perfctr, AMD PMU.*version: +2", CORE),
    "ibs": ("AMD IBS detected", IBS),
    "ibs-17h": ("AMD IBS detected", IBS),
}

# Level 4 is a warning. Linux's notice of a slow handler is milder.
COMPLAINT = re.compile(r"^<[0-4]>.*|^<.*took too long.*", re.M)


@pytest.mark.parametrize("profile", PROFILES)
def test_linux_samples(profile):
    driver, jobs = PROFILES[profile]
    arguments = [
        f"{job},period={events // SAMPLES},instructions={INSTRUCTIONS}"
        for job, events in jobs.items()
    ]
    run = run_to_end(linux(profile, *arguments), counted=False)
    print(*run.records("job"), sep="\n")

    assert re.search(driver, run.text, re.S)
    assert COMPLAINT.findall(run.text) == []
    for (job, events), result in zip(jobs.items(), run.records("job"), strict=True):
        assert result["in_loop"] == pytest.approx(SAMPLES, rel=TOLERANCE), job
        assert (result["throttles"], result["lost"]) == (0, 0), job
        # IBS has no ring filter, so it samples and counts whatever Linux does meanwhile too.
        if job not in IBS:
            assert result["samples"] == pytest.approx(SAMPLES, rel=TOLERANCE), job
            assert result["count"] == pytest.approx(events, rel=TOLERANCE), job


def test_a_faulty_pmu_shows():
    job = f"instructions,user=1,period={INSTRUCTIONS // SAMPLES},instructions={INSTRUCTIONS}"
    machine = linux("intel", job, faults=["firmware-counters", "pmi-lost"])
    run = run_to_end(machine, counted=False)

    assert "corrupted hw-PMU" in "".join(COMPLAINT.findall(run.text))
    assert run.records("job")[0]["samples"] == 0
