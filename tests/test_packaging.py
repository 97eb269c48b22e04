"""The built wheel is complete, and works away from the checkout."""

import shutil
import site
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support import REPOSITORY


def test_the_wheel_holds_the_whole_package_and_runs_a_suite(tmp_path, project):
    source, env = tmp_path / "source", tmp_path / "env"
    shutil.copytree(
        REPOSITORY / "jenkins_resilient", source / "jenkins_resilient", ignore=shutil.ignore_patterns("__pycache__")
    )
    files = {path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()}
    for name in ("setup.cfg", "setup.py", "README.md"):
        shutil.copy(REPOSITORY / name, source)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, source], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    assert files <= set(zipfile.ZipFile(wheel).namelist())

    subprocess.run([sys.executable, "-m", "venv", "--without-pip", env], check=True)
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", env / "bin/python", "install", "--no-deps", wheel], check=True
    )
    # Borrows our libraries, but not the .pth files through which the checkout is installed.
    Path(next(env.glob("lib/*/site-packages")), "libraries.pth").write_text(site.getsitepackages()[0])
    project.write(
        "test_it.py", f"import jenkins_resilient as jr\ndef test_a(): assert jr.__file__.startswith({str(env)!r})"
    )
    done = subprocess.run([env / "bin/jr", "run"], cwd=project.path, env=project.env, capture_output=True, text=True)
    assert (done.returncode, "1 passed" in done.stdout) == (0, True), done.stdout + done.stderr
