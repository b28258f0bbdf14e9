"""
Fixtures that boot the real image, through the host command's own QEMU and log code.

    def test_storm(boot):
        log = boot("mode=storm period=200", cpus=2)
        assert log.verdict == "pass", log
        assert log.one("storm", cpu=1)["throttles"] == len(log.records("throttle", cpu=1))

    def test_nmi(live):
        guest = live("mode=watch", icount=False)
        guest.wait_for("ready")
        guest.monitor("nmi")
        assert guest.wait_for("nmi-unclaimed")["cpu"] == 0
        assert guest.stop().verdict == "pass"

Both take the kernel's options (after `exit=qemu`, so they may override it), and:

    profile="amd"     the emulated PMU's; by default the fault's own, or "intel"
    target="plain"    no emulated PMU
    faults=[...]      such as "NAME:cpu=1"
    noise=SEED
    cpus=1
    cpu_model="..."   QEMU's -cpu, in place of the profile's
    firmware="bios"   or "uefi", which implies the ISO and icount=False
    boot="kernel"     PVH, which is faster; or "iso"
    icount=True       False gives a thread per CPU and the host's clock
    board="pc"        QEMU's -machine, such as "q35" or "pc,hpet=off"
    extra=[...]       more arguments for QEMU
    expect=[...]      as for --expect
    timeout=SECONDS   of silence, not counting time in which QEMU waited for a core

The environment may set PMICHECK_QEMU (the binary), PMICHECK_BUILD (the images' folder),
PMICHECK_KEEP_LOGS (a folder that gets every raw log) and PMICHECK_COUNTERS (one that gets what a
coverage image sends at its end).
"""

import json
import os
import re
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from pmicheck.boot import Boot
from pmicheck.expect import parse_expectation
from pmicheck.guest import Guest
from pmicheck.judge import Criteria, judge_boots
from pmicheck.machine import DEFAULT_QEMU, Machine
from pmicheck.reader import read_log
from pmicheck.records import Record

BUILD = Path(os.environ.get("PMICHECK_BUILD") or Path(__file__).parents[2] / "build").absolute()
QEMU = os.environ.get("PMICHECK_QEMU") or DEFAULT_QEMU


def is_match(event, kind, fields):
    return (
        isinstance(event, Record)
        and event.kind == kind
        and fields.items() <= event.fields.items()
    )


def _new_file(variable, name, suffix):
    """In the folder that an environment variable names, if it is set."""
    if folder := os.environ.get(variable):
        os.makedirs(folder, exist_ok=True)
        descriptor, path = tempfile.mkstemp(suffix, name + "-", folder)
        os.close(descriptor)
        return Path(path)


class Log:
    """
    A finished run.

    verdict      "pass", "fail", "untested", "usage" or "incomplete"
    reason       why it is incomplete or was refused
    results      {check: "pass", "fail", "skip" or "untested"}
    reasons      {check: the text after SKIP}
    failed       the names of the checks that failed
    findings     one for each `expect`
    raw, text    all serial output, as bytes and as a string
    stats        the plugin's statistics, or None
    hung         whether QEMU was timed out
    qemu_status  QEMU's exit status, or None if it had to be stopped
    qemu_errors  its standard error
    """

    def __init__(self, raw, criteria, guest, stats):
        self.raw, self.text = raw, raw.decode("latin-1")
        self._events = list(read_log([raw]))
        first = next(judge_boots(self._events, criteria), None)
        self.hung = guest.hung
        self.verdict = first.verdict if first and not self.hung else "incomplete"
        self.reason = first.reason if first else "no log"
        self.findings = first.findings if first else []
        results = first.boot.results if first else []
        self.results = {result.name: result.status for result in results}
        self.reasons = {result.name: result.reason for result in results}
        self.failed = [result.name for result in results if result.status == "fail"]
        self.stats = json.loads(stats.read_text() or "null") if stats.exists() else None
        self.qemu_status = guest.process.returncode if guest.exited_by_itself else None
        self.qemu_errors = guest.messages

    def records(self, kind, /, **fields):
        """All records of a kind with these values. `record["key"]` is an int, float or str."""
        return [event for event in self._events if is_match(event, kind, fields)]

    def one(self, kind, /, **fields):
        records = self.records(kind, **fields)
        assert len(records) == 1, f"{len(records)} {kind} records with {fields}\n{self}"
        return records[0]

    def __repr__(self):
        return f"{self.verdict} {self.reason} {self.failed}{' (hung)' * self.hung}"


class Live:
    """A guest that is still running. `folder` is for its files: screen dumps, saved states."""

    def __init__(self, name, folder, options="", expect=(), timeout=None, **settings):
        if settings.get("firmware") == "uefi":
            settings = {"boot": "iso", "icount": False} | settings
        settings.setdefault("boot", "kernel")
        if counters := _new_file("PMICHECK_COUNTERS", name, ".dump"):
            settings["extra"] = [*settings.get("extra", ()), "-debugcon", f"file:{counters}"]
        self.name, self.folder = name, folder
        self._criteria = Criteria([parse_expectation(text) for text in expect])
        self._stats = folder / "stats.json"
        self._raw = bytearray()
        self._log = None
        machine = Machine(BUILD, options, stats=self._stats, qemu=QEMU, **settings)
        self.guest = Guest(machine, timeout)
        self._events = read_log(self.chunks())
        self.qmp = self.guest.qmp

    def chunks(self):
        """Raw serial output, for a guest whose log does not begin at its boot."""
        for chunk in self.guest.chunks():
            self._raw += chunk
            yield chunk

    def wait_for(self, kind, /, **fields):
        """The next record of a kind with these values."""
        for event in self._events:
            if is_match(event, kind, fields):
                return event
        pytest.fail(f"no {kind} record with {fields}: {self.stop()}")

    def monitor(self, command):
        """Runs a command of the human monitor. `qmp(command, **arguments)` is the other one."""
        return self.qmp("human-monitor-command", **{"command-line": command})

    def finish(self):
        """Waits for the kernel's last record or QEMU's exit, and returns the Log."""
        if any(isinstance(event, Boot) and event.end for event in self._events):
            self.guest.wait_for_exit()
        return self.stop()

    def stop(self):
        """Ends QEMU now, and returns the Log. pytest shows its end if the test fails."""
        if not self._log:
            self.guest.stop()
            raw = bytes(self._raw) + b"".join(self.guest.chunks())
            self._log = Log(raw, self._criteria, self.guest, self._stats)
            print(*self.guest.process.args, "\n", self._log.text[-6000:], self.guest.messages)
            if kept := _new_file("PMICHECK_KEEP_LOGS", self.name, ".log"):
                kept.write_bytes(raw)
        return self._log


def _starter(request, tmp_path_factory):
    name = re.sub(r"\W+", "_", request.node.name)[:80]
    with ExitStack() as cleanup:

        def start(options="", **settings):
            guest = Live(name, tmp_path_factory.mktemp("guest"), options, **settings)
            cleanup.callback(guest.stop)
            return guest

        yield start


live = pytest.fixture(_starter, name="live")
_session_live = pytest.fixture(_starter, name="session_live", scope="session")


@pytest.fixture
def boot(live):
    return lambda options="", **settings: live(options, **settings).finish()


@pytest.fixture(scope="session")
def shared_boot(session_live):
    """As `boot`, for fixtures of module or session scope."""
    return lambda options="", **settings: session_live(options, **settings).finish()


@pytest.fixture(scope="session")
def build():
    """The folder with the images and the command."""
    return BUILD


@pytest.fixture(scope="session")
def qemu():
    return QEMU
