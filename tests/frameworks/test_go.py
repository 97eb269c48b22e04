import os
import random
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.go import flags
from tests.support import Project, require

SHOP = Path(__file__).parent / "projects" / "go"
MODULE = "module example.test/{}\n\ngo 1.20\n"


@pytest.fixture(scope="module", autouse=True)
def _go():
    require("go")
    # With a cold cache, vet would first analyse the standard library.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GOFLAGS", f"{os.environ.get('GOFLAGS', '')} -vet=off")
        yield


def package(project, body, folder=".", imports=("os", "testing")):
    names = "".join(f'import "{name}"\n' for name in imports)
    project.write(f"{folder}/a_test.go", f"package a\n{names}var _ = os.Args\n{body}\n")


def by_id(ran):
    return {test["id"].removeprefix("example.test/"): test["verdict"] for test in ran.results["tests"]}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("go") / "the 'shop").copy(SHOP)


@pytest.fixture(scope="module")
def endings(shop):
    # One slot keeps the retries in the order of the source, ahead of the point at which a red run stops retrying.
    arguments = ["-tags", "integration", "-short", "-colour=dark red"]
    options = ["-j", 1, "--attempts", 2, "--isolation", "test", "--out", "endings.out"]
    return shop.jr("run", "./endings", *options, "--", *arguments)


@pytest.fixture(scope="module")
def others(shop):
    selection = ["-run", "Pass$|Ready|Leaks|Swallowed|Never|Main", "-skip", "Imit"]
    # With one slot, the leak is its package's first ending, and so has no number.
    return shop.jr("run", "-j", 1, "--isolation", "test", "--out", "others.out", "--", *selection)


def test_tests_examples_and_fuzz_seeds_each_have_a_process_and_a_verdict(endings):
    passed = "TestPass TestPassToo TestGröße TestSurroundings TestTagged TestImitatesAFailure Example_right"
    passed += " TestSubtests/good FuzzSeeds/seed#0"
    failed = "TestSkipsAfterFailing TestSubtests/bad_one TestSubtestSkipsAfterFailing/shy TestExitsWithZero"
    failed += " TestImitatesAPass"
    assert endings.verdicts == {
        **dict.fromkeys(passed.split(), "passed"),
        **dict.fromkeys([*failed.split(), "FuzzSeeds/seed#1", "Example_wrong"], "failed"),
        **dict.fromkeys(["TestFlaky", "TestPanicsOnce", "TestHangsOnce"], "flaky"),
        "TestSkipped": "skipped",
    }


def test_a_failure_gives_its_cause_and_its_line(endings):
    source = (SHOP / "endings" / "endings_test.go").read_text(encoding="utf-8").splitlines()
    flaky, panics = (endings.tests[name]["attempts"][0] for name in ("TestFlaky", "TestPanicsOnce"))
    assert (flaky["message"], source[flaky["position"] - 1].strip()) == ("no answer", 't.Fatal("no answer")')
    assert (panics["outcome"], source[panics["position"] - 1].strip()) == ("crashed", 'panic("boom")')
    assert endings.tests["TestSubtests/bad_one"]["attempts"][0]["message"] == "wrong total"
    assert "\x16" not in endings.log("TestFlaky")


def test_a_hang_leaves_its_stack(endings):
    attempt = endings.tests["TestHangsOnce"]["attempts"][0]
    assert attempt["outcome"] == "timed_out"
    assert re.match(r"goroutine \d+ \[sleep\]:\n.*endings\.TestHangsOnce\(", attempt["detail"], re.S)


def test_a_skip_after_a_failure_is_no_pass_even_of_a_subtest(endings):
    assert endings.outcomes("TestSkipsAfterFailing") == ["failed", "skipped"]
    assert endings.outcomes("TestSubtestSkipsAfterFailing/shy") == ["failed", "skipped"]


def test_the_names_are_gotestsum_s_and_the_command_reproduces_the_failure(endings, shop):
    assert endings.junit.xpath("//testcase[@classname='example.test/shop/endings'][@name='TestPass']")
    argv = shlex.split(endings.tests["TestSubtests/bad_one"]["reproduce"])
    said = subprocess.run(argv, cwd=shop.path, capture_output=True, text=True).stdout
    assert re.findall(r"--- FAIL: (\S+)", said) == ["TestSubtests", "TestSubtests/bad_one"]


def test_build_errors_and_whatever_test_main_does_are_red(others):
    assert others.status == 1
    assert by_id(others) == {
        "shop/broken": "failed",
        "shop/dependent": "failed",
        "shop/absent::TestNeverStarted": "not_run",
        "shop/endings::TestPass": "passed",
        "shop/other/endings::TestPass": "passed",
        "shop/guarded::TestReady": "passed",
        "shop/guarded::TestLeaks": "passed",
        "shop/guarded (outside its tests)": "failed",
        "shop/guarded::TestFailureIsSwallowed": "failed",
        "shop/lonely::TestMain": "failed",
    }
    assert "cannot use" in others.log("example.test/shop/dependent")


def test_go_test_s_own_vet_checks_are_red(project):
    project.write("go.mod", MODULE.format("a"))
    project.write("a.go", "package a\nfunc A(n int) bool { return n != 1 || n != 2 }\n")
    ran = project.jr("run", env={"GOFLAGS": ""})
    assert (ran.status, by_id(ran)) == (1, {"a": "failed"})
    assert "suspect or" in ran.log("example.test/a")


def test_a_data_race_is_never_retried_into_a_pass(project):
    require("gcc")
    project.write("go.mod", MODULE.format("a"))
    racing = "n := 0; done := make(chan bool); go func() { n++; done <- true }(); n++; <-done"
    package(project, f'func TestRace(t *testing.T) {{ if os.Getenv("JR_ATTEMPT") == "1" {{ {racing} }} }}')
    ran = project.jr("run", "--", "-race")
    assert (ran.status, ran.outcomes("TestRace")) == (1, ["failed"])
    assert "WARNING: DATA RACE" in ran.log("TestRace")


@pytest.mark.parametrize("isolation", ["file", "auto"])
def test_tests_can_share_a_process_and_a_panic_costs_only_its_own_test(project, isolation):
    project.write("go.mod", MODULE.format("a"))
    body = """
        var ready bool
        func TestFirst(t *testing.T) { ready = true }
        func TestBuildsOnIt(t *testing.T) { if !ready { t.Fail() } }
        func TestPanics(t *testing.T) { if os.Getenv("JR_ATTEMPT") == "1" { panic("boom") } }
        func TestLast(t *testing.T) {}
    """
    package(project, body)
    ran = project.jr("run", "-j", 1, "--isolation", isolation)
    assert ran.verdicts == dict.fromkeys(["TestFirst", "TestBuildsOnIt", "TestLast"], "passed") | {
        "TestPanics": "flaky"
    }


def test_a_workspace_runs_its_modules_and_coverage_adds_up(project):
    for name in ("one", "two", "outside"):
        project.write(f"{name}/go.mod", MODULE.format(name))
        project.write(f"{name}/a.go", "package a\nfunc A() int { return 1 }\nfunc B() int { return 2 }\n")
    package(project, "func TestA(t *testing.T) { A() }\nfunc TestB(t *testing.T) { B() }", "one")
    package(project, "func TestA(t *testing.T) { A() }", "two")
    package(project, "func TestA(t *testing.T) {}", "outside")
    project.write("two/untested/a.go", "package untested\nfunc A() int { return 1 }\n")
    project.write("go.work", "go 1.20\nuse ./one\nuse ./two\n")
    ran = project.jr("run", "--", "-coverprofile", "cover.out")
    # A plan runs nothing, so it must leave the profile alone.
    assert project.jr("plan", "--shards", 1, "--output", "plan.json", "--", "-coverprofile=cover.out").status == 0
    assert (ran.status, sorted(by_id(ran))) == (0, ["one::TestA", "one::TestB", "two::TestA"])
    assert "./outside/..." in ran.text
    lines = (project.path / "cover.out").read_text().splitlines()
    covered = sorted(line.partition(".go:")[0] + line[-1] for line in lines[1:] if "untested" not in line)
    assert (lines[0], covered) == (
        "mode: set",
        [f"example.test/{each}" for each in ("one/a1", "one/a1", "two/a0", "two/a1")],
    )


def test_coverage_flags_in_a_workspace_give_go_test_s_profile(project):
    for name in ("one", "two"):
        project.write(f"{name}/go.mod", MODULE.format(name))
        project.write(f"{name}/a.go", "package a\nfunc A() int { return 1 }\nfunc B() int { return 2 }\n")
    package(project, "func TestA(t *testing.T) { two.B() }", "one")
    test = project.path / "one" / "a_test.go"
    test.write_text(test.read_text().replace('import "os"', 'import "os"\nimport two "example.test/two"'))
    package(project, "func TestUnselected(t *testing.T) { A() }", "two")
    project.write("go.work", "go 1.20\nuse ./one\nuse ./two\n")
    (project.path / "out").mkdir()
    env = {"GOFLAGS": "-vet=off -coverprofile=cover.out -coverpkg=./one/...,./two/... -outputdir=out -run=TestA"}

    def blocks():
        profile = project.path / "out" / "cover.out"
        lines = profile.read_text().splitlines()[1:]
        profile.unlink()
        return {line[:-2] for line in lines}, {line for line in lines if line.endswith(" 1")}

    subprocess.run(["go", "test", "./one/...", "./two/..."], cwd=project.path, env=project.env | env, check=True)
    native = blocks()
    assert project.jr("run", "--", "-args", "-test.gocoverdir=../out", env=env).status == 0
    assert blocks() == native
    assert len(list(project.path.glob("out/covcounters.*"))) == 2
    assert list(map(len, native)) == [4, 1]


def test_a_fingerprint_changes_with_its_own_test_alone_and_no_result_is_cached(project):
    project.write("server/go.mod", MODULE.format("a"))
    prints = []
    for edit in ("", "t.Log(1)"):
        body = f'func TestEdited(t *testing.T) {{\n{edit}\n}}\nfunc TestKept(t *testing.T) {{\n\tt.Log("{{")\n}}'
        package(project, body + "\nfunc TestUnnamed(t *testing.T) {}", "server")
        ran = project.jr("run", "server/a_test.go::TestEdited", "server::TestKept")
        prints.append({name: test["case"]["source"] for name, test in ran.tests.items()})
    assert {name: prints[0][name] == prints[1][name] for name in prints[0]} == {"TestEdited": False, "TestKept": True}


def test_run_and_skip_select_what_go_test_selects(project):
    project.write("go.mod", MODULE.format("a"))
    names = ["TestA", "TestAB", "TestB", "TestC"]
    subtests = 'for _, name := range []string{"x", "y"} { t.Run(name, func(*testing.T) {}) }'
    package(project, "\n".join(f"func {name}(t *testing.T) {{ {subtests} }}" for name in names))
    subprocess.run(["go", "test", "-c", "-o", "a.test"], cwd=project.path, check=True)

    def started(*arguments):
        said = subprocess.run(["./a.test", "-test.v", *arguments], cwd=project.path, capture_output=True, text=True)
        return re.findall(r"=== RUN +(\S+)", said.stdout)

    generator = random.Random(6)
    pieces = ["A", "A$", "^TestB", "(A|C)$", "[/B]", "A/x", "B/y", "/x", "C/none", "(?i)testc", "nothing"]
    for _ in range(60):
        run, skip = ("|".join(generator.sample(pieces, generator.randrange(3))) for _ in range(2))
        selection = flags.NameFilter([f"-test.run={run}", f"-test.skip={skip}"])
        alone = [
            started(f"-test.run={selection.pattern([name])}", f"-test.skip={skip}")
            for name in names
            if selection.wants(name)
        ]
        assert all(alone), (run, skip)
        assert [name for each in alone for name in each] == started(f"-test.run={run}", f"-test.skip={skip}"), (
            run,
            skip,
        )


@pytest.mark.parametrize("argument", ["-bench=.", "--fuzz", "-test.cpuprofile=x", "-c", "-exec", "-json", "-x"])
def test_flags_that_cannot_be_honoured_are_refused(argument):
    with pytest.raises(UsageError, match="cannot be used"):
        flags.for_building(["-race", argument])
    with pytest.raises(UsageError, match="in GOFLAGS cannot be used"):
        flags.for_building([], f"-race '{argument.partition('=')[0]}=true'")


def test_flags_are_read_as_go_reads_them():
    arguments = ["-p", "3", "-race=false", "-run", "-c", "-failfast=0", "-args", "-n", "-test.timeout", "1m1.5s"]
    given = flags.for_building(arguments, "-p=1 -race '-ldflags=-s -n' -count=2 -cpu=1,2")
    assert (given.number("p"), "race" in given.values, given.timeout, given.rounds) == (3, False, 61.5, 4)


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["--", "-run", "Nothing"], 5, "no test was found"),
        (["--", "-count=0"], 5, "no test was found"),
        (["--", "-count=many"], 2, "invalid value"),
        (["./nowhere"], 2, "does not exist"),
        ([".::TestNone"], 2, "has no test TestNone"),
    ],
)
def test_a_selection_of_nothing_is_never_green(project, arguments, status, said):
    project.write("go.mod", MODULE.format("a"))
    package(project, "func TestA(t *testing.T) {}")
    ran = project.jr("run", *arguments)
    assert (ran.status, said in ran.text) == (status, True)
