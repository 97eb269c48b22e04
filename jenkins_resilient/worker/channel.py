"""A connection to the controlling process: one JSON object a line, on this machine."""

from __future__ import annotations

import os
import socket
from _json import encode_basestring_ascii, make_encoder
from json import JSONDecoder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Message = dict[str, Any]

LINK_VARIABLE = "JR_LINK"
KEEPER_VARIABLE = "JR_KEEPER"

# Bound now, before a test can patch them. json's Python wrappers would have each fork copy dozens of pages more.
_encode = make_encoder(None, str, encode_basestring_ascii, None, ":", ",", False, False, True)
_decode = JSONDecoder().scan_once  # type: ignore[attr-defined]
_Socket = socket.socket


def take_address() -> str:
    """The address of this process's link, which its own children must not inherit."""
    return os.environ.pop(LINK_VARIABLE)


class Channel:
    def __init__(self, address: str) -> None:
        """`address` is "place:name": a port on loopback or an abstract socket, and a secret that keeps others out."""
        place, _, name = address.partition(":")
        self.socket = _Socket(socket.AF_INET if place.isdigit() else socket.AF_UNIX)
        self.socket.settimeout(None)
        if place.isdigit():
            self.socket.connect(("127.0.0.1", int(place)))
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        else:
            self.socket.connect(f"\0{place}")
        self.unread = b""
        self.send({"name": name, "pid": os.getpid()})

    def send(self, message: Message) -> None:
        # try/except, as contextlib.suppress would touch more pages in a process that was just forked.
        try:  # noqa: SIM105
            self.socket.sendall("".join(_encode(message, 0)).encode() + b"\n")
        except OSError:
            pass  # The controller is gone, which the next `receive` or our keeper acts on.

    def receive(self) -> Message | None:
        """None once the controller is gone."""
        while b"\n" not in self.unread:
            try:
                data = self.socket.recv(16384)
            except OSError:
                return None
            if not data:
                return None
            self.unread += data
        line, _, self.unread = self.unread.partition(b"\n")
        message: Message = _decode(line.decode(), 0)[0]
        return message
