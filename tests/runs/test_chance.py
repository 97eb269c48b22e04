"""One chance of green, through the real `jr` and a real pytest."""

import json

import lxml.html
import pytest

from jenkins_resilient.reports.wording import estimated

SUITE = """
    import os
    import pytest

    @pytest.mark.parametrize("number", range(60))
    def test_steady(number): pass

    def test_shaky(): assert int(os.environ["JR_ATTEMPT"]) > 1

    @pytest.mark.once
    def test_invoice_is_dated_today(): assert not os.environ.get("MIDNIGHT")

    @pytest.mark.skip
    def test_retired(): pass
"""


def figures(answer):
    return [answer[name] for name in ("success_probability", "low", "high", "recent")]


@pytest.mark.parametrize("aim", ["", "target = 0.99"])
def test_runs_merges_and_the_estimate_give_one_chance_and_name_the_test_behind_a_red_run(project, aim):
    project.write("test_shop.py", SUITE)
    project.write("jr.toml", f'{aim}\n[[rule]]\nmarker = "once"\nretry = false')
    assert project.jr("run", env={"MIDNIGHT": "1"}).status == 1
    if aim:
        ran = project.jr("run")
    else:
        project.jr("plan", "--shards", "1")
        assert project.jr("run", "--plan", "plan.json", "--shard", "1", "--out", "one").results["outlook"] is None
        ran = project.jr("merge", "--plan", "plan.json", "one")
    outlook, culprit = ran.results["outlook"], "test_shop.py::test_invoice_is_dated_today"
    assert figures(outlook) == figures(json.loads(project.jr("estimate", "--json").stdout))
    assert outlook["recent"] == {"runs": 2, "green": 1, "red_tests": [{"id": culprit, "runs": 1}], "more_red_tests": 0}
    brief = json.loads((ran.out / "summary.json").read_bytes())
    assert brief["success_probability"] == outlook["success_probability"] < 0.999
    page = lxml.html.parse(ran.out / "report.html").getroot().text_content()
    for text in (ran.stdout, page, project.jr("estimate").stdout):
        assert [
            each for each in (estimated(*figures(outlook)[:3]), "1 of the last 2 runs", culprit) if each not in text
        ] == []


def test_a_run_whose_setup_failed_counts_as_red_and_a_mistyped_selection_not_at_all(project):
    project.write("test_shop.py", "def test_steady(): pass")
    project.write("jr.toml", 'setup = "python3 -c \'import os; exit(os.path.exists(\\"down\\"))\'"')
    assert [project.jr("run").status, project.jr("run", "--", "-k", "nothing").status] == [0, 5]
    project.write("down", "")
    assert project.jr("run").status == 3
    recent = json.loads(project.jr("estimate", "--json").stdout)["recent"]
    assert (recent["runs"], recent["green"], recent["red_tests"]) == (2, 1, [])


def test_a_run_loads_scipy_only_once_a_test_has_flaked(project):
    project.write("test_shop.py", SUITE)
    for selection, is_loaded in (("steady", False), ("shaky", True)):
        ran = project.jr("run", "--", "-k", selection, env={"PYTHONPROFILEIMPORTTIME": "1"})
        assert (ran.status, "chance.odds" in ran.stderr, "scipy" in ran.stderr) == (0, True, is_loaded)
