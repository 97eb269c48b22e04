"""A job's output goes through a pipe into a file, and none of it is lost on the way."""

import subprocess
import sys

from jenkins_resilient.worker.spool import Spool, drained_size

REOPENS = "echo first; echo second > /dev/stderr; echo third > /dev/stdout; echo fourth | tee /dev/fd/2 > /dev/null"
ALL_OF_IT = "first\nsecond\nthird\nfourth\n"


def test_opening_dev_stderr_erases_nothing_of_pytest_setup_or_teardown(project):
    project.write("jr.toml", f"attempts = 3\nsetup = '{REOPENS}'\nteardown = '{REOPENS}'")
    project.write("test_it.py", f"import os\ndef test_a(): os.system({REOPENS!r}); assert False")
    ran = project.jr("run")
    logs = [log.read_text("utf-8-sig") for log in (ran.out / "logs").iterdir()]
    assert [ALL_OF_IT in log for log in logs] == [True] * 5


def test_opening_dev_stdout_erases_neither_a_listed_test_nor_a_commands_output(project):
    project.write("list.sh", "echo one; echo two > /dev/stdout")
    project.write("test.sh", f"{REOPENS}; exit 1")
    project.write("jr.toml", "framework = 'command'\ncommand = 'sh test.sh {}'\nlist-command = 'sh list.sh'")
    ran = project.jr("run")
    assert ran.verdicts == {"one": "failed", "two": "failed"}, ran.text
    assert ALL_OF_IT in ran.log("one")


def test_a_drain_returns_with_all_that_came_before_it_in_order_whoever_else_drains(tmp_path):
    path = str(tmp_path / "log")
    spool = Spool(path)
    writer = spool.writer()
    script = "import sys; from jenkins_resilient.worker.spool import Spool; s = Spool(sys.argv[1]); print(flush=True)\n"
    with subprocess.Popen([sys.executable, "-c", f"{script}while 1: s.drain()", path], stdout=subprocess.PIPE) as rival:
        try:
            rival.stdout.readline()
            lines, written = [b"%d\n" % number * (number % 500) for number in range(3000)], 0
            for line in lines:
                written += writer.write(line)
                assert spool.drain() == written
        finally:
            rival.kill()
    writer.close()
    spool.close()
    assert (tmp_path / "log").read_bytes() == b"".join(lines)


def test_a_drain_ends_under_an_endless_flood(tmp_path):
    spool = Spool(str(tmp_path / "log"))
    writer = spool.writer()
    with subprocess.Popen(["yes"], stdout=writer) as flood:
        try:
            while not (size := drained_size(tmp_path / "log")):
                continue
        finally:
            flood.kill()
    writer.close()
    spool.close()
    assert size <= 1 << 20
