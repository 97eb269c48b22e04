"""`jr run --repeat`."""

from jenkins_resilient.model import Tally
from jenkins_resilient.reports.diagnosis import against_record

COUNTING = """
    import os

    def count(name):
        with open(name, "a") as file:
            print(hash("kettle"), os.environ["JR_ATTEMPT"], file=file)
        return len(open(name).readlines())

    def test_steady():
        count("steady")

    def test_unsteady():
        assert count("unsteady") % 2 == 0 or os.path.exists("fixed")
"""
POLLUTED = """
    import sys

    def note():
        with open("executions", "a") as file:
            file.write("x")

    def test_bystander():
        note()

    def test_polluter():
        sys.polluted = True

    def test_victim():
        assert not hasattr(sys, "polluted")
"""


def test_each_test_runs_exactly_so_often_and_is_judged_against_its_record(project):
    project.write("test_it.py", COUNTING)
    project.env.pop("PYTHONHASHSEED", None)
    project.jr("run", "test_it.py::test_unsteady")
    project.jr("quarantine", "add", "test_it.py::test_unsteady", "--reason", "it flakes")
    history = (project.path / ".jr/history.db").read_bytes()

    ran = project.jr("run", "--repeat", "4")
    assert (ran.status, ran.verdicts) == (1, {"test_steady": "passed", "test_unsteady": "flaky"})
    assert ran.outcomes("test_unsteady") == ["failed", "passed"] * 2
    assert len({attempt.get("log") for attempt in ran.tests["test_unsteady"]["attempts"]} - {None}) == 2
    seeds, attempts = zip(*map(str.split, (project.path / "steady").read_text().splitlines()), strict=True)
    assert (len(set(seeds)), attempts) == (4, ("1",) * 4)
    assert "2 of 4 failed; the rate is 50% (95% interval 7% to 93%), and was 50%" in ran.stdout

    project.write("fixed", "")
    ran = project.jr("run", "test_it.py::test_unsteady", "--repeat", "5")
    assert (ran.status, "0 of 5 failed; the rate is below 46%, and was 50%\n" in ran.stdout) == (0, True)
    assert (project.path / ".jr/history.db").read_bytes() == history


def test_too_few_passes_are_not_called_a_fix():
    assert against_record(Tally(0, 100), Tally(27, 73)) == "0 of 100 failed; the rate is below 3%, and was 27%"
    assert against_record(Tally(0, 1000), Tally()) == "0 of 1,000 failed; the rate is below 0.3%"
    assert "it takes 300 passes" in against_record(Tally(0, 100), Tally(1, 99))


def test_a_repeat_of_nothing_or_of_what_cannot_load_is_not_green(project):
    project.write("pytest.ini", "")
    assert project.jr("run", "--repeat", "2").status == 5
    project.write("test_it.py", "raise ValueError\n")
    assert project.jr("run", "--repeat", "2").status == 1
    for options in (["--repeat", "0"], ["--busy"], ["--repeat", "2", "--attempts", "3"]):
        assert project.jr("run", *options).status == 2


def test_any_command_can_be_repeated_on_a_busy_machine(project):
    project.write("job.sh", "echo x >> runs\n")
    ran = project.jr("run", "job.sh", "--command", "sh {}", "--repeat", "2", "--busy")
    assert (ran.status, (project.path / "runs").read_text()) == (0, "x\nx\n")


def test_an_ordinary_run_looks_for_no_polluter_but_prints_the_command_that_does(project):
    project.write("test_it.py", POLLUTED)
    ran = project.jr("run", "-j1")
    assert (ran.status, (project.path / "executions").read_text()) == (0, "x")
    assert " why test_it.py::test_victim\n" in ran.stdout
