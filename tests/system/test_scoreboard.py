"""The claim policies' scores, on schedules other than the default one."""

import pytest

POLICIES = ["evidence", "strict", "credit", "back-to-back", "timeout"]
LINUX_RULES = ["back-to-back", "timeout"]
MS_PER_TRIAL = 8


def scores_of(log):
    assert log.verdict == "pass", log
    assert not log.records("lost")
    return {policy: log.one("claim-score", policy=policy) for policy in POLICIES}


def play(start, trials, seed, **settings):
    duration = trials * MS_PER_TRIAL
    return scores_of(start(f"checks=nmi.scoreboard duration={duration} seed={seed}", **settings))


def errors(score):
    return score["eaten"] + score["false"]


@pytest.mark.parametrize("profile", ["intel-v1", "ibs"])
def test_a_short_run_shows_the_eaten_nmi_and_the_blind_timeout(boot, profile):
    log = boot("checks=nmi.scoreboard", profile=profile)
    scores = scores_of(log)
    assert {score["sent"] for score in scores.values()} == {10}
    assert scores["credit"]["eaten"] >= 1
    timeout = scores["timeout"]
    assert timeout["eaten"] + timeout["merged"] >= timeout["sent"] - 1 and timeout["eaten"] >= 5
    assert scores["strict"]["eaten"] == 0

    totals = log.one("nmi-totals")
    assert totals["unclaimed"] == len(log.records("nmi-unclaimed"))
    assert totals["swallowed"] == len(log.records("nmi-swallowed"))
    assert totals["unclaimed"] + totals["swallowed"] <= 80, "a record takes 9 ms at 115200 baud"
    # The scores are those of the real dispatch: they add up to what it logged.
    assert totals["unclaimed"] == sum(
        score["sent"] - score["merged"] - score["eaten"] + score["false"]
        for score in scores.values()
    )


@pytest.mark.parametrize(
    "seed, settings",
    [
        (101, {"profile": "intel"}),
        (102, {"profile": "intel-v1"}),
        (103, {"profile": "intel-v4", "noise": 1}),
        (104, {"profile": "intel-e-core", "faults": ["late-nmi"]}),
    ],
)
def test_evidence_makes_no_error_on_intel(boot, seed, settings):
    scores = play(boot, 80, seed, **settings)
    assert errors(scores["evidence"]) == 0
    assert scores["evidence"]["merged"] < scores["evidence"]["sent"] / 5
    assert all(errors(scores[rule]) for rule in LINUX_RULES)


@pytest.mark.parametrize(
    "seed, settings",
    [
        (201, {"profile": "amd"}),
        (202, {"profile": "amd-v2"}),
        (203, {"profile": "ibs"}),
        (204, {"profile": "amd", "faults": ["late-nmi"]}),
    ],
)
def test_evidence_halves_the_errors_of_linux_on_amd(boot, seed, settings):
    scores = play(boot, 200, seed, **settings)
    better_rule = min(errors(scores[rule]) - scores[rule]["uncertain"] for rule in LINUX_RULES)
    assert better_rule >= 2
    assert errors(scores["evidence"]) <= better_rule / 2
    assert scores["evidence"]["false"] == 0 < scores["strict"]["false"]


def test_evidence_halves_them_with_noise_too(boot):
    runs = [play(boot, 250, seed, profile=profile, noise=seed)
            for profile in ("amd", "amd-v2", "ibs") for seed in range(31, 35)]
    ours, *theirs = (sum(errors(scores[rule]) for scores in runs)
                     for rule in ("evidence", *LINUX_RULES))
    assert ours < min(theirs), (ours, theirs)
    # How many NMIs cannot be judged follows the emulator's timing of an IPI, and not the policy.
    ours, *theirs = (sum(errors(scores[rule]) - scores[rule]["uncertain"] for scores in runs)
                     for rule in ("evidence", *LINUX_RULES))
    assert ours <= min(theirs) / 2, (ours, theirs)


def test_evidence_is_the_better_rule_without_a_global_control_too(boot):
    """Seed 5 has a core six times as fast as its TSC, which must not stretch the window."""
    runs = [play(boot, 250, seed, profile=profile, noise=seed, boot="kernel")
            for profile in ("amd", "zen2") for seed in range(5, 16)]
    ours, *theirs = (sum(errors(scores[rule]) for scores in runs)
                     for rule in ("evidence", *LINUX_RULES))
    assert ours < min(theirs), (ours, theirs)


def test_evidence_learns_that_simultaneous_overflows_echo(boot):
    scores = scores_of(boot("checks=nmi.scoreboard", faults=["back-to-back"]))
    assert scores["evidence"]["false"] == 0 < scores["strict"]["false"]


def test_it_says_when_merged_cannot_be_told_from_eaten(boot):
    """Real CPUs take a while to deliver a self-IPI, so the interrupted address proves nothing."""
    log = boot("checks=nmi.scoreboard duration=320", profile="amd", faults=["slow-self-nmi"])
    assert any(0 < score["uncertain"] <= score["eaten"] for score in scores_of(log).values())
    assert log.one("note", name="merged-or-eaten")


def test_the_seed_alone_decides_the_schedule(boot):
    def outcome(seed):
        scores = scores_of(boot(f"checks=nmi.scoreboard duration=160 seed={seed}", profile="amd"))
        return [(score["merged"], score["eaten"], score["false"]) for score in scores.values()]

    assert outcome(1) == outcome(1) != outcome(2)
