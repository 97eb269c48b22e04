"""Real runs: stopping early, rules for retries, outages, and what the reports say of them."""

import json

FLAKY = "import os\ndef test_flaky(): assert os.environ['JR_ATTEMPT'] != '1'\n"


def test_stopping_waits_for_a_confirmed_failure_and_last_failed_says_what_it_left_out(project):
    project.write("test_it.py", FLAKY + "def test_bad(): assert os.path.exists('fixed')\ndef test_later(): pass")
    ran = project.jr("run", "-j1", "--", "-x")
    assert (ran.status, list(ran.verdicts.values())) == (1, ["flaky", "failed", "not_run"])
    project.write("fixed", "")
    ran = project.jr("run", "--", "--lf")
    assert (ran.status, ran.verdicts) == (0, {"test_bad": "passed"})
    assert "2 left out by --last-failed" in ran.results["summary"]
    assert len(json.loads(project.jr("history", "show", "--json").stdout)["tests"]) == 2
    assert len(project.jr("run", "--last-failed").verdicts) == 3


def test_a_flake_under_x_fails_no_check_that_needs_the_whole_suite(project):
    project.write(
        "conftest.py",
        """
        import pytest

        @pytest.fixture(scope="session")
        def visited():
            yield (names := set())
            assert len(names) == 3

        @pytest.fixture(autouse=True)
        def visit(visited, request):
            visited.add(request.node.name)
        """,
    )
    project.write("test_it.py", FLAKY + "def test_b(): pass\ndef test_c(): pass")
    ran = project.jr("run", "-j1", "-x")
    assert (ran.status, ran.tests["test_flaky"]["verdict"]) == (0, "flaky"), ran.text


def test_a_rule_retries_only_the_output_that_it_names(project):
    project.write("jr.toml", 'command = "sh {}"\n[[rule]]\nretry-only-output = "^busy"\nretry-delay = 0.1')
    for word in ("busy", "wrong"):
        project.write(f"{word}.sh", f'[ "$JR_ATTEMPT" != 1 ] || {{ echo {word}; echo bye; exit 1; }}')
    assert project.jr("run", "busy.sh", "wrong.sh").verdicts == {"busy.sh": "flaky", "wrong.sh": "failed"}


def test_an_outage_is_one_cause_in_every_report_and_no_flake_in_history(project):
    project.write("jr.toml", 'command = "sh call.sh {}"\nlist-command = "seq 8"\nattempts = 4')
    project.write("call.sh", 'echo >> calls; [ $(wc -l < calls) -gt 14 ] || { echo "$1: Connection refused"; exit 7; }')
    ran = project.jr("run", "-j1")
    (cause,) = ran.results["failure_causes"]
    assert (ran.status, cause["text"], cause["outage"], len(cause["tests"])) == (0, "connection refused", True, 8)
    assert "8 tests: an outage (connection refused)" in ran.text
    assert "an outage (connection refused)" in (ran.out / "report.html").read_text()
    assert not any(test["flakes"] for test in json.loads(project.jr("history", "show", "--json").stdout)["tests"])
