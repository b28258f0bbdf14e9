"""Run at build time: fills the man page's template with what --help says."""

import sys
from argparse import ArgumentParser
from collections.abc import Iterator

from .arguments import COMMANDS, EXAMPLES


def _roff(text: str) -> str:
    return "\\&" + text.replace("\\", "\\e").replace("-", "\\-").replace("'", "\\(aq")


def _describe(name: str) -> Iterator[str]:
    configure, summary, statuses = COMMANDS[name]
    parser = ArgumentParser(add_help=False)
    configure(parser)
    yield f".SS pmicheck {name}"
    yield _roff(f"{summary[0].upper()}{summary[1:]}. {statuses.capitalize()}".rstrip(". ") + ".")
    for action in parser._actions:
        value = action.metavar or "|".join(action.choices or ())
        flags = f"\\fB{_roff(', '.join(action.option_strings))} " if action.option_strings else ""
        yield f".TP\n{flags}\\fI{_roff(str(value))}\\fR"
        yield _roff(action.help or "")
    yield ".PP\nExamples:\n.EX"
    yield from (_roff("  " + line.split("  ")[1]) for line in EXAMPLES[name].splitlines()[1:])
    yield ".EE"


if __name__ == "__main__":
    commands = "\n".join(line for name in COMMANDS for line in _describe(name))
    sys.stdout.write(
        sys.stdin.read().replace("@VERSION@", sys.argv[1]).replace("@COMMANDS@", commands)
    )
