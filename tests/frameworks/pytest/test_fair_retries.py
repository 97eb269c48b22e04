"""A retry must not dodge the bug, and the rules of the plugins that rerun tests are ours."""

import pytest

FLAKE = "    assert os.environ['JR_ATTEMPT'] != '1', 'no answer'"


def test_a_counterexample_is_final_but_an_example_that_passes_when_replayed_is_not(project):
    project.write(
        "test_it.py",
        """
        import os, unittest
        from hypothesis import Verbosity, given, settings, strategies
        calls = []

        class Classic(unittest.TestCase):
            @settings(database=None, deadline=None, verbosity=Verbosity.quiet)
            @given(strategies.integers())
            def test_bug(self, number): assert number < 50 or os.environ["JR_ATTEMPT"] != "1"

        @settings(database=None, deadline=None)
        @given(strategies.integers())
        def test_blip(number):
            calls.append(number)
            assert len(calls) > 1 or os.environ["JR_ATTEMPT"] != "1"
        """,
    )
    ran = project.jr("run", "-j1")
    assert (ran.outcomes("test_bug"), ran.verdicts["test_blip"]) == (["failed"], "flaky")


def test_a_random_seed_holds_for_every_attempt_and_is_in_the_command(project):
    project.write("test_it.py", "import random\ndef test_a(): assert False, random.random()")
    ran = project.jr("run", "--attempts", "3", "--", "-p", "randomly")
    assert len({attempt["message"] for attempt in ran.tests["test_a"]["attempts"]}) == 1
    seed = ran.tests["test_a"]["reproduce"].split()[-1]
    again = project.jr("run", "--attempts", "1", "--out", "again", "--", "-p", "randomly", seed)
    assert again.tests["test_a"]["attempts"][0]["message"] == ran.tests["test_a"]["attempts"][0]["message"]


def test_a_snapshot_that_a_plugin_has_just_written_is_final_and_a_files_name_decides_nothing(project):
    project.write(
        "test_it.py",
        """
        import pathlib

        def test_plugin(data_regression): data_regression.check({"total": 1})

        def test_a_mere_flake():
            file = pathlib.Path("expected-references.json")
            existed = file.exists()
            file.touch()
            assert existed, f"created {file}"
        """,
    )
    for name, verdict in (("test_plugin", "failed"), ("test_a_mere_flake", "flaky")):
        ran = project.jr("run", "--", "-p", "regressions", "-p", "pytest-datadir", "-k", name)
        assert ran.verdicts == {name: verdict}
    assert ran.tests[name]["attempts"][0]["error"] == "AssertionError"


def test_a_projects_hook_can_read_the_keys_of_pytest_retry(project):
    project.write(
        "conftest.py",
        """
        import pytest
        from pytest_retry import attempts_key, duration_key, outcome_key

        @pytest.hookimpl(hookwrapper=True)
        def pytest_runtest_protocol(item):
            yield
            stash = item.stash
            print(stash[attempts_key], stash[outcome_key], stash[duration_key] > 0, file=open("seen", "a"))
        """,
    )
    project.write("test_it.py", f"import os, pytest\n@pytest.mark.flaky(retries=1)\ndef test_a():\n{FLAKE}")
    ran = project.jr("run", "--", "-p", "pytest-retry")
    assert (project.path / "seen").read_text() == "1 failed True\n2 passed True\n"
    assert ran.tests["test_a"]["case"]["known_flaky"]


@pytest.mark.parametrize(
    ("plugin", "marks"),
    [
        (
            "rerunfailures",
            {
                "reruns=0": "failed",
                "only_rerun=['Timeout']": "failed",
                "only_rerun=[AssertionError]": "flaky",
                "rerun_except='no answer'": "failed",
                "condition=lambda error: 'answer' in str(error)": "flaky",
                "condition='error is None'": "failed",
            },
        ),
        ("pytest-retry", {"retries=0": "failed", "only_on=[OSError]": "failed", "exclude=[OSError]": "flaky"}),
        ("flaky", {"max_runs=1": "failed", "rerun_filter=lambda *_: False": "failed", "max_runs=3": "flaky"}),
    ],
)
def test_markers_say_what_may_be_retried(project, plugin, marks):
    tests = (f"@pytest.mark.flaky({mark})\ndef test_{number}():\n{FLAKE}" for number, mark in enumerate(marks))
    project.write("test_it.py", "import os, pytest\n" + "\n".join(tests))
    ran = project.jr("run", "-j1", "--", "-p", plugin)
    assert dict(zip(marks, ran.verdicts.values(), strict=True)) == marks


def test_a_marker_gets_its_reruns_and_its_delay(project):
    project.write(
        "test_it.py",
        """
        import pytest

        @pytest.mark.flaky(reruns=2, reruns_delay=0.25, reruns_delay_backoff_factor=2)
        def test_a(request): assert request.node.execution_count == 3
        """,
    )
    ran = project.jr("run", "--", "-p", "rerunfailures")
    assert (ran.outcomes("test_a"), ran.tests["test_a"]["case"]["delays"]) == (
        ["failed", "failed", "passed"],
        [0.25, 0.5],
    )


@pytest.mark.parametrize(
    ("args", "status", "said"),
    [
        (["-p", "rerunfailures", "--reruns", "1", "--fail-on-flaky"], 1, "flaky tests gate"),
        (["-p", "rerunfailures", "--only-rerun", "Timeout"], 1, "never retried"),
        (["-p", "rerunfailures", "--max-suite-reruns", "1"], 2, "--max-suite-reruns cannot be used"),
        (["-p", "flaky", "--force-flaky", "--min-passes", "2"], 2, "min_passes"),
    ],
)
def test_options_are_honoured_or_refused_by_name(project, args, status, said):
    project.write("test_it.py", f"import os\ndef test_a():\n{FLAKE}")
    ran = project.jr("run", "--", *args)
    assert (ran.status, said in ran.text) == (status, True), ran.text
