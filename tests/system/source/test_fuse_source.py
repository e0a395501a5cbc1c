"""A source on FUSE, which puts off its closes, is not read faster than it lets go of files."""

import sys
import tarfile

import pytest

from harness import epochs
from harness.origins import Origin
from harness.product import ROOT, Larder
from harness.serve import TOKEN, Serve
from harness.slow_mount import slow_mount

pytestmark = pytest.mark.full

FILES = epochs.files(4000, 100)
# Fewer than the 1,024 that is usual, so that a few files show what millions would.
SERVER_DESCRIPTORS = 100
MANY_READERS = """
import concurrent.futures, epochs, glob, sys
with concurrent.futures.ThreadPoolExecutor(200) as readers:
    print(*readers.map(epochs.judge, glob.glob(sys.argv[1] + "/*/*")))
"""


@pytest.fixture
def export(larder, tmp_path):
    origin = Origin(larder, tmp_path)
    origin.put(FILES)
    return origin.root


@pytest.fixture
def mount(export, tmp_path):
    with slow_mount(export, tmp_path / "mount", 2, SERVER_DESCRIPTORS) as mount:
        yield mount


@pytest.fixture
def prefix(tmp_path):
    return tmp_path / "data"


@pytest.mark.parametrize("io", ["uring", "threads"])
def test_a_fill_leaves_the_file_server_its_descriptors(larder, mount, prefix, io):
    summary = larder.fill(mount, prefix, f"--io={io}")

    assert (summary["fetched_files"], summary["retries"]) == (len(FILES), 0)
    assert larder.read(prefix, FILES) == epochs.all_right(FILES)


def test_so_do_the_misses_of_many_readers_in_a_shard(larder, export, mount, prefix):
    """The agent fetches these. A loose file's miss is the job's own open()."""
    with tarfile.open(export / "shard.tar", "w") as shard:
        for name in FILES:
            shard.add(export / name, name)
    larder.fill(mount / "shard.tar", prefix, "--index-only")
    job = larder.shimmed(sys.executable, "-BSc", MANY_READERS, prefix, cwd=ROOT / "tests/harness")

    assert job.stdout.split() == ["right"] * len(FILES)


def test_so_does_a_server_that_has_nothing_cached(larder, mount, prefix, tmp_path):
    larder.fill(mount, prefix, "--index-only")
    client = Larder(tmp_path / "client")
    with Serve(larder, tmp_path / "server") as server:
        summary = client.fill(server.address(prefix), env=TOKEN)

    assert (summary["fetched_files"], summary["retries"]) == (len(FILES), 0)
    assert client.read(prefix, FILES) == epochs.all_right(FILES)


def test_jobs_lifts_the_bound(larder, mount, prefix):
    assert larder.fill(mount, prefix, "--index-only")["first_jobs"] == 32
    assert larder.fill(prefix, "--jobs=40")["first_jobs"] == 40
