"""A forward proxy that leads to one port on loopback, whatever host it is asked for."""

import select
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import Any, TypeVar

Self = TypeVar("Self", bound="Relay")


class Relay(ThreadingTCPServer):
    """A context manager, which serves on a free port of loopback."""

    request_queue_size = 128

    def __init__(self, target_port: int, handler: type[BaseRequestHandler]) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        self.port, self.target_port = self.server_address[1], target_port

    def __enter__(self: Self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_: Any) -> None:
        self.shutdown()
        self.server_close()


class Proxy(Relay):
    """With a `refusal`, it answers everything with that status."""

    def __init__(self, target_port: int, refusal: int = 0) -> None:
        super().__init__(target_port, _Handler)
        self.url = f"http://127.0.0.1:{self.port}"
        self.refusal = refusal
        self.heads: list[str] = []  # of each connection's first request

    @property
    def hosts(self) -> list[str]:
        """What each connection asked for: in a CONNECT, a host and port."""
        return [head.split()[1] for head in self.heads]


class _Handler(BaseRequestHandler):
    server: Proxy

    def handle(self) -> None:
        head = b""
        with suppress(ConnectionError):
            while not head.endswith(b"\r\n\r\n") and (more := self.request.recv(65536)):
                head += more
            self.server.heads.append(head.decode())
            if self.server.refusal:
                self.request.sendall(b"HTTP/1.1 %d No\r\nConnection: close\r\n\r\n"
                                     % self.server.refusal)
            else:
                self._relay(head)

    def _relay(self, head: bytes) -> None:
        with socket.create_connection(("127.0.0.1", self.server.target_port)) as target:
            if head.startswith(b"CONNECT "):
                self.request.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
            else:
                target.sendall(head)
            other = {target: self.request, self.request: target}
            while data := (end := select.select(list(other), [], [])[0][0]).recv(65536):
                other[end].sendall(data)
