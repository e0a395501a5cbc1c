"""Lets a server on loopback stand in for AWS: a proxy that leads only there, and a certificate."""

import select
import socket
import threading
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from typing import Any

from harness.product import run


def self_signed(directory: Path, *names: str) -> tuple[Path, Path]:
    """A certificate for 127.0.0.1 and the names, and its key."""
    certificate, key = directory / "certificate.pem", directory / "key.pem"
    subjects = ",".join(["IP:127.0.0.1", *(f"DNS:{name}" for name in names)])
    run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
         "-nodes", "-subj", "/CN=test", "-addext", f"subjectAltName={subjects}",
         "-out", certificate, "-keyout", key])
    return certificate, key


class Tunnel(ThreadingTCPServer):
    """A context manager. It notes the host in each CONNECT, and connects to `port` instead."""

    request_queue_size = 256

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.port = port
        self.hosts: list[str] = []

    def __enter__(self) -> "Tunnel":
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_: Any) -> None:
        self.shutdown()
        self.server_close()


class _Handler(StreamRequestHandler):
    server: Tunnel

    def handle(self) -> None:
        self.server.hosts.append(self.rfile.readline().split()[1].decode())
        while self.rfile.readline().strip():
            pass
        with socket.create_connection(("127.0.0.1", self.server.port)) as behind:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {self.connection: behind, behind: self.connection}
            try:
                while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                    other[ready].sendall(data)
            except ConnectionError:
                pass
