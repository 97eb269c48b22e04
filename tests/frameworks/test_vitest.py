"""What Vitest has beyond the conformance suite."""

import json
import shlex
import subprocess

import pytest
from lxml import etree

from tests.frameworks.node_packages import OLDEST_VITEST, VITEST, link_packages

BOTH = pytest.mark.parametrize("packages", [VITEST, OLDEST_VITEST], ids=["4", "3"])
FLAKE = "expect(process.env.JR_ATTEMPT).not.toBe('1');"


def small(project, files, packages=VITEST, **config):
    link_packages(project.path, packages)
    project.env.pop("CI", None)
    project.write("vitest.config.mjs", f"export default {json.dumps({'cacheDir': '.cache', 'test': config})};")
    for name, text in files.items():
        project.write(name, "import {describe, expect, inject, test} from 'vitest';\n" * (".test." in name) + text)


@BOTH
def test_each_project_row_and_own_retry_has_its_verdict_under_the_names_of_vitest_s_report(project, packages):
    tests = f"""
        describe('cart (a)', () => test.each([1, 2])('row %i', row => {{
          console.log(`row ${{row}}`);
          if (row === 2 && inject('side') === 'left') {FLAKE}
        }}));
        let runs = 0;
        test('own retry', {{retry: 1}}, () => expect(++runs, 'too soon').toBe(2));
        test.fails('known bug', () => expect(1).toBe(2));
    """
    projects = [{"test": {"name": side, "provide": {"side": side}}} for side in ("left", "right")]
    small(
        project, {"a.test.js": tests}, packages, projects=projects, reporters=[["junit", {"outputFile": "native.xml"}]]
    )
    ran = project.jr("run")
    found = {test["id"]: test for test in ran.results["tests"]}
    flaky = ["a.test.js[left]::cart (a) > row 2", "a.test.js[left]::own retry", "a.test.js[right]::own retry"]
    assert (ran.status, len(found)) == (0, 8)
    assert sorted(name for name, test in found.items() if test["verdict"] != "passed") == flaky
    row, own = (found[name]["attempts"][0] for name in flaky[:2])
    assert (row["position"], row["error"], "too soon" in own["message"]) == (5, "AssertionError", True)
    log = (ran.out / row["log"]).read_text()
    assert ("row 2" in log, "row 1" in log) == (True, False)

    def names(report):
        return sorted((case.get("classname"), case.get("name")) for case in report.iter("testcase"))

    assert names(ran.junit) == names(etree.parse(str(project.path / "native.xml")))
    argv = shlex.split(found[flaky[0]]["reproduce"])
    subprocess.run(argv, cwd=project.path, env=project.env | {"npm_config_offline": "true"}, capture_output=True)
    assert etree.parse(str(project.path / "native.xml")).xpath("//testcase[not(skipped)]/@name") == ["cart (a) > row 2"]


@pytest.mark.parametrize("beside", ["", f"test('flaky', () => {{ {FLAKE} }});"])
def test_an_unhandled_rejection_is_red_even_beside_a_flake(project, beside):
    rejects = "test('a', async () => { Promise.reject(Error('nobody waits')); await new Promise(setImmediate); });"
    small(project, {"a.test.js": rejects + beside})
    ran = project.jr("run")
    assert (ran.status, "nobody waits" in ran.text) == (1, True)


@BOTH
@pytest.mark.parametrize("focused", ["test.only('b', () => {});", "describe.only('b', () => test('c', () => {}));"])
def test_a_forbidden_only_is_red_even_beside_a_flake(project, packages, focused):
    small(project, {"a.test.js": f"test('a', () => {{ {FLAKE} }});", "b.test.js": focused}, packages, allowOnly=False)
    ran = project.jr("run")
    assert (ran.status, "Unexpected .only" in ran.text) == (1, True)


@BOTH
@pytest.mark.parametrize(("state", "status"), [("skipped", 1), ("failed", 0)])
def test_a_flake_does_not_hide_a_status_that_a_reporter_has_set_early(project, packages, state, status):
    files = {"a.test.js": "test('a', () => expect(marked()).toBe(true)); test.skip('b', () => {});"}
    files["a.test.js"] += """
        import fs from 'node:fs';
        function marked() { try { return fs.existsSync('seen'); } finally { fs.writeFileSync('seen', ''); } }
    """
    files["strict.mjs"] = f"""
        export default class {{
          onTestCaseResult(test) {{ if (test.result().state === '{state}') process.exitCode = 1; }}
        }}
    """
    small(project, files, packages, reporters=["./strict.mjs"])
    assert project.jr("run").status == status


@pytest.mark.parametrize(("more", "status"), [("", 0), ("exports[`deleted test 1`] = `0`;\n", 1)])
def test_under_ci_an_obsolete_snapshot_is_red_but_a_flake_makes_none(project, more, status):
    snapshots = "// Vitest Snapshot v1\nexports[`total 1`] = `3`;\n" + more
    small(project, {"a.test.js": f"test('total', () => {{ {FLAKE} expect(3).toMatchSnapshot(); }});"})
    project.write("__snapshots__/a.test.js.snap", snapshots)
    ran = project.jr("run", env={"CI": "true"})
    assert (ran.status, ran.verdicts.get("a.test.js")) == (status, "failed" if status else None)
    # Vitest writes the file anew, with its own header, if it finds a snapshot unused.
    assert status or (project.path / "__snapshots__" / "a.test.js.snap").read_text() == snapshots


@pytest.mark.parametrize(("packages", "provider"), [(VITEST, "v8"), (OLDEST_VITEST, "istanbul")], ids=["4", "3"])
def test_thresholds_hold_for_the_coverage_of_all_attempts_and_all_shards(project, packages, provider):
    files = {f"src/{name}.js": "export const one = () => 1;\nexport const two = () => 2;\n" for name in ("a", "unused")}
    files["one.test.js"] = f"import {{one}} from './src/a.js'; test('one', () => {{ {FLAKE} one(); }});"
    files["two.test.js"] = "import {two} from './src/a.js'; test('two', () => { two(); });"
    thresholds = {"functions": 50, "src/unused.js": {"functions": 1}}
    coverage = {"provider": provider, "include": ["src/*"], "reporter": ["json-summary"]}
    small(project, files, packages, coverage=coverage | {"thresholds": thresholds})

    def check(ran):
        (problem,) = ran.results["problems"]
        summary = project.path / "coverage" / "coverage-summary.json"
        assert (ran.status, json.loads(summary.read_text())["total"]["functions"]["pct"]) == (1, 50)
        summary.unlink()
        assert ("src/unused.js" in problem["message"], "global" in problem["message"]) == (True, False)

    check(project.jr("run", "--", "--coverage"))
    project.jr("plan", "--shards", 2, "--output", "plan.json", "--repeat-time", 0, "--", "--coverage")
    assert [project.jr("run", "--plan", "plan.json", "--shard", n, "--out", f"s{n}").status for n in (1, 2)] == [0, 0]
    check(project.jr("merge", "--plan", "plan.json", "s1", "s2"))


@pytest.mark.parametrize("setup", ["throw Error('no database')", "return () => { process.exitCode = 1; }"])
def test_a_global_setup_or_its_teardown_that_fails_is_red(project, setup):
    files = {"a.test.js": f"test('a', () => {{ {FLAKE} }});", "setup.mjs": f"export default () => {{ {setup}; }};"}
    small(project, files, globalSetup="./setup.mjs")
    assert project.jr("run").status == 1


@pytest.mark.parametrize(("packages", "verdict"), [(VITEST, "failed"), (OLDEST_VITEST, "flaky")], ids=["4", "3"])
def test_the_obsolete_snapshot_of_a_flaky_test_gates_as_it_does_in_vitest(project, packages, verdict):
    tests = "".join(f"test('{name}', () => {{ {FLAKE} expect(3).toMatchSnapshot(); }});" for name in ("total", "tax"))
    small(project, {"a.test.js": tests + "test('a', () => {});"}, packages)
    keys = "".join(f"exports[`{key}`] = `3`;\n" for key in ("tax 1", "total 1", "total 2"))
    project.write("__snapshots__/a.test.js.snap", f"// Vitest Snapshot v1\n{keys}")
    ran = project.jr("run", env={"CI": "true"})
    assert ran.verdicts == {"total": verdict, "tax": "flaky", "a": "passed"}
    native = subprocess.run(
        ["node_modules/.bin/vitest", "run"], cwd=project.path, env=project.env | {"CI": "true"}, capture_output=True
    )
    assert ran.status == native.returncode


def test_a_reporter_after_the_dashes_replaces_those_of_the_configuration(project):
    small(project, {"a.test.js": f"test('a', () => {{ {FLAKE} }});"}, reporters=[["json", {"outputFile": "a.json"}]])
    ran = project.jr("run", "--", "--reporter", "junit", "--outputFile", "a.xml")
    assert (ran.verdicts, (project.path / "a.json").exists()) == ({"a": "flaky"}, False)
    assert len(etree.parse(str(project.path / "a.xml")).xpath("//failure")) == 1


def test_a_hang_costs_no_coverage_of_the_tests_beside_it(project):
    hangs = "test('hangs', async () => { if (process.env.JR_ATTEMPT === '1') await new Promise(() => {}); });"
    files = {"a.js": "export const one = () => 1;", "hangs.test.js": hangs}
    files["a.test.js"] = "import {one} from './a.js'; test('one', () => { one(); });"
    coverage = {"include": ["a.js"], "thresholds": {"functions": 100}}
    small(project, files, pool="threads", testTimeout=0, coverage=coverage)
    ran = project.jr("run", "-j", 2, "--timeout", 10, "--", "--coverage")
    assert (ran.status, ran.verdicts["one"], ran.verdicts["hangs"]) == (0, "passed", "flaky"), ran.text


def test_a_test_s_own_retry_hides_no_obsolete_snapshot(project):
    test = "let runs = 0; test('a', {retry: 1}, () => { expect(++runs).toBe(2); expect(3).toMatchSnapshot(); });"
    small(project, {"a.test.js": test})
    project.write("__snapshots__/a.test.js.snap", "exports[`a 1`] = `3`;\nexports[`a 2`] = `3`;\n")
    ran = project.jr("run", env={"CI": "true"})
    assert (ran.status, "Obsolete snapshots" in ran.text) == (1, True)


def test_under_ci_an_environment_like_jsdom_s_can_load_our_setup_file(project):
    environment = "export default {name: 'dom', viteEnvironment: 'client', setup: () => ({teardown() {}})};"
    small(project, {"a.test.js": "test('a', () => {});", "dom.mjs": environment}, environment="./dom.mjs")
    assert project.jr("run", env={"CI": "true"}).verdicts == {"a": "passed"}
