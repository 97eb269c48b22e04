"""The spools of the job that a keeper runs."""

from __future__ import annotations

import sys

from jenkins_resilient.worker import spool
from jenkins_resilient.worker.spool import Spool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jenkins_resilient.worker.channel import Message


class Outlets:
    def __init__(self) -> None:
        self.spools: dict[str, Spool] = {}
        self._requests: list[Any] = []

    def open(self, command: Message) -> None:
        self.close()
        for path in (command.get("output"), command.get("stdout"), *command.get("spools", ())):
            if path and path not in self.spools:
                self.spools[path] = Spool(path)
        if sys.platform != "win32" and "argv" in command:
            self._requests.append(spool.SizeRequests(command["output"], self.spools[command["output"]]))

    def watched(self) -> list[Any]:
        """What to wait on."""
        return [] if sys.platform == "win32" else [*self.spools.values(), *self._requests]

    def attend(self, ready: list[Any]) -> None:
        for each in ready:
            if each in self._requests:
                each.answer()
            elif isinstance(each, Spool):
                each.drain()

    def drain(self) -> None:
        for each in self.spools.values():
            each.drain()

    def error(self) -> str:
        """Why output was dropped, if any was."""
        return next((each.error for each in self.spools.values() if each.error), "")

    def close(self) -> None:
        for each in (*self.spools.values(), *self._requests):
            each.close()
        self.spools, self._requests = {}, []
