"""The entry point. It loads only the subcommand that was asked for."""

import os
import signal
import sys
from importlib import import_module
from pathlib import Path

from .arguments import parse_arguments
from .records import printable
from .verdict import EXIT_STATUS, UsageError


def _die_by(number: int) -> int:
    """Shells stop a loop only if its command died of the signal."""
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    return 128 + number


def main(images: str, version: str) -> int:
    arguments = parse_arguments(sys.argv[1:], version)
    arguments.images, arguments.version = Path(images), version
    try:
        status: int = import_module(f"pmicheck.commands.{arguments.command}").execute(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _die_by(signal.SIGINT)
    except BrokenPipeError:
        return _die_by(signal.SIGPIPE)
    except ModuleNotFoundError as error:
        print(f"pmicheck: install the package python3-{error.name}", file=sys.stderr)
        return EXIT_STATUS["usage"]
    except (UsageError, OSError) as error:
        named = isinstance(error, OSError) and error.filename
        message = f"{named}: {error.args[1]}" if named else error
        print("pmicheck:", printable(message), file=sys.stderr)
        return EXIT_STATUS["usage"]
    except Exception:
        # Python's own status would be 1, which accuses the machine.
        sys.excepthook(*sys.exc_info())
        return EXIT_STATUS["incomplete"]
    return status if status >= 0 else _die_by(-status)
