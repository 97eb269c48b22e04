import sys

from tests.frameworks.conformance.tool import Tool

_HEADER = "import os, pathlib, time, pytest\nmemory = []\n"


class Pytest(Tool):
    name = "pytest"
    fail = "pytest.fail('out of stock')"
    skip = "pytest.skip()"
    crash = "os.kill(os.getpid(), 9)"
    hang = "time.sleep(999)"
    leave_file = "pathlib.Path(os.environ['JR_ARTIFACTS'], 'flaky.txt').write_text(os.environ['JR_ATTEMPT'])"
    remember = "memory.append(1)"
    recall = "memory[0]"
    nothing = ("--", "-k", "nothing")

    def prepare(self, project):
        project.write("pytest.ini", "[pytest]\naddopts = -p rerunfailures --reruns 2")

    def note(self, name):
        return self._note(repr(name))

    def _note(self, value):
        return f"with open(os.environ['RUNS'], 'a') as runs: print({value}, file=runs)"

    def at_first(self, statement):
        return f"if os.environ['JR_ATTEMPT'] == '1': {statement}"

    def write(self, project, unit, tests, after=""):
        functions = [
            f"def test_{name}():\n" + "".join(f"    {each}\n" for each in body) for name, body in tests.items()
        ]
        ending = f"def teardown_module():\n    {after}\n" if after else ""
        return project.write(f"test_{unit}.py", _HEADER + "".join(functions) + ending).name

    def write_rows(self, project, unit, statement):
        test = f"def test_row(row):\n    {self._note('row')}\n    if row == 'two':\n        {statement}\n"
        project.write(f"test_{unit}.py", f"{_HEADER}@pytest.mark.parametrize('row', ['one', 'two'])\n{test}")

    def write_unloadable(self, project, unit):
        project.write(f"test_{unit}.py", "import nowhere")


class Command(Pytest):
    """Plain pytest, as any tool that writes JUnit XML."""

    name = "command"
    retries_single_tests = False

    def prepare(self, project):
        command = f"'{sys.executable}' -m pytest -p no:cacheprovider --junitxml {{junit}} {{}}"
        project.write("jr.toml", f'command = "{command}"\npaths = ["test_*.py"]\n')
