"""pmicheck report"""

import base64
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

from hypothesis import given, strategies as st

from pmicheck.records import Record
from pmicheck.timeline import BINS, Timeline
from synthetic import LogWriter, suite


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_page_is_complete_and_needs_no_other_file(pmicheck):
    done = pmicheck("report", "-", "-o", "a.html", input=suite(["pmi.skid"], cpus=4))
    assert done.returncode == 0
    page = Page("a.html")
    for text in ("fail pmi.skid", "expected 1, observed 0", "Timeline", "4000 samples",
                 "Claim scoreboard", "0-3"):
        assert text in page.text
    assert len(page.links) == 2
    for link in page.links:
        image = base64.b64decode(link.removeprefix("data:image/svg+xml;base64,"))
        assert ElementTree.fromstring(image).tag.endswith("svg")


def test_text_from_a_log_stays_text(pmicheck):
    text = "<script>$x^{</script>{{7*7}}&amp;"
    log = LogWriter(options=text)
    log.record("failure", f"check={text} what={text} expected={text} {text}=1")
    log.record("histogram", f"name={text} unit={text} buckets=1:2,{text}")
    log.record("note", f'name=n message="{text}\\x00"')
    pmicheck("report", "-", "-o", "a.html", input=log.result(text, "fail").end())
    page = Page("a.html")
    assert "script" not in page.tags
    assert page.text.count(text) == page.text.count("<script>") >= 9


def test_crash_is_drawn_and_no_log_is_not(pmicheck):
    assert pmicheck("report", "-", "-o", "a.html", input=suite()[:900] + suite()).returncode == 0
    assert "incomplete Boot 1" in Page("a.html").text
    assert pmicheck("report", "-", "-o", "b.html", input=b"login:").returncode == 3
    assert not Path("b.html").exists()


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2**50), st.integers(0, 2**40))))
def test_timeline_is_bounded_and_loses_nothing(holds):
    timeline = Timeline()
    for cpu, start, held in holds:
        timeline.add(Record("throttle", 1, f"# throttle: seq=1 cpu={cpu} t={start}".encode()))
        raw = f"# unthrottle: seq=2 cpu={cpu} t={start + held} held={held}"
        timeline.add(Record("unthrottle", 2, raw.encode()))
    assert timeline.held.total() == sum(held for _, _, held in holds)
    assert timeline.marks["throttle"].total() == len(holds)
    assert len({index for _, index in timeline.held}) <= BINS + 1
