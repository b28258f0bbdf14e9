"""merge.py DUMP...: sums what dump.c sent, into the .gcda files that the compiler named."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def files_in(dump):
    rest = Path(dump).read_bytes()
    while rest:
        name, _, rest = rest.partition(b"\0")
        end = 4 + int.from_bytes(rest[:4], "little")
        if len(rest) < end:  # A test stopped this guest while it was sending.
            return
        yield Path(name.decode()), rest[4:end]
        rest = rest[end:]


def main(dumps):
    places = {}
    with tempfile.TemporaryDirectory() as folder:
        total = None
        for number, files in enumerate(filter(None, (list(files_in(dump)) for dump in dumps))):
            counters = Path(folder, str(number))
            counters.mkdir()
            for path, data in files:
                (counters / places.setdefault(path, f"{len(places)}.gcda")).write_bytes(data)
            if total:
                merged = Path(folder, f"sum{number}")
                subprocess.run(["gcov-tool", "merge", "-o", merged, total, counters], check=True)
            total = merged if total else counters
        for path, name in places.items():
            shutil.copy(total / name, path)


if __name__ == "__main__":
    main(sys.argv[1:])
