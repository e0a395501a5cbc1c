"""A fill from `larder serve` gives the server's dataset, or an error."""

import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cases.stored import cached
from harness import archives, epochs, trees
from harness.origins import Origin, described
from harness.product import NOWHERE, Larder
from harness.serve import TOKEN, Serve
from harness.tamper import Tamper
from harness.website import certificate

MIB = 1 << 20
FILES = {**epochs.files(40, 3000), **epochs.files(3, 20000, "a"), **epochs.files(1, 9 * MIB, "l")}
SMALL = "0/f0.3000"


@pytest.fixture
def server(origin, larder, tmp_path):
    origin.put(FILES)
    with Serve(larder, tmp_path / "server", origin.env) as server:
        yield server


@pytest.fixture
def client(server, origin, tmp_path):
    """Another node, whose source is the server."""
    client = Origin(Larder(tmp_path / "client-cache"), tmp_path / "client")
    client.address, client.env = server.address(origin.prefix), {**TOKEN, "http_proxy": NOWHERE}
    yield client
    client.larder.kill_agents()


def test_every_name_mode_time_and_byte_arrives(origin, client):
    origin.put({"odd \n%2F?#\udcff/é": b"1", "empty": b"", "x.tar": b"not an archive"})
    (origin.root / "bare").mkdir(0o750)
    (origin.root / "link").symlink_to("0/../empty")
    os.link(origin.root / SMALL, origin.root / "hard")
    (origin.root / "empty").chmod(0o711)
    origin.fill()
    expected = trees.snapshot(origin.root)
    shutil.rmtree(origin.root)

    assert client.fill()["engine"] == "larder"
    assert client.cached() == expected


def test_without_a_prefix_it_takes_the_servers_whatever_that_holds(origin, server, client):
    origin.prefix = client.prefix = origin.prefix.with_name("a b%41?#é.tar")
    origin.fill()
    client.larder.fill(server.address(origin.prefix) + "/", env=TOKEN)

    assert client.contents() == described(FILES)
    assert client.larder.fill(origin.prefix, env=TOKEN)["fetched_files"] == 0


def test_thousands_of_files_take_a_few_requests(origin, server, client):
    origin.put(epochs.files(5000, 100, "many"))
    origin.fill()
    summary = client.fill("--jobs=1")

    assert summary["fetched_files"] == 5000 + len(FILES)
    assert server.counts()["200"] <= 10


def test_a_refill_takes_what_the_servers_own_refill_changed(origin, client):
    origin.fill()
    client.fill()
    origin.put({SMALL: b"changed", "new": b"new"})
    origin.delete("1/f1.3000")
    assert not client.fill()["published"]
    origin.fill()
    summary = client.fill()

    assert [summary[f"{kind}_files"] for kind in ("added", "changed", "removed", "fetched")] == [
        1, 1, 1, 2]
    assert client.contents() == origin.contents()


def test_a_miss_asks_the_server_and_gets_the_listed_version_or_estale(origin, client):
    origin.fill()
    client.fill("--index-only")
    origin.put({SMALL: bytes(3000)})
    origin.fill()

    outcome = client.larder.read(client.prefix, FILES, env=TOKEN)
    assert outcome == {"right": len(FILES) - 1, "ESTALE": 1}


def test_filters_and_unpacking_work_on_what_is_served(origin, client):
    origin.put({"shard.tar": archives.tar({"member": b"1"})})
    origin.fill()
    client.fill("--include=*.tar", "--unpack=*.tar")
    assert client.contents() == described({"shard/member": b"1"})


@pytest.mark.parametrize("origin", ["directory", "s3"], indirect=True)
def test_what_the_server_lacks_comes_from_its_source_and_is_not_kept(origin, server, client):
    origin.put({"shard.tar": archives.tar({"member": b"1"})})
    origin.fill("--index-only", "--unpack=*.tar")
    client.fill()

    assert client.contents() == described({**FILES, "shard/member": b"1"})
    assert server.counts()["cached"] == origin.larder.status(origin.prefix)["cached_files"] == 0


def test_the_server_fetches_by_the_definition_of_its_last_fill(origin, client):
    origin.fill("--index-only")
    client.fill()
    (origin.root / "link").symlink_to(SMALL)
    origin.fill("--index-only", "--follow-links")
    client.fill()

    assert client.contents() == described({**FILES, "link": FILES[SMALL]})


def test_the_server_fetches_from_the_directory_that_its_last_fill_listed(origin, client):
    """A size in a manifest is all that a fetch can check, and both versions have the same."""
    for year in (2001, 2002):
        files = {"file": f"written in {year}".encode()}
        origin.root.rename(origin.root.with_name(f"before-{year}"))
        origin.put(files)
        origin.fill("--index-only", origin.listed_in(f"path,size,etag\nfile,15,{year}\n"))
        client.fill()

        assert client.contents() == described(files)


def test_the_server_leaves_a_replaced_directory_though_its_listing_is_the_same(origin, client):
    for year in (2001, 2002):
        files = {"file": f"written in {year}".encode()}
        origin.root.rename(origin.root.with_name(f"before-{year}"))
        origin.put(files)
        origin.fill("--index-only", origin.listed_in("path,size\nfile,15\n"))
        client.fill()

        assert client.contents() == described(files)
        client.larder.command("rm", client.prefix)


def test_the_server_keeps_only_the_source_of_its_last_fill_open(origin, server, client):
    def open_sources():
        descriptors = Path(f"/proc/{server.process.pid}/fd").iterdir()
        return sum(os.path.realpath(fd) == os.path.realpath(origin.root) for fd in descriptors)

    for number in range(3):
        origin.put({f"new{number}": b"new"})
        origin.fill("--index-only")
        client.fill()
        assert open_sources() == 1


def test_clients_that_fill_at_once_are_served_while_the_server_refills(origin, server, tmp_path):
    origin.fill("--index-only")
    clients = [Origin(Larder(tmp_path / f"cache{n}"), tmp_path / f"client{n}") for n in range(3)]
    for client in clients:
        client.address, client.env = server.address(origin.prefix), TOKEN
    with ThreadPoolExecutor() as threads:
        fills = [threads.submit(client.fill, "--max-rate=20M") for client in clients]
        while not all(fill.done() for fill in fills):
            origin.put({f"empty/{time.monotonic_ns()}": b""})
            origin.fill("--index-only")

    assert [fill.result()["failed_files"] for fill in fills] == [0, 0, 0]
    assert all(client.contents().items() >= described(FILES).items() for client in clients)


def test_a_compressed_member_that_the_server_lacks_is_named(origin, client):
    origin.put({"shard.tgz": archives.tgz({"member": b"1"})})
    origin.fill("--index-only", "--unpack=*.tgz")
    summary = client.fill(status=1)
    assert summary["failed_files"] == 1 and "run a fill there" in summary["messages"]


def test_a_file_that_has_rotted_on_the_server_is_never_passed_on(origin, server, client):
    origin.fill()
    place = cached(origin.larder, FILES)[SMALL]
    with open(place.file, "r+b") as pack:
        os.pwrite(pack.fileno(), b"rot!", place.offset + 100)
    client.fill()

    assert client.contents() == described(FILES) and server.counts()["relayed"] == 1


def test_a_listing_that_has_rotted_on_the_server_is_never_published(origin, client):
    origin.fill()
    index = origin.larder.dataset_dir() / "index"
    index.write_bytes(index.read_bytes().replace(b"f0.3000", b"f0.3001"))

    assert "cannot list" in client.fill("--retries=1", status=1)["messages"]
    assert not list(client.larder.cache.glob("datasets/*"))


@pytest.mark.parametrize("method, at", [("GET", 400), ("GET", 2000), ("POST", 400), ("POST", 9000)])
@pytest.mark.parametrize("harm", ["flip", "cut"])
def test_damage_on_the_way_costs_a_retry(origin, server, client, method, harm, at):
    origin.fill()
    with Tamper(server.port, method, harm, at, times=1) as relay:
        client.address = f"larder://127.0.0.1:{relay.port}{origin.prefix}"
        assert client.fill()["retries"] > 0
    assert client.contents() == described(FILES)


@pytest.mark.parametrize("env, below, words", [
    ({"LARDER_TOKEN": "wrong"}, "", "the server has a different LARDER_TOKEN"),
    ({"LARDER_TOKEN": ""}, "", "LARDER_TOKEN is not set"),
    ({"LARDER_TOKEN": "a\r\nb: c"}, "", "no space or line break"),
    ({}, "/0", "no dataset at that prefix")])
def test_a_refusal_is_explained_and_not_retried(origin, server, client, env, below, words):
    origin.fill()
    client.env.update(env)
    assert words in client.fill(below=below, status=1)["messages"]
    assert server.counts().get("401", 0) + server.counts().get("404", 0) <= 1


@pytest.mark.parametrize("address, words", [
    ("larder://127.0.0.1:1/data", "Connection refused"),
    ("larder://127.0.0.1:1", "write larder://"),
    ("larder:///data", "write larder://"), ("larder://127.0.0.1:99999/data", "a port is"),
    ("larder://me@127.0.0.1/data", "only letters"), ("larder:/127.0.0.1/data", "two slashes")])
def test_a_wrong_address_is_explained(larder, tmp_path, address, words):
    assert words in larder.command("fill", address, tmp_path / "data", env=TOKEN, status=1).stderr


def test_tls_serves_only_a_client_that_trusts_the_certificate(origin, larder, client, tmp_path):
    origin.fill()
    pair = certificate(tmp_path / "tls", "IP:127.0.0.1")
    with Serve(larder, tmp_path / "secure", tls=pair) as secure:
        client.address = secure.address(origin.prefix)
        assert "certificate is not trusted" in client.fill(status=1)["messages"]
        client.address = client.address.replace("larders", "larder")
        assert "write larders://" in client.fill("--retries=0", status=1)["messages"]
        client.address = secure.address(origin.prefix)
        client.env["SSL_CERT_FILE"] = str(pair[0])
        client.fill()
    assert client.contents() == described(FILES)


def test_the_doctor_and_verify_reach_the_server_and_no_token_is_stored(origin, client):
    origin.fill()
    client.fill()
    checks = json.loads(client.larder.command("doctor", "--json", env=TOKEN, status=None).stdout)

    assert [it["verdict"] for it in checks["checks"] if it["check"] == "source"] == ["ok"]
    assert "unchanged" in client.larder.command("verify", "--source", env=TOKEN).stdout
    assert not any(TOKEN["LARDER_TOKEN"].encode() in path.read_bytes()
                   for path in client.larder.cache.rglob("*") if path.is_file())
