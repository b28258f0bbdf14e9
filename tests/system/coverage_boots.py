"""
The boots behind `make coverage`, which names this file to pytest. The image is instrumented and
slower, so these assert less than the other tests do.
"""

import tempfile

import pytest


@pytest.fixture
def counted(live, build):
    """As `live`, and the kernel's counters go where mk/coverage.mk looks for them."""

    def start(options, extra=(), **settings):
        (build / "dumps").mkdir(exist_ok=True)
        _, dump = tempfile.mkstemp(dir=build / "dumps")
        return live(options, extra=[*extra, "-debugcon", f"file:{dump}"], **settings)

    return start


def finished(guest):
    """The counters are sent after the last record."""
    for _ in guest.chunks():
        pass
    return guest.stop()


@pytest.mark.parametrize("options, settings, verdict", [
    ("mode=storm duration=10", dict(target="plain", cpus=2), "untested"),
    ("mode=storm duration=10", dict(target="plain", firmware="uefi"), "untested"),
])
def test_boot(counted, options, settings, verdict):
    log = finished(counted(options, **settings))
    assert log.verdict == verdict, log
