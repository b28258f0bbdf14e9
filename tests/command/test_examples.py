"""The LAVA job, against LAVA's validator and the way LAVA reads a serial line."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from synthetic import LogWriter, suite

JOB = Path(__file__).parents[2] / "examples/lava-job.yaml"


def test_lava_accepts_the_job(tmp_path):
    def validate(job):
        validator = "/usr/share/lava-common/lava-schema.py"
        return subprocess.run([sys.executable, validator, "job", "--strict", job]).returncode

    (tmp_path / "bad.yaml").write_text(JOB.read_text().replace("fixupdict", "fixups"))
    assert (validate(JOB), validate(tmp_path / "bad.yaml")) == (0, 1)


def monitored(log, read_size):
    """LAVA waits for whichever of two patterns matches first in what has arrived so far."""
    monitor, = yaml.safe_load(JOB.read_text())["actions"][-1]["test"]["monitors"]
    text, unread, cases = log.decode().partition(monitor["start"])[2], "", {}
    for at in range(0, len(text), read_size):
        unread += text[at:at + read_size]
        while found := re.search(f"(?P<end>{monitor['end']})|{monitor['pattern']}", unread, re.S):
            if found["end"]:
                return cases
            result = found["result"]
            cases[found["test_case_id"]] = monitor["fixupdict"].get(result, result)
            unread = unread[found.end():]
    return None


@pytest.mark.parametrize("read_size", [1, 4096])
def test_lava_sees_each_check_and_the_verdict(read_size):
    assert monitored(suite(["pmi.skid"]), read_size) == {
        "counter.exact": "pass", "pmi.lvt_mask": "pass", "pmi.skid": "fail", "nmi.latch": "pass",
        "throttle.limit": "pass", "ibs.op": "skip", "verdict": "fail",
    }
    assert monitored(suite(), read_size)["verdict"] == "pass"
    untested = LogWriter().heartbeat().result("storm", "untested").end()
    assert monitored(untested, read_size) == {"storm": "skip", "verdict": "fail"}
    assert monitored(suite()[:900], read_size) is None
