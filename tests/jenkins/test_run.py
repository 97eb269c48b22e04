"""`jr jenkins run` from end to end: real git, the job's real script, and real tests in the stand-in's workspaces."""

import signal

import pytest

from jenkins_resilient.jenkins import orders
from tests.jenkins.standin import StandIn
from tests.jenkins.standin.routes import TOKEN
from tests.jenkins.support import commit, git
from tests.support import Project, eventually, is_running

SUITE = """
    import os, pathlib, subprocess, time
    import pytest

    def test_sees_no_token():
        assert not [name for name, value in os.environ.items() if "11c0ffee" + "5eed" in value]
        assert os.environ["FROM_JOB"] == "it's $set"
        assert os.environ["FROM_HOOK"] == "token:"

    @pytest.mark.parametrize("text", ["$HOME ${JOB_NAME} $$ '; touch pwned #é"])
    def test_odd_name(text):
        assert not pathlib.Path("pwned").exists()

    def test_flaky():
        litter = pathlib.Path("litter")
        assert not litter.exists()
        litter.touch()
        print("deploying with", os.environ["DEPLOY_PASSWORD"])
        pathlib.Path(os.environ["JR_ARTIFACTS"], "sent").write_text(os.environ["DEPLOY_PASSWORD"])
        pathlib.Path(os.environ["JR_ARTIFACTS"], "dump").write_text("\\0" + os.environ["DEPLOY_PASSWORD"])
        assert os.environ["JR_ATTEMPT"] == "2"

    def test_hangs_once():
        time.sleep(600 if os.environ["JR_ATTEMPT"] == "1" else 0)

    def test_commit():
        assert pathlib.Path("version").read_text() == "first"

    def test_left_out():
        assert False
"""


def create(project, jenkins, *options):
    jenkins.add_folder("team")
    ran = project.jr("jenkins", "create-job", "team/worker", *options, env=jenkins.env)
    assert ran.status == 0, ran.text
    return jenkins.jobs["team/worker"]


def start(project, jenkins, *args, **popen):
    return project.start("jenkins", "run", "--job", "team/worker", *args, env=jenkins.env, **popen)


def run(project, jenkins, *args):
    return project.finish(start(project, jenkins, *args))


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """One run from a subfolder, during which another commit is pushed."""
    folder = tmp_path_factory.mktemp("story")
    repository, project = Project(folder / "repository"), Project(folder / "repository/shop")
    project.write("tests/test_shop.py", SUITE)
    project.write("other/test_other.py", "def test_other(): assert False")
    project.write("version", "first")
    settings = """
        setup = 'echo "FROM_HOOK=token:$JENKINS_API_TOKEN$CI_PSW" | tee -a hook.txt > "$JR_ENV"'
        [[rule]]
        tests = "*hangs_once"
        timeout = 4
    """
    project.write("jr.toml", settings)
    commit(repository)
    with StandIn(folder / "jenkins", executors=0) as jenkins:
        jenkins.env["CI_PSW"] = TOKEN
        jenkins.agent_environment |= {"JENKINS_API_TOKEN": TOKEN, "DEPLOY_PASSWORD": "hunter2-hunter2"}
        job = create(project, jenkins, "--label", "linux", "--setup", 'export FROM_JOB="it\'s \\$set"\ncd /')
        process = start(project, jenkins, "-j", "3", project.path / "tests", "--", "-k", "not left_out")
        eventually(lambda: jenkins.queue or process.poll() is not None)
        hook = (project.path / "hook.txt").read_text()
        (project.path / "hook.txt").unlink()
        project.write("version", "second")
        commit(repository)
        jenkins.executors = 2
        yield project.finish(process), job, hook


def test_an_attempts_files_come_back_without_the_agents_secrets(story):
    assert story[0].files("test_flaky") == {"sent": "****", "dump": "withheld: it holds a secret"}


def test_each_attempt_is_a_build_of_the_commit_that_the_run_began_with(story):
    ran, job, _ = story
    assert ran.status == 0, ran.text
    assert sorted(ran.verdicts.values()) == ["flaky", "flaky", "passed", "passed", "passed"]
    assert ran.outcomes("test_hangs_once") == ["timed_out", "passed"]
    urls = [attempt["url"] for test in ran.tests.values() for attempt in test["attempts"]]
    assert sorted(url.partition("/jenkins/")[2] for url in urls) == [f"{job.path}{n}/" for n in range(1, 8)]
    assert len(job.builds) == 7
    assert "lost" not in ran.text
    assert (ran.out.parent / ".jr/history.db").exists()


def test_a_failed_attempt_keeps_its_evidence_in_the_log_and_in_its_red_build(story):
    ran, job, _ = story
    log = ran.log("test_flaky")
    assert "deploying with ****" in log
    assert log.count("def test_flaky") == 1
    url = ran.tests["test_flaky"]["attempts"][0]["url"]
    build = job.builds[int(url.split("/")[-2])]
    assert (build.result, b"deploying with ****" in build.console) == ("FAILURE", True)
    assert url in (ran.out / "report.html").read_text()


def test_no_secret_reaches_the_setup_hook_a_report_or_a_build(story):
    ran, job, hook = story
    assert hook == "FROM_HOOK=token:\n"
    written = [path.read_bytes() for path in ran.out.rglob("*") if path.is_file()]
    written += [ran.text.encode(), job.config, *(build.console for build in job.builds.values())]
    assert not [data for data in written if TOKEN.encode() in data or b"hunter2" in data]


def test_a_test_that_the_worker_cannot_find_is_never_a_pass(project, jenkins):
    project.write("test_import.py", "import os\nassert 'NODE_NAME' not in os.environ\ndef test_import(): pass")
    elsewhere = "@pytest.mark.parametrize('where', [os.environ.get('NODE_NAME', 'here')])\ndef test_id(where): pass"
    project.write("test_id.py", f"import os, pytest\n{elsewhere}")
    commit(project)
    project.write("test_untracked.py", "def test_untracked(): pass")
    create(project, jenkins)
    ran = run(project, jenkins)
    missing = ("test_import", "test_untracked", "test_id[here]")
    assert (ran.status, ran.verdicts) == (1, dict.fromkeys(missing, "not_run")), ran.text
    assert "uncommitted files: test_untracked.py" in ran.text
    assert "did not find it in the commit; loading test_import.py there failed" in ran.tests["test_import"]["note"]


def test_a_retry_is_of_the_same_value_where_another_build_numbers_the_parameters_otherwise(project, jenkins):
    test = """
        import os, pytest
        step = -1 if os.environ.get("BUILD_NUMBER") in ("2", "3") else 1
        @pytest.mark.parametrize("case", [("bad",), ("good",)][::step])
        def test_value(case):
            assert case == ("good",)
    """
    project.write("test_value.py", test)
    commit(project)
    create(project, jenkins)
    ran = run(project, jenkins, "-j", "1")
    assert (ran.outcomes("test_value[case0]"), ran.outcomes("test_value[case1]")) == (["failed"] * 2, ["passed"])


def test_a_file_is_one_build_under_isolation_file_and_a_failed_teardown_is_not_green(project, jenkins):
    project.write("test_steps.py", "done = []\ndef test_first(): done.append(1)\ndef test_second(): assert done")
    project.write("jr.toml", """teardown = 'test -z "$NODE_NAME"'""")
    commit(project)
    job = create(project, jenkins)
    ran = run(project, jenkins, "--isolation", "file")
    assert (ran.status, set(ran.verdicts.values()), len(job.builds)) == (3, {"passed"}, 1), ran.text
    assert "/1/: the teardown command exited with status 1" in ran.results["problems"][0]["message"]


def test_a_test_found_in_a_container_is_retried_in_a_build_of_its_own(project, jenkins):
    script = """
        [ "$JR_ATTEMPT" = 1 ] && failure='<failure message="not yet"/>'
        echo "<testsuite><testcase name='a'/><testcase name='b'>$failure</testcase></testsuite>" > "$1"
    """
    project.write("check.sh", script)
    project.write("jr.toml", "command = 'sh {} {junit}'")
    commit(project)
    job = create(project, jenkins)
    ran = run(project, jenkins, "check.sh")
    assert (ran.status, ran.verdicts, len(job.builds)) == (0, {"a": "passed", "b": "flaky"}, 2), ran.text
    assert "not yet" in ran.log("b")
    assert [attempt["url"][-3:] for attempt in ran.tests["b"]["attempts"]] == ["/1/", "/2/"]


def test_a_commit_that_was_never_pushed_ends_the_run_without_trying_every_test(project, jenkins):
    commit(project)
    project.write("test_many.py", "import pytest\n@pytest.mark.parametrize('n', range(50))\ndef test_n(n): pass")
    unpushed = commit(project, push=False)
    job = create(project, jenkins)
    ran = run(project, jenkins, "-j", "2")
    assert (ran.status, set(ran.verdicts.values())) == (3, {"not_run"}), ran.text
    assert f"cannot fetch commit {unpushed} from" in ran.results["problems"][0]["message"]
    assert len(job.builds) < 10


def test_an_abort_ends_our_builds_and_their_tests_and_charges_none(project, jenkins, tmp_path):
    test = f"""
        import os, pathlib, time, pytest
        @pytest.mark.parametrize("n", range(3))
        def test_slow(n):
            pathlib.Path({str(tmp_path / "pid")!r}).write_text(str(os.getpid()))
            time.sleep(600)
    """
    project.write("test_slow.py", test)
    commit(project)
    job, jenkins.executors = create(project, jenkins), 1
    process = start(project, jenkins)
    pid = eventually(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
    jenkins.executors = 0
    process.send_signal(signal.SIGTERM)
    ran = project.finish(process)
    assert (ran.status, set(ran.verdicts.values())) == (143, {"not_run"}), ran.text
    assert (jenkins.queue, len(jenkins.cancelled)) == ([], 2)
    eventually(lambda: not jenkins.running and not is_running(pid))
    assert [(build.result, orders.RESULT in build.artifacts) for build in job.builds.values()] == [("ABORTED", False)]


def test_what_cannot_be_honoured_is_refused_before_anything_runs(project, jenkins):
    project.write("test_a.py", "def test_a(): pass")
    project.write("jr.toml", "setup = 'touch ../ran'")
    assert "run this in a git checkout" in run(project, jenkins).text
    commit(project)
    assert project.jr("run").status == 0
    (project.path.parent / "ran").unlink()
    git(project.path, "config", "status.showUntrackedFiles", "no")

    def refusal(*args):
        ran = run(project, jenkins, *args)
        assert ran.status == 2, ran.text
        return ran.text

    assert "Jenkins has no job team/worker" in refusal()
    assert not (project.path / "jr-results/results.json").exists()
    jenkins.add_job("team/worker")
    assert "is not a worker job" in refusal()
    assert "cannot be given the argument -p" in refusal("--", "-p", "plugin")
    project.write("test_a.py", "def test_a(): assert False")
    assert "uncommitted changes, which worker builds cannot see: test_a.py" in refusal()
    assert not (project.path.parent / "ran").exists()
    assert not jenkins.asked("POST")


def test_a_server_that_is_down_at_the_start_ends_the_run_with_its_true_status(project, jenkins):
    project.write("jr.toml", "setup = 'touch ../ran'")
    commit(project)
    jenkins.down = True
    ran = run(project, jenkins)
    assert ran.status == 3
    assert "503 Service Unavailable" in ran.results["problems"][0]["message"]
    assert not (project.path.parent / "ran").exists()


def test_a_coverage_threshold_applies_to_all_the_builds_together(project, jenkins):
    project.write("shop.py", "def a():\n    return 1\ndef b():\n    return 2\ndef c():\n    return 3")
    project.write("test_shop.py", "import shop\ndef test_a(): shop.a()\ndef test_b(): shop.b()")
    project.write("pytest.ini", "[pytest]\naddopts = -p pytest_cov --cov=shop --cov-fail-under=90")
    commit(project)
    create(project, jenkins)
    messages = [problem["message"] for problem in run(project, jenkins).results["problems"]]
    assert messages == ["over all tests, coverage is 83.33%, below the required 90%"]
