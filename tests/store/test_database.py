import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from jenkins_resilient.errors import UsageError
from jenkins_resilient.model import WINDOW, Attempt, Outcome, TestResult, Tier, Verdict
from jenkins_resilient.policy.history.details import Revision, details_of
from jenkins_resilient.policy.history.past import History, alias_of, run_key
from jenkins_resilient.policy.history.recording import merged
from jenkins_resilient.runs.learning import Learning
from jenkins_resilient.store.history import import_reports, load, merge_files, update
from jenkins_resilient.store.history.database import VERSION
from jenkins_resilient.store.settings_file import load_settings
from tests.policy.making import START, case, history_of, plan, recorded, result, run
from tests.support import REPOSITORY

WRITER = """
import sys
from pathlib import Path
from jenkins_resilient.runs.learning import Learning
from jenkins_resilient.model import RunRecord
from jenkins_resilient.store.settings_file import load_settings
from tests.policy.making import result

for number in range(10):
    record = RunRecord(f"{sys.argv[2]}-{number}", "pytest", float(number), 1.0, 2, (result("t"),))
    assert not Learning(load_settings(Path(sys.argv[1]))).conclude(record, 0.0).notices
"""
STALLED_WRITER = """
import sys
from pathlib import Path
from jenkins_resilient.store.history import database, update

def write_then_stall(connection, *histories, write=database._write):
    connection.execute("PRAGMA cache_size = 1")
    write(connection, *histories)
    print("written, but not committed", flush=True)
    sys.stdin.read()

database._write = write_then_stall
update(Path(sys.argv[1]), lambda old: type(old)({str(i): old.tests["t"] for i in range(5000)}, old.times))
"""


@pytest.fixture
def settings(tmp_path):
    return load_settings(tmp_path)


def store(path, history):
    update(path, lambda _: history)
    return path


def execute(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def test_a_history_is_one_ignored_file_that_reads_back_whole(settings):
    history = history_of(**{"t'; --\0\n": "PK3FS", "é": "P"})
    assert load(store(settings.history, history)) == history
    assert sorted(file.name for file in settings.history.parent.iterdir()) == [".gitignore", "history.db"]


def format_1(path):
    execute(path, (Path(__file__).parent / "recorded/history-1.sql").read_text())
    return path


def format_of(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def test_a_history_of_format_1_is_upgraded_whole_by_the_first_change_and_by_no_failed_one(tmp_path):
    path = format_1(tmp_path / "old.db")
    old, before = load(path), path.read_bytes()
    with pytest.raises(ZeroDivisionError):
        update(path, lambda _: 1 / 0)
    assert path.read_bytes() == before
    later = replace(run(result("new", "K"), at=START + 9), run_id="none of the recorded ones")
    update(path, lambda history: recorded(later, history=history, scope=()))
    new = load(path)
    assert (format_of(path), len(new.details)) == (2, 1)
    assert (old.tests.items() < new.tests.items(), old.times.items() < new.times.items()) == (True, True)


def test_formats_merge_either_way_and_the_file_that_is_only_read_stays_as_it_is(tmp_path):
    old, new = format_1(tmp_path / "old.db"), store(tmp_path / "new.db", history_of(t="PK"))
    before, expected = old.read_bytes(), merged(load(old), [load(new)])
    merge_files(new, [old])
    assert (load(new), old.read_bytes()) == (expected, before)
    merge_files(old, [new])
    assert (load(old), len(expected.details)) == (expected, 2)


def test_commands_that_only_read_leave_a_history_of_format_1_as_it_is(project):
    before = format_1(project.path / "old.db").read_bytes()
    for command in (["history", "show", "adds"], ["history", "report"], ["estimate"], ["quarantine", "list"]):
        ran = project.jr(*command, "--history", "old.db")
        assert (ran.status, (project.path / "old.db").read_bytes()) == (0, before), ran.text


def test_a_history_of_format_1_opens_whole(tmp_path):
    history = load(format_1(tmp_path / "old.db"))
    test, container = history.tests["cart.test.js::adds"], history.tests["cart.test.js"]
    assert (test.marks, test.false_failures, test.allowed) == (b"pKFSP", bytes([0, 3, 0, 0, 0]), bytes([7] * 5))
    assert (test.durations(5), [wait[1:] for wait in test.waits]) == ([1.5] * 3, [("server", 0.25)] * 2)
    assert (test.source, test.framework, test.parent, test.seen) == ("v2", "jest", "cart.test.js", START + 4)
    assert (container.container, history.times[test.last_run]) == (True, START + 4)
    assert history.tests["cart.test.js::deleted"].gone
    assert test.alias == alias_of(case("", classname="cart", name="adds"))
    assert test.last_run == run_key("run-4")


def test_ten_thousand_full_windows_fit_in_twenty_megabytes(settings):
    full = history_of(t="PPK" * WINDOW)
    tests = {f"tests/integration/billing/test_invoices.py::test_settled[{i}]": full.tests["t"] for i in range(10_000)}
    assert store(settings.history, History(tests, full.times)).stat().st_size < 20e6
    assert store(settings.history, full).stat().st_size < 1e6


def test_ten_thousand_tests_stay_under_25_megabytes_however_they_fail(settings):
    full = history_of(t="PPK" * WINDOW)
    ids = [
        f"tests/integration/billing/test_invoices.py::TestInvoices::test_an_invoice_is_settled[{i}]"
        for i in range(10_000)
    ]
    failures = [
        Attempt(Outcome.FAILED, 1.0, message=f"KeyError: key{i % 300}" + " is missing" * 20) for i in range(10_000)
    ]
    broken = run(
        *(TestResult(test, Verdict.FAILED, (each,), case(test)) for test, each in zip(ids, failures, strict=True))
    )
    details = dict.fromkeys(full.times, details_of(broken, Revision("c" * 40, "main"), START))
    history = merged(History(), [History(dict.fromkeys(ids, full.tests["t"]), full.times, details)])
    assert store(settings.history, history).stat().st_size < 25e6
    kept = [bool(history.details[key].messages) for key in sorted(full.times, key=full.times.get)]
    assert (kept == sorted(kept), sum(kept) > 30) == (True, True)


def test_concurrent_runs_all_get_recorded(settings):
    command = [sys.executable, "-c", WRITER, settings.cwd]
    writers = [subprocess.Popen([*command, name], cwd=REPOSITORY) for name in "abcd"]
    assert [writer.wait() for writer in writers] == [0] * 4
    assert load(settings.history).tests["t"].marks == b"P" * 40


def test_a_writer_that_is_killed_midway_loses_only_its_own_run(settings):
    history = history_of(t="PKP" * 20)
    before = store(settings.history, history).read_bytes()
    command = [sys.executable, "-c", STALLED_WRITER, settings.history]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline()
        writer.kill()
    assert settings.history.read_bytes() != before
    assert load(settings.history) == history


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda path: path.write_text("not a database, but someone's notes"), "damaged"),
        (lambda path: path.write_text("x"), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:40_000]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"PKPKP", b"PPPPP")), "checksum"),
        (lambda path: execute(path, "UPDATE details SET details = x'80'"), "checksum"),
        (lambda path: execute(path, "DROP TABLE details"), "not a jr history"),
        (lambda path: execute(path, "DELETE FROM runs"), "incomplete"),
        (lambda path: (path.unlink(), execute(path, "CREATE TABLE accounts (name)")), "not a jr history"),
        (lambda path: execute(path, f"PRAGMA user_version = {VERSION + 1}"), "newer jr"),
    ],
)
def test_a_damaged_or_newer_history_is_named_and_never_overwritten(settings, harm, cause):
    harm(store(settings.history, history_of(t="PKPKP")))
    before, learning = settings.history.read_bytes(), Learning(settings)
    planned = learning.apply(plan("t", tier=Tier.DAILY), START)
    assert len(planned.cases) == 1
    for concluding in (learning, Learning(settings)):
        record = concluding.conclude(run(result("t")), START)
        (notice,) = record.notices
        assert (record.green, str(settings.history) in notice, cause in notice) == (True, True, True)
    assert settings.history.read_bytes() == before


def test_a_history_that_cannot_be_written_is_a_notice(settings):
    settings.history.parent.write_text("a file where the folder should be")
    record = Learning(settings).conclude(run(result("t")), START)
    assert (record.green, "not added to history" in record.notices[0]) == (True, True)


def test_merging_files_counts_each_run_once_and_is_all_or_nothing(settings, tmp_path):
    ours, theirs = store(settings.history, history_of(t="PK")), store(tmp_path / "theirs.db", history_of(t="F", u="P"))
    with pytest.raises(UsageError, match=r"missing\.db"):
        merge_files(ours, [theirs, tmp_path / "missing.db"])
    assert [merge_files(ours, [theirs, ours]).results for _ in range(2)] == [2, 0]
    assert load(ours).tests["t"].marks == b"PKF"


def report(folder, day, inside=""):
    file = folder / f"{day}.xml"
    test = f'<testcase classname="m" name="t" time="20">{inside}</testcase>'
    file.write_text(f'<testsuite timestamp="2020-01-{day:02}T00:00:00">\n{test}\n</testsuite>')
    return file


def test_reports_are_recorded_once_each_in_the_order_of_their_stamps(settings, tmp_path):
    files = [report(tmp_path, 3, "<failure/>"), report(tmp_path, 1, "<flakyFailure/>"), report(tmp_path, 2)]
    assert import_reports(settings.history, files, START).results == 3
    files[0].write_bytes(files[0].read_bytes().replace(b"\n", b"\r\n"))
    assert import_reports(settings.history, files, START + 1).results == 0
    assert load(settings.history).tests["m::t"].marks == b"KPF"


def test_imported_reports_seed_the_very_first_run_and_a_later_edit_is_noticed(tmp_path):
    settings = load_settings(tmp_path, nightly_streak=10)
    import_reports(settings.history, [report(tmp_path, day) for day in range(1, 11)], START)

    def planned(source, tier):
        return Learning(settings).apply(plan(case("m.py::t", source, classname="m", name="t"), tier=tier), START)

    assert planned("v1", Tier.DAILY).left_out == 1
    assert planned("v1", Tier.NIGHTLY).learned == {"m.py::t": 60}
    assert planned("v2", Tier.DAILY).left_out == 0
    assert list(load(settings.history).tests) == ["m.py::t"]


def test_a_secret_in_an_imported_name_is_not_stored(settings, tmp_path, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "s3cr3t-value")
    (tmp_path / "r.xml").write_text('<testsuite><testcase name="t[s3cr3t-value]"/></testsuite>')
    import_reports(settings.history, [tmp_path / "r.xml"], START)
    assert list(load(settings.history).tests) == ["t[****]"]
