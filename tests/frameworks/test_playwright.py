"""What Playwright Test has beyond the conformance suite."""

import json
import shlex
import subprocess
import zipfile

import pytest
from lxml import etree

from tests.frameworks.node_packages import OLDEST_PLAYWRIGHT, PLAYWRIGHT, link_packages
from tests.support import require

BOTH = pytest.mark.parametrize("packages", [PLAYWRIGHT, OLDEST_PLAYWRIGHT], ids=["newest", "oldest"])
HEADER = """const {test, expect} = require('@playwright/test');
const note = () => require('fs').appendFileSync('runs.log', `${test.info().project.name} ${test.info().title}\\n`);
const once = name => { try { require('fs').mkdirSync(name); } catch { return; } throw Error(`${name} is slow`); };
"""


def small(project, files, packages=PLAYWRIGHT, **config):
    link_packages(project.path, packages)
    project.write("playwright.config.js", f"module.exports = {json.dumps({'timeout': 200_000, **config})};")
    for name, text in files.items():
        project.write(name, HEADER + text)


def by_id(ran):
    return {test["id"]: test["verdict"] for test in ran.results["tests"]}


def runs(project):
    return (project.path / "runs.log").read_text().splitlines()


@BOTH
def test_each_project_has_its_verdict_and_a_serial_block_is_retried_whole(project, packages):
    tests = """
        test.describe('cart (a)', () => test('adds', {tag: '@fast'}, () => {
          note();
          if (test.info().project.name === 'phone') once('cart');
        }));
        test.fail('known bug', () => expect(1).toBe(2));
        test.describe.serial('checkout', () => {
          test('fills', note);
          test('pays', () => { note(); once('bank'); });
          test('ships', note);
        });
    """
    reporter = [["junit", {"outputFile": "native.xml"}]]
    projects = [{"name": "desk"}, {"name": "phone"}]
    small(project, {"a.spec.js": tests}, packages, fullyParallel=True, workers=1, projects=projects, reporter=reporter)
    ran = project.jr("run")
    flaky = ["a.spec.js[desk]::checkout > pays", "a.spec.js[phone]::cart (a) > adds"]
    assert (ran.status, len(by_id(ran))) == (0, 10)
    assert sorted(name for name, verdict in by_id(ran).items() if verdict != "passed") == flaky
    assert [run[5:] for run in runs(project) if run.startswith("desk")] == [
        "adds",
        "fills",
        "pays",
        "fills",
        "pays",
        "ships",
    ]

    def names(report):
        return sorted((case.get("classname"), case.get("name")) for case in report.iter("testcase"))

    assert names(ran.junit) == names(etree.parse(str(project.path / "native.xml")))
    (project.path / "runs.log").unlink()
    (command,) = (test["reproduce"] for test in ran.results["tests"] if test["id"] == flaky[1])
    subprocess.run(
        shlex.split(command), cwd=project.path, env=project.env | {"npm_config_offline": "true"}, capture_output=True
    )
    assert runs(project) == ["phone adds"]


def test_a_setup_project_runs_before_each_job_and_may_itself_be_flaky(project):
    files = {
        "login.setup.js": "test('logs in', () => { note(); once('login'); });",
        "logout.setup.js": "test('logs out', note);",
        "a.spec.js": "test('buys', () => { note(); once('cart'); });",
    }
    login = {"name": "in", "testMatch": "login.setup.js", "teardown": "out"}
    small(
        project,
        files,
        projects=[login, {"name": "out", "testMatch": "logout.setup.js"}, {"name": "shop", "dependencies": ["in"]}],
    )
    ran = project.jr("run", "--", "--project", "shop")
    assert (ran.status, ran.verdicts) == (0, {"logs in": "flaky", "logs out": "passed", "buys": "flaky"}), ran.text
    seen = runs(project)
    assert [seen[at - 1] for at, run in enumerate(seen) if run == "shop buys"] == ["in logs in"] * 2


@pytest.mark.parametrize(
    ("tests", "config", "status", "verdicts"),
    [
        ("test.only('a', () => {}); test('b', () => {});", {}, 0, {"a": "passed"}),
        ("test.only('a', () => {});", {"forbidOnly": True}, 1, {"a.spec.js": "failed"}),
        ("test('a', () => once('a'));", {"failOnFlakyTests": True}, 1, {"a": "flaky"}),
        ("test.describe.configure({retries: 1}); test('a', () => once('a'));", {}, 0, {"a": "flaky"}),
        ("test('a', () => expect('new').toMatchSnapshot('a.txt'));", {}, 1, {"a": "failed"}),
        ("test.fail('a', () => {});", {}, 1, {"a": "failed"}),
        (
            "test('a', () => {});",
            {"globalTeardown": "./playwright.config.js"},
            1,
            {"a": "passed", "a.spec.js (outside its tests)": "failed"},
        ),
    ],
)
def test_playwright_s_own_gates_hold(project, tests, config, status, verdicts):
    small(project, {"a.spec.js": tests}, **config)
    ran = project.jr("run")
    assert (ran.status, ran.verdicts) == (status, verdicts), ran.text


@pytest.mark.parametrize(
    ("packages", "body", "status", "count"),
    [
        (PLAYWRIGHT, "onEnd() { return {status: 'failed'}; }", 1, 2),
        (PLAYWRIGHT, "onEnd = () => ({status: 'failed'});", 1, 2),
        (PLAYWRIGHT, "onEnd() {} onExit() { process.exit(1); }", 1, 2),
        (OLDEST_PLAYWRIGHT, "onEnd() {} onExit() { process.exit(1); }", 1, 2),
        (PLAYWRIGHT, "onEnd(result) { return result; }", 0, 2),
        (PLAYWRIGHT, "onEnd() {}", 0, 1),
        (OLDEST_PLAYWRIGHT, "onEnd() {}", 0, 1),
    ],
)
def test_a_reporter_that_fails_a_run_does_so_even_behind_a_flake(project, packages, body, status, count):
    small(project, {"a.spec.js": "test('a', () => once('a')); test('b', note);"}, packages, reporter=[["./gate.mjs"]])
    project.write("gate.mjs", f"export default class {{ {body} }}")
    assert (project.jr("run").status, len(runs(project))) == (status, count)


@BOTH
@pytest.mark.parametrize(("late", "status"), [("yes", 1), ("", 0)])
def test_a_test_that_only_a_run_can_find_is_never_lost(project, packages, late, status):
    tests = "test('listed', () => {}); if (process.env.LATE) test('late', () => expect(1).toBe(2));"
    small(project, {"a.spec.js": tests, "b.spec.js": "test('b', () => {});"}, packages, globalSetup="./setup.js")
    project.write("setup.js", f"module.exports = () => {{ process.env.LATE = '{late}'; }};")
    assert project.jr("run").status == status
    project.jr("plan", "--shards", 2, "--output", "plan.json")
    ran = project.jr("run", "--plan", "plan.json", "--shard", 1)
    assert (ran.status, "--list does not show" in ran.text) == (status, bool(status)), ran.text


def test_a_reporter_that_is_added_after_the_dashes_sees_the_first_attempts(project):
    small(project, {"a.spec.js": "test('a', () => once('a'));"})
    project.write("seen.js", "module.exports = class { onEnd() { require('fs').appendFileSync('seen', 'x'); } };")
    ran = project.jr("run", "--", "--add-reporter", "./seen.js")
    assert (ran.verdicts, (project.path / "seen").read_text()) == ({"a": "flaky"}, "x")


@pytest.mark.parametrize(
    ("packages", "name", "export"),
    [
        (PLAYWRIGHT, "playwright.config.ts", "export default"),
        (PLAYWRIGHT, "playwright.config.mjs", "export default"),
        (OLDEST_PLAYWRIGHT, "playwright.config.js", "module.exports ="),
    ],
)
def test_video_on_first_retry_is_on_in_a_retry_and_leaves_no_file_in_the_project(project, packages, name, export):
    test = "test('a', ({video}) => { require('fs').appendFileSync('runs.log', `${video.mode}\\n`); once('a'); });"
    small(project, {"e2e/a.spec.js": test}, packages)
    (project.path / "playwright.config.js").unlink()
    project.write(name, f"{export} {{testDir: './e2e', use: {{video: {{mode: 'on-first-retry'}}}}}};")
    ran = project.jr("run")
    assert (ran.verdicts, runs(project)) == ({"a": "flaky"}, ["on-first-retry", "on"]), ran.text
    assert list(project.path.glob(".jr-*")) == []


def test_each_attempt_keeps_its_screenshot_and_a_retry_has_its_trace(project):
    test = """
        test('buys', async ({page}) => {
          await page.setContent(`<h1>attempt ${process.env.JR_ATTEMPT}</h1>`);
          expect(await page.textContent('h1')).toBe('attempt 2');
        });
    """
    launch = {"executablePath": require("chromium"), "args": ["--disable-gpu"]}
    small(
        project,
        {"a.spec.js": test},
        use={"trace": "on-first-retry", "screenshot": "only-on-failure", "launchOptions": launch},
    )
    ran = project.jr("run")
    first, second = (
        {each["name"]: each["path"] for each in attempt["files"]} for attempt in ran.tests["buys"]["attempts"]
    )
    assert (ran.status, "test-failed-1.png" in first, "trace.zip" in first) == (0, True, False)
    with zipfile.ZipFile(ran.out / second["trace.zip"]) as trace:
        assert any(b"attempt 2" in trace.read(name) for name in trace.namelist())
    page = (ran.out / "report.html").read_text()
    assert first["test-failed-1.png"] in page
    assert second["trace.zip"] in page
