"""A verdict in words, for the terminal, JUnit and the report alike."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from .boot import EVENT_KINDS, Boot
from .judge import Judgement
from .records import Record, Result

UNEXPECTED_PASS = "passed, but is listed as a known failure"


class Trouble(NamedTuple):
    status: str
    title: str
    details: list[str]


def _describe(record: Record) -> list[str]:
    if record.kind == "failure":
        place = record.words("check", "what", "expected", "observed")
        expected, observed = record.text("expected"), record.text("observed")
        return [f"{place}: {record.text('what')}: expected {expected}, observed {observed}"]
    if record.kind == "registers":
        return ["  registers: " + record.words("check")]
    linux = [f"  Linux would print: {record.text('linux')}"] if record.text("linux") else []
    return [f"  consistent with: {record.text('fault')}", *linux]


def details(judgement: Judgement, result: Result) -> list[str]:
    """Why a check did not simply pass."""
    if result.name in judgement.unexpected_passes:
        return [UNEXPECTED_PASS]
    if result.status != "fail":
        return [result.reason] if result.reason else []
    records = [
        record
        for kind in ("failure", "registers", "hint")
        for record in judgement.boot.records(kind)
        if record.text("check") == result.name
    ]
    records.sort(key=lambda record: record.number("seq"))
    return [line for record in records for line in _describe(record)]


def crash_details(boot: Boot) -> list[str]:
    registers = [record.words("message") for record in boot.records("panic")]
    frames = boot.records("backtrace")
    return registers + [f"{frame.text('rip')} {frame.text('symbol')}" for frame in frames]


def troubles(judgement: Judgement) -> Iterator[Trouble]:
    """Everything that stands between this boot and a pass."""
    untested: dict[str, list[str]] = {}
    for result in judgement.boot.results:
        status = judgement.status(result)
        if status in ("fail", "unexpected-pass"):
            yield Trouble(status, result.name, details(judgement, result))
        elif status == "untested":
            untested.setdefault(result.reason, []).append(result.name)
    for reason, names in untested.items():
        yield Trouble("untested", reason, [" ".join(names)])
    for finding in judgement.findings:
        if finding.verdict != "pass":
            yield Trouble(finding.verdict, f"expected {finding.expectation}", [finding.observed])
    if judgement.reason:
        yield Trouble(judgement.verdict, judgement.reason, crash_details(judgement.boot))


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items())


def result_totals(judgement: Judgement) -> str:
    return _listed(Counter(map(judgement.status, judgement.boot.results)))


def event_totals(boot: Boot) -> str:
    """The records in the log, and those that did not fit."""
    shown = sorted(boot.counts.keys() & EVENT_KINDS - {"lost"})
    lost = {f"{kind} lost": count for kind, count in sorted(boot.lost.items())}
    return _listed({kind: boot.counts[kind] for kind in shown} | lost)
