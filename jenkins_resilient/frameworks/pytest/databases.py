"""Keeps two runs on one machine from sharing pytest-django's test databases."""

import socket
from collections.abc import Mapping

# A port is a lock that every user of the machine sees, and that a killed run cannot leave behind.
_FIRST_PORT = 31870
_MOST_RUNS = 100
_VARIABLE = "TOX_PARALLEL_ENV"


class DatabaseClaim:
    """The first run keeps the usual names, and a run beside it takes the lowest free number, so --reuse-db works."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self.variables: dict[str, str] = {}
        for number in range(1, _MOST_RUNS + 1):
            try:
                self._socket.bind(("127.0.0.1", _FIRST_PORT + number))
            except OSError:
                continue
            if number > 1:
                # pytest-django adds this variable's value to each database's name.
                self.variables[_VARIABLE] = "_".join(filter(None, [environment.get(_VARIABLE), f"run{number}"]))
            return

    def release(self) -> None:
        self._socket.close()
