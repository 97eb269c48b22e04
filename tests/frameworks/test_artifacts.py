"""JR_ARTIFACTS where one process of Jest or Go runs many tests, and for plain commands."""

import json

from tests.frameworks.node_packages import JEST, link_packages
from tests.support import require


def test_a_command_keeps_the_files_of_each_attempt(project):
    project.write("a.sh", 'printf $JR_ATTEMPT >> "$JR_ARTIFACTS/x"; [ $JR_ATTEMPT = 2 ] || kill -KILL $$')
    ran = project.jr("run", "--command", "sh {}", "a.sh")
    assert (ran.files("a.sh", 1), ran.files("a.sh", 2)) == ({"x": "1"}, {"x": "2"})


def test_each_jest_test_keeps_its_own(project):
    link_packages(project.path, JEST)
    project.write("package.json", json.dumps({"jest": {"transform": {}, "watchman": False}}))
    leave = "const leave = text => require('fs').appendFileSync(process.env.JR_ARTIFACTS + '/x', text);"
    project.write("a.test.js", f"{leave} test('a', () => leave('a')); test('quiet', () => {{}});")
    flaky = "test('flaky', () => { leave(process.env.JR_ATTEMPT); expect(process.env.JR_ATTEMPT).toBe('2'); });"
    project.write("b.test.js", f"{leave} {flaky} test('b', () => leave('b'));")
    ran = project.jr("run", "-j1")
    assert [ran.files(name) for name in ("a", "quiet", "flaky", "b")] == [{"x": "a"}, {}, {"x": "1"}, {"x": "b"}]
    assert ran.files("flaky", 2) == {"x": "2"}


def test_a_go_test_keeps_what_has_its_name_and_a_failure_the_rest(project):
    require("go")
    project.write("go.mod", "module example.test/a\n\ngo 1.20\n")
    project.write(
        "a_test.go",
        """
        package a
        import ("os"; "testing")
        func leave(name string) {
            os.WriteFile(os.Getenv("JR_ARTIFACTS")+"/"+name, []byte(os.Getenv("JR_ATTEMPT")), 0o600)
        }
        func TestNamed(t *testing.T) { leave(t.Name() + ".txt") }
        func TestFlaky(t *testing.T) { leave("x"); if os.Getenv("JR_ATTEMPT") == "1" { t.Fail() } }
        func TestQuiet(t *testing.T) {}
        """,
    )
    ran = project.jr("run", "-j1", "--", "-vet=off")
    assert [ran.files(f"Test{name}") for name in ("Named", "Flaky", "Quiet")] == [
        {"TestNamed.txt": "1"},
        {"x": "1"},
        {},
    ]
    assert ran.files("TestFlaky", 2) == {"x": "2"}
