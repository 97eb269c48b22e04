"""Where the console's lines go: a log, or a terminal with a live status below them."""

import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import IO, cast

Line = Sequence[str | tuple[str, str]]
"""Pieces of text, each with or without a rich style. They hold no control characters."""


class _Outlet:
    """Standard output, which a run outlives: the reports on disk and the exit status matter more."""

    def __init__(self) -> None:
        self._stream = sys.stdout
        self.encoding = getattr(self._stream, "encoding", None) or "utf-8"
        # A parent such as Node may leave a shared pipe non-blocking, and a slow reader would then lose the verdict.
        with suppress(AttributeError, OSError, ValueError):
            os.set_blocking(self._stream.fileno(), True)

    def isatty(self) -> bool:
        return bool(self._stream) and not self._stream.closed and self._stream.isatty()

    def write(self, text: str) -> None:
        if not self._stream or self._stream.closed:
            return
        try:
            self._stream.write(text.encode(self.encoding, "backslashreplace").decode(self.encoding))
            self._stream.flush()
        except OSError:
            # The text stays in Python's buffer, and failing to flush that at exit would make the status 120.
            with suppress(OSError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())

    def flush(self) -> None:
        pass


class Screen:
    """Plain lines, as a CI log wants them."""

    live = False

    def __init__(self, outlet: _Outlet, label: str) -> None:
        self._outlet = outlet
        self._label = label

    def print(self, lines: Iterable[Line]) -> None:
        plain = ("".join(piece if isinstance(piece, str) else piece[0] for piece in line) for line in lines)
        if self._label:
            plain = (f"[{self._label}] {line}" for line in plain if line.strip())
        self._outlet.write("".join(f"{line.rstrip()}\n" for line in plain))

    def show(self, status: Iterable[Line]) -> None:
        self.print(status)

    def clear(self) -> None:
        """Take the status away, if that can be done."""


class _Terminal(Screen):
    live = True

    def __init__(self, outlet: _Outlet) -> None:
        from rich.console import Console
        from rich.live import Live

        self._console = Console(file=cast(IO[str], outlet))
        # No refresh thread: jr forks, and its one loop knows best when there is time to draw.
        self._live = Live(
            console=self._console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )

    def print(self, lines: Iterable[Line]) -> None:
        from rich.text import Text

        # The terminal does the wrapping, so that a long command can be copied whole.
        self._console.print(Text("\n").join(Text.assemble(*line) for line in lines), soft_wrap=True)

    def show(self, status: Iterable[Line]) -> None:
        from rich.console import Group
        from rich.text import Text

        self._live.start()
        rows = (Text.assemble(*line, no_wrap=True, overflow="ellipsis") for line in status)
        self._live.update(Group(*rows), refresh=True)

    def clear(self) -> None:
        self._live.stop()


def open_screen(label: str = "") -> Screen:
    """In a log, where the lines of several machines mingle, each starts with the label."""
    outlet = _Outlet()
    # CI servers that lend a terminal still keep every redrawing in their log.
    logged = os.environ.get("TERM") == "dumb" or os.environ.get("CI", "").lower() in ("true", "1")
    return _Terminal(outlet) if outlet.isatty() and not logged else Screen(outlet, label)
