"""Verdicts, and the error that stops a command before it has one."""

from collections.abc import Iterable
from typing import Literal

Verdict = Literal["pass", "untested", "fail", "usage", "incomplete"]

# From best to worst.
EXIT_STATUS: dict[Verdict, int] = {"pass": 0, "untested": 4, "fail": 1, "usage": 2, "incomplete": 3}


class UsageError(Exception):
    """The user asked for something impossible. The message names the cause."""


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=list(EXIT_STATUS).index, default="pass")
