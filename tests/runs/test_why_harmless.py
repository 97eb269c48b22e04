"""`jr why` runs only what the user has selected, deletes nothing of theirs, and leaves nothing behind."""

import json
import os
import shutil

import pytest

from jenkins_resilient.store.snapshots import NoCopy, Snapshot, copy_project
from jenkins_resilient.worker.removal import remove_tree
from tests.support import eventually

LOGGED = """
    import os, pytest

    def log(name):
        with open(os.environ["RAN"], "a") as file:
            print(name, file=file)
"""


class Shop:
    def __init__(self, project, log):
        self.project, self._log = project, log
        project.env |= {"RAN": str(log), "PYTHONHASHSEED": "1"}
        project.write("pytest.ini", "[pytest]\nmarkers = destructive\n")
        # It always fails, which makes for the shortest inquiry that tries it after all the others.
        tests = "    def test_search(): assert 0\n    def test_near(): log('near')\n"
        project.write(
            "it/test_a.py", f"{LOGGED}{tests}    @pytest.mark.destructive\n    def test_drop(): log('drop')\n"
        )
        project.write("production/test_b.py", f"{LOGGED}    def test_failover(): log('failover')\n")

    def why(self, *args):
        """The other tests that it ran."""
        self._log.write_text("")
        self.ran = self.project.jr("why", "test_search", *args)
        assert self.ran.status == 0, self.ran.text
        return set(self._log.read_text().split())


@pytest.fixture
def shop(project, tmp_path_factory):
    return Shop(project, tmp_path_factory.mktemp("outside") / "ran")


def test_it_keeps_to_the_selection_of_the_run_and_says_so_first(shop):
    shop.project.jr("run", "--attempts", "1", "it", "--", "-m", "not destructive")
    assert shop.why() == {"near"}
    before_any_trial = shop.ran.stderr.partition("trying it")[0]
    assert "finding the tests of it -- -m 'not destructive'" in before_any_trial
    assert "1 other test that ran in the last run" in before_any_trial


def test_results_without_a_selection_and_wider_paths_add_no_test(shop):
    ran = shop.project.jr("run", "--attempts", "1", "it", "--", "-m", "not destructive")
    (ran.out / "results.json").write_text(json.dumps(ran.results | {"selection": None}))
    assert shop.why(".") == {"near"}


def test_a_merge_records_the_selection_of_its_plan(shop):
    shop.project.jr("plan", "--shards", "1", "--attempts", "1", "it", "--", "-m", "not destructive")
    shop.project.jr("run", "--plan", "plan.json", "--shard", "1", "--out", "shard")
    merged = shop.project.jr("merge", "--plan", "plan.json", "shard")
    assert merged.results["selection"] == {"folder": ".", "paths": ["it"], "args": ["-m", "not destructive"]}


def test_masked_arguments_are_asked_for_and_never_dropped(shop):
    shop.project.env["API_TOKEN"] = "destructive"
    shop.project.jr("run", "--attempts", "1", "it", "--", "-m", "not destructive")
    ran = shop.project.jr("why", "test_search")
    assert (ran.status, "jr why ID -- ARGS" in ran.stderr) == (2, True)


def test_with_no_run_on_record_it_keeps_to_the_folder_and_to_the_rules(shop):
    shop.project.write(
        "jr.toml", '[[rule]]\nmarker = "destructive"\nexamine = false\n[[rule]]\ntests = "*test_search"\nretry = false'
    )
    assert shop.why() == {"near"}


def test_the_paths_of_the_settings_hold_and_a_test_without_retries_stays_out(shop):
    shop.project.write("jr.toml", 'paths = ["it", "production"]\n[[rule]]\ntests = "*test_drop"\nretry = false')
    assert shop.why() == {"near", "failover"}


def test_nothing_is_left_when_it_is_killed(project, tmp_path_factory):
    temporary, began = tmp_path_factory.mktemp("tmp"), tmp_path_factory.mktemp("outside") / "began"
    project.write("test_it.py", f"import time\ndef test_it():\n    open({str(began)!r}, 'w')\n    time.sleep(600)\n")
    with project.start("why", "test_it", env={"TMPDIR": str(temporary)}) as process:
        eventually(began.exists)
        assert os.listdir(temporary)
        process.kill()
    eventually(lambda: not os.listdir(temporary))


def test_a_copy_has_every_file_and_the_same_surroundings(project, tmp_path_factory):
    for name in ("app/.env", "app/node_modules/a/index.js", "app/.git/HEAD", "app/env/pyvenv.cfg", "above.env"):
        project.write(name, name)
    top, scratch = project.path / "app", tmp_path_factory.mktemp("scratch")
    (top / "outwards").symlink_to("../above.env")
    (top / "inwards").symlink_to(top / "node_modules")
    copy = copy_project(top, scratch, scratch / "mirror")
    assert (copy / ".env").read_text() == "app/.env"
    assert (copy / "outwards").read_text() == (copy / "../above.env").read_text() == "above.env"
    assert (copy / "env").resolve() == top / "env"
    for name in ("inwards/a/index.js", ".git/HEAD"):
        (copy / name).unlink()
    remove_tree(scratch)
    assert all((top / name).exists() for name in ("node_modules/a/index.js", ".git/HEAD", "outwards", "env/pyvenv.cfg"))


def test_no_copy_shares_its_repository_with_the_project(project, tmp_path_factory):
    project.write(".git", "gitdir: /elsewhere")
    scratch = tmp_path_factory.mktemp("scratch")
    with pytest.raises(NoCopy, match="worktree"):
        copy_project(project.path, scratch, scratch / "mirror")


def test_nothing_is_deleted_or_restored_through_a_link(project):
    real, copy = project.write("real/kept", "the user's").parent, project.write("copy/data/kept", "ours").parent.parent
    (copy / "linked").symlink_to(real)
    snapshot = Snapshot(copy, project.path / "store")
    (copy / "linked").unlink()
    project.write("copy/linked/kept", "installed anew")
    shutil.rmtree(copy / "data")
    (copy / "data").symlink_to(real)
    snapshot.restore()
    assert (snapshot.changes(), (real / "kept").read_text()) == ([], "the user's")
    shutil.rmtree(copy)
    copy.symlink_to(real)
    with pytest.raises(OSError, match="link"):
        snapshot.restore()
    assert os.listdir(real) == ["kept"]
