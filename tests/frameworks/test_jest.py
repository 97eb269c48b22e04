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


def small(project, files, **config):
    link_packages(project.path, JEST)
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
        **dict.fromkeys([*passed, "kills its process", "after the crash"], "passed"),
        **dict.fromkeys([PATTERN, "exits", "page #2", "after.test.js", "killed.test.js"], "flaky"),
        **dict.fromkeys(["cart > twin #2", "new page", "unloadable.test.js", "empty.test.js"], "failed"),
        **dict.fromkeys(["skipped", "unwritten", "unfocused"], "skipped"),
    }


def test_a_retry_runs_that_one_test_and_jest_s_own_retries_are_off(shop):
    project, ran = shop
    runs = (project.path / "ran.log").read_text().splitlines()
    assert [run for run in runs if run.startswith("2") or "pattern" in run] == ["1 pattern", "2 pattern"]
    assert ran.outcomes("cart > twin #2") == ["failed", "failed"]


def test_a_retry_that_finds_no_test_of_that_name_is_no_pass(shop):
    (test,) = (test for name, test in shop[1].tests.items() if name.startswith("at "))
    assert (test["verdict"], len(test["attempts"])) == ("failed", 1)
    assert "could not be retried" in test["note"]


def test_a_failure_has_its_cause_its_line_and_its_own_output(shop):
    _, ran = shop
    attempt = ran.tests[PATTERN]["attempts"][0]
    assert (attempt["position"], "Received: true" in attempt["message"]) == (10, True)
    assert ("adding up" in ran.log(PATTERN), "adding up" in ran.log("exits")) == (True, False)
    assert "While running: kills its process" in ran.log("killed.test.js")


def test_a_retry_never_writes_a_snapshot_or_finds_one_obsolete(shop):
    project, ran = shop
    snapshots = Path("__snapshots__", "snapshots.test.js.snap")
    assert (project.path / snapshots).read_text() == (SHOP / snapshots).read_text()
    assert "problems" not in ran.results or not ran.results["problems"]


def test_global_hooks_run_once_and_the_project_s_reporters_not_at_all(shop):
    project, _ = shop
    assert (project.path / "hooks.log").read_text() == "setup\nteardown\n"
    assert not (project.path / "junit.xml").exists()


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


def test_a_process_goes_on_to_further_files_until_failures_may_have_spoiled_it(project):
    note = "test('%s', () => { console.log(`pid ${process.pid}`); %s });"
    flake = "expect(process.env.JR_ATTEMPT).toBe('2');"
    leak = "if (process.env.JR_ATTEMPT === '1') setInterval(() => {}, 1000);"
    bodies = {"a": flake, "b": "", "c": flake, "d": flake, "e": leak + flake, "f": ""}
    small(project, {f"{name}.test.js": note % (name, body) for name, body in bodies.items()})
    ran = project.jr("run", "-j", 1)
    a, b, c, d, e, f, retry = (ran.log(*each).split("pid ")[1].split()[0] for each in (*bodies, ("a", 2)))
    assert (ran.status, len({a, b, c, d}), len({d, e, f, retry})) == (0, 1, 4)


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
    assert (ran.status, ran.verdicts, summary["total"]["functions"]["pct"]) == (1, {"a": "passed", "b": "passed"}, 50)
    (problem,) = ran.results["problems"]
    assert "threshold" in problem["message"]
    assert "obsolete snapshot in a.test.js: page 1" in problem["message"]


def test_an_endless_loop_costs_its_file_one_attempt_and_file_isolation_retries_files_whole(project):
    tests = """
        let ready = false;
        test('prepares', () => { ready = true; });
        test('builds on it', () => expect([ready, process.env.JR_ATTEMPT]).toEqual([true, '2']));
    """
    small(project, {"a.test.js": tests, "b.test.js": "test('spins', () => { for (;;); });"})
    project.write("jr.toml", 'isolation = "file"\n[[rule]]\ntests = "b.test.js"\ntimeout = 2\nretry = false')
    ran = project.jr("run")
    assert ran.verdicts == {"prepares": "passed", "builds on it": "flaky", "b.test.js": "failed"}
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
        ({}, ["--", "-t", "nothing"], 5, "no test was found"),
        ({}, ["broken.js", "a.test.js"], 2, "broken.js for a test file"),
        ({"reporters": ["./gate.js"]}, [], 2, "gate.js in Jest's reporters"),
        ({"testSequencer": "./gate.js"}, ["--", "-i"], 2, "testSequencer, gate.js"),
        ({"preset": "nowhere"}, [], 2, "Preset nowhere not found"),
        ({"runner": "./broken.js"}, [], 2, "custom Jest runner"),
        ({"globalSetup": "./broken.js"}, [], 3, "no database"),
    ],
)
def test_what_cannot_run_is_never_green(project, config, arguments, status, said):
    files = {
        "a.test.js": "test('a', () => {});",
        "gate.js": "module.exports = class { getLastError() {} sort(tests) { return tests; } };",
        "broken.js": "module.exports = () => { throw Error('no database'); };",
    }
    small(project, files, **config)
    ran = project.jr("run", *arguments)
    assert (ran.status, said in ran.text) == (status, True)


@pytest.mark.parametrize("packages", [JEST, OLDEST_JEST], ids=["30", "29"])
def test_what_fails_after_its_test_has_ended_is_red_and_no_retry_escapes_it(project, packages):
    link_packages(project.path, packages)
    project.write("package.json", json.dumps({"jest": {"transform": {}, "watchman": False}}))
    soon = "new Promise(resolve => setTimeout(resolve, 100))"
    files = {
        "await": f"test('a', () => {{ expect({soon}).resolves.toBe(2); }});",
        "log": f"test('b', () => {{ {soon}.then(() => console.log('done')); }});",
        "harmless": f"test('c', () => {{ {soon}; }});",
        "next": f"let p; test('d', () => {{ p = {soon}; p.then(() => {{ throw Error('d'); }}); }});"
        f" test('e', () => p.then(() => {soon}));",
    }
    for name, text in files.items():
        project.write(f"{name}.test.js", text)
    ran = project.jr("run", "-j", 2)
    failed = {name: test["attempts"][0]["message"] for name, test in ran.tests.items() if test["verdict"] == "failed"}
    assert (ran.status, len(failed), "flaky" in ran.verdicts.values()) == (1, 3, False)
    assert "toBe" in failed["await.test.js"]
    assert 'logged "done"' in failed["log.test.js"]


def test_a_failure_that_comes_after_its_file_was_reported_fails_the_run(project):
    timers = "setInterval(() => {}, 100); setTimeout(() => { throw Error('too late'); }, 5500);"
    judge = "process.on('exit', () => { process.exitCode = 1; }); module.exports = require('jest-environment-node');"
    small(project, {"a.test.js": f"test('a', () => {{ {timers} }});", "judge.js": judge}, testEnvironment="./judge.js")
    ran = project.jr("run")
    assert (ran.status, "too late" in ran.text, "failing exit status" in ran.text) == (1, True, True)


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


@pytest.mark.parametrize(
    ("config", "arguments"), [({"maxWorkers": 1}, []), ({"bail": 1}, ["--", "--runInBand", "--bail=0"])]
)
def test_a_serial_project_gets_one_slot_and_the_globals_of_its_setup(project, config, arguments):
    check = "expect([SHOP.port, process.step, process.cwd(), 'HOME' in process.env]).toEqual([7, 1, '/', false])"
    files = {f"{name}.test.js": f"test('{name}', () => {check});" for name in "ab"}
    files["setup.js"] = """
        module.exports = () => {
          globalThis.SHOP = {port: 7, stop() {}};
          process.step = 1;
          process.chdir('/');
          delete process.env.HOME;
        };
    """
    small(project, files, globalSetup="./setup.js", **config)
    ran = project.jr("run", "-j", 3, *arguments)
    assert (ran.status, ran.results["slots"], ran.verdicts) == (0, 1, {"a": "passed", "b": "passed"})


@pytest.mark.parametrize("isolation", ["auto", "test"])
def test_a_global_teardown_judges_what_first_attempts_did_to_the_globals_of_its_setup(project, isolation):
    body = "SHOP.leaks.push({by: '%s'}); SHOP.seen.add(SHOP.count++); delete SHOP.fresh;"
    flake = "expect(process.env.JR_ATTEMPT).toBe('2');"
    files = {f"{name}.test.js": f"test('{name}', () => {{ {body % name} {flake} }});" for name in "ab"}
    files["state.js"] = "module.exports = {leaks: [], seen: new Set(), count: 0, fresh: true, stop() {}};"
    files["setup.js"] = "module.exports = () => { globalThis.SHOP = require('./state'); };"
    files["teardown.js"] = """
        module.exports = () => {
          const {stop, seen, ...rest} = require('./state');
          stop();
          throw Error(JSON.stringify([rest, ...seen]));
        };
    """
    small(project, files, globalSetup="./setup.js", globalTeardown="./teardown.js", maxWorkers=1)
    ran = project.jr("run", "--isolation", isolation)
    assert (ran.status, ran.verdicts) == (1, {"a": "flaky", "b": "flaky"})
    (problem,) = ran.results["problems"]
    assert '[{"leaks":[{"by":"a"},{"by":"b"}],"count":2},0,1]' in problem["message"]


@pytest.mark.parametrize(("config", "status"), [({"globalTeardown": "./teardown.js"}, 1), ({}, 0)])
def test_a_live_object_that_a_global_teardown_would_miss_is_refused_by_name(project, config, status):
    files = {
        "a.test.js": "test('a', () => { OPEN.push({close() {}}); });",
        "setup.js": "module.exports = () => { globalThis.OPEN = []; };",
        "teardown.js": "module.exports = () => { if (OPEN.length) throw Error('left open'); };",
    }
    small(project, files, globalSetup="./setup.js", **config)
    ran = project.jr("run")
    assert (ran.status, "put in globalThis.OPEN" in ran.text) == (status, bool(status))


LEAK_CHECK = {
    "setup.js": "module.exports = () => { globalThis.SHOP = {open: [], count: 0}; };",
    "teardown.js": "module.exports = () => { if (SHOP.open.length) throw Error('left open'); };",
}


def test_a_later_process_does_not_hide_a_live_object_from_the_global_teardown(project):
    files = {"a.test.js": "test('a', () => { SHOP.open.push(() => {}); });"}
    files["b.test.js"] = "test('b', () => { SHOP.count++; });"
    small(project, files | LEAK_CHECK, globalSetup="./setup.js", globalTeardown="./teardown.js", maxWorkers=1)
    ran = project.jr("run", "--isolation", "test")
    assert (ran.status, "put in globalThis.SHOP.open" in ran.text) == (1, True)


def test_files_that_change_the_globals_at_the_same_time_do_not_hide_each_others_changes(project):
    meet = (
        "require('fs').writeFileSync('%s', '');"
        " while (!require('fs').existsSync('%s')) await new Promise(resolve => setTimeout(resolve, 20));"
    )
    files = {
        "a.test.js": f"test('a', async () => {{ SHOP.open.push(1); {meet % ('a', 'b')} }}, 200000);",
        "b.test.js": f"test('b', async () => {{ SHOP.count++; {meet % ('b', 'a')} }}, 200000);",
        # Jest's default on two cores is to run in band, which sets no limit on jr's slots.
        "cores.js": "const os = require('os'); const cpus = [os.cpus()[0], os.cpus()[0]];"
        " Object.assign(os, {availableParallelism: () => 2, cpus: () => cpus});",
    }
    small(project, files | LEAK_CHECK, globalSetup="./setup.js", globalTeardown="./teardown.js")
    ran = project.jr("run", "-j2", env={"NODE_OPTIONS": "--require ./cores.js"})
    assert (ran.status, "set maxWorkers to 1" in ran.text) == (1, True), ran.text


def test_a_project_that_sets_no_limit_gets_every_slot_and_hears_of_its_reporters(shop):
    assert shop[1].results["slots"] == 2
    assert "jest-junit in Jest's reporters is not run" in shop[1].text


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
