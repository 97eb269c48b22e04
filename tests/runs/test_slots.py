"""`-j auto` and collisions in real runs. What the controller does when is tested in simulation."""

import json

ONE_DATABASE = """
    import os, time, pytest

    @pytest.mark.parametrize("n", range(24))
    def test_order(n):
        # So that no timing matters, it waits for a second session, and then passes only in the attempts that run alone.
        open(f"session-{os.getpid()}", "w").close()
        deadline = time.monotonic() + 120
        while os.environ["JR_ATTEMPT"] == "1" and os.path.exists("crowded") and len(sessions()) < 2:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        assert not (os.path.exists("crowded") and int(os.environ["JR_ATTEMPT"]) < 3)

    def sessions():
        return [name for name in os.listdir() if name.startswith("session-")]
"""


def test_auto_says_what_it_chose_and_a_plan_carries_that_to_its_shards(project):
    project.write("jr.toml", 'jobs = "Auto"\ncommand = "sh {}"\npaths = ["a.sh", "b.sh"]')
    project.write("a.sh", "true")
    project.write("b.sh", "true")
    ran = project.jr("run")
    assert (ran.status, ran.stdout.count("-j auto chose ")) == (0, 1), ran.text
    project.jr("plan", "--shards", "1")
    assert json.loads((project.path / "plan.json").read_text())["plan"]["slot_choice"] == ran.results["slot_choice"]
    assert project.jr("run", "--plan", "plan.json", "--shard", "1", "-j", "auto", "--out", "shard").status == 0
    merged = project.jr("merge", "--plan", "plan.json", "shard")
    assert merged.results["slot_choice"]["selection"] == ran.results["slot_choice"]["selection"]


def test_collisions_are_named_with_their_remedies_and_auto_then_keeps_to_one_slot(project):
    project.write("test_it.py", ONE_DATABASE)
    crowded = project.write("crowded", "")
    ran = project.jr("run", "-j2")
    assert (ran.status, "so they collide: use one slot (-j1)" in ran.stdout) == (0, True), ran.text
    crowded.unlink()
    ran = project.jr("run", "-j", "auto")
    assert (ran.results["slots"], ran.results["parallel"]) == (1, False)
    assert "-j auto chose 1 slot" in ran.stdout and "holds for 19 more runs" in ran.stdout


def test_any_other_word_for_the_slots_is_refused(project):
    ran = project.jr("run", "-j", "many")
    assert (ran.status, "a number of slots, or auto" in ran.stderr) == (2, True)
