import sys
from types import SimpleNamespace

import pytest

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.adapter import Work
from jenkins_resilient.frameworks.command import create
from jenkins_resilient.store.settings_file import load_settings
from tests.support import Project, is_running

AWKWARD = ["-rf.sh", "two words.sh", "$(touch owned);'.sh", "{junit}{}.sh"]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("plain"))
    for name in AWKWARD:
        project.write(name, '[ "$#:$1" = "1:extra argument" ]')
    project.write("flaky.sh", 'echo "attempt $JR_ATTEMPT in $TMPDIR with $API_TOKEN"; [ $JR_ATTEMPT = 2 ]')
    project.write("broken.sh", "exit 3")
    project.write("killed.sh", "kill -KILL $$")
    project.write("hangs.sh", "trap 'exit 0' TERM; setsid sleep 999 & echo $! > stray; wait")
    project.write(
        "jr.toml", 'paths = ["*.sh", "./broken.sh"]\n[[rule]]\ntests = "hangs.sh"\ntimeout = 1\nretry = false'
    )
    return project.jr("run", "--command", "sh {}", "--", "extra argument", env={"API_TOKEN": "hunter2hunter2"})


def test_a_path_is_one_argument_and_never_an_option_or_code(plain):
    assert [plain.verdicts[name] for name in AWKWARD] == ["passed"] * 4
    assert not (plain.out.parent / "owned").exists()


def test_the_exit_status_decides_and_a_path_given_twice_is_one_job(plain):
    assert plain.status == 1
    assert len(plain.tests) == 8
    assert plain.outcomes("flaky.sh") == ["failed", "passed"]
    # A second attempt that ran beside other jobs is followed by one that runs alone.
    assert plain.outcomes("broken.sh") in (["failed"] * 2, ["failed"] * 3)
    assert plain.outcomes("killed.sh") in (["crashed"] * 2, ["crashed"] * 3)
    assert plain.tests["broken.sh"]["reproduce"] == "sh ./broken.sh 'extra argument'"


def test_a_job_that_is_ended_has_not_passed_though_it_exits_with_zero(plain):
    assert plain.outcomes("hangs.sh") == ["timed_out"]
    stray = plain.out.parent / "stray"
    assert not (stray.exists() and stray.read_text() and is_running(stray.read_text()))


def test_each_attempt_has_its_own_masked_log_and_a_retry_a_new_temporary_folder(plain):
    first, second = plain.log("flaky.sh"), plain.log("flaky.sh", 2)
    assert ("attempt 1" in first, "attempt 1" in second, "with ****" in second) == (True, False, True)
    assert first.split()[3] != second.split()[3]


TOOL = """
    import os, sys
    report, job = sys.argv[1:]
    attempt = int(os.environ["JR_ATTEMPT"])
    PASS, FAIL, SKIP = "", "<failure message='wrong'>stack</failure>", "<skipped/>"
    scripts = {
        "good": [(0, [("a", PASS), ("b", SKIP)])],
        "two flakes": [(1, [("c", FAIL), ("d", FAIL), ("e", PASS)]), (0, [("c", PASS), ("d", PASS), ("e", PASS)])],
        "stops early": [(1, [("f", FAIL)]), (0, [("f", PASS), ("unseen", PASS)])],
        "twins": [(1, [("twin", FAIL), ("twin", PASS)]), (1, [("twin", PASS), ("twin", FAIL)])],
        "vanishes": [(1, [("gone", FAIL)]), (0, [("other", PASS)])],
        "swallows": [(0, [("swallowed", FAIL)])],
        "fails late": [(1, [("g", PASS)])],
        "hides it": [(1, [("h", FAIL)]), (1, [("h", PASS)])],
        "no tests": [(0, [])],
    }
    if job in scripts:
        status, tests = scripts[job][min(attempt, len(scripts[job])) - 1]
        cases = "".join(f"<testcase classname='shop.Cart' name='{name}'>{body}</testcase>" for name, body in tests)
        open(report, "w").write(f"<testsuite name='shop' tests='{len(tests)}'>{cases}</testsuite>")
        sys.exit(status)
    if job != "no report":
        open(report, "w").write({"empty": "", "cut short": "<testsuite><testcase name='i'/>"}[job])
"""
JOBS = "two flakes,stops early,good,twins,vanishes,hides it,swallows,fails late,no tests,no report,empty,cut short"


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("reported"))
    project.write("tool.py", TOOL)
    # As Windows saves a list, with stray spaces and a blank line.
    (project.path / "jobs.txt").write_text("\ufeff" + JOBS.replace(",", " \r\n") + "\r\n\r\n", encoding="utf-8")
    command = f"'{sys.executable}' -S tool.py {{junit}} {{}}"
    return project.jr("run", "-j", 1, "--attempts", 2, "--command", command, "--list-command", "cat jobs.txt")


def test_the_tests_in_a_report_speak_for_their_job_and_keep_their_names(reported):
    assert (reported.verdicts["a"], reported.verdicts["b"], "good" in reported.verdicts) == ("passed", "skipped", False)
    assert reported.tests["a"]["id"] == "good::shop.Cart::a"
    assert reported.junit.xpath("//testsuite[@name='shop']/testcase[@classname='shop.Cart'][@name='a']")


def test_one_run_of_a_job_is_a_retry_of_all_its_failures(reported):
    assert [reported.outcomes(name) for name in "cde"] == [["failed", "passed"]] * 2 + [["passed"]]
    assert [each["outcome"] for each in reported.tests["e"]["for_neighbours"]] == ["passed"]


def test_tests_that_first_appear_in_a_retry_are_counted(reported):
    assert (reported.verdicts["f"], reported.verdicts["unseen"]) == ("flaky", "passed")


@pytest.mark.parametrize("name", ["twin", "h"])
def test_a_retry_needs_that_very_test_to_pass_and_its_job_to_end_well(reported, name):
    assert reported.outcomes(name) == ["failed", "failed"]


def test_a_test_that_is_missing_from_its_retry_stays_failed(reported):
    assert (reported.verdicts["gone"], reported.outcomes("gone")) == ("failed", ["failed"])


@pytest.mark.parametrize("name", ["swallowed", "fails late", "no tests", "no report", "empty", "cut short"])
def test_neither_the_status_nor_the_report_passes_alone(reported, name):
    assert reported.verdicts[name] == "failed"


def test_a_listing_that_fails_runs_nothing_and_is_red(project):
    ran = project.jr("run", "--command", "touch {}", "--list-command", "sh -c 'echo a; echo no database >&2; exit 4'")
    assert (ran.status, ran.verdicts) == (1, {"list-command": "failed"})
    assert "no database" in ran.text
    assert not (project.path / "a").exists()


def test_a_listing_that_prints_nothing_has_found_no_tests(project):
    assert project.jr("run", "--command", "true {}", "--list-command", "true").status == 5


def framework(project, command, *paths):
    settings = load_settings(project.path, command=command, paths=paths)
    return create(SimpleNamespace(settings=settings, environment=project.env))


@pytest.mark.parametrize(
    ("command", "path", "complaint"),
    [
        ("true", "a", "has no {}"),
        ("true {} | cat", "a", "no shell reads it"),
        ("true {} 2>&1", "a", "no shell reads it"),
        ("true '{}", "a", "no closing quotation"),
        ("bash -ec 'cat {}'", "a", "would run as code"),
        ("no-such-tool {}", "a", "'no-such-tool'"),
        ("env A=1 no-such-tool {}", "a", "'no-such-tool'"),
        ("A=1 true {}", "a", "env NAME=VALUE"),
        (" ", "a", "is empty"),
        ("true {}", "*.rb", "no file matches"),
        ("true {}", "--help", "read as an option"),
        ("true {}", "a\0b", "cannot be an argument"),
    ],
)
def test_wrong_usage_is_refused_with_its_cause(project, command, path, complaint):
    with pytest.raises(UsageError) as caught:
        framework(project, command, path).discover()
    assert complaint in str(caught.value)


@pytest.mark.parametrize(
    ("command", "job", "argv"),
    [
        ("true -- {}", "-x", ("true", "--", "-x")),
        ("true --name={} '|'", "-x y", ("true", "--name=-x y", "|")),
        ("{}", "check.sh", ("./check.sh",)),
        ("""sh -c 'cat "$1" | wc' sh {}""", "a", ("sh", "-c", 'cat "$1" | wc', "sh", "a")),
    ],
)
def test_a_job_goes_where_the_template_says(project, command, job, argv):
    made = framework(project, command, job)
    (case,) = made.discover().cases
    assert made.command(Work((case,), {case.selector: ()}, project.path, 1, False)).argv == argv
