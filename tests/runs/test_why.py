"""`jr why` on real suites. The commands that it gives are run, and must fail, unless that depends on timing."""

import json
import os
import shutil
import subprocess

import pytest

import jenkins_resilient
from tests.frameworks.node_packages import JEST, link_packages
from tests.support import Project, require

ORDERLY = """
    import state

    def test_sets_the_currency():
        state.values["currency"] = "EUR"

    def test_resets_the_currency():
        state.values.pop("currency", None)

    def test_sets_the_locale():
        state.values["locale"] = "de"

    def test_sets_the_zone():
        state.values["zone"] = "CET"

    def test_writes_a_cache():
        open("cache.txt", "w").close()
"""
VICTIMS = """
    import os, tempfile
    import state

    def test_currency():
        assert "currency" not in state.values

    def test_locale_and_zone():
        assert not {"locale", "zone"} <= state.values.keys()

    def test_cache():
        assert not os.path.exists("cache.txt")

    def test_needs_the_zone():
        assert "zone" in state.values

    def test_import():
        assert "imported" not in state.values

    def test_hash():
        assert hash("kettle") % 2

    def test_leaves_a_folder():
        os.mkdir("exports")

    def test_warms_up():
        marker = os.path.join(tempfile.gettempdir(), "warm")
        was_warm = os.path.exists(marker)
        open(marker, "w").close()
        assert was_warm

"""


@pytest.fixture
def suite(project, tmp_path_factory):
    project.write("pytest.ini", "[pytest]\npythonpath = .\n")
    project.write("state.py", "values = {}\n")
    project.write("test_a.py", ORDERLY)
    project.write("test_b.py", VICTIMS)
    project.write("test_c.py", "import state\nstate.values['imported'] = 1\ndef test_nothing():\n    pass\n")
    project.env["TMPDIR"] = str(tmp_path_factory.mktemp("tmp"))
    project.env.pop("PYTHONHASHSEED", None)
    return project


def why(project, *args):
    ran = project.jr("why", "--json", *args)
    assert ran.status == 0, ran.text
    return json.loads(ran.stdout)


def reproduced(project, command):
    ended = subprocess.run(command, shell=True, cwd=project.path, env=project.env, capture_output=True, text=True)
    assert ended.returncode == 1, f"{command}\n{ended.stdout}{ended.stderr}"
    return ended.stdout


def files(project):
    return {file: file.read_bytes() for file in project.path.rglob("*") if file.is_file() and file.suffix != ".pyc"}


@pytest.mark.parametrize(
    ("test", "cause", "culprits", "remedy"),
    [
        ("test_currency", "polluted", ["test_a.py::test_sets_the_currency"], 'isolation = "test"'),
        ("test_locale_and_zone", "polluted", ["test_a.py::test_sets_the_locale", "test_a.py::test_sets_the_zone"], ""),
        ("test_cache", "polluted", ["test_a.py::test_writes_a_cache"], "(cache.txt)"),
        ("test_import", "polluted", ["test_c.py"], "at import time"),
        ("test_needs_the_zone", "needs", ["test_a.py::test_sets_the_zone"], "fixture"),
        ("test_hash", "seed", [], "set"),
        ("test_leaves_a_folder", "leftover", [], "(exports)"),
        ("test_warms_up", "leftover", [], "first run"),
    ],
)
def test_a_cause_is_found_with_neither_results_nor_history(suite, test, cause, culprits, remedy):
    before = files(suite)
    found = why(suite, test)
    assert (found["id"], found["cause"], found["with"]) == (f"test_b.py::{test}", cause, culprits)
    assert [(each["failed"], each["runs"]) for each in found["evidence"]] == [(8, 8), (0, 8)]
    assert remedy in found["remedy"]
    assert files(suite) == before
    assert f"FAILED test_b.py::{test}" in reproduced(suite, found["reproduce"])


def test_a_broken_test_and_a_sound_one(project):
    project.write("test_it.py", "def test_broken():\n    assert 1 == 2\ndef test_sound():\n    pass\n")
    project.env["PYTHONHASHSEED"] = "1"
    broken, sound = why(project, "test_broken"), project.jr("why", "test_it.py::test_sound")
    assert (broken["cause"], broken["message"]) == ("broken", "assert 1 == 2")
    reproduced(project, broken["reproduce"])
    assert "none. It did not fail alone, so its rate there is below" in sound.stdout
    assert "Left out   other seeds: PYTHONHASHSEED is fixed" in sound.stdout
    assert "after other tests" in sound.stderr


def test_a_test_that_fails_in_turns_has_its_rate_and_no_culprit(project, tmp_path_factory):
    counter = tmp_path_factory.mktemp("outside") / "counter"
    project.write(
        "test_it.py",
        f"""
        def test_other():
            pass

        def test_dice():
            with open({str(counter)!r}, "a") as file:
                file.write("x")
                assert file.tell() % 3
        """,
    )
    project.env["PYTHONHASHSEED"] = "1"
    found = why(project, "test_dice")
    assert (found["cause"], found["with"], "95% interval" in found["summary"]) == ("chance", [], True)
    assert " failed; the rate is " in reproduced(project, found["reproduce"])


def test_a_collision_is_found_from_results_made_in_another_folder_and_its_rule_ends_it(project, tmp_path_factory):
    project.write(
        "test_it.py",
        """
        import os, time

        def test_holds():
            open("in-use", "w").close()
            time.sleep(0.1)
            os.remove("in-use")

        def test_wants():
            for _ in range(4):
                assert not os.path.exists("in-use")
                time.sleep(0.01)
        """,
    )
    agent = Project(tmp_path_factory.mktemp("agent")).copy(project.path)
    agent.jr("run", "-j2")
    archive = tmp_path_factory.mktemp("download")
    shutil.move(agent.path / "jr-results", archive / "archive" / "jr-results")
    project.env["PYTHONHASHSEED"] = "1"
    found = why(project, "test_wants", "--out", archive)
    assert (found["cause"], found["with"]) == ("collision", ["test_it.py::test_holds"])
    assert " -j2 " in found["reproduce"]
    project.write("jr.toml", found["remedy"].partition("jr.toml:")[2])
    assert project.jr("run", "-j2", "--isolation", "test", "--repeat", "2").status == 0


def test_a_test_that_fails_on_a_busy_machine(project):
    project.write(
        "test_it.py",
        """
        import os, psutil

        def test_in_time():
            # Timing would make this test of ours flake, so it looks for the load itself.
            folder = os.path.dirname(os.environ["TMPDIR"])
            for process in psutil.process_iter(["cmdline", "cwd"]):
                assert not (process.info["cwd"] == folder and "while True" in str(process.info["cmdline"]))
        """,
    )
    project.env["PYTHONHASHSEED"] = "1"
    found = why(project, "test_in_time")
    assert (found["cause"], found["with"], found["reproduce"].endswith("--busy")) == ("load", [], True)


def test_the_command_undoes_the_plugins_that_would_hide_the_failure(suite):
    suite.write("pytest.ini", "[pytest]\npythonpath = .\naddopts = -p xdist -p randomly -n2 -x\n")
    found = why(suite, "test_currency")
    notes = [note for note in found["notes"] if "overloaded" not in note]
    assert (found["with"], notes) == (["test_a.py::test_sets_the_currency"], [])
    reproduced(suite, found["reproduce"])


def test_a_test_that_works_only_in_its_own_folder_is_tried_there(project):
    project.write(
        "test_it.py",
        f"""
        import os
        seen = []

        def test_pollutes():
            seen.append(1)

        def test_reads():
            assert os.getcwd() == {str(project.path)!r} and not seen
        """,
    )
    project.env["PYTHONHASHSEED"] = "1"
    found = why(project, "test_reads")
    assert found["with"] == ["test_it.py::test_pollutes"]
    assert "does not work in a copy" in found["left_out"][-1]


def test_it_says_when_the_run_was_on_an_overloaded_machine(project):
    project.write("a.sh", "false\n")
    ran = project.jr("run", "--attempts", "1", "--command", "sh {}", "a.sh")
    (ran.out / "results.json").write_text(json.dumps(ran.results | {"load": 7.5}))
    assert "overloaded in that run, with 7.5" in why(project, "a.sh", "--command", "sh {}")["notes"][0]


def test_any_command_gets_the_experiments_that_it_allows(project):
    project.write("a.sh", "touch dirty\n")
    project.write("b.sh", "true\n")
    project.write("c.sh", "test ! -e dirty\n")
    project.jr("run", "-j1", "--command", "sh {}", "a.sh", "b.sh", "c.sh")
    (project.path / "dirty").unlink()
    found = why(project, "c.sh", "--command", "sh {}")
    assert (found["cause"], found["with"], found["reproduce"]) == ("polluted", ["a.sh"], "sh a.sh; sh c.sh")
    assert "within one process" in found["left_out"][0]


def test_a_go_test_that_an_earlier_one_pollutes(project):
    require("go")
    project.write("go.mod", "module shop\n\ngo 1.20\n")
    tests = "".join(
        f"func Test{name}(t *testing.T) {{ {body} }}\n"
        for name, body in [("A", ""), ("B", "dirty = true"), ("C", ""), ("D", "if dirty { t.Fail() }")]
    )
    project.write("shop_test.go", f'package shop\nimport "testing"\nvar dirty bool\n{tests}')
    found = why(project, "shop::TestD")
    assert (found["cause"], found["with"]) == ("polluted", ["shop::TestB"])
    assert "other seeds: jr cannot set them for go" in found["left_out"]
    assert "TestD" in reproduced(project, found["reproduce"])


def test_a_jest_test_that_fails_only_with_the_rest_of_its_file(project):
    link_packages(project.path, JEST)
    project.write("package.json", json.dumps({"jest": {"transform": {}, "watchman": False}}))
    project.write("a.test.js", "let set = 0; test('sets', () => { set = 1 }); test('reads', () => expect(set).toBe(0))")
    found = why(project, "a.test.js::reads")
    assert (found["cause"], found["with"]) == ("polluted", ["a.test.js"])
    reproduced(project, found["reproduce"])


def test_a_test_outside_of_the_usual_paths_is_tried_among_its_neighbours(project):
    project.write("pytest.ini", "[pytest]\ntestpaths = unit\n")
    project.write("unit/test_unit.py", "def test_sum():\n    pass\n")
    project.write("slow/test_it.py", "seen = []\ndef test_a():\n    seen.append(1)\ndef test_b():\n    assert seen\n")
    assert why(project, "slow/test_it.py::test_b")["with"] == ["slow/test_it.py::test_a"]


def test_wrong_usage_names_its_remedy(suite):
    suite.write("test_d.py", "import pytest\n@pytest.mark.skip('not today')\ndef test_idle():\n    pass\n")
    suite.write("test_e.py", "import time\ndef test_slow():\n    time.sleep(60)\n")
    for args, said in [
        (["test_b.py::test_curency"], "did you mean 'test_b.py::test_currency'?"),
        (["test_idle"], "not today"),
        (["test_slow", "--budget", "0.2"], "did not end within the budget"),
        (["test_hash", "--budget", "0"], "above 0"),
        (["test_hash", "--out", "state.py"], "was not written by jr"),
    ]:
        ran = suite.jr("why", *args)
        assert (ran.status, said in ran.stderr) == (2, True), ran.text


def test_the_library_diagnoses_too(suite, monkeypatch):
    monkeypatch.setattr(os, "environ", suite.env)
    found = jenkins_resilient.why("test_needs_the_zone", cwd=suite.path)
    assert (found.cause, found.culprits) == (jenkins_resilient.Cause.NEEDS, ("test_a.py::test_sets_the_zone",))
