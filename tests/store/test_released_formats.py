"""What users stored with a release opens whole. The recorded files were written by those releases."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from jenkins_resilient.store.outputs import read_results

RECORDED = Path(__file__).with_name("recorded")


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_results_open_with_every_test_and_execution(release):
    written = json.loads((RECORDED / f"results-{release}.json").read_bytes())
    record = read_results(RECORDED, f"results-{release}.json")
    assert record.exit_status == written["exit_status"]
    for test, stored in zip(record.tests, written["tests"], strict=True):
        assert (test.id, test.verdict, test.quarantined) == (stored["id"], stored["verdict"], "quarantined" in stored)
        executions = [(each.outcome, each.seconds, each.message, each.log) for each in test.attempts + test.repeats]
        assert executions == [
            (each["outcome"], each["seconds"], each.get("message", ""), each.get("log", ""))
            for each in stored["attempts"] + stored.get("repeats", [])
        ]


def test_the_quarantine_opens(project):
    shutil.copy(RECORDED / "quarantine-1.toml", project.path / "jr-quarantine.toml")
    listed = project.jr("quarantine", "list").stdout
    assert "test_shop.py::test_broken" in listed and "the printer is gone" in listed


def test_a_history_of_format_2_keeps_its_runs_and_its_regression_stands_until_it_is_mended(project):
    (project.path / ".jr").mkdir()
    with closing(sqlite3.connect(project.path / ".jr/history.db")) as database:
        database.executescript((RECORDED / "history-2.sql").read_text())

    def shown():
        tests = json.loads(project.jr("history", "show", "--json", "--all").stdout)["tests"]
        return {test["id"].partition("::")[2]: (test["runs"], test["flakes"], test["regressed"]) for test in tests}

    assert (shown()["test_flaky"], shown()["test_total"]) == ((32, 32, False), (32, 1, True))
    project.write("test_shop.py", "import os\ndef test_total(): assert os.environ['JR_ATTEMPT'] != '2'")
    assert project.jr("run", "test_shop.py::test_total").verdicts == {"test_total": "regressed"}
    assert shown()["test_total"] == (33, 1, True)
