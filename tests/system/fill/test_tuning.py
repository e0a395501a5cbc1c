"""How many requests a fill keeps in flight, how fast it goes, and which connections it keeps."""

import itertools
import os
import re
import resource
import threading
import time
from dataclasses import replace

import pytest

from harness import trees
from harness.mapped import Mapped
from harness.mock_store import Reply
from harness.nginx import Nginx, delayed
from harness.product import run
from harness.slow_mount import slow_mount
from harness.website import Website, contents, random_files

pytestmark = pytest.mark.slow

MIB = 1 << 20


@pytest.fixture
def site(larder, tmp_path, store):
    return Website(larder, tmp_path, f"{store.url}/base")


def publish(site, store, files):
    store.objects = files
    site.name(files)


def uniform_server(site, directory, count, rules):
    """An nginx that has one byte under any name."""
    directory.joinpath("byte").write_bytes(b"x")
    site.write_manifest(["path", "size"], [(number, 1) for number in range(count)])
    server = Nginx(directory / "nginx", f"root {directory}; {rules}"
                   "location / { try_files /byte =404; }")
    site.url = server.url
    return server


@pytest.mark.parametrize("jobs", [1, 3, 40])
def test_jobs_is_reached_and_never_passed(site, store, jobs):
    publish(site, store, random_files(5 * jobs))
    reached = threading.Event()

    def tamper(request, reply):
        if store.in_flight >= jobs:
            reached.set()
        reached.wait(20)
        reply.delay = 0.02

    store.tamper = tamper
    summary = site.fill("--jobs", str(jobs))
    # A request that the fill has abandoned still counts at the server.
    assert jobs <= store.most_in_flight <= jobs + summary["replaced_connections"]
    assert summary["first_jobs"] == summary["jobs"] == jobs


@pytest.mark.parametrize("count, size", [(60, 100_000), (1, 6_000_000)], ids=["small", "large"])
def test_max_rate_holds(site, store, count, size):
    publish(site, store, random_files(count, size))
    assert site.fill("--max-rate", "10MB")["seconds"] >= 0.5
    assert site.served() == contents(store.objects)


def test_max_rate_holds_for_a_directory(larder, tmp_path):
    data = Mapped(larder, tmp_path)
    data.write({**trees.numbered(10, 100_000), "large": 5_000_000})
    assert data.fill("--max-rate", "10MB")["seconds"] >= 0.5
    assert data.cached() == data.original()


def test_the_fill_backs_off_from_throttling_and_the_next_starts_there(site, store, tmp_path):
    publish(site, store, random_files(150))
    seats = threading.Semaphore(3)

    def tamper(request, reply):
        if not seats.acquire(blocking=False):
            return Reply(429)
        time.sleep(0.03)
        seats.release()

    store.tamper = tamper
    first = site.fill()
    assert first["first_jobs"] == 32 and first["jobs"] < 32
    assert 0 < first["retries"] < 400
    assert site.served() == contents(store.objects)

    assert site.fill("--jobs", "50")["first_jobs"] == 50
    assert site.fill()["first_jobs"] == first["jobs"]
    site.url, site.prefix = f"{store.url}/another", tmp_path / "another"
    assert site.fill("--index-only")["first_jobs"] == 32


def test_the_fill_climbs_under_latency(site, tmp_path):
    with uniform_server(site, tmp_path, 1500, delayed(200)):
        summary = site.fill()
    assert summary["fetched_files"] == 1500
    assert summary["jobs"] > summary["first_jobs"]


@pytest.mark.full
def test_the_fill_climbs_on_a_slow_mount(larder, tmp_path):
    """sshfs serves only ten requests at once, so the fill is made to start from one."""
    trees.write(tmp_path / "export", trees.numbered(5000, 100))
    with slow_mount(tmp_path / "export", tmp_path / "mount", 5) as mount:
        larder.fill(mount, tmp_path / "first")
        (memory,) = larder.cache.rglob("jobs-*")
        memory.write_text("1")
        summary = larder.fill(mount, tmp_path / "second")
    assert (summary["first_jobs"], summary["fetched_files"]) == (1, 5000)
    assert summary["jobs"] >= 4


@pytest.mark.parametrize("jobs", [2, 8])
def test_a_connection_that_is_slow_at_every_request_is_replaced(site, store, jobs):
    publish(site, store, random_files(200 * jobs, 10))
    slow = []

    def tamper(request, reply):
        """The rest crawl only until the slow one has had the time to be condemned."""
        if request.connection == store.requests[0].connection:
            slow.append(request)
            reply.delay = 0.3
        elif len(slow) < 4:
            reply.delay = 0.015

    store.tamper = tamper
    assert site.fill("--jobs", str(jobs))["replaced_connections"] >= 1
    assert site.served() == contents(store.objects)


def test_a_connection_that_crawls_within_a_large_reply_is_replaced(site, store):
    publish(site, store, {f"{number}": os.urandom(4 * MIB) for number in range(6)})
    count = itertools.count()

    def crawl(body):
        yield body[:MIB]
        for place in range(MIB, MIB + 300):
            time.sleep(0.1)
            yield body[place:place + 1]

    store.tamper = lambda request, reply: (
        replace(reply, pieces=crawl(reply.body)) if next(count) == 0 else None)
    summary = site.fill("--jobs", "2")
    assert summary["replaced_connections"] >= 1 and summary["retries"] == 0
    assert f"bytes={MIB}-{4 * MIB - 1}" in [request.headers["Range"] for request in store.requests]
    assert site.served() == contents(store.objects)


def test_the_summary_gives_the_processor_time_that_the_kernel_counted(site, store):
    publish(site, store, random_files(20, 500_000))
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    summary = site.fill()
    counted = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    assert counted / 10 < summary["cpu_seconds"] <= counted + 0.01
    assert summary["cpu_seconds_per_gb"] == pytest.approx(summary["cpu_seconds"] * 100, rel=0.2)

    publish(site, store, {**store.objects, "new": bytes(MIB)})
    text = run(site.command("--jobs", "3"), env=site.larder.tool_env()).stdout
    assert re.search(r"/s, 3 in flight, \d+\.\d CPU s/GB\)", text)
