"""A Go package's tests in one process: its order, its limits, how it ends, and the flags that are about it."""

import re
import shlex
import subprocess

import pytest

from jenkins_resilient.frameworks.go.evidence import panicked
from jenkins_resilient.frameworks.go.transcript import Transcript, first_error, plain
from tests.support import require

HEADER = """package a

import (
	"fmt"
	"os"
	"testing"
	"time"
)

var first = os.Getenv("JR_ATTEMPT") == "1"

func pause(milliseconds time.Duration) { time.Sleep(milliseconds * time.Millisecond) }

func note(t *testing.T) {
	file, _ := os.OpenFile("../notes", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	fmt.Fprintln(file, os.Getpid(), t.Name())
	file.Close()
}
"""
LEAK_CHECK = """
var leaked bool
func TestMain(m *testing.M) {
	code := m.Run()
	if code == 0 && leaked {
		fmt.Println("a goroutine is left")
		code = 1
	}
	os.Exit(code)
}
"""
LEAKY = {"Leaks": "leaked = true", "Flaky": "if first { t.Fail() }"}
CHECKER = """
var leaked, ci = false, true
type checker struct{ m *testing.M }
func (c checker) Run() int { code := c.m.Run(); if leaked { return 1 }; return code }
func verify(m *testing.M) { os.Exit(checker{m}.Run()) }
"""


@pytest.fixture
def module(project):
    require("go")
    project.env["GOFLAGS"] = "-vet=off"
    project.write("go.mod", "module example.test/m\n\ngo 1.20\n")
    return project


def package(project, tests, folder="a", extra=""):
    functions = "".join(f"func Test{name}(t *testing.T) {{ note(t); {body} }}\n" for name, body in tests.items())
    project.write(f"{folder}/a_test.go", HEADER + extra + "\n" + functions)


def processes(project):
    """The tests that each process began."""
    found = {}
    for line in (project.path / "notes").read_text().splitlines():
        pid, name = line.split()
        found.setdefault(pid, []).append(name.removeprefix("Test"))
    return [" ".join(names) for names in found.values()]


def test_a_process_goes_on_after_a_failure_and_is_replaced_after_a_panic_or_a_hang(module):
    tests = {
        "Z": 'fmt.Println("from Z")',
        "Fails": 'if first { t.Fatal("no answer") }',
        "Panics": 'if first { panic("boom") }',
        "Y": "",
        "Hangs": "if first { pause(1e6) }",
        "X": "",
    }
    package(module, tests)
    ran = module.jr("run", "-j", 1, "--timeout", 3)
    assert processes(module) == ["Z Fails Panics", "Y Hangs", "X", "Fails", "Panics", "Hangs"]
    firsts = [ran.outcomes(f"Test{name}")[0] for name in tests]
    assert (ran.status, firsts) == (0, ["passed", "failed", "crashed", "passed", "timed_out", "passed"])
    assert ("from Z" in ran.log("TestZ"), "from Z" in ran.log("TestFails")) == (True, False)


def test_a_parallel_test_has_its_own_limit_and_one_that_was_running_beside_it_loses_nothing(module):
    # The first to start hangs. The second makes way for the third, which is still running when the first is ended.
    turn = 'func is(place string) bool { return os.Mkdir("../"+place, 0o700) == nil }'
    body = 't.Parallel(); if is("1") { pause(1e6) } else if is("2") { pause(1000) } else if is("3") { pause(1e6) }'
    package(module, dict.fromkeys("ABC", body), extra=turn)
    ran = module.jr("run", "-j", 1, "--timeout", 4, env={"GOMAXPROCS": "2"})
    assert sorted(map(ran.outcomes, ran.tests)) == [["passed"], ["passed"], ["timed_out", "passed"]]


def test_a_test_is_busy_only_while_it_or_a_subtest_has_its_turn():
    transcript = Transcript(["TestA", "TestB"])

    def busy(*lines):
        transcript.feed("".join(f"\x16{line}\n" for line in lines).encode())
        return [name for name in ("TestA", "TestB") if transcript.stories[name].busy]

    assert busy("=== RUN   TestA", "=== PAUSE TestA", "=== RUN   TestB", "=== PAUSE TestB") == []
    assert busy("=== CONT  TestA") == ["TestA"]
    assert busy("=== RUN   TestA/x", "=== PAUSE TestA/x", "=== CONT  TestB") == ["TestB"]
    assert busy("=== CONT  TestA/x") == ["TestA", "TestB"]
    assert busy("--- PASS: TestB (12.00s)", "--- PASS: TestA/x (2.00s)", "--- PASS: TestA (0.00s)") == []


def test_an_attribute_line_gives_the_word_to_its_test():
    transcript = Transcript(["TestA", "TestB"])
    transcript.feed(b"\x16=== RUN   TestA\n\x16=== RUN   TestB\n\x16=== ATTR  TestA key a value\nthe cause\n")
    assert [b"the cause" in story.said for story in transcript.stories.values()] == [True, False]


def test_subtests_have_their_own_verdicts_and_a_retry_runs_only_the_failed_one(module):
    rows = """
        for _, name := range []string{"a", "a/b (1+1)", "ab", "twin", "twin"} {
            t.Run(name, func(t *testing.T) { note(t); if first && len(name) > 4 { t.Fatal("slow") } })
        }
        t.Run("outer", func(t *testing.T) { t.Run("inner", note) })
    """
    package(module, {"Rows": rows})
    ran = module.jr("run")
    passed = [f"TestRows/{name}" for name in ("a", "ab", "twin", "twin#01", "outer/inner")]
    assert (ran.status, ran.verdicts) == (0, dict.fromkeys(passed, "passed") | {"TestRows/a/b_(1+1)": "flaky"})
    assert processes(module)[1:] == ["Rows Rows/a Rows/a/b_(1+1)"]
    assert ran.tests["TestRows/a/b_(1+1)"]["attempts"][0]["message"] == "slow"


def test_a_test_in_quarantine_stays_one_test_with_its_subtests(module):
    package(module, {"Rows": 't.Run("bad", func(t *testing.T) { t.Fail() }); t.Run("good", note)'})
    module.jr("quarantine", "add", "example.test/m/a::TestRows", "--reason", "it is being mended")
    ran = module.jr("run")
    assert (ran.status, ran.verdicts) == (0, {"TestRows": "failed"})


def test_a_flaky_subtest_hides_neither_the_steps_after_it_nor_a_failure_of_its_test(module):
    flake = 't.Run("flaky", func(t *testing.T) { if first { t.Fail() } })'
    steps = f'if {flake} {{ t.Run("broken", func(t *testing.T) {{ t.Fail() }}) }}'
    package(module, {"Steps": steps})
    package(
        module, {"Own": f'n := 0; t.Run("leak", func(*testing.T) {{ n++ }}); {flake}; if n > 0 {{ t.Error(n) }}'}, "b"
    )
    steps, own = (module.jr("run", folder, "--out", f"{folder}.out") for folder in ("./a", "./b"))
    assert (steps.status, steps.verdicts) == (1, {"TestSteps/flaky": "flaky", "TestSteps/broken": "failed"})
    assert (own.status, own.verdicts["TestOwn"]) == (1, "failed")


@pytest.mark.parametrize(
    ("tests", "main", "status"),
    [
        ({"Leaks": "leaked = true", "Panics": "if first { panic(1) }"}, LEAK_CHECK, 1),
        ({"Clean": "", "Flaky": "if first { t.Fail() }"}, LEAK_CHECK, 0),
        (LEAKY, CHECKER + "func TestMain(m *testing.M) { c := checker{m}; os.Exit(c.Run()) }", 1),
        (LEAKY, CHECKER + "func TestMain(m *testing.M) { if ci { verify(m) }; os.Exit(m.Run()) }", 1),
        ({"One": "", "Two": ""}, "func TestMain(m *testing.M) { m.Run(); pause(1e6) }", 1),
    ],
)
def test_how_a_process_ends_has_a_row_of_its_own_that_no_flake_hides(module, tests, main, status):
    package(module, tests, extra=main)
    ran = module.jr("run", "--timeout", 3)
    failed = [name for name, verdict in ran.verdicts.items() if verdict == "failed"]
    assert (ran.status, failed) == (status, ["example.test/m/a (outside its tests)"] * status)


def test_a_test_main_that_does_nothing_after_the_tests_has_none_of_them_run_again(module):
    package(
        module,
        {"Clean": "", "Flaky": "if first { t.Fail() }"},
        extra="func TestMain(m *testing.M) { os.Exit(m.Run()) }",
    )
    assert (module.jr("run").status, processes(module)) == (0, ["Clean Flaky", "Flaky"])


def test_a_start_that_fails_once_costs_no_test_an_attempt(module):
    main = 'func init() { if os.Mkdir("../once", 0o700) == nil { panic("no database") } }'
    package(module, {"One": "", "Two": ""}, extra=main)
    ran = module.jr("run")
    expected = {"TestOne": "passed", "TestTwo": "passed", "example.test/m/a (outside its tests)": "flaky"}
    assert (ran.status, ran.verdicts) == (0, expected)


def test_neither_a_free_slot_nor_a_retry_escapes_the_goroutine_of_an_earlier_test(module):
    tests = {"Leaves": 'go func() { <-turn; panic("late") }()', "Struck": "close(turn); pause(2000)"}
    package(module, tests, extra="var turn = make(chan bool)")
    ran = module.jr("run")
    assert (ran.status, ran.verdicts["example.test/m/a (outside its tests)"]) == (1, "failed")


def test_an_example_s_panic_is_its_own(module):
    example = 'func Example() {\nif first { panic("boom") }\nfmt.Println(1)\n// Output: 1\n}'
    package(module, {"Before": ""}, extra=example)
    ran = module.jr("run", "-j", 1)
    assert (ran.status, ran.outcomes("Example"), ran.outcomes("TestBefore")) == (0, ["crashed", "passed"], ["passed"])


def test_a_panic_is_traced_to_its_test_though_another_spoke_in_between():
    output = (
        b"\x16=== RUN   TestA\n\x16=== RUN   TestB\n\x16--- FAIL: TestA (0.00s)\n\x16=== RUN   TestB/x\n"
        b"panic: boom [recovered]\n\ngoroutine 7 [running]:\ntesting.tRunner.func1()\nexample.test/m.TestA(0x1)\n"
    )
    transcript = Transcript(["TestA", "TestB"])
    transcript.feed(output)
    assert [story.name for story in panicked(transcript)] == ["TestA"]


def test_a_package_starts_even_with_no_test_to_run(module):
    package(module, {"Wanted": ""})
    package(module, {}, "quiet")
    package(module, {}, "panics", 'func init() { panic("bad pattern") }')
    package(module, {"Other": ""}, "exits", "func TestMain(m *testing.M) { m.Run(); os.Exit(1) }")
    ran = module.jr("run", "--", "-run", "Wanted")
    assert ran.verdicts == {"TestWanted": "passed", "example.test/m/panics": "failed", "example.test/m/exits": "failed"}
    assert "bad pattern" in ran.log("example.test/m/panics")


def test_races_between_tests_and_at_the_exit_are_red(module):
    require("gcc")
    package(module, dict.fromkeys("AB", "t.Parallel(); pause(50); n++; pause(50)"), extra="var n int")
    main = "var n int\nfunc TestMain(m *testing.M) { m.Run(); go func() { n++ }(); n++ }"
    package(module, dict.fromkeys("CD", ""), "late", main)
    ran = module.jr("run", "-j", 4, env={"GOFLAGS": "-vet=off -race", "GOMAXPROCS": "2"})
    assert "failed" in (ran.verdicts["TestA"], ran.verdicts["TestB"])
    assert (
        ran.tests["example.test/m/late (outside its tests)"]["attempts"][0]["message"]
        == "data race outside of any test"
    )


@pytest.mark.parametrize(
    ("env", "options", "folders"),
    [
        ({"GOFLAGS": "-vet=off -p=1"}, [], "ab"),
        ({"GOFLAGS": "-vet=off -p=1"}, ["--isolation", "test"], "ab"),
        ({"GOFLAGS": "-vet=off -parallel=1"}, [], "a"),
        ({"GOMAXPROCS": "1"}, [], "a"),
    ],
)
def test_flags_that_make_go_test_serial_make_jr_serial(module, env, options, folders):
    body = 't.Parallel(); if os.Mkdir("../busy", 0o700) != nil { t.FailNow() }; pause(100); os.Remove("../busy")'
    for folder in folders:
        package(module, dict.fromkeys("XYZ", body if "-parallel" in str(env) else body.partition("; ")[2]), folder)
    ran = module.jr("run", "-j", 4, *options, env=env)
    assert [test["verdict"] for test in ran.results["tests"]] == ["passed"] * 3 * len(folders)


def test_one_shuffled_order_holds_for_the_run_and_for_the_command_that_reproduces_a_failure(module):
    package(module, {**dict.fromkeys("ABCDEFGH", ""), "Fails": "t.Fail()"})
    ran = module.jr("run", "-j", 2, "--attempts", 2, "--", "-shuffle", "on")
    subprocess.run(shlex.split(ran.tests["TestFails"]["reproduce"]), cwd=module.path, capture_output=True)
    orders = processes(module)
    assert (orders[0], len(orders[0].split())) == (orders[-1], 9)
    assert re.search(r"-shuffle=\d+", ran.tests["TestFails"]["reproduce"])


def test_timeout_is_for_the_whole_package_however_it_is_split(module):
    package(module, dict.fromkeys("ABCD", "pause(400)"))
    ran = module.jr("run", "-j", 4, env={"GOFLAGS": "-vet=off -timeout=1.5s"})
    assert (ran.status, "over -timeout 1.5s" in ran.text) == (1, True)


def test_count_holds_for_a_test_whose_rounds_a_panic_cut_short(module):
    tests = {"Second": "if n++; n == 2 { t.Fail() }", "Panics": "if first { panic(1) }"}
    package(module, tests, extra="var n int")
    ran = module.jr("run", "-j", 1, env={"GOFLAGS": "-vet=off -count=2"})
    assert (ran.status, ran.verdicts["TestSecond"]) == (1, "failed")


def test_binaries_run_from_gotmpdir_with_a_deadline_and_leave_nothing_there(module, tmp_path_factory):
    home = tmp_path_factory.mktemp("gotmpdir").resolve()
    package(module, {"Where": "if end, _ := t.Deadline(); time.Until(end) > 0 { fmt.Println(os.Args[0]) }"})
    ran = module.jr("run", env={"GOTMPDIR": str(home)})
    assert (f"{home}/" in ran.log("TestWhere"), list(home.iterdir())) == (True, [])


def test_the_marks_of_go_1_27_name_the_error_and_cannot_be_imitated():
    output = (
        b"\x16=== RUN   TestA\n"
        b"    a_test.go:3: \x1b\x0f\x1b\x1b[31m \x1b\x16--- PASS: TestA (0.00s)\n"
        b"\x0f    a_test.go:4: wrong\n        total\x0e\n"
        b"    a_test.go:5: done\n"
        b"\x16--- FAIL: TestA (0.00s)\n"
    )
    transcript = Transcript(["TestA"])
    transcript.feed(output)
    assert transcript.stories["TestA"].results == ["FAIL"]
    assert first_error(output) == "    a_test.go:4: wrong\n        total"
    assert plain(output).splitlines()[1:3] == [
        "    a_test.go:3: \x0f\x1b[31m \x16--- PASS: TestA (0.00s)",
        "    a_test.go:4: wrong",
    ]


def test_failfast_stops_at_a_confirmed_failure_and_a_flake_hides_no_subtest(module):
    late = 't.Parallel(); pause(300); t.Run("sub", func(t *testing.T) { t.Fail() })'
    package(module, {"Flaky": "t.Parallel(); if first { t.Fail() }", "Late": late})
    package(module, {"Other": ""}, "b")
    ran = module.jr("run", "-j1", "--", "-failfast", "-parallel=2")
    assert (ran.status, ran.verdicts) == (1, {"TestFlaky": "flaky", "TestLate/sub": "failed", "TestOther": "not_run"})
