"""A connection to jr: one JSON object a line, on this machine."""

from __future__ import annotations

import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from json import JSONDecoder, JSONEncoder
from select import select

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

Message = dict[str, "Any"]
LINK_VARIABLE = "JR_LINK"
KEEPER_VARIABLE = "JR_KEEPER"

# Bound now, before a test can patch them.
_encode, _decode = JSONEncoder(default=str).encode, JSONDecoder().decode
_Socket = socket.socket


def take_address() -> str:
    """The address of this process's link, which its own children must not inherit."""
    return os.environ.pop(LINK_VARIABLE)


class Channel:
    def __init__(self, address: str) -> None:
        """`address` is "port:name": a port on loopback, and a secret that keeps others out."""
        port, _, name = address.partition(":")
        self.socket = _Socket(socket.AF_INET)
        self.socket.settimeout(None)
        self.socket.connect(("127.0.0.1", int(port)))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.unread = b""
        self.send({"name": name, "pid": os.getpid()})

    def send(self, message: Mapping[str, object]) -> None:
        with suppress(OSError):  # jr is gone, which the next `receive` or our keeper acts on.
            self.socket.sendall(_encode(message).encode() + b"\n")

    def is_closed(self) -> bool:
        """Whether jr has hung up."""
        try:
            return bool(select([self.socket], (), (), 0)[0]) and not self.socket.recv(1, socket.MSG_PEEK)
        except OSError:
            return True

    def receive(self) -> Message | None:
        """None once jr is gone."""
        while b"\n" not in self.unread:
            try:
                data = self.socket.recv(16384)
            except OSError:
                return None
            if not data:
                return None
            self.unread += data
        line, _, self.unread = self.unread.partition(b"\n")
        message: Message = _decode(line.decode())
        return message
