"""`larder serve`, and a pool of nodes that each have a cache and a server."""

import re
import ssl
import urllib.request
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Mapping, Sequence

from harness.origins import Origin
from harness.product import LARDER, Arg, Larder
from harness.server import Server

TOKEN = {"LARDER_TOKEN": "a-token-for-tests"}


class Serve(Server):
    """`tls` is a certificate and its key. `env` adds to the environment."""

    def __init__(self, larder: Larder, directory: Path, env: Mapping[str, str] | None = None,
                 tls: tuple[Path, Path] | None = None, host: str = "127.0.0.1") -> None:
        super().__init__(directory)
        self.larder, self.env, self.tls, self.host = larder, env or {}, tls, host

    @property
    def place(self) -> str:
        return f"{self.host}:{self.port}"

    def address(self, prefix: Path) -> str:
        return f"larder{'s' * bool(self.tls)}://{self.place}{prefix}"

    def command(self) -> Sequence[Arg]:
        secure = [f"--tls-cert={self.tls[0]}", f"--tls-key={self.tls[1]}"] if self.tls else []
        return [LARDER, "serve", f"--listen={self.place}", *secure]

    def variables(self) -> Mapping[str, str]:
        return self.larder.tool_env({**TOKEN, **self.env})

    def is_ready(self) -> bool:
        return "listening on" in (self.directory / "output.log").read_text()

    def metrics(self) -> str:
        anyone = urllib.request.HTTPSHandler(context=ssl._create_unverified_context())
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), anyone)
        opener.addheaders = [("Authorization", f"Bearer {TOKEN['LARDER_TOKEN']}")]
        with opener.open(f"http{'s' * bool(self.tls)}://{self.place}/metrics") as reply:
            return str(reply.read().decode())

    def counts(self) -> dict[str, int]:
        """Files by their result, and requests by their status."""
        return {key: int(count) for key, count in re.findall(
            r'^larder_serve_\w+\{\w+="(\w+)"\} (\d+)$', self.metrics(), re.M)}


class Pool(ExitStack):
    """Nodes that have the origin's dataset at one prefix. They serve while it is entered."""

    def __init__(self, origin: Origin, directory: Path, count: int = 3) -> None:
        super().__init__()
        self.origin, self.prefix = origin, origin.prefix
        # So that a busy machine does not send a miss to the source.
        self.env = {**origin.env, **TOKEN, "LARDER_PEER_TIMEOUT": "60"}
        self.nodes = [Larder(directory / f"node{number}") for number in range(count)]
        self.servers: list[Serve] = []
        for number, node in enumerate(self.nodes):
            self.callback(node.kill_agents)
            self.servers.append(self.enter_context(Serve(node, directory / f"server{number}")))
        self.peers = ",".join(server.place for server in self.servers)

    def fill_one(self, number: int, *flags: Arg, **kwargs: Any) -> dict[str, Any]:
        return self.nodes[number].fill(
            self.origin.address, self.prefix, f"--peers={self.peers}",
            f"--node={self.servers[number].place}", *flags, env=self.env, **kwargs)

    def fill(self, *flags: Arg) -> list[dict[str, Any]]:
        return [self.fill_one(number, *flags) for number in range(len(self.nodes))]
