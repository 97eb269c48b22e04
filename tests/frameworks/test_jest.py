import json
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from lxml import etree

from tests.frameworks.node_packages import JEST, OLDEST_JEST, link_packages
from tests.support import Project, eventually, require

SHOP = Path(__file__).parent / "projects" / "jest"
SECRET = {"SHOP_TOKEN": "hunter2hunter2"}
PATTERN = r"cart > costs $1.50 (a+b) [x]* \d?|^"


@pytest.fixture(scope="module", params=[JEST, OLDEST_JEST], ids=["30", "29"])
def shop(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("jest")).copy(SHOP)
    link_packages(project.path, request.param)
    return project, project.jr("run", "-j", 2, "--attempts", 2, "--", "--ci=false", "--bail=0", env=SECRET)


def small(project, files, packages=JEST, **config):
    link_packages(project.path, packages)
    project.write("package.json", json.dumps({"jest": {"transform": {}, "watchman": False, **config}}))
    for name, text in files.items():
        project.write(name, text)


def test_every_kind_of_test_and_file_has_the_right_verdict(shop):
    _, ran = shop
    verdicts = {name: verdict for name, verdict in ran.verdicts.items() if not name.startswith("at ")}
    passed = [PATTERN.replace(PATTERN[7:], PATTERN[7:].upper()), "cart > twin", "row 1", "row 2", "known to fail"]
    passed += ["concurrent", "sees the project", "logs in with ****", "page", "focused", "before the error"]
    assert ran.status == 1
    assert verdicts == {
        **dict.fromkeys(passed, "passed"),
        **dict.fromkeys([PATTERN, "page #2", "after.test.js"], "flaky"),
        **dict.fromkeys(["cart > twin #2", "new page", "unloadable.test.js", "empty.test.js"], "failed"),
        **dict.fromkeys(["skipped", "unwritten", "unfocused"], "skipped"),
    }


def test_a_retry_runs_that_one_test_and_jest_s_own_retries_are_off(shop):
    project, ran = shop
    runs = (project.path / "ran.log").read_text().splitlines()
    assert [run for run in runs if run.startswith("2") or "pattern" in run] == ["1 pattern", "2 pattern"]
    assert set(ran.outcomes("cart > twin #2")) == {"failed"}


def test_a_retry_that_finds_no_test_of_that_name_is_no_pass(shop):
    (test,) = (test for name, test in shop[1].tests.items() if name.startswith("at "))
    assert (test["verdict"], len(test["attempts"])) == ("failed", 1)


def test_a_failure_has_its_cause_its_line_and_its_own_output(shop):
    _, ran = shop
    attempt = ran.tests[PATTERN]["attempts"][0]
    assert (attempt["position"], "Received: true" in attempt["message"]) == (10, True)
    assert ("adding up" in ran.log(PATTERN), "adding up" in ran.log("page #2")) == (True, False)
    assert attempt["error"] == "Error"


def test_a_retry_never_writes_a_snapshot_or_finds_one_obsolete(shop):
    project, ran = shop
    snapshots = Path("__snapshots__", "snapshots.test.js.snap")
    assert (project.path / snapshots).read_text() == (SHOP / snapshots).read_text()
    assert "problems" not in ran.results or not ran.results["problems"]


def test_global_hooks_enclose_each_job_and_the_project_s_reporters_see_the_first(shop):
    project, ran = shop
    hooks = (project.path / "hooks.log").read_text().split()
    assert hooks == ["setup", "teardown"] * (len(hooks) // 2)
    assert len(etree.parse(str(project.path / "junit.xml")).xpath("//testcase")) > 15
    assert "only the first attempts: jest-junit" in ran.text


def test_a_secret_in_a_title_is_in_no_file(shop):
    files = [file for file in shop[1].out.rglob("*") if file.is_file()]
    assert [file.name for file in files if b"hunter2" in file.read_bytes()] == []


def test_the_names_are_jest_junit_s_and_the_command_reproduces_the_test(project):
    tests = "describe('a (b)', () => describe('c', () => test('d$', () => expect(1).toBe(2)))); test('e', () => {});"
    small(project, {"-a.test.js": tests}, reporters=["jest-junit"])
    ran = project.jr("run", "--attempts", 1)
    offline = project.env | {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
    argv = shlex.split(ran.tests["a (b) > c > d$"]["reproduce"])
    subprocess.run(argv, cwd=project.path, env=offline, capture_output=True)
    native = etree.parse(str(project.path / "junit.xml"))

    def names(report):
        return [
            (case.getparent().get("name"), case.get("classname"), case.get("name")) for case in report.iter("testcase")
        ]

    assert names(ran.junit) == names(native)
    assert [len(native.xpath(f"//testcase/{mark}")) for mark in ("failure", "skipped")] == [1, 1]


def test_a_file_in_two_projects_has_a_verdict_in_each_and_paths_and_names_select(project):
    tests = "test('side', () => expect(SIDE).toBe('left')); test('unwanted', () => {});"
    projects = [{"displayName": side, "globals": {"SIDE": side}, "transform": {}} for side in ("left", "right")]
    small(project, {"a/b.test.js": tests, "ab/b.test.js": tests}, projects=projects)
    ran = project.jr("run", "a", "-j", 1, "--", "-t", "SIDE")
    assert {test["id"]: test["verdict"] for test in ran.results["tests"]} == {
        "a/b.test.js[left]::side": "passed",
        "a/b.test.js[right]::side": "failed",
    }


@pytest.mark.parametrize("death", ["process.exit(0)", "process.kill(process.pid, 'SIGKILL')"])
def test_a_test_that_ends_its_worker_is_flaky_though_jest_starts_the_file_again(project, death):
    dies = f"const fs = require('fs'); if (!fs.existsSync('died')) {{ fs.writeFileSync('died', ''); {death}; }}"
    small(project, {"a.test.js": f"test('dies', () => {{ {dies} }});", "b.test.js": "test('b', () => {});"})
    ran = project.jr("run", "-j2", "--", "--no-cache")
    assert (ran.status, ran.outcomes("dies"), ran.outcomes("b")) == (0, ["crashed", "passed"], ["passed"])


@pytest.mark.parametrize(
    "gate", ["getLastError() { return Error('too slow'); }", "onRunComplete() { process.exitCode = 1; }"]
)
def test_a_reporter_that_fails_a_run_does_so_even_behind_a_flake(project, gate):
    files = {"a.test.js": "test('a', () => expect(process.env.JR_ATTEMPT).not.toBe('1'));"}
    small(project, files | {"gate.js": f"module.exports = class {{ {gate} }};"}, reporters=["./gate.js"])
    ran = project.jr("run")
    assert (ran.status, "failed" in ran.verdicts.values()) == (1, True)


@pytest.mark.parametrize(
    ("answer", "status", "runs"),
    [("Object.assign(results, {success: false})", 1, "bb"), ("({...results})", 0, "bb"), ("results", 0, "b")],
)
def test_a_results_processor_that_fails_a_run_does_so_even_behind_a_flake(project, answer, status, runs):
    files = {"a.test.js": "test('a', () => expect(require('fs').mkdirSync('seen', {recursive: true})).toBeFalsy());"}
    files["a.test.js"] += "test('b', () => require('fs').appendFileSync('runs', 'b'));"
    small(project, files | {"gate.js": f"module.exports = results => {answer};"}, testResultsProcessor="./gate.js")
    assert (project.jr("run").status, (project.path / "runs").read_text()) == (status, runs)


def test_coverage_adds_up_over_the_jobs_and_jest_still_judges_it_and_obsolete_snapshots(project):
    files = {f"{name}.test.js": f"test('{name}', () => {{ require('./shop').{name}(); }});" for name in "ab"}
    files["shop.js"] = "exports.a = () => 1;\nexports.b = () => 2;\nexports.c = () => 3;\nexports.d = () => 4;"
    files["__snapshots__/a.test.js.snap"] = (SHOP / "__snapshots__" / "snapshots.test.js.snap").read_text()
    threshold = {"global": {"functions": 60}}
    small(
        project,
        files,
        transform={r"\.js$": "babel-jest"},
        coverageThreshold=threshold,
        coverageReporters=["json-summary"],
    )
    ran = project.jr("run", "-j", 2, "--", "--coverage")
    summary = json.loads((project.path / "coverage" / "coverage-summary.json").read_text())
    assert (ran.status, ran.verdicts["a"], ran.verdicts["b"], summary["total"]["functions"]["pct"]) == (
        1,
        "passed",
        "passed",
        50,
    )
    (problem,) = ran.results["problems"]
    assert "threshold" in problem["message"]
    assert ran.tests["a.test.js"]["attempts"][0]["message"].endswith("removes: page 1, page 2")


@pytest.mark.parametrize("packages", [JEST, OLDEST_JEST], ids=["30", "29"])
@pytest.mark.parametrize(("more", "verdict"), [((), "flaky"), (("total 1",), "failed")])
def test_the_snapshots_of_a_failed_test_are_checked_in_its_retry(project, packages, more, verdict):
    flake = "expect(process.env.JR_ATTEMPT).not.toBe('1');"
    tests = f"test('total', () => {{ {flake} expect(3).toMatchSnapshot('net'); }});"
    tests += "test('tax', () => expect(3).toMatchSnapshot('net'));"
    keys = "".join(f"exports[`{key}`] = `3`;\n" for key in ("tax: net 1", "total: net 1", *more))
    header = (SHOP / "__snapshots__" / "snapshots.test.js.snap").read_text().partition("\n")[0]
    small(project, {"a.test.js": tests, "__snapshots__/a.test.js.snap": f"{header}\n{keys}"}, packages=packages)
    assert project.jr("run").verdicts == {"total": verdict, "tax": "passed"}


def test_an_endless_loop_costs_its_file_one_attempt_and_file_isolation_retries_files_whole(project):
    tests = """
        let ready = false;
        test('prepares', () => { ready = true; });
        test('builds on it', () => expect([ready, process.env.JR_ATTEMPT]).toEqual([true, '2']));
    """
    small(project, {"a.test.js": tests, "b.test.js": "test('spins', () => { for (;;); });"})
    project.write("jr.toml", 'isolation = "file"\n[[rule]]\ntests = "b.test.js"\ntimeout = 2\nretry = false')
    ran = project.jr("run")
    assert ran.verdicts == {"prepares": "passed", "builds on it": "flaky", "b.test.js": "failed", "spins": "failed"}
    assert ran.outcomes("b.test.js") == ["timed_out"]


@pytest.mark.parametrize("body", ["new Promise(() => require('fs').writeFileSync('started', ''))", "{}"])
def test_an_abort_during_a_test_or_the_global_teardown_lets_that_teardown_finish(project, body):
    files = {
        "a.test.js": f"test('a', () => {body}, 200000);",
        "teardown.js": "module.exports = async () => { require('fs').writeFileSync('started', '');"
        " await new Promise(resolve => setTimeout(resolve, 1500)); require('fs').writeFileSync('torn down', ''); };",
    }
    small(project, files, globalTeardown="./teardown.js")
    process = project.start("run")
    eventually((project.path / "started").exists)
    process.send_signal(signal.SIGTERM)
    assert project.finish(process).status == 128 + signal.SIGTERM
    assert (project.path / "torn down").exists()


@pytest.mark.parametrize(
    ("config", "arguments", "status", "said"),
    [
        ({}, ["broken.js", "a.test.js"], 2, "broken.js for a test file"),
        ({}, ["--", "--watch-all"], 2, "--watch-all cannot be used"),
        ({"preset": "nowhere"}, [], 2, "Preset nowhere not found"),
        ({"runner": "./broken.js"}, [], 2, "custom Jest runner"),
        ({"globalSetup": "./broken.js"}, [], 1, "no database"),
    ],
)
def test_what_cannot_run_is_never_green(project, config, arguments, status, said):
    files = {
        "a.test.js": "test('a', () => {});",
        "broken.js": "module.exports = () => { throw Error('no database'); };",
    }
    small(project, files, **config)
    ran = project.jr("run", *arguments)
    assert (ran.status, said in ran.text) == (status, True)


SOON = "new Promise(resolve => setTimeout(resolve, 100))"


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ([f"test('a', () => {{ {SOON}.then(() => console.log('done')); }});"], "Cannot log after tests are done"),
        ([f"test('a', () => {{ {SOON}.then(() => {{ throw Error('late'); }}); }});" for _ in "ab"], "late"),
        (
            [
                f"let p; test('a', () => {{ p = {SOON}; p.then(() => {{ throw Error('late'); }}); }});"
                f" test('b', () => p.then(() => {SOON}));"
            ],
            "late",
        ),
    ],
)
def test_what_fails_after_its_test_has_ended_is_red_and_no_retry_escapes_it(project, files, said):
    small(project, {f"{number}.test.js": text for number, text in enumerate(files)}, maxWorkers=1)
    ran = project.jr("run")
    assert (ran.status, said in ran.text) == (1, True), ran.text


def test_tests_that_an_environment_skips_after_a_failure_get_their_turn(project):
    environment = """
        module.exports = class extends require('jest-environment-node').TestEnvironment {
          handleTestEvent({name, test}) {
            this.stopped ||= name === 'test_done' && test.errors.length > 0;
            if (this.stopped && name === 'test_start') test.mode = 'skip';
          }
        };
    """
    tests = """
        test('shaky', () => expect(process.env.JR_ATTEMPT).not.toBe('1'));
        test('sound', () => {});
        test('wrong', () => expect(0).toBe(1));
        test.skip('unwanted', () => {});
    """
    small(project, {"stop.js": environment, "a.test.js": tests}, testEnvironment="./stop.js")
    ran = project.jr("run")
    assert ran.verdicts == {"shaky": "flaky", "sound": "passed", "wrong": "failed", "unwanted": "skipped"}


def test_a_serial_project_runs_in_one_process_with_the_live_globals_of_its_setup(project):
    files = {f"{name}.test.js": f"test('{name}', () => {{ SHOP.open.push(() => {{}}); }});" for name in "ab"}
    files["setup.js"] = "module.exports = () => { globalThis.SHOP = {open: []}; };"
    files["teardown.js"] = "module.exports = () => { throw Error(`${SHOP.open.length} left open`); };"
    small(project, files, globalSetup="./setup.js", globalTeardown="./teardown.js", maxWorkers=1)
    ran = project.jr("run", "-j3")
    assert (ran.status, ran.verdicts["a"], ran.verdicts["b"], "2 left open" in ran.text) == (
        1,
        "passed",
        "passed",
        True,
    )


def test_jest_is_never_downloaded(project):
    require("node")
    project.write("jest.config.js", "module.exports = {};")
    ran = project.jr("run", env={"NODE_PATH": ""})
    assert (ran.status, "cannot find the package 'jest'" in ran.stderr) == (2, True)


def test_bail_stops_at_a_confirmed_failure_and_not_at_a_flake(project):
    bodies = {"a": "process.env.JR_ATTEMPT !== '1'", "b": "false", "c": "true"}
    files = {f"{name}.test.js": f"test('{name}', () => expect({body}).toBe(true));" for name, body in bodies.items()}
    small(project, files, bail=1)
    ran = project.jr("run", "-j1")
    assert (ran.status, ran.verdicts) == (1, {"a": "flaky", "b": "failed", "c.test.js": "not_run"})
