"""jr beside pytest-xdist, pytest-forked and pytest-rerunfailures, on generated suites. Arguments choose among them."""

import sys

from tests.benchmarks.harness import JR, Contender, environment, fresh_folder, race, waits

# pytest-forked needs a pytest below 9.2. Everyone gets the same one, and only the plugins that they use.
PYTEST = "pytest==9.1.1"


def suite(name, bodies, conftest="", per_file=50):
    folder = fresh_folder(name)
    (folder / "pytest.ini").write_text("[pytest]\n")
    (folder / "conftest.py").write_text(conftest)
    for start in range(0, len(bodies), per_file):
        tests = (f"def test_{start + index}{body}\n" for index, body in enumerate(bodies[start : start + per_file]))
        (folder / f"test_{start:05}.py").write_text("import os, time\n\n" + "\n".join(tests))
    return folder


def trivial(count=2000):
    return suite(f"trivial-{count}", [f"():\n    assert {number} + 1 > {number}" for number in range(count)])


def peer(folder, plugins, *args, before=None):
    argv = [environment(PYTEST, "pytest-xdist", *plugins), "-m", "pytest", "-q", "--junitxml=peer.xml", *args]
    return Contender(f"pytest {' '.join(args)}", argv, folder, before=before)


def ours(folder, *args, before=None):
    return Contender(
        f"jr run {' '.join(args)}", [*JR, "run", "--python", environment(PYTEST), *args], folder, before=before
    )


def forked():
    folder = trivial()
    theirs = peer(folder, ["pytest-forked"], "-n2", "--forked")
    race("2,000 trivial tests, a process each", theirs, ours(folder, "--isolation", "test", "-j2"))


def default():
    folder = trivial()
    race("2,000 trivial tests", peer(folder, [], "-n2"), ours(folder, "-j2"))


def sleeping(name, seconds, flaky):
    """A suite in which the flaky tests fail once, and what makes them do so again."""
    flake = "\n    if not os.path.exists('{0}.seen'):\n        open('{0}.seen', 'w').close()\n        assert False"
    bodies = [
        f"():\n    time.sleep({wait})" + flake.format(number) * (number in flaky) for number, wait in enumerate(seconds)
    ]
    folder = suite(name, bodies)

    def reset():
        for marker in folder.glob("*.seen"):
            marker.unlink()

    return folder, reset


def flakes():
    """jr against itself. The flakes may make a run 1.4 times as long."""
    steady, _ = sleeping("steady", [0.5] * 500, ())
    folder, reset = sleeping("flakes", [0.5] * 500, range(5, 500, 10))
    flaky = ours(folder, "-j25", before=reset)
    flaky.name += ", 10% flaky"
    without, with_flakes = race("500 tests of 0.5 s", ours(steady, "-j25"), flaky)
    print(f"  the flakes make it take {with_flakes / without:.2f} times as long")


def waiting():
    seconds = waits(500, 0.5, 8)
    folder, reset = sleeping("waiting", seconds, range(50, 500, 100))
    theirs = peer(folder, ["pytest-rerunfailures"], "-n40", "--reruns", "2", before=reset)
    race("500 waiting tests, 1% flaky", theirs, ours(folder, "-j40", before=reset))
    print(f"  floor: {max(sum(seconds) / 40, max(seconds)):.2f} s")


def fixture():
    conftest = "import time, pytest\n\n@pytest.fixture(scope='session')\ndef service():\n    time.sleep(2)\n"
    folder = suite("fixture", ["(service):\n    time.sleep(0.005)"] * 300, conftest)
    race("300 tests of 5 ms on a 2 s session fixture", peer(folder, [], "-n2"), ours(folder, "-j2"))


def main(names=()):
    for benchmark in (forked, default, waiting, flakes, fixture):
        if not names or benchmark.__name__ in names:
            benchmark()


if __name__ == "__main__":
    main(sys.argv[1:])
