"""`jr --debug`."""

import re
import sys

import pytest

from jenkins_resilient import cli

GIVEN, HANDED = 'kq7"Vd92xLm4', "Zt81pWc3nRy6"


def test_the_trace_tells_what_each_process_did_and_holds_no_secret(project):
    project.write("jr.toml", "setup = 'sh setup.sh'")
    project.write("setup.sh", f"echo DB_PASSWORD={HANDED} >> $JR_ENV")
    project.write(
        "test_it.py",
        """
        import os, time
        def test_leaks(): raise ValueError(f"{os.environ['API_TOKEN']} and {os.environ['DB_PASSWORD']}")
        def test_hangs(): time.sleep(600)
        """,
    )
    env = {"API_TOKEN": GIVEN, "HARMLESS_NAME": "private-all-the-same"}
    ran = project.jr("--debug", "run", "-j1", "--attempts", "1", "--timeout", "2", env=env)
    (file,) = project.path.glob("jr-debug-*.log")
    trace = file.read_text("utf-8")
    assert (ran.status, file.name in ran.stderr) == (1, True)
    for entry in (
        r"nursery \d+: has started, with pid \d+",
        r'keeper \d+: is told {"start": {"argv": "sh setup.sh"',
        r'pytest \d+: says {"collected"',
        r"ValueError: \*\*\*\* and \*\*\*\*",
        r"keeper \d+: says .*sends SIGINT to pid \d+",
        r'keeper \d+: says {"exited"',
        r"jr: exits with status 1",
    ):
        assert re.search(entry, trace), entry
    assert [secret for secret in ("Vd92xLm4", HANDED, "private-all-the-same") if secret in trace] == []


@pytest.mark.skipif(sys.platform != "linux", reason="it writes through /proc")
def test_the_nurserys_stderr_is_in_the_trace_and_without_debug_there_is_no_file(project):
    project.write("jr.toml", "setup = 'echo trouble: $API_TOKEN >> /proc/$PPID/fd/2'")
    project.write("test_it.py", "def test_a(): pass")
    assert project.jr("run").status == 0
    assert not list(project.path.glob("jr-debug-*"))
    assert project.jr("--debug", "run", env={"API_TOKEN": HANDED}).status == 0
    (file,) = project.path.glob("jr-debug-*.log")
    assert "stderr of the nursery and its keepers: trouble: ****" in file.read_text("utf-8")


def test_an_internal_error_says_how_to_get_a_trace(monkeypatch, capsys):
    monkeypatch.setattr(cli, "_arguments", lambda: 1 / 0)
    assert cli._status() == 3
    assert "'jr --debug ...'" in capsys.readouterr().err
