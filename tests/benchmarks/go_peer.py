"""The Go framework beside gotestsum --rerun-fails. Arguments choose among the benchmarks."""

import os
import subprocess
import sys

from tests.benchmarks.harness import JR, WORKSPACE, Contender, fresh_folder, race
from tests.benchmarks.waiting_suite import FLAKY, SECONDS, compare, groups

GOTESTSUM = "gotest.tools/gotestsum@v1.13.0"
HEADER = """package shop

import (
	"os"
	"testing"
	"time"
)

func wait(t *testing.T, milliseconds time.Duration, marker string) {
	time.Sleep(milliseconds * time.Millisecond)
	if _, err := os.Stat(marker); marker != "" && err != nil {
		os.WriteFile(marker, nil, 0o644)
		t.Fatal("a flake")
	}
}
"""


def module(name, packages):
    folder = fresh_folder(name)
    (folder / "go.mod").write_text("module example.test/shop\n\ngo 1.20\n")
    for index, bodies in enumerate(packages):
        (folder / f"p{index}").mkdir()
        tests = "".join(f"\nfunc Test{number}(t *testing.T) {{ {body} }}\n" for number, body in enumerate(bodies))
        (folder / f"p{index}" / "shop_test.go").write_text(HEADER + tests)
    return folder


def gotestsum(*flags):
    program = WORKSPACE / "bin" / "gotestsum"
    if not program.exists():
        subprocess.run(["go", "install", GOTESTSUM], env=os.environ | {"GOBIN": str(program.parent)}, check=True)
    argv = [program, "--rerun-fails=2", "--junitfile=peer.xml", "--packages=./...", "--", "-count=1", *flags]
    return f"gotestsum --rerun-fails {' '.join(flags)}", argv


def waiting_test(number):
    marker = f"{number}.seen" * (number in FLAKY)
    return f'wait(t, {round(1000 * SECONDS[number])}, "{marker}")'


def packages(slots=20):
    """As many packages as slots, so that go test can fill them all."""
    folder = module("go-packages", [map(waiting_test, group) for group in groups(len(SECONDS) // slots)])
    compare(f"500 waiting tests in {slots} packages, 1% flaky", folder, slots, *gotestsum(f"-p={slots}"))


def parallel(slots=20):
    """The peer's best case: one binary to link, whose tests share the slots among themselves."""
    folder = module("go-parallel", [[f"t.Parallel(); {waiting_test(number)}" for number in range(len(SECONDS))]])
    compare("500 waiting t.Parallel tests in 1 package, 1% flaky", folder, slots, *gotestsum(f"-parallel={slots}"))


def trivial():
    folder = module("go-trivial", [[""] * 500] * 4)
    ours = (
        Contender(f"jr run -j2 --isolation {mode}", [*JR, "run", "-j2", "--isolation", mode], folder)
        for mode in ("auto", "test")
    )
    race("2,000 trivial tests in 4 packages", Contender(*gotestsum("-p=2"), folder), *ours)


def main(names=()):
    for benchmark in (packages, parallel, trivial):
        if not names or benchmark.__name__ in names:
            benchmark()


if __name__ == "__main__":
    main(sys.argv[1:])
