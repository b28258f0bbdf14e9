"""Run at build time on the checks' sources: prints each check's name, a tab, and why it exists."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

_CHECK = re.compile(r"(?:^/\*((?:(?!\*/).)*)\*/\s*)?^CHECK\(\s*(\w+),\s*(\w+)", re.M | re.S)


def describe_checks(source: str) -> Iterator[tuple[str, str]]:
    for comment, group, name in _CHECK.findall(source):
        yield f"{group}.{name}", " ".join(re.sub(r"\n\s*\*", " ", comment).split())


if __name__ == "__main__":
    for path in sys.argv[1:]:
        for check in describe_checks(Path(path).read_text("utf-8")):
            print(*check, sep="\t")
