"""What `compare` knows of one boot: what the machine is, how it fared, and what it measured."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import sqrt
from statistics import median
from typing import NamedTuple

from .boot import Boot
from .judge import Judgement
from .records import Record

# These name one CPU or one boot, or are measured: like machines differ in them.
PARTICULAR_KEYS = frozenset({"seq", "cpu", "apic", "options", "format"})
PARTICULAR_OPTIONS = frozenset({"exit", "console", "seed"})
IDENTITY_KINDS = ("boot", "cpu", "pmu")

# Caches, frequency and neighbours move a figure this much from boot to boot, however large n is.
DRIFT = 0.05
# Three standard errors, in units of (p99 - median) / sqrt(n). The median's assumes a normal
# distribution, the percentile's an exponential tail.
MEDIAN_ERRORS = 3 * 1.253 / 2.326
P99_ERRORS = 3 * 9.95 / 3.912
P99_SAMPLES = 200
# Fewer samples than this do not show their own scatter.
SCATTER_SAMPLES = 10
UNKNOWN_NOISE = 0.25
EXTREME = " on its "


class Figure(NamedTuple):
    """Two figures differ if they are further apart than the sum of their `noise`."""

    value: float
    noise: float


@dataclass
class Traits:
    name: str
    complete: bool
    reason: str
    identity: dict[str, str]
    verdicts: dict[str, str]
    figures: dict[str, Figure]


def traits_of(name: str, judgement: Judgement) -> Traits:
    boot = judgement.boot
    verdicts: dict[str, str] = {"verdict": judgement.verdict}
    if judgement.verdict == "incomplete":
        return Traits(name, False, judgement.reason, {}, verdicts, {})
    verdicts |= {result.name: result.status for result in boot.results}
    verdicts |= {f"warning {each.text('name')}": "printed" for each in boot.records("warning")}
    per_cpu = defaultdict(list)
    for key, figure in _figures(boot):
        per_cpu[key].append(figure)
    figures = {}
    for key, each in per_cpu.items():
        figures[key] = typical(each)
        # One odd CPU among many must not vanish in the median.
        for side, extreme in (("highest", max(each)), ("lowest", min(each))):
            noise = max(extreme.noise, figures[key].noise)
            figures[f"{key}{EXTREME}{side} CPU"] = Figure(extreme.value, noise)
    return Traits(name, True, "", _identity(boot), verdicts, figures)


def _identity(boot: Boot) -> dict[str, str]:
    values: dict[str, set[str]] = defaultdict(set)
    for kind in IDENTITY_KINDS:
        for record in boot.records(kind):
            for key, value in record.spelled().items():
                if key not in PARTICULAR_KEYS:
                    values[f"{kind}.{key}"].add(value)
    identity = {key: " and ".join(sorted(each)) for key, each in values.items()}
    identity["cpus"] = str(boot.counts["cpu"])
    options = boot.options.items()
    return identity | {f"option {key}": it for key, it in options if key not in PARTICULAR_OPTIONS}


def _figure(value: float, error: float) -> Figure:
    """The half keeps whole numbers that are one apart from differing."""
    return Figure(value, max(error, DRIFT * abs(value), 0.5))


def _count(events: int, per: float = 1) -> Figure:
    """Three standard errors between two counts of rare events."""
    return Figure(events / per, _figure(events, 1.5 * sqrt(abs(events))).noise / per)


def _measures(record: Record) -> Iterator[tuple[str, Figure]]:
    name, unit, samples = record.text("name"), record.text("unit"), record.number("n")
    middle, high = record.number("median"), record.number("p99")
    if samples > 0:
        scatter = (high - middle) / sqrt(samples)
        if samples < SCATTER_SAMPLES:
            scatter = max(scatter, UNKNOWN_NOISE * middle / MEDIAN_ERRORS)
        yield f"{name} median ({unit})", _figure(middle, MEDIAN_ERRORS * scatter)
    if samples >= P99_SAMPLES:
        yield f"{name} p99 ({unit})", _figure(high, max(P99_ERRORS * scatter, 2 * DRIFT * high))


def _figures(boot: Boot) -> Iterator[tuple[str, Figure]]:
    for record in boot.records("measure"):
        yield from _measures(record)
    for record in boot.records("storm"):
        if (seconds := record.number("ns") / 1e9) > 0:
            for key in ("pmis", "throttles", "work"):
                yield f"storm {key} (per second)", _count(record.number(key), seconds)
    for record in boot.records("nmi-totals"):
        for key in ("unclaimed", "external", "swallowed"):
            yield f"{key} NMIs", _count(record.number(key))
    if boot.heartbeat and not boot.end and (hours := boot.heartbeat.number("t") / 3600e9) > 0:
        yield "unclaimed NMIs (per hour)", _count(boot.heartbeat.number("unclaimed"), hours)
    for record in boot.records("claim-score"):
        for key in ("eaten", "false"):
            yield f"claim={record.text('policy')} {key}", _count(record.number(key))
    for record in boot.records("profile"):
        share, samples = record.get("share"), record.number("samples")
        if isinstance(share, (int, float)) and share > 0 and samples > 0:
            yield f"{record.text('function')} share (%)", _count(samples, samples / share)


def typical(figures: Iterable[Figure]) -> Figure:
    """The middle of like figures. Their scatter is noise too, but one outlier does not widen it."""
    values, noises = zip(*figures)
    middle = median(values)
    deviation = 1.4826 * median(abs(value - middle) for value in values)
    return Figure(middle, max(median(noises), 3 * deviation))
