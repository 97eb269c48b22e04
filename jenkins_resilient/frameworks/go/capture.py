"""Stands in for each test binary under `go test -exec`, and keeps it, with the way in which go would have run it.

Started by path, once for each package, so it imports nothing of ours.
"""

import os
import sys


def main(store: str, binary: str, *arguments: str) -> None:
    kept = os.path.join(store, f"{os.getpid()}-{os.urandom(4).hex()}")
    os.mkdir(kept)
    os.link(binary, os.path.join(kept, os.path.basename(binary)))
    os.link(os.path.join(os.path.dirname(binary), "_testmain.go"), os.path.join(kept, "main.txt"))
    facts = (os.path.basename(binary), os.environ.get("PWD") or os.getcwd(), os.environ.get("PATH", ""), *arguments)
    with open(os.path.join(kept, "facts"), "wb") as file:
        file.write(b"\0".join(map(os.fsencode, facts)))


if __name__ == "__main__":
    main(*sys.argv[1:])
