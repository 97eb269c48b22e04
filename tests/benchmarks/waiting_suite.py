"""What the benchmarks of the command, Go and Jest frameworks share: a suite that waits as integration tests do."""

from tests.benchmarks.harness import JR, Contender, race, waits

COUNT = 500
SECONDS = waits(COUNT, 0.25, 4)
FLAKY = range(50, COUNT, 100)
"""Each of these waits, fails, and leaves a file NUMBER.seen that makes it pass from then on."""


def groups(size):
    return [range(start, min(COUNT, start + size)) for start in range(0, COUNT, size)]


def compare(title, folder, slots, name, argv, arguments=(), env=None):
    """Race the peer's command against `jr run` on as many slots, and check that both met every flake."""

    def reset():
        markers = list(folder.rglob("*.seen"))
        assert len(markers) in (0, len(FLAKY)), markers
        for marker in markers:
            marker.unlink()

    peer = Contender(name, argv, folder, env or {}, reset)
    race(title, peer, Contender(f"jr run -j{slots}", [*JR, "run", f"-j{slots}", *arguments], folder, before=reset))
    print(f"  waiting alone: {sum(SECONDS) / slots:.2f} s a slot")
