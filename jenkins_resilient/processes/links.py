"""Connections to our own processes, all served by one loop."""

import json
import os
import selectors
import socket
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from jenkins_resilient.errors import InfrastructureError

Message = dict[str, Any]
Listener = Callable[[Message | None], None]
_LONGEST_GREETING = 200
_MOST_STRANGERS = 300


class Link:
    """It can be written to before the other side has connected. The listener hears None once, when it breaks."""

    def __init__(self, board: "Switchboard", listener: Listener) -> None:
        self.listener = listener
        self.name = os.urandom(16).hex()
        self.address = f"{board.port}:{self.name}"
        self.quick_address = f"{board.quick_place}:{self.name}"
        """For our Python workers, which can use Linux's cheaper sockets."""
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
            if isinstance(message, dict) and not self.closed:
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
        self._board.forget(self)
        if broken:
            self.listener(None)
        for dependant in self.dependants:
            if not dependant.socket:
                dependant.close(broken=True)


class Switchboard:
    def __init__(self) -> None:
        self._servers = [_serve_on_loopback()]
        self.quick_place = self.port = str(self._servers[0].getsockname()[1])
        if sys.platform == "linux":
            self.quick_place = f"jr-{os.urandom(8).hex()}"
            self._servers.append(socket.create_server(f"\0{self.quick_place}", family=socket.AF_UNIX, backlog=4096))
        self._selector = selectors.DefaultSelector()
        for server in self._servers:
            server.setblocking(False)
            self._selector.register(server, selectors.EVENT_READ)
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
            if connection in self._servers:
                self._accept(connection)
            elif link is None:
                self._greet(connection)
            elif not link.closed:
                data = _receive(connection)
                if data:
                    link.hear(data)
                elif data is not None:
                    link.close(broken=True)

    def _accept(self, server: socket.socket) -> None:
        with suppress(BlockingIOError, ConnectionError):
            while True:
                connection, _ = server.accept()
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
