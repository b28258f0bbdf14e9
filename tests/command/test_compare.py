"""pmicheck compare"""

import random
from pathlib import Path

import pytest

from synthetic import LogWriter, suite


@pytest.fixture
def compare(pmicheck):
    def run(*logs):
        for number, log in enumerate(logs):
            Path(f"m{number}").write_bytes(log)
        done = pmicheck("compare", *(f"m{n}" for n in range(len(logs))), "--json", "out.json")
        if done.returncode != 2:
            done.found = {each["what"]: each for each in done.json["differences"]}
        return done

    return run


def costs(*medians, n=100):
    log = LogWriter(cpus=len(medians))
    for cpu, median in enumerate(medians):
        log.record("measure", f"name=pmi.cost cpu={cpu} unit=ns n={n} median={median} "
                   f"p99={median + 50} max=9000")
    return log.result("bench").end()


def test_noise_is_no_difference(compare):
    done = compare(suite(skid=100), suite(skid=103, options="exit=halt seed=2"))
    assert done.returncode == 0 and done.stdout.splitlines()[-1].startswith("alike")


def test_identity_then_verdicts_then_measurements(compare):
    done = compare(suite(skid=100), suite(["nmi.latch"], skid=200, microcode="0x2"))
    assert done.returncode == 1
    assert [" ".join(line.split()) for line in done.stdout.splitlines()[1:5]] == [
        "identity cpu.microcode: 0x1 -> 0x2",
        "verdict verdict: pass -> fail",
        "verdict nmi.latch: pass -> fail",
        "measurement pmi.skid median (events): 100 -> 200 (+100%)",
    ]


def test_wide_scatter_needs_a_wider_gap(compare):
    assert compare(suite(skid=100, spread=4), suite(skid=130, spread=4)).returncode == 1
    assert compare(suite(skid=100, spread=900), suite(skid=130, spread=900)).returncode == 0


def test_single_sample_needs_a_wider_gap(compare):
    assert [compare(costs(4000, n=n), costs(5400, n=n)).returncode for n in (1, 100)] == [0, 1]


def test_one_odd_cpu_is_seen(compare):
    done = compare(costs(*[1000] * 8), costs(*[1000] * 7, 3000))
    assert list(done.found) == ["pmi.cost median (ns) on its highest CPU"]


def test_odd_machines_stand_out_of_a_rack(compare):
    scatter = random.Random(1)
    logs = [suite(skid=round(scatter.gauss(1000, 30))) for _ in range(100)]
    logs[17], logs[42] = suite(skid=1000, gp=3), suite(skid=2500)
    done = compare(*logs)
    assert [len(group) for group in done.json["groups"]] == [99, 1]
    odd = {what: [side["logs"] for side in each["sides"][1:]] for what, each in done.found.items()}
    assert odd == {
        "pmu.gp": [["m17"]], "pmi.skid median (events)": [["m42"]],
        "pmi.skid p99 (events)": [["m42"]],
    }
    assert len(done.stdout.splitlines()) < 20


def test_broken_log_is_named_and_the_rest_compared(compare):
    done = compare(suite(), suite()[:900], b"", suite(gp=8))
    assert done.returncode == 3
    assert list(done.json["incomplete"]) == ["m1", "m2"] and "pmu.gp" in done.found
    assert compare(b"", b"", b"").returncode == 3


def test_boots_of_one_log(compare):
    assert compare(suite() + suite(gp=8)).json["groups"] == [["m0#1"], ["m0#2"]]
    alone = compare(suite())
    assert alone.returncode == 2 and "needs two logs" in alone.stderr
