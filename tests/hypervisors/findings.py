"""What a storm and the suite must show under a host."""

import re
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def assert_storm_holds(run, *words, qemu=()):
    """The kernel itself fails a storm that exceeds its limit."""
    done = run(*words, "mode=storm", "--expect", "storm throttles >= 10",
               "--expect", "nmi-unclaimed == 0", "--", *qemu)
    assert done.status == 0
    return done


def fails_only_by_an_early_deadline(boot):
    """KVM's is rare: see docs/findings-kvm.md. Twice in a row it is something else."""
    failed = {each["name"] for each in boot["results"] if each["status"] == "fail"}
    early = {hint["check"] for hint in boot["records"].get("hint", [])
             if hint["id"] == "deadline-early"}
    return failed and failed == early and not boot.get("host_console")


def assert_fails_as_known(run, known, *words, qemu=(), untested=()):
    """The checks in examples/known-failures-KNOWN.txt fail, with their causes, and no other."""
    path = EXAMPLES / f"known-failures-{known}.txt" if known else Path("/dev/null")
    causes = set(re.findall(r"^([\w.]+) +# ([\w-]+)$", path.read_text(), re.MULTILINE))
    words = [*words, "--known-failures", path, "--log", "suite.log", "--", *qemu]
    done = run(*words)
    if known != "xen" and fails_only_by_an_early_deadline(done.boots[0]):
        done = run(*words)
    assert done.status == (4 if untested else 0)
    for boot in done.boots:
        skipped = {each["name"] for each in boot["results"] if each["status"] == "skip"}
        hints = {(hint["check"], hint["id"]) for hint in boot["records"].get("hint", [])}
        assert hints == {(check, cause) for check, cause in causes if check not in skipped}
        unjudged = {each["name"] for each in boot["results"] if each["status"] == "untested"}
        assert unjudged == set(untested)
    return done


def assert_host_is_blamed(done, status, reason, console):
    boot, = done.boots
    assert done.status == status and boot["reason"].startswith(reason)
    assert console in "\n".join(boot["host_console"]) and console in done.output


def finds_write_to_running_counter(done, *whats, event=r"[0-9a-f]{2}"):
    """Whether a mismatch of at most six steps starts a counter and then writes it."""
    steps = rf"select:(gp\d):0x[45].00{event},(.*,)?write(-alias)?:\1:"
    return any(
        each["steps"] <= 6 and each["what"].startswith(whats) and re.search(steps, each["replay"])
        for each in done.boots[0]["records"]["mismatch"])
