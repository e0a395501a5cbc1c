"""What `larder serve` answers, and what it refuses. This speaks the protocol as its manual does."""

import http.client
import re
import signal
import socket
import struct
from pathlib import Path

import pytest

from cases.waiting import wait_until
from harness import metrics
from harness.product import SANITIZER_RUNTIME
from harness.serve import TOKEN, Serve
from harness.website import certificate

MIB = 1 << 20
HEAD = b"LRDRwire" + struct.pack("<II", 1, 0)
RELAYING = b"LRDRwire" + struct.pack("<II", 1, 1)
BEARER = {"Authorization": f"Bearer {TOKEN['LARDER_TOKEN']}"}
SENT, CHANGED, UNCACHED = range(3)


@pytest.fixture
def server(origin, larder, tmp_path):
    origin.put({"dir/file": b"0123456789", "left.out": b"secret"})
    (tmp_path / "outside").write_bytes(b"secret")
    (origin.root / "link").symlink_to(tmp_path / "outside")
    origin.fill("--exclude=*.out")
    with Serve(larder, tmp_path / "server") as server:
        server.prefix = origin.prefix
        yield server
        assert ask(server, "GET", "/healthz", headers={}) == (200, b"ok\n")


def ask(server, method, path, body=None, headers=BEARER):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    try:
        connection.request(method, path, body, headers)
        reply = connection.getresponse()
        return reply.status, reply.read()
    finally:
        connection.close()


def versions(server):
    status, body = ask(server, "GET", f"/v1/entries{server.prefix}")
    assert status == 200 and body.startswith(HEAD)
    found, at = {}, len(HEAD)
    while True:
        _, version, _, _, mode, _, path, target = struct.unpack_from("<QQqIHHII", body, at)
        if mode == 0:
            assert at + 40 == len(body)
            return found
        found[body[at + 40:at + 40 + path].decode()] = version
        at += 40 + path + target


def want(path, version=0, offset=0, length=1):
    return struct.pack("<QQII", version, offset, length, len(path)) + path.encode() + b"\0"


def piece(server, wanted, head=HEAD):
    status, body = ask(server, "POST", f"/v1/files{server.prefix}", head + wanted)
    assert status == 200
    return struct.unpack_from("<I", body, 24)[0], body[32:]


def test_it_lists_the_names_and_sends_a_range_of_the_version_that_is_asked_for(server):
    listed = versions(server)
    assert set(listed) == {"", "dir", "dir/file", "link"}
    assert piece(server, want("dir/file", listed["dir/file"], 2, 3)) == (SENT, b"234")
    assert piece(server, want("dir/file", listed["dir/file"] + 1)) == (CHANGED, b"")


def test_it_goes_to_the_source_only_when_it_is_asked_to(server, larder):
    larder.command("evict", server.prefix)
    wanted = want("dir/file", versions(server)["dir/file"])
    assert piece(server, wanted) == (UNCACHED, b"")
    assert piece(server, wanted, RELAYING) == (SENT, b"0")


def test_no_path_or_range_reaches_past_the_datasets_files(server, tmp_path):
    listed = versions(server)
    paths = ["link", "dir", "", "left.out", "../../outside", "dir/../dir/file", "x" * 300,
             str(tmp_path / "outside"), "/dir/file"]
    wants = [want(path, listed.get(path, listed["dir/file"])) for path in paths]
    wants += [want("dir/file", listed["dir/file"], offset, 2) for offset in (9, 11, 2**64 - 1)]
    assert {piece(server, wanted, RELAYING) for wanted in wants} == {(CHANGED, b"")}


def test_no_url_reaches_the_caches_own_files(server, larder):
    name = larder.dataset_dir().name
    for path in [f"/datasets/{name}/index", f"/v1/entries{larder.cache}", "/v1/entries/..",
                 f"/v1/entries{server.prefix}/../served", f"/v1/entries/{name}", "/v1/entries",
                 f"/v2/entries{server.prefix}", f"/v1/entries/{'x' * 5000}", "/",
                 f"/v1/entries{server.prefix}%00x"]:
        assert ask(server, "GET", path)[0] == 404, path


@pytest.mark.parametrize("given", [
    None, "", "Bearer ", "Bearer wrong", BEARER["Authorization"][:-1],
    BEARER["Authorization"] + "x", TOKEN["LARDER_TOKEN"]])
def test_without_the_token_only_health_is_told(server, given):
    headers = {} if given is None else {"Authorization": given}
    for method, path in [("GET", f"/v1/entries{server.prefix}"), ("GET", "/metrics"),
                         ("POST", f"/v1/files{server.prefix}"), ("GET", "/v1/entries/none")]:
        assert ask(server, method, path, headers=headers)[0] == 401


@pytest.mark.parametrize("body, status", [
    (b"", 400), (HEAD[:-1], 400), (b"LRDRwire" + struct.pack("<II", 2, 0), 400),
    (HEAD + want("file")[:10], 400), (HEAD + want("file")[:-1], 400),
    (HEAD + want("file")[:-1] + b"x", 400), (HEAD + want("a\0b"), 400),
    (HEAD + want("file", length=0), 400), (HEAD + want("file", length=4 * MIB + 1), 413),
    (HEAD + want("file", length=4 * MIB) * 2 + want("file"), 413), (HEAD + want("x" * 4096), 413),
    (HEAD + want("file") * 1025, 413), (HEAD + want("file") * 1024, 200), (HEAD, 200)],
    ids=lambda value: value if isinstance(value, int) else len(value))
def test_a_body_that_is_malformed_or_past_a_limit_is_refused(server, body, status):
    assert ask(server, "POST", f"/v1/files{server.prefix}", body)[0] == status


@pytest.mark.parametrize("method, headers, status", [
    ("POST", {"Content-Length": str(MIB + 1), **BEARER}, 413),
    ("POST", {"Content-Length": "1000"}, 401),
    ("POST", {"Transfer-Encoding": "chunked", **BEARER}, 411),
    ("PUT", {"Content-Length": "1000", **BEARER}, 405), ("DELETE", BEARER, 405)])
def test_a_refusal_does_not_wait_for_the_body(server, method, headers, status):
    assert ask(server, method, f"/v1/files{server.prefix}", headers=headers)[0] == status


def test_what_is_not_http_and_idle_connections_harm_no_other_client(server):
    idle = [socket.create_connection(("127.0.0.1", server.port), timeout=60) for _ in range(100)]
    idle[0].sendall(b"GET /healthz HTTP/1.1\r\nX: " + b"x" * 70000)
    idle[1].sendall(bytes(range(256)) + b"\r\n\r\n")
    assert "dir/file" in versions(server)
    for connection in idle:
        connection.close()


def test_the_metrics_pass_promtool_and_count_what_was_done(server):
    piece(server, want("dir/file", versions(server)["dir/file"], length=4) + want("none"))
    ask(server, "GET", "/metrics", headers={})
    found = metrics.checked(server.metrics())

    assert server.counts() == {"200": 3, "401": 1, "cached": 1, "changed": 1, "uncached": 0,
                               "failed": 0, "relayed": 0}
    assert found["larder_serve_sent_bytes_total"] == 4
    assert [value for name, value in found.items() if "dataset_files" in name] == [2]


def test_health_fails_when_the_cache_has_vanished(server, larder, tmp_path):
    assert ask(server, "HEAD", "/healthz") == (200, b"")
    larder.cache.rename(tmp_path / "away")
    assert ask(server, "GET", "/healthz")[0] == 503
    (tmp_path / "away").rename(larder.cache)


def test_the_memory_of_a_burst_is_returned(server, origin):
    def resident():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s+(\d+)", status)[1]) << 10

    origin.put({"large": bytes(4 * MIB)})
    origin.fill()
    body = HEAD + want("large", versions(server)["large"], 0, 4 * MIB) * 2
    clients = [http.client.HTTPConnection("127.0.0.1", server.port) for _ in range(30)]
    for client in clients:
        client.request("POST", f"/v1/files{server.prefix}", body, BEARER)
    wait_until(lambda: server.counts()["cached"] == 60)
    for client in clients:
        client.close()
    # A sanitizer's allocator holds on to what is freed.
    wait_until(lambda: SANITIZER_RUNTIME or resident() < 30 * MIB)


@pytest.mark.parametrize("listen", [":0", "0"])
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT])
def test_it_listens_on_loopback_unless_told_otherwise_and_ends_well(larder, listen, ending):
    with larder.started("serve", f"--listen={listen}", env=TOKEN) as process:
        assert re.fullmatch(r"listening on larder://127\.0\.0\.1:[1-9]\d+\n",
                            process.stdout.readline())
        process.send_signal(ending)
        assert process.wait() == 0 and "no cache at" in process.stderr.read()


def test_what_keeps_it_from_starting_is_explained(server, larder, tmp_path):
    first, second = (certificate(tmp_path / name, "IP:127.0.0.1") for name in "ab")
    for flags, env, status, words in [
            ([], {}, 2, "LARDER_TOKEN is not set"),
            (["--listen=host:port"], TOKEN, 2, "bad value 'host:port' for --listen"),
            (["--tls-key=key"], TOKEN, 2, "needs --tls-cert"),
            ([f"--listen={server.place}"], TOKEN, 1, "Address already in use"),
            (["--tls-cert=none"], TOKEN, 1, "cannot read 'none'"),
            ([f"--tls-cert={first[0]}", f"--tls-key={second[1]}"], TOKEN, 1, "belong together")]:
        result = larder.command("serve", "--listen=:0", *flags, env=env, status=status)
        assert words in result.stderr
