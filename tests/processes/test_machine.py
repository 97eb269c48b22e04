"""The limits of a control group, and slot numbers that are unique on a machine."""

import pytest

from jenkins_resilient.processes.machine import Cgroups, IdleCpus, available_cpus, free_memory
from jenkins_resilient.processes.slot_numbers import SlotNumbers
from tests.support import Project, eventually

VERSION_2 = {
    "cgroup": "0::/agents/build\n",
    "agents/cpu.max": "50000 100000\n",
    "agents/cpu.stat": "usage_usec 3000000\n",
    "agents/build/cpu.max": "max 100000\n",
    "agents/memory.max": "max\n",
    "agents/build/memory.max": "1000\n",
    "agents/build/memory.current": "700\n",
    "agents/build/memory.stat": "active_file 50\ninactive_file 100\n",
}
VERSION_1_IN_A_CONTAINER = {
    "cgroup": "4:memory:/docker/1\n2:cpu,cpuacct:/docker/1\n0::/\n",
    "cpu/cpu.cfs_quota_us": "50000\n",
    "cpu/cpu.cfs_period_us": "100000\n",
    "cpuacct/cpuacct.usage": "3000000000\n",
    "memory/memory.limit_in_bytes": "1000\n",
    "memory/memory.usage_in_bytes": "700\n",
    "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 100\n",
}


def cgroups(project, files):
    for name, text in files.items():
        project.write(name, text)
    return Cgroups(project.path, project.path / "cgroup")


@pytest.mark.parametrize("files", [VERSION_2, VERSION_1_IN_A_CONTAINER])
def test_the_limits_of_our_own_group_and_of_those_above_it_count(project, files):
    groups = cgroups(project, files)
    assert (list(groups.cpu_quotas()), available_cpus(groups), free_memory(groups)) == ([(0.5, 3.0)], 1, 400)


def test_no_limit_is_none(project):
    groups = cgroups(project, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"})
    assert [*groups.cpu_quotas(), *groups.free_memory()] == []


def test_no_cpu_is_idle_once_the_quota_is_used(project):
    idle = IdleCpus(cgroups(project, VERSION_2))
    project.write("agents/cpu.stat", "usage_usec 9000000000\n")
    assert idle.since_last_look() == 0


def test_runs_take_the_lowest_free_numbers(tmp_path, monkeypatch):
    monkeypatch.setenv("JR_SLOT_DIR", str(tmp_path))
    first, second = SlotNumbers(pytest.fail), SlotNumbers(pytest.fail)
    assert [first.of(2), second.of(1), first.of(3), first.of(1)] == [2, 3, 4, 1]
    first.close()
    assert [second.of(1), second.of(2)] == [3, 1]
    second.close()


def test_a_run_says_so_if_it_cannot_know_the_other_runs(project, monkeypatch):
    monkeypatch.setenv("JR_SLOT_DIR", str(project.write("file", "")))
    notices = []
    assert (SlotNumbers(notices.append).of(2), "JR_SLOT_DIR" in notices[0]) == (2, True)


def test_a_run_keeps_its_numbers_until_it_is_killed(project):
    test = "import os, time\ndef test_it():\n    open('slot' + os.environ['JR_SLOT'], 'w')\n    time.sleep({})\n"
    project.write("test_it.py", test.format(600))
    other = Project(project.path.with_name("other"))
    other.env["JR_SLOT_DIR"] = project.env["JR_SLOT_DIR"]
    other.write("test_it.py", test.format(0))
    with project.start("run", "-j1") as process:
        eventually((project.path / "slot1").exists)
        other.jr("run", "-j1")
        process.kill()
    assert [file.name for file in other.path.glob("slot*")] == ["slot2"]
    other.jr("run", "-j1")
    assert (other.path / "slot1").exists()
