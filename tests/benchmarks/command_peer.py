"""The command framework beside GNU parallel --retries. Arguments choose among the benchmarks."""

import sys

from tests.benchmarks.harness import JR, Contender, fresh_folder, race
from tests.benchmarks.waiting_suite import FLAKY, SECONDS, compare


def scripts(name, bodies):
    folder = fresh_folder(name)
    for number, body in enumerate(bodies):
        (folder / f"{number:04}.sh").write_text(body)
    return folder, sorted(path.name for path in folder.iterdir())


def parallel(slots, names):
    return ["parallel", "--will-cite", f"-j{slots}", "--retries", "3", "--joblog", "jobs.log", "sh", ":::", *names]


def waiting(slots=20):
    flake = "[ -e {0}.seen ] || {{ touch {0}.seen; exit 1; }}\n"
    bodies = [f"sleep {wait}\n" + flake.format(number) * (number in FLAKY) for number, wait in enumerate(SECONDS)]
    folder, names = scripts("command-waiting", bodies)
    peer = (f"parallel -j{slots} --retries 3", parallel(slots, names))
    compare("500 waiting scripts, 1% flaky", folder, slots, *peer, ["--command", "sh {}", *names])


def trivial():
    folder, names = scripts("command-trivial", ["true\n"] * 2000)
    ours = Contender("jr run -j2", [*JR, "run", "-j2", "--command", "sh {}", *names], folder)
    race("2,000 trivial scripts", Contender("parallel -j2 --retries 3", parallel(2, names), folder), ours)


def main(names=()):
    for benchmark in (waiting, trivial):
        if not names or benchmark.__name__ in names:
            benchmark()


if __name__ == "__main__":
    main(sys.argv[1:])
