"""Connections to our own processes, all served by one loop."""

import itertools
import json
import os
import selectors
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import Any

from jenkins_resilient.errors import InfrastructureError
from jenkins_resilient.store.trace import trace

Message = dict[str, Any]
Listener = Callable[[Any], None]
_LONGEST_GREETING = 200  # Ours have under 100 bytes.
_MOST_STRANGERS = 300  # Connections that have not greeted, each of which holds an open file.


class Link:
    """It can be written to before the other side has connected. The listener hears None once, when it breaks."""

    def __init__(self, board: "Switchboard", who: str, listener: Listener) -> None:
        self.who = who
        self.listener = listener
        self.name = os.urandom(16).hex()
        self.address = f"{board.port}:{self.name}"
        self.socket: socket.socket | None = None
        self.pid = 0
        self.connected_at = 0.0
        self.closed = False
        self.dependants: list[Link] = []
        """Links to processes that this one is to start, and that will never connect if it breaks first."""
        self._board = board
        self._unsent = b""
        self._unread = bytearray()

    def send(self, message: Mapping[str, object]) -> None:
        trace.message(self.who, "is told", message)
        self._unsent += json.dumps(message).encode() + b"\n"
        self.flush()

    def flush(self) -> None:
        if self.socket and not self.closed:
            unsent, self._unsent = self._unsent, b""
            with suppress(OSError):  # Reading will show that it broke.
                self.socket.sendall(unsent)

    def hear(self, data: bytes) -> None:
        self._unread += data
        if b"\n" not in data:
            return
        *lines, self._unread = self._unread.split(b"\n")
        for line in lines:
            try:
                message = json.loads(line)
            except ValueError:
                continue  # Its writer was killed in the middle.
            trace.message(self.who, "says", message)
            if isinstance(message, dict) and "trace" not in message and not self.closed:
                self.listener(message)

    def drain(self) -> None:
        """Hear all that a process said before it ended, and drop a line that it left unfinished."""
        if not self.socket:
            self._board.poll(0)
        while self.socket and not self.closed and (data := _receive(self.socket)):
            self.hear(data)
        self._unread.clear()

    def close(self, *, broken: bool = False) -> None:
        if self.closed:
            return
        self.closed = True
        trace.note(self.who, "has gone" if broken else "is let go")
        self._board.forget(self)
        if broken:
            self.listener(None)
        for dependant in self.dependants:
            if not dependant.socket:
                dependant.close(broken=True)


class Switchboard:
    def __init__(self) -> None:
        self._server = _serve_on_loopback()
        self._server.setblocking(False)
        self.port = self._server.getsockname()[1]
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._server, selectors.EVENT_READ)
        self._numbers = itertools.count(1)
        self._links: dict[str, Link] = {}
        self._strangers: dict[socket.socket, bytes] = {}

    def expect(self, kind: str, listener: Listener, started_by: Link | None = None) -> Link:
        link = Link(self, f"{kind} {next(self._numbers)}", listener)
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
        self._strangers[connection] += data
        greeting, complete, rest = self._strangers[connection].partition(b"\n")
        if data and not complete and len(greeting) < _LONGEST_GREETING:
            return
        try:
            hello = json.loads(greeting[:_LONGEST_GREETING])
            link = self._links[hello["name"]]
        except (ValueError, LookupError, TypeError):
            link = None
        if link is None or link.socket:
            self._hang_up(connection)
            return
        del self._strangers[connection]
        link.socket, link.pid, link.connected_at = connection, hello["pid"], time.monotonic()
        self._selector.modify(connection, selectors.EVENT_READ, link)
        trace.note(link.who, f"has started, with pid {link.pid}")
        link.flush()
        link.hear(rest)

    def close(self) -> None:
        for key in list(self._selector.get_map().values()):
            assert isinstance(key.fileobj, socket.socket)
            key.fileobj.close()
        self._selector.close()


def _serve_on_loopback() -> socket.socket:
    try:
        with ExitStack() as on_failure:
            server = on_failure.enter_context(socket.create_server(("127.0.0.1", 0), backlog=4096))
            # Listening works even where loopback is down, and our processes would then just seem to die.
            with socket.socket() as probe:
                probe.settimeout(10)
                probe.connect(server.getsockname())
            on_failure.pop_all()
    except OSError as error:
        raise InfrastructureError(
            f"jr cannot reach its own processes over loopback (127.0.0.1): {error.strerror or error}",
            "bring the interface up, as with 'ip link set lo up', or allow such connections in the firewall",
        ) from error
    return server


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
