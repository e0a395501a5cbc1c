"""nginx, as a web server or as a proxy that adds latency, with a log of what it was asked."""

import os
import shutil
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

from harness.product import Arg
from harness.server import Server


@dataclass(frozen=True)
class Logged:
    connection: int
    method: str
    uri: str
    range: str  # "-" if there was none
    status: int
    bytes: int


class Nginx(Server):
    """`site` is the inside of a server block. `tls` is a certificate and its key."""

    def __init__(self, directory: Path, site: str, *, upstream: int = 0,
                 tls: tuple[Path, Path] | None = None) -> None:
        super().__init__(directory)
        self.scheme = "https" if tls else "http"
        temporary = "".join(f"{kind}_temp_path {directory}/{kind};"
                            for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
        (directory / "nginx.conf").write_text(f"""
            load_module /usr/lib/nginx/modules/ngx_http_echo_module.so;
            {"user root;" if os.geteuid() == 0 else ""}
            daemon off; master_process off; pid {directory}/pid; worker_rlimit_nofile 16384;
            events {{ worker_connections 8192; }}
            http {{
                {temporary}
                log_format plain '$connection $request_method $request_uri $http_range $status '
                                 '$body_bytes_sent';
                access_log {directory}/access.log plain;
                keepalive_requests 1000000; sendfile on; merge_slashes off;
                upstream behind {{
                    server 127.0.0.1:{upstream or 1} max_fails=0;
                    keepalive 1024; keepalive_requests 1000000;
                }}
                server {{
                    listen 127.0.0.1:{self.port} backlog=4096 {"ssl" if tls else ""};
                    {f"ssl_certificate {tls[0]}; ssl_certificate_key {tls[1]};" if tls else ""}
                    {site}
                }}
            }}""")

    @classmethod
    def in_front_of(cls, server: Server, directory: Path, latency_ms: float = 0,
                    tls: tuple[Path, Path] | None = None) -> "Nginx":
        """It keeps the Host header, and with it a request's signature."""
        return cls(directory, f"""
            location = /.delay {{ internal; echo_sleep {latency_ms / 1000:.3f}; echo ""; }}
            location / {{
                {"auth_request /.delay;" if latency_ms else ""}
                proxy_pass http://behind; proxy_http_version 1.1; proxy_buffering off;
                proxy_buffer_size 256k; proxy_buffers 4 256k; proxy_busy_buffers_size 256k;
                proxy_set_header Host $http_host; proxy_set_header Connection "";
            }}""", upstream=server.port, tls=tls)

    def command(self) -> Sequence[Arg]:
        nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin") or "nginx"
        return [nginx, "-e", "stderr", "-p", self.directory, "-c", self.directory / "nginx.conf"]

    def take_log(self) -> list[Logged]:
        """The requests since the last call."""
        # nginx logs a request after its reply, so this waits for another turn of its loop.
        with socket.create_connection(("127.0.0.1", self.port)) as probe:
            probe.shutdown(socket.SHUT_WR)
            probe.recv(1)
        log = self.directory / "access.log"
        rows = [line.split(" ") for line in log.read_text().splitlines()]
        os.truncate(log, 0)
        return [Logged(int(row[0]), row[1], row[2], row[3], int(row[4]), int(row[5]))
                for row in rows]


def delayed(latency_ms: float) -> str:
    """For a server block: delays the requests of every location but its own."""
    return f"""
        auth_request /.delay;
        location = /.delay {{
            internal; auth_request off; echo_sleep {latency_ms / 1000:.3f}; echo "";
        }}""" if latency_ms else ""
