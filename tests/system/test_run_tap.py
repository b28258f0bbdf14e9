"""Readers that know nothing of pmicheck agree with it about real logs."""

import subprocess

import pytest
from tap.parser import Parser

PROVE = """
use TAP::Parser;
my $log = TAP::Parser->new({tap => do { local $/; <STDIN> }});
$log->run;
print join(" ", $log->tests_planned, map { scalar $log->$_ } qw(failed skipped parse_errors));
"""


@pytest.mark.parametrize("options, target", [
    ("checks=*blind_spot", "emulated"),
    ("checks=*blind_spot require=pebs", "emulated"),
    ("mode=storm duration=10", "plain"),
])
def test_perl_and_python_readers(boot, options, target):
    log = boot(options, target=target)
    statuses = list(log.results.values())
    skips = statuses.count("skip") + statuses.count("untested")
    assert statuses and bool(log.failed) == ("require" in options)

    counts = subprocess.check_output(["perl", "-e", PROVE], input=log.raw)
    assert list(map(int, counts.split())) == [len(statuses), len(log.failed), skips, 0]

    lines = list(Parser().parse_text(log.text))
    tests = [line for line in lines if line.category == "test"]
    assert [line.expected_tests for line in lines if line.category == "plan"] == [len(tests)]
    assert [test.description for test in tests] == list(log.results)
    assert [test.description for test in tests if not test.ok] == log.failed
    assert sum(test.skip for test in tests) == skips
