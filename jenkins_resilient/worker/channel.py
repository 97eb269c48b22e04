"""A connection to the controlling process: one JSON object a line, over loopback."""

from __future__ import annotations

import os
from json import JSONDecoder, JSONEncoder
from socket import AF_INET, IPPROTO_TCP, SOCK_STREAM, TCP_NODELAY, socket

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Message = dict[str, Any]

LINK_VARIABLE = "JR_LINK"
KEEPER_VARIABLE = "JR_KEEPER"

# Bound now, before a test can patch the json module.
_encode = JSONEncoder(separators=(",", ":"), check_circular=False, default=str).encode
_decode = JSONDecoder().raw_decode


def take_address() -> str:
    """The address of this process's link, which its own children must not inherit."""
    return os.environ.pop(LINK_VARIABLE)


class Channel:
    def __init__(self, address: str) -> None:
        """`address` is "port:name". The name is a secret, which keeps other local users out."""
        port, _, name = address.partition(":")
        self.socket = socket(AF_INET, SOCK_STREAM)
        self.socket.settimeout(None)
        self.socket.connect(("127.0.0.1", int(port)))
        self.socket.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)
        self.unread = b""
        self.send({"name": name, "pid": os.getpid()})

    def send(self, message: Message) -> None:
        # try/except, as contextlib.suppress would touch more pages in a process that was just forked.
        try:  # noqa: SIM105
            self.socket.sendall(_encode(message).encode() + b"\n")
        except OSError:
            pass  # The controller is gone, which the next `receive` or our keeper acts on.

    def receive(self) -> Message | None:
        """None once the controller is gone."""
        while b"\n" not in self.unread:
            try:
                data = self.socket.recv(65536)
            except OSError:
                return None
            if not data:
                return None
            self.unread += data
        line, _, self.unread = self.unread.partition(b"\n")
        message: Message = _decode(line.decode())[0]
        return message
