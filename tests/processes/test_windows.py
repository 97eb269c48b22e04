"""What is particular to Windows, as far as it can be tested elsewhere."""

import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import PureWindowsPath

import pytest

from jenkins_resilient.store.history.database import uri
from jenkins_resilient.worker import windows

FILES = {r"C:\node js\npx", r"C:\node js\npx.cmd", r"C:\node js\node.exe", r"D:\work\bin\tool", r"D:\work\bin\tool.cmd"}


def launch(*argv):
    return windows.launch(argv, r"D:\work", {"PATH": r'C:\none;"C:\node js"'}, FILES.__contains__)


def test_a_program_is_found_on_the_jobs_path_or_from_its_folder_and_never_as_the_script_for_sh():
    assert launch("node", "a&b")[0] == [r"C:\node js\node.exe", "a&b"]
    assert launch("npx", "jest")[1][windows.LINE_VARIABLE] == r'"C:\node js\npx.cmd" jest'
    assert launch("bin/tool")[1][windows.LINE_VARIABLE] == r'"D:\work\bin\tool.cmd"'


@pytest.mark.parametrize(
    ("job", "quoted"),
    [
        ("a&b|c>d^", '"a&b|c>d^"'),
        ('x" & y', '"x"" & y"'),
        ("%PATH%!x!", '"%PATH%!x!"'),
        ("a b\\", '"a b\\\\"'),
        ('a\\"b', '"a\\\\""b"'),
        ("", '""'),
    ],
)
def test_a_job_reaches_a_batch_file_in_quotes_and_by_way_of_a_variable(job, quoted):
    line, env = launch("npx", job)
    assert line == f'"cmd.exe" /d /v:off /s /c "%{windows.LINE_VARIABLE}%"'
    assert env[windows.LINE_VARIABLE] == rf'"C:\node js\npx.cmd" {quoted}'


@pytest.mark.parametrize("job", ["a\nb", "a\rb", "a" * 9000], ids=["LF", "CR", "long"])
def test_a_job_that_cmd_would_cut_short_is_refused(job):
    with pytest.raises(ValueError, match="a batch file cannot"):
        launch("npx", job)


@pytest.mark.parametrize("taskkill", [None, "#!/bin/sh\nexit 1"], ids=["missing", "failing"])
def test_a_job_is_ended_even_if_taskkill_does_not_work(project, monkeypatch, taskkill):
    if taskkill:
        project.write("taskkill", taskkill).chmod(0o755)
    with subprocess.Popen(["sleep", "60"]) as process:
        monkeypatch.setenv("PATH", str(project.path))
        windows.kill_tree(process)
    assert process.returncode == -signal.SIGKILL


def test_a_history_on_a_share_has_an_address_that_sqlite_takes(tmp_path):
    assert uri(PureWindowsPath(r"C:\a b\h.db")) == "file:///C:/a%20b/h.db"
    assert uri(PureWindowsPath(r"\\server\share\h#.db")) == "file:////server/share/h%23.db"
    # To Linux, //tmp/x is /tmp/x.
    with closing(sqlite3.connect(uri(PureWindowsPath(f"/{tmp_path}/h.db")), uri=True)) as database:
        database.execute("CREATE TABLE t (c)")
    assert (tmp_path / "h.db").exists()
