"""Suites that plain pytest finds red, and that separate processes or retries could turn green."""

import pytest

SETS = {
    "values": "{(letter, letter == 'z') for letter in 'abcdefgz'}",
    "slots": "{Slotted(letter) for letter in 'abcdefgz'}, ids=lambda case: 'same'",
    "opaque": "[iter([letter, letter == 'z']) for letter in set('abcdefgz')]",
}


@pytest.mark.parametrize("kind", SETS)
def test_a_numbered_parameter_is_retried_with_the_same_value_under_another_hash_seed(project, kind):
    project.env.pop("PYTHONHASHSEED", None)
    project.write(
        "test_it.py",
        f"""
        import dataclasses, pytest

        @dataclasses.dataclass(frozen=True, slots=True)
        class Slotted:
            letter: str
            def __iter__(self): return iter([self.letter, self.letter == "z"])

        @pytest.mark.parametrize("case", {SETS[kind]})
        def test_a(case):
            letter, bad = case
            assert not bad
        """,
    )
    ran = project.jr("run", "--attempts", "4")
    assert (ran.status, sorted(ran.verdicts.values())) == (1, ["failed", *["passed"] * 7])
    # Nothing tells an iterator from its siblings. One more try may follow the earlier tests of the file.
    assert max(len(test["attempts"]) for test in ran.results["tests"]) in ((1,) if kind == "opaque" else (4, 5))


def test_a_namesake_in_another_folder_is_no_retry(project):
    project.write("root/pytest.ini", "")
    project.write("root/test_m.py", "def test_x(): pass")
    project.write("outside/test_m.py", "def test_x(): assert False")
    args = ["-c", "pytest.ini", "--import-mode=importlib", "../outside", "."]
    assert project.jr("run", "--", *args, cwd=project.path / "root").status == 1


@pytest.mark.parametrize("slots", ["-j1", "-j2"])
def test_a_conftest_that_gates_on_reports_sees_each_tests_last_attempt(project, slots):
    project.write(
        "conftest.py",
        """
        unclean = []

        def pytest_runtest_logreport(report):
            if not report.passed:
                unclean.append(report.nodeid)

        def pytest_sessionfinish(session):
            if unclean:
                session.exitstatus = 1
        """,
    )
    project.write(
        "test_it.py",
        "import os, pytest\ndef test_flaky(): assert os.environ['JR_ATTEMPT'] == '2'\ndef test_skips(): pytest.skip()",
    )
    assert project.jr("run", slots, "--", "-k", "flaky").status == 0
    assert project.jr("run", slots, "--", "-k", "skips").status == 1


def test_a_rule_still_holds_for_an_id_that_was_masked(project):
    project.write("jr.toml", '[[rule]]\ntests = "*[postgres]"\nretry = false')
    project.write(
        "test_it.py",
        """
        import os, pytest

        @pytest.mark.parametrize("engine", ["postgres"])
        def test_a(engine): assert os.environ["JR_ATTEMPT"] == "2"
        """,
    )
    assert project.jr("run", env={"POSTGRES_PASSWORD": "postgres"}).status == 1


def test_pytests_limit_on_warnings_gates(project):
    project.write("test_it.py", "import warnings\ndef test_a(): warnings.warn('old')")
    assert [project.jr("run", "--", f"--max-warnings={most}").status for most in (0, 1)] == [1, 0]


@pytest.mark.parametrize("slots", ["-j1", "-j2"])
def test_a_flake_does_not_hide_too_many_warnings(project, slots):
    flaky = "def test_b(): assert os.environ['JR_ATTEMPT'] != '1'"
    project.write("test_it.py", f"import os, warnings\ndef test_a(): warnings.warn('old')\n{flaky}")
    assert [project.jr("run", slots, "--", f"--max-warnings={most}").status for most in (0, 1)] == [1, 0]


def test_last_failed_does_not_go_by_pytests_cache(project):
    project.write("test_it.py", "def test_a(): pass\ndef test_b(): assert False")
    project.write(".pytest_cache/v/cache/lastfailed", '{"test_it.py::test_a": true}')
    assert project.jr("run", "--attempts", "1", "--", "--lf").status == 1


@pytest.mark.parametrize("shared", [[], ["--shared-environment"]], ids=["apart", "shared"])
def test_shards_under_other_hash_seeds_run_each_value_of_a_set_once(project, shared):
    project.write(
        "test_it.py",
        """
        import os, pytest

        @pytest.mark.parametrize("case", {(letter,) for letter in "abcdefgz"})
        def test_a(case):
            with open("ran", "a") as ran:
                ran.write(case[0] * (os.environ["JR_ATTEMPT"] == "1"))
            assert case != ("z",)
        """,
    )
    project.write("jr.toml", "[[rule]]\nexamine = false")
    project.jr("plan", "--shards", "2", "--attempts", "2", *shared, env={"PYTHONHASHSEED": "1"})
    for shard in "12":
        project.jr("run", "--plan", "plan.json", "--shard", shard, "--out", shard, env={"PYTHONHASHSEED": shard * 2})
    ran = project.jr("merge", "--plan", "plan.json", "1", "2", env={"PYTHONHASHSEED": "3"})
    assert sorted((project.path / "ran").read_text()) == list("abcdefgz")
    assert (ran.status, sorted(ran.verdicts.values())) == (1, ["failed", *["passed"] * 7])


@pytest.mark.parametrize(("value", "status"), [("os.environ['ENGINE']", 1), ("os.urandom(4).hex()", 0)])
def test_a_shard_runs_the_random_parameters_that_it_has_drawn_but_no_other_in_a_planned_ones_place(
    project, value, status
):
    project.write(
        "test_it.py", f"import os, pytest\n@pytest.mark.parametrize('engine', [{value}])\ndef test_a(engine): pass"
    )
    project.jr("plan", "--shards", "1", env={"ENGINE": "postgres"})
    assert project.jr("run", "--plan", "plan.json", "--shard", "1", env={"ENGINE": "sqlite"}).status == status


def test_first_attempts_share_a_hash_seed_and_a_new_interpreter_draws_another(project):
    project.env.pop("PYTHONHASHSEED", None)
    project.write(
        "test_it.py",
        """
        import os, pytest

        @pytest.mark.parametrize("flaky", [False, True])
        def test_a(flaky, record_property):
            record_property("hash", hash("text"))
            assert "PYTHONHASHSEED" not in os.environ
            assert not (flaky and os.environ["JR_ATTEMPT"] == "1")
        """,
    )
    tests = project.jr("run", "-j2").results["tests"]
    one, other, retry = (attempt["properties"] for test in tests for attempt in test["attempts"])
    assert one == other != retry
