"""Setup and teardown commands, and the secrets that pass through a run."""

import base64

from tests.support import is_running


def test_setup_hands_over_variables_and_its_server_lasts_until_teardown(project):
    project.write(
        "jr.toml",
        """
        setup = 'sleep 600 & echo "SERVER=$!" >> "$JR_ENV"; echo ran >> calls'
        teardown = 'kill -0 "$SERVER" && echo "$SERVER" >> calls'
        """,
    )
    project.write("test_it.py", "import os\nSERVER = int(os.environ['SERVER'])\ndef test_a(): os.kill(SERVER, 0)")
    ran = project.jr("run")
    first, server = (project.path / "calls").read_text().split()
    assert (ran.status, first, is_running(server)) == (0, "ran", False)


def test_a_failing_setup_runs_no_test_but_does_run_teardown(project):
    project.write("jr.toml", "setup = 'echo no database; exit 7'\nteardown = 'touch torn-down'")
    project.write("test_it.py", "def test_a(): pass")
    ran = project.jr("run")
    assert (ran.status, ran.results["tests"]) == (3, [])
    assert "no database" in ran.text
    assert (project.path / "torn-down").exists()


def test_a_bad_line_in_jr_env_is_named_and_costs_neither_the_other_variables_nor_the_log(project):
    project.write("handed", "BOX=abc\nTLS_KEY=top-of-the-key\nrest/of+the-key\nDB_PASSWORD=hunter-22 #more\n")
    project.write("jr.toml", """setup = 'echo started; tee "$JR_ENV" < handed'\nteardown = 'echo "$BOX" > seen'""")
    project.write("test_it.py", "def test_a(): pass")
    ran = project.jr("run")
    assert (ran.status, (project.path / "seen").read_text()) == (2, "abc\n")
    assert "line 3 of what setup wrote to $JR_ENV" in ran.text
    (log,) = (path.read_text() for path in (ran.out / "logs").iterdir())
    assert "started" in log
    assert not any(secret in log + ran.text for secret in ("top-of", "rest/of", "hunter", "#more"))


def test_a_failing_teardown_is_not_green(project):
    project.write("jr.toml", "teardown = 'false'")
    project.write("test_it.py", "def test_a(): pass")
    ran = project.jr("run")
    assert (ran.status, ran.verdicts) == (3, {"test_a": "passed"})


def test_secrets_are_masked_in_all_that_is_written(project):
    token, password = "tok-9f8e7d6c5b4a39281706f5e4d3c2b1a0-long-enough-to-be-cut", 'pa"ss&<word>\\1'
    project.write("jr.toml", """setup = 'echo "DB_URL=postgres://me:handed-over-1@db/x" | tee "$JR_ENV"'""")
    project.write(
        "test_it.py",
        """
        import base64, os, pytest

        @pytest.mark.parametrize("token", [os.environ["API_TOKEN"]])
        def test_a(token, record_property):
            record_property("password", os.environ["DB_PASSWORD"])
            print(os.environ["DB_URL"], repr(os.environ["DB_PASSWORD"]), base64.b64encode(token.encode()))
            assert token == os.environ["DB_PASSWORD"]
        """,
    )
    ran = project.jr("run", env={"API_TOKEN": token, "DB_PASSWORD": password})
    assert (ran.status, ran.outcomes("test_a[****]")) == (1, ["failed", "failed"])
    files = [path for folder in (ran.out, project.path / ".jr") for path in folder.rglob("*") if path.is_file()]
    written = ran.text.encode() + b"".join(path.read_bytes() for path in files)
    for trace in (token[:10], token[-10:], "ss&", "handed-over-1", base64.b64encode(token.encode()).decode()[:20]):
        assert trace.encode() not in written


def test_only_files_of_an_earlier_run_are_deleted(project):
    project.write("test_it.py", "def test_a(): assert False")
    stale = project.jr("run").out / project.jr("run").tests["test_a"]["attempts"][0]["log"]
    mine = [project.write(f"jr-results/{name}", "mine") for name in ("notes.txt", "logs/server.1.log")]
    project.write("test_it.py", "def test_a(): pass")
    assert project.jr("run").status == 0
    assert not stale.exists()
    assert [file.read_text() for file in mine] == ["mine", "mine"]
    refused = project.jr("run", "--junit", "test_it.py")
    assert (refused.status, (project.path / "test_it.py").read_text()) == (2, "def test_a(): pass")


def test_a_folder_that_holds_someone_elses_report_is_refused(project):
    project.write("test_it.py", "def test_a(): pass")
    theirs = project.write("reports/report.html", "mine")
    for _ in range(2):
        assert (project.jr("run", "--out", "reports").status, theirs.read_text()) == (2, "mine")
