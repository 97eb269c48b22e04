"""The log of `jr --debug`. Only jr writes to it, so that every line is masked; other processes tell jr."""

import json
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from jenkins_resilient.store.files import writing
from jenkins_resilient.store.masking import Masker

_LONGEST_ENTRY = 4000  # Room for a stack.
_MOST_ITEMS = 20  # A list of tests may have thousands.


class Trace:
    on = False

    def start(self, folder: Path) -> str:
        """Return the name of a new file, which only this user can read."""
        with writing(folder):
            self._file, name = tempfile.mkstemp(".log", "jr-debug-", folder)
        self.masker, self._began, self.on = Masker(os.environ), time.monotonic(), True
        return name

    def note(self, who: str, text: str) -> None:
        if self.on:
            # Masked before it is cut, or the start of a secret could stay.
            entry = f"{time.monotonic() - self._began:8.3f} {who}: {self.masker.text(text)[:_LONGEST_ENTRY]}\n"
            with suppress(OSError):  # A full disk must not change how the run ends.
                os.write(self._file, entry.encode())

    def message(self, who: str, verb: str, message: object) -> None:
        if self.on:
            self.note(who, f"{verb} {json.dumps(self._shown(message), ensure_ascii=False)}")

    def _shown(self, value: object) -> object:
        """Masked before JSON escapes it. An environment is left out, since not every secret's name gives it away."""
        if isinstance(value, dict):
            return {key: "..." if key == "env" else self._shown(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self._shown(each) for each in value[:_MOST_ITEMS]]
        return self.masker.text(value) if isinstance(value, str) else value


trace = Trace()
