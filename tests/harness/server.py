"""A real server of our own, on loopback."""

import socket
import subprocess
import time
from pathlib import Path
from typing import Any, Mapping, Sequence, TypeVar

from harness.product import Arg, plain_env

PATIENCE_SECONDS = 120

Self = TypeVar("Self", bound="Server")


def free_port() -> int:
    """Below the range that outgoing connections use, so that none takes it meanwhile."""
    for port in range(10000 + time.monotonic_ns() % 20000, 32000):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
                return port
            except OSError:
                continue
    raise OSError("no port is free")


class Server:
    """A context manager. Its files, and the log of its output, are in `directory`."""

    scheme = "http"

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.port = free_port()

    @property
    def url(self) -> str:
        return f"{self.scheme}://127.0.0.1:{self.port}"

    def command(self) -> Sequence[Arg]:
        raise NotImplementedError

    def variables(self) -> Mapping[str, str]:
        return {}

    def is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def __enter__(self: Self) -> Self:
        log = self.directory / "output.log"
        with open(log, "w") as output:
            self.process = subprocess.Popen(self.command(), env={**plain_env(), **self.variables()},
                                            stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.__exit__()
                raise OSError(f"{self.command()[0]!r} did not start: {log.read_text()[-2000:]}")
            time.sleep(0.02)
        return self

    def __exit__(self, *_: Any) -> None:
        self.process.kill()
        self.process.wait()
