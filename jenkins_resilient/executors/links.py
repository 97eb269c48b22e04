"""Connections to our own processes, all served by one loop."""

import os
import selectors
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from jenkins_resilient.worker.channel import NAME_LENGTH, pack, unpack

Message = dict[str, Any]
Listener = Callable[[Message | None], None]
_GREETING_LENGTH = NAME_LENGTH + 4
_MOST_STRANGERS = 300


class Link:
    """It can be written to before the other side has connected. The listener hears None once, when it breaks."""

    def __init__(self, board: "Switchboard", listener: Listener) -> None:
        self.listener = listener
        self.name = os.urandom(NAME_LENGTH // 2).hex()
        self.address = f"{board.place}:{self.name}"
        self.socket: socket.socket | None = None
        self.pid = 0
        self.connected_at = 0.0
        self.closed = False
        self.dependants: list[Link] = []
        """Links to processes that this one is to start, and that will never connect if it breaks first."""
        self._board = board
        self._unsent = b""
        self._unread = bytearray()

    def send(self, message: Message) -> None:
        self._unsent += pack(message)
        self.flush()

    def flush(self) -> None:
        if self.socket and not self.closed:
            unsent, self._unsent = self._unsent, b""
            with suppress(OSError):  # Reading will show that it broke.
                self.socket.sendall(unsent)

    def hear(self, data: bytes) -> None:
        self._unread += data
        while not self.closed:
            try:
                message = unpack(self._unread)
            except (ValueError, EOFError, TypeError):
                self.close(broken=True)  # A test has written to a descriptor that is not its own.
                return
            if message is None:
                return
            self.listener(message)

    def drain(self) -> None:
        """Hear all that a process said before it ended, and drop a message that it left unfinished."""
        if not self.socket:
            self._board.poll(0)
        while self.socket and not self.closed and (data := _receive(self.socket)):
            self.hear(data)
        self._unread.clear()

    def close(self, *, broken: bool = False) -> None:
        if self.closed:
            return
        self.closed = True
        self._board.forget(self)
        if broken:
            self.listener(None)
        for dependant in self.dependants:
            if not dependant.socket:
                dependant.close(broken=True)


class Switchboard:
    def __init__(self) -> None:
        if sys.platform == "linux":
            self.place = f"jr-{os.urandom(8).hex()}"
            self._server = socket.create_server(f"\0{self.place}", family=socket.AF_UNIX, backlog=4096)
        else:
            self._server = socket.create_server(("127.0.0.1", 0), backlog=4096)
            self.place = str(self._server.getsockname()[1])
        self._server.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._server, selectors.EVENT_READ)
        self._links: dict[str, Link] = {}
        self._strangers: dict[socket.socket, bytes] = {}

    def expect(self, listener: Listener, started_by: Link | None = None) -> Link:
        link = Link(self, listener)
        self._links[link.name] = link
        if started_by:
            started_by.dependants = [other for other in started_by.dependants if not other.socket] + [link]
        return link

    def forget(self, link: Link) -> None:
        del self._links[link.name]
        if link.socket:
            self._hang_up(link.socket)

    def _hang_up(self, connection: socket.socket) -> None:
        self._strangers.pop(connection, None)
        self._selector.unregister(connection)
        connection.close()

    def poll(self, seconds: float) -> None:
        """Deliver what has arrived, waiting at most this long for the first of it."""
        for key, _ in self._selector.select(seconds):
            connection, link = key.fileobj, key.data
            assert isinstance(connection, socket.socket)
            if connection is self._server:
                self._accept()
            elif link is None:
                self._greet(connection)
            elif not link.closed:
                data = _receive(connection)
                if data:
                    link.hear(data)
                elif data is not None:
                    link.close(broken=True)

    def _accept(self) -> None:
        with suppress(BlockingIOError, ConnectionError):
            while True:
                connection, _ = self._server.accept()
                connection.setblocking(True)
                if connection.family == socket.AF_INET:
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if len(self._strangers) >= _MOST_STRANGERS:
                    self._hang_up(next(iter(self._strangers)))
                self._strangers[connection] = b""
                self._selector.register(connection, selectors.EVENT_READ)
                self._greet(connection)

    def _greet(self, connection: socket.socket) -> None:
        """Anything on this machine can connect; only a process that knows a link's name is heard."""
        data = _receive(connection) if connection in self._strangers else None
        if data is None:
            return
        heard = self._strangers[connection] = self._strangers[connection] + data
        if data and len(heard) < _GREETING_LENGTH:
            return
        link = self._links.get(heard[:NAME_LENGTH].decode("latin-1"))
        if link is None or link.socket or not data:
            self._hang_up(connection)
            return
        del self._strangers[connection]
        link.socket, link.connected_at = connection, time.monotonic()
        link.pid = int.from_bytes(heard[NAME_LENGTH:_GREETING_LENGTH], "big")
        self._selector.modify(connection, selectors.EVENT_READ, link)
        link.flush()
        link.hear(heard[_GREETING_LENGTH:])

    def close(self) -> None:
        for key in list(self._selector.get_map().values()):
            assert isinstance(key.fileobj, socket.socket)
            key.fileobj.close()
        self._selector.close()


def _receive(connection: socket.socket) -> bytes | None:
    """None if nothing is there (a listener may have drained it since it was found ready); empty if it is broken."""
    try:
        if flag := getattr(socket, "MSG_DONTWAIT", 0):
            return connection.recv(1 << 16, flag)
        import select

        return connection.recv(1 << 16) if select.select([connection], [], [], 0)[0] else None
    except BlockingIOError:
        return None
    except OSError:
        return b""
