"""mode=watch: every NMI and every irregular tick, however long it runs."""

import time

import pytest

LVT_TIMER = 0xFEE00320


@pytest.mark.parametrize("options", ["", "source=pmu rate=250 period=200000000"])
def test_each_press_of_the_button_gives_one_record(live, options):
    guest = live(f"mode=watch {options}", cpus=2, icount=False)
    guest.wait_for("ready")
    for _ in range(7):
        guest.monitor("nmi")
        assert guest.wait_for("nmi-unclaimed")["cpu"] == 0
    assert guest.wait_for("heartbeat")["unclaimed"] == 7
    log = guest.stop()
    assert log.verdict == "pass" and len(log.records("nmi-unclaimed")) == 7, log


def test_it_survives_a_pause(live):
    guest = live("mode=watch", cpus=2, icount=False)
    before = guest.wait_for("heartbeat")
    guest.qmp("stop")
    time.sleep(0.2)
    guest.qmp("cont")
    guest.monitor("nmi")
    guest.wait_for("nmi-unclaimed")
    assert guest.wait_for("heartbeat")["ticks"] > before["ticks"]
    assert guest.stop().verdict == "pass"


def test_an_hour_has_exact_totals(boot):
    log = boot("mode=watch duration=3600000 hz=5", target="plain")
    assert log.verdict == "pass", log
    beats = log.records("heartbeat")
    assert len(beats) == 3599
    assert abs(beats[-1]["ticks"] - 5 * 3599) <= 5 * 3599 * 0.0005
    assert not log.records("tick-late") and not log.records("tick-bunched")
    assert log.one("nmi-totals")["entries"] == beats[-1]["nmis"] == beats[-1]["lost"] == 0
