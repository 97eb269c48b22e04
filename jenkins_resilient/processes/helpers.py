"""A process that a framework keeps beside its jobs, and converses with."""

from collections import deque
from typing import TYPE_CHECKING

from jenkins_resilient.errors import InfrastructureError
from jenkins_resilient.model import DEFAULT_TIMEOUT
from jenkins_resilient.processes.commands import Command
from jenkins_resilient.processes.links import Message
from jenkins_resilient.worker.channel import LINK_VARIABLE
from jenkins_resilient.worker.spool import drained_size

if TYPE_CHECKING:
    from jenkins_resilient.processes.host import Host


class HelperProcess:
    def __init__(self, host: "Host", command: Command) -> None:
        from jenkins_resilient.processes.host import Process

        self.output = host.path("output")
        self._host = host
        self._program = command.argv[0]
        self._heard: deque[Message] = deque()
        self._link = host.board.expect(lambda message: None if message is None else self._heard.append(message))
        env = {**command.env, LINK_VARIABLE: self._link.address}
        self._process = Process(host, host.order(command.argv, command.cwd, env, self.output))

    def tell(self, message: Message) -> None:
        self._link.send(message)

    def hear(self) -> Message | None:
        limit = max(self._host.settings.timeout, DEFAULT_TIMEOUT)
        if not self._host.wait_for(lambda: bool(self._heard) or self._process.over, limit):
            raise InfrastructureError(f"{self._program} did not answer in {limit:g} s", "run it by hand to see why")
        if not self._heard:
            self._link.drain()
        drained_size(self.output)
        return self._heard.popleft() if self._heard else None

    def wait(self) -> int:
        return self._host.finish(self._process, self.output, self._program).status
