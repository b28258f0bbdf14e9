"""Groups like machines, and finds what sets groups and single machines apart."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from .traits import EXTREME, Figure, Traits, typical

# Fewer machines than this have no typical value of their own.
CROWD = 3
ABSENT = "(absent)"

Key = TypeVar("Key", bound=Hashable)
Group = list[Traits]


class Side(NamedTuple):
    value: str | float
    logs: list[str]


class Difference(NamedTuple):
    """The first side is the usual one, or the first log's."""

    section: str
    what: str
    sides: list[Side]


def _partition(machines: Iterable[Traits], key: Callable[[Traits], Key]) -> dict[Key, Group]:
    """The largest part first."""
    parts: dict[Key, Group] = {}
    for machine in machines:
        parts.setdefault(key(machine), []).append(machine)
    return dict(sorted(parts.items(), key=lambda part: -len(part[1])))


def _names(group: Group) -> list[str]:
    return [machine.name for machine in group]


def like_machines(machines: Sequence[Traits]) -> list[Group]:
    complete = (machine for machine in machines if machine.complete)
    return list(_partition(complete, lambda each: frozenset(each.identity.items())).values())


def differences(machines: Sequence[Traits]) -> Iterator[Difference]:
    complete = [machine for machine in machines if machine.complete]
    yield from _unequal("identity", complete, lambda each: each.identity)
    yield from _unequal("verdict", machines, lambda each: {"verdict": each.verdicts["verdict"]})
    results = _unequal("verdict", complete, lambda each: each.verdicts)
    yield from (result for result in results if result.what != "verdict")
    groups = like_machines(machines)
    explained: set[tuple[str, str]] = set()
    for key in dict.fromkeys(key for machine in complete for key in machine.figures):
        figure = key.partition(EXTREME)[0]
        for usual, *others in _apart(key, groups):
            others = [side for side in others if (figure, side.logs[0]) not in explained]
            explained.update((figure, log) for side in others for log in side.logs)
            if others:
                yield Difference("measurement", key, [usual, *others])


def _unequal(
    section: str, machines: Sequence[Traits], facts: Callable[[Traits], dict[str, str]]
) -> Iterator[Difference]:
    for key in dict.fromkeys(key for machine in machines for key in facts(machine)):
        parts = _partition(machines, lambda machine: facts(machine).get(key, ABSENT))
        if len(parts) > 1:
            sides = [Side(value, _names(part)) for value, part in parts.items()]
            yield Difference(section, key, sides)


def _apart(key: str, groups: list[Group]) -> Iterator[list[Side]]:
    """Each machine of a crowd against that crowd; crowds and the rest against the largest."""
    groups = [[machine for machine in group if key in machine.figures] for group in groups]
    units: list[Group] = []
    for group in groups:
        if len(group) >= CROWD:
            units.append(group)
            yield _against(key, group, [[machine] for machine in group])
        else:
            units += [[machine] for machine in group]
    yield _against(key, units[0], units[1:])


def _against(key: str, reference: Group, units: list[Group]) -> list[Side]:
    def figure(group: Group) -> Figure:
        return typical(machine.figures[key] for machine in group)

    usual = figure(reference)
    odd = [
        Side(other.value, _names(unit))
        for unit, other in zip(units, map(figure, units))
        if abs(other.value - usual.value) > other.noise + usual.noise
    ]
    odd.sort(key=lambda side: -abs(float(side.value) - usual.value))
    outliers = {log for side in odd for log in side.logs}
    return [Side(usual.value, [log for log in _names(reference) if log not in outliers]), *odd]
