"""A connection to the controlling process, on this machine.

After a greeting, each message is its length and a marshalled dict. marshal is one C call, where JSON would have every
forked process copy dozens of pages; it is safe here since only a process that knows the link's secret name is heard.
"""

from __future__ import annotations

import os
import socket
from marshal import dumps, loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Message = dict[str, Any]

LINK_VARIABLE = "JR_LINK"
KEEPER_VARIABLE = "JR_KEEPER"
NAME_LENGTH = 32
_MARSHAL_VERSION = 4
# Bound now, before a conftest can patch the module.
_Socket = socket.socket


def take_address() -> str:
    """The address of this process's link, which its own children must not inherit."""
    return os.environ.pop(LINK_VARIABLE)


def pack(message: Message) -> bytes:
    data = dumps(message, _MARSHAL_VERSION)
    return len(data).to_bytes(4, "big") + data


def unpack(unread: bytearray) -> Message | None:
    """Take the first message off, if all of it is there."""
    end = 4 + int.from_bytes(unread[:4], "big")
    if len(unread) < end:
        return None
    message: Message = loads(unread[4:end])
    del unread[:end]
    return message


class Channel:
    def __init__(self, address: str) -> None:
        """`address` is "place:name", where the place is a port on loopback or one of Linux's abstract sockets."""
        place, _, name = address.partition(":")
        self.socket = _Socket(socket.AF_INET if place.isdigit() else socket.AF_UNIX)
        self.socket.settimeout(None)
        if place.isdigit():
            self.socket.connect(("127.0.0.1", int(place)))
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        else:
            self.socket.connect(f"\0{place}")
        self.socket.sendall(name.encode() + os.getpid().to_bytes(4, "big"))
        self.unread = bytearray()

    def send(self, message: Message) -> None:
        # Not contextlib.suppress, which would touch more pages in a process that was just forked.
        try:  # noqa: SIM105
            self.socket.sendall(pack(message))
        except OSError:
            pass  # The controller is gone, which the next `receive` or our keeper acts on.

    def receive(self) -> Message | None:
        """None once the controller is gone."""
        while (message := unpack(self.unread)) is None:
            try:
                data = self.socket.recv(16384)
            except OSError:
                return None
            if not data:
                return None
            self.unread += data
        return message
