"""A server that gives neither an ETag nor a time: no file is made of parts of two versions."""

import os
import subprocess
import sys
from dataclasses import replace
from email.utils import formatdate

import pytest

from harness.archives import tar
from harness.product import Larder
from harness.serve import TOKEN, Serve
from harness.website import Website, contents

MIB = 1 << 20
OLD, NEW = b"o" * (17 * MIB), b"n" * (17 * MIB)
SHARD = {"a": b"a" * 1000, "b": b"b" * (5 * MIB)}
# As long, but with other offsets.
OTHER_SHARD = {"b": b"B" * (5 * MIB), "a": b"A" * 1000}
# Reads a block, waits for a line, takes the rest, and prints which bytes it has got.
READ_ACROSS_A_CHANGE = """
import errno, mmap, sys
with open(sys.argv[1], "rb", buffering=0) as file:
    data = file.read(1 << 20)
    input("half way\\n")
    try:
        data += file.read() if sys.argv[2] == "read" else mmap.mmap(file.fileno(), 0, prot=1)[:]
    except OSError as error:
        print(errno.errorcode[error.errno], end=" ")
print(*(byte for byte in "on" if byte.encode() in data))
"""


@pytest.fixture
def site(larder, tmp_path, store):
    store.tamper = unmarked
    return Website(larder, tmp_path, f"{store.url}/base")


def unmarked(request, reply):
    reply.headers.pop("ETag", None)
    return reply


def publish(site, store, files, sizes=True):
    store.objects = dict(files)
    site.name(files, sizes)


def gets(store):
    return [request.headers["Range"] for request in store.requests if request.method == "GET"]


@pytest.mark.parametrize("sizes", [True, False], ids=["sizes", "names"])
@pytest.mark.parametrize("jobs", ["1", "8"])
def test_a_fill_takes_all_of_a_file_from_one_reply(site, store, sizes, jobs):
    publish(site, store, {"large": OLD}, sizes)
    site.fill("--index-only")

    def alternate(request, reply):
        byte = b"n" if request.headers.get("Range", "bytes=0-").startswith("bytes=0-") else b"o"
        return replace(unmarked(request, reply), body=byte * len(reply.body))

    store.tamper = alternate
    assert site.fill("--no-list", "--jobs", jobs)["retries"] == 0
    assert site.served() == contents({"large": NEW})


@pytest.mark.parametrize("changes", [False, True], ids=["same", "replaced"])
def test_a_reply_that_was_cut_is_built_on_only_if_the_next_starts_alike(site, store, changes):
    first = os.urandom(6 * MIB)
    second = os.urandom(6 * MIB) if changes else first
    publish(site, store, {"large": first})

    def cut_once(request, reply):
        store.objects["large"] = second
        store.tamper = unmarked
        return replace(unmarked(request, reply), pieces=[first[:3 * MIB]])

    store.tamper = cut_once
    assert ("1 file changed during the fill" in site.fill()["messages"]) == changes
    assert gets(store) == [None] * (3 if changes else 2)
    assert site.served() == contents({"large": second})


def read_across(site, how, change):
    command = [sys.executable, "-ISc", READ_ACROSS_A_CHANGE, site.prefix / "large", how]
    with subprocess.Popen(command, env=site.larder.shim_env(), text=True, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as job:
        assert job.stdout.readline() == "half way\n"
        change()
        return job.communicate("\n")[0].split()


@pytest.mark.parametrize("sizes", [True, False], ids=["sizes", "names"])
def test_a_job_reads_one_version_and_the_agent_keeps_one(site, store, sizes):
    publish(site, store, {"large": OLD}, sizes)
    site.fill("--index-only")
    assert read_across(site, "read", lambda: store.objects.update(large=NEW)) == ["o"]
    site.fill("--no-list")
    assert site.served() in [contents({"large": OLD}), contents({"large": NEW})]


@pytest.mark.parametrize("how", ["read", "map"])
def test_a_half_read_file_does_not_go_on_in_a_stored_copy_of_another_version(site, store, how):
    """The server gives times, so it is read in blocks, but never the manifest's ETag."""
    def change():
        store.objects["large"] = NEW
        site.fill("--no-list")

    store.tamper = lambda request, reply: replace(reply, headers={
        **unmarked(request, reply).headers,
        "Last-Modified": formatdate(1e9 + reply.body[0], usegmt=True)})
    store.objects = {"large": OLD}
    site.write_manifest(["path", "size", "etag"], [("large", len(OLD), "1")])
    site.fill("--index-only")
    assert read_across(site, how, change)[1:] == ["o"]


def test_a_member_is_not_taken_from_another_version_of_its_shard(site, store):
    publish(site, store, {"s.tar": tar(SHARD)})
    site.fill("--unpack=*.tar", "--index-only")
    store.objects["s.tar"] = tar(OTHER_SHARD)
    assert len(tar(SHARD)) == len(tar(OTHER_SHARD))

    job = site.larder.shimmed("cat", site.prefix / "s/a", status=1)
    assert job.stdout == "" and "Stale file handle" in job.stderr
    assert "not those that were listed" in site.fill("--no-list", status=1)["messages"]
    assert site.served() == {}


def test_a_member_of_an_unchanged_shard_is_fetched_in_one_request(site, store):
    publish(site, store, {"s.tar": tar(SHARD)})
    site.fill("--unpack=*.tar", "--index-only")
    store.requests.clear()
    job = site.larder.shimmed("cat", site.prefix / "s/b", site.prefix / "s/a")
    assert job.stdout.encode() == SHARD["b"] + SHARD["a"]
    assert gets(store) == [None, None]


def test_a_refill_tells_the_versions_of_a_shard_by_their_bytes(site, store):
    publish(site, store, {"s.tar": tar(SHARD)})
    site.fill("--unpack=*.tar")
    assert gets(store) == [None]
    assert not site.fill("--unpack=*.tar")["published"]
    store.objects["s.tar"] = tar(OTHER_SHARD)
    assert site.fill("--unpack=*.tar")["changed_files"] == 2
    assert site.served() == contents({f"s/{name}": data for name, data in OTHER_SHARD.items()})


def test_a_server_does_not_relay_parts_that_the_manifests_etag_cannot_vouch_for(site, store,
                                                                                tmp_path):
    store.objects = {"large": OLD, "small": b"whole"}
    site.write_manifest(["path", "size", "etag"], [("large", len(OLD), "1"), ("small", 5, "1")])
    site.fill("--index-only")
    client = Larder(tmp_path / "client")
    with Serve(site.larder, tmp_path / "server") as server:
        summary = client.fill(server.address(site.prefix), env=TOKEN, status=1)
    assert (summary["fetched_files"], summary["failed_files"]) == (1, 1)
