"""A relay to a port on loopback, which spoils what comes back as a bad network might."""

import select
import socket
import time
from contextlib import suppress
from socketserver import BaseRequestHandler
from typing import Literal

from harness.proxy import Relay

Harm = Literal["flip", "cut", "trickle"]


class Tamper(Relay):
    """It strikes `times` connections that start with `method`, at one byte."""

    daemon_threads = True

    def __init__(self, target_port: int, method: str, harm: Harm, at: int, times: int) -> None:
        super().__init__(target_port, _Handler)
        self.method, self.harm, self.at, self.left = method.encode(), harm, at, times


class _Handler(BaseRequestHandler):
    server: Tamper

    def handle(self) -> None:
        with (suppress(ConnectionError),
              socket.create_connection(("127.0.0.1", self.server.target_port)) as target):
            chosen = self.request.recv(4, socket.MSG_PEEK).startswith(self.server.method)
            before = self.server.at if chosen else -1
            while data := (end := select.select([target, self.request], [], [])[0][0]).recv(65536):
                if end is self.request:
                    target.sendall(data)
                elif 0 <= before < len(data) and self.server.left > 0:
                    self.server.left -= 1
                    if not self._strike(data, before):
                        return
                else:
                    self.request.sendall(data)
                before -= len(data) * (end is target)

    def _strike(self, data: bytes, at: int) -> bool:
        """Returns whether the connection goes on."""
        self.request.sendall(data[:at])
        if self.server.harm == "flip":
            self.request.sendall(bytes([data[at] ^ 1]) + data[at + 1:])
        for byte in data[at:] if self.server.harm == "trickle" else b"":
            self.request.sendall(bytes([byte]))
            time.sleep(0.1)
        return self.server.harm != "cut"
