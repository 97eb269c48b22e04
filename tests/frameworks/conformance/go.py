from tests.frameworks.conformance.tool import Tool
from tests.support import require

_HEADER = """package a

import ("fmt"; "os"; "syscall"; "testing"; "time")

var memory, _, _ = false, syscall.Kill, time.Sleep

func note(name string) {
	file, _ := os.OpenFile(os.Getenv("RUNS"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	fmt.Fprintln(file, name)
	file.Close()
}
"""


class Go(Tool):
    name = "go"
    fail = 't.Fatal("out of stock")'
    skip = "t.Skip()"
    crash = "syscall.Kill(os.Getpid(), 9); time.Sleep(time.Hour)"
    hang = "time.Sleep(time.Hour)"
    leave_file = 'os.WriteFile(os.Getenv("JR_ARTIFACTS")+"/flaky.txt", []byte(os.Getenv("JR_ATTEMPT")), 0o600)'
    remember = "memory = true"
    recall = 'if !memory { t.Fatal("no memory") }'
    nothing = ("--", "-run", "Nothing")

    def prepare(self, project):
        require("go")
        project.env["GOFLAGS"] = "-vet=off"
        project.write("go.mod", "module example.test/m\n\ngo 1.20\n")

    def note(self, name):
        return f'note("{name}")'

    def at_first(self, statement):
        return f'if os.Getenv("JR_ATTEMPT") == "1" {{ {statement} }}'

    def write(self, project, unit, tests, after=""):
        functions = [f"func Test_{name}(t *testing.T) {{\n" + "\n".join(body) + "\n}\n" for name, body in tests.items()]
        # As goleak does, it checks nothing once a test has failed.
        main = 'func TestMain(m *testing.M) { if m.Run() == 0 { fmt.Println("out of stock"); os.Exit(1) } }\n'
        project.write(f"{unit}/a_test.go", _HEADER + "".join(functions) + (main if after else ""))
        return unit

    def write_rows(self, project, unit, statement):
        row = f't.Run(row, func(t *testing.T) {{ note(row); if row == "two" {{ {statement} }} }})'
        self.write(project, unit, {"row": [f'for _, row := range []string{{"one", "two"}} {{ {row} }}']})

    def write_unloadable(self, project, unit):
        project.write(f"{unit}/a_test.go", "package a\nfunc broken( {")
