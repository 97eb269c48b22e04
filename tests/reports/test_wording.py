import random
import subprocess
import sys
import tomllib

import pytest

from jenkins_resilient.errors import ExitStatus
from jenkins_resilient.model import Case, Outcome, Problem, RunEstimate, Tier
from jenkins_resilient.policy.diagnosis.explanations import Cause, Explanation, Observation
from jenkins_resilient.reports.diagnosis import remedy
from jenkins_resilient.reports.summary import attempts_text, one_line
from jenkins_resilient.reports.wording import chance, duration, estimated, percent
from jenkins_resilient.store.clipping import clip
from tests.reports.records import OUTLOOK, failed, passed, record, result, skipped

PASSED, FLAKY, FAILED = result("a", passed()), result("b", failed(), passed()), result("c", failed(), failed())


@pytest.mark.parametrize(
    ("share", "text"),
    [
        (0, "0%"),
        (1e-300, "<0.0000001%"),
        (1e-9, "0.0000001%"),
        (0.00657, "0.66%"),
        (0.1, "10%"),
        (0.9995, "99.95%"),
        (0.99996, ">99.99%"),
        (1, "100%"),
    ],
)
def test_only_none_is_0_percent_and_only_all_is_100(share, text):
    assert percent(share) == text


@pytest.mark.parametrize(
    ("figures", "text"),
    [((0.7234, 0.1, 1), "72%"), ((0.9937, 0.93, 1), "99.4%"), ((0.9999, 0.93, 1), ">99.9%"), ((0.001, 0, 0.5), "<1%")],
)
def test_a_chance_has_no_more_digits_than_its_interval_supports(figures, text):
    assert estimated(*figures) == text


def test_a_chance_is_never_100_percent():
    assert {chance(1 - 10**-digits) for digits in range(5, 20)} == {">99.99%"}


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0.004, "0.00 s"), (9.999, "10.0 s"), (59.97, "1 min 00 s"), (119.7, "2 min 00 s"), (3599.8, "1 h 00 min")],
)
def test_a_duration_carries_into_the_next_unit(seconds, text):
    assert duration(seconds) == text


def test_clipping_keeps_both_ends_within_the_limit():
    rng = random.Random(1)
    for _ in range(200):
        text, most = f"<{'x' * rng.randrange(60)}>", rng.randrange(6, 60)
        clipped = clip(text, most)
        assert (len(clipped), clipped[0], clipped[-1]) == (min(most, len(text)), "<", ">")


@pytest.mark.parametrize(
    ("run", "line"),
    [
        (record(*[PASSED] * 497, *[FLAKY] * 3, outlook=OUTLOOK), "497 passed, 3 flaky, P(green) 99.95%"),
        (record(PASSED, outlook=RunEstimate(0, 0, 0.5, 1.0, 0.7, 1.0)), "1 passed"),
        (record(PASSED, FAILED, outlook=OUTLOOK), "RED: 1 failed, 1 passed"),
        (record(FLAKY, fail_on_flaky=True, outlook=OUTLOOK), "RED: 1 flaky, flaky tests gate"),
        (record(PASSED, result("q", failed(), quarantined=True)), "1 passed, 1 failed in quarantine"),
        (record(PASSED, result("n"), aborted=15), "ABORTED: 1 not run, 1 passed"),
        (record(PASSED, problems=(Problem("x", "", ExitStatus.INFRASTRUCTURE),)), "ERROR: 1 passed, 1 problem"),
        (record(problems=(Problem("x", "", ExitStatus.NO_TESTS),)), "NO TESTS: no tests ran, 1 problem"),
        (record(tier=Tier.DAILY, left_out=1200), "no tests ran, 1,200 left to nightly"),
    ],
)
def test_the_line_says_what_the_run_came_to(run, line):
    assert one_line(run) == line


def test_the_line_fits_a_build_description_and_keeps_the_worst_news():
    kinds = [PASSED, FLAKY, FAILED, result("n"), result("s", skipped()), result("q", failed(), quarantined=True)]
    line = one_line(record(*kinds * 1000, fail_on_flaky=True, left_out=100_000, aborted=2))
    assert len(line) <= 100
    assert line.startswith("ABORTED: 1,000 failed, 1,000 not run")


def test_a_learned_limit_is_named_as_the_cause_of_a_retry():
    cut_short = result("a", failed(outcome=Outcome.TIMED_OUT, learned=True), passed())
    assert attempts_text(cut_short) == "passed on attempt 2, after a learned limit ended it"


def test_drawing_the_curve_or_a_plain_console_loads_no_heavy_library():
    script = """
import sys
import jenkins_resilient.reports.curve
assert not {"lxml", "msgspec", "scipy", "rich"} & sys.modules.keys()
from jenkins_resilient.reports.console import Console
Console().noticed("x")
assert not {"lxml", "scipy", "rich"} & sys.modules.keys()
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""


@pytest.mark.parametrize("name", ["ships a 📦", 'says "no"\\', "rubs out \x7f"])
def test_the_rule_that_a_remedy_offers_is_toml_whatever_the_tests_name(name):
    found = Explanation(Cause.COLLISION, (Observation("beside other", 8, 8),), ("other",))
    text = remedy(found, Case(f"cart.js::{name}", name=name), (), "")
    rules = tomllib.loads(text.partition("jr.toml:")[2])["rule"]
    assert rules == [{"tests": f"cart.js::{name}", "lock": name}, {"tests": "other", "lock": name}]
