"""A Django project on a real PostgreSQL gives plain pytest's results, with a database for each slot."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from lxml import etree

from tests.support import unavailable


@pytest.fixture
def postgres():
    """The folder of a private server's socket."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))
    programs = Path(programs or unavailable("PostgreSQL is not installed")).parent
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(program, *args):
            subprocess.run([programs / program, "-D", f"{folder}/data", *args], user=user, cwd=folder, check=True)

        call("initdb", "--no-sync", "-A", "trust", "-U", "postgres")
        call("pg_ctl", "start", "-w", "-l", f"{folder}/log", "-o", f"-F -k {folder} -c listen_addresses=''")
        try:
            yield folder
        finally:
            call("pg_ctl", "stop", "-m", "immediate")


def test_each_test_has_plain_pytests_result_and_each_slot_its_database(project, postgres):
    project.copy(Path(__file__).parent / "projects" / "shop")
    project.env["PGHOST"] = postgres
    plain = [sys.executable, "-m", "pytest", "--junitxml=plain.xml"]
    subprocess.run(plain, cwd=project.path, env=project.env, capture_output=True)
    (project.path / "databases").unlink()
    ran = project.jr("run", "-j2")

    def results(tree):
        return {
            (case.get("classname"), case.get("name")): {child.tag for child in case} & {"failure", "error", "skipped"}
            for case in tree.iter("testcase")
        }

    assert results(ran.junit) == results(etree.parse(str(project.path / "plain.xml")))
    assert sorted(ran.verdicts.values()) == ["failed", *["passed"] * 11], ran.text
    used = set((project.path / "databases").read_text().splitlines())
    assert used == {"1 test_shop_gw0", "2 test_shop_gw1"}


def test_two_runs_at_once_have_databases_of_their_own(project, postgres):
    project.copy(Path(__file__).parent / "projects" / "shop")
    project.env["PGHOST"] = postgres
    project.write(
        "test_shop.py",
        """
        import os, pathlib, time
        from django.db import connection

        def test_meets_the_other_run(db):
            pathlib.Path(f"in-{os.getpid()}").write_text(connection.settings_dict["NAME"])
            while len(list(pathlib.Path().glob("in-*"))) < 2:
                time.sleep(0.01)
        """,
    )
    runs = [project.start("run", "-j1", "--timeout", "100", "--out", out) for out in ("one", "two")]
    assert [list(project.finish(run).verdicts.values()) for run in runs] == [["passed"], ["passed"]]
    assert len({file.read_text() for file in project.path.glob("in-*")}) == 2
