"""Status, the agent and a fill with nothing to do take no step for each name or large file."""

import os
import re
import subprocess

import pytest

from cases.large import MIB, status_agrees_with_du
from cases.waiting import wait_until_cached
from harness import archives
from harness.origins import Origin
from harness.product import LARDER, TRACEABLE, Larder, run

# These are the calls by which a file or a directory is looked at.
TRACED = "trace=%file,getdents64"
LISTING_LARGE_FILES = r"getdents64\(\S*/(large|partial|tables)>"
ON_LARGE_FILES = r"/(large|partial|tables)/"
# No name can be found to be cached or missing without its slot. Only a scrub opens them to read.
ON_SLOTS = r"openat\(.*/slots/"
WRITING_SLOTS = ON_SLOTS + ".*O_RDWR"


def dataset(folder, count):
    """It has that many large files, and ten times as many small ones."""
    data = Origin(Larder(folder / "cache"), folder)
    data.put({f"small{number}": b"1" for number in range(10 * count)})
    for number in range(count):
        with open(data.root / f"large{number}", "wb") as file:
            file.truncate(4 * MIB)
    return data


def traced(data, *command, env=None):
    """The calls on the cache. A scrub starts at the beginning, so that it always does the same."""
    (data.larder.dataset_dir() / "scrub-cursor").unlink(missing_ok=True)
    trace = data.root.with_name("trace")
    run(["strace", "-fy", "-o", trace, "-e", TRACED, *command],
        env=data.larder.tool_env({**TRACEABLE, **(env or {})}))
    return calls_in(trace, data)


def matching(pattern, calls):
    return [line for line in calls if re.search(pattern, line)]


def calls_in(trace, data):
    calls = [line for line in trace.read_text().splitlines()
             if str(data.larder.cache) in line and "resumed>" not in line]
    assert calls and not matching(LISTING_LARGE_FILES, calls)
    # A signal can cut the reading of a directory into more calls, so those are not counted.
    return [line for line in calls if "getdents64(" not in line]


@pytest.fixture(scope="module")
def two_sizes(tmp_path_factory):
    """Each has more in large files than one scrub reads."""
    both = [dataset(tmp_path_factory.mktemp("idle"), count) for count in (17, 27)]
    for data in both:
        data.fill("--cache-size=1G")
    return both


@pytest.mark.parametrize("command", [["status"], ["fill", "--no-list"]], ids=" ".join)
def test_the_calls_do_not_grow_with_the_dataset(two_sizes, command):
    few, many = (traced(data, LARDER, *command, data.prefix) for data in two_sizes)
    assert len(few) == len(many)
    assert not matching(WRITING_SLOTS, many)
    if command == ["status"]:
        assert not matching(f"{ON_SLOTS}|{ON_LARGE_FILES}", many)


def test_a_fill_has_nothing_to_do_once_the_budget_is_full(tmp_path):
    data = dataset(tmp_path, 1)
    data.put({"dense": os.urandom(5 * MIB)})
    data.fill("--max-size=4M")
    before = data.fill("--no-list")
    calls = traced(data, LARDER, "fill", "--no-list", data.prefix)
    assert not matching(WRITING_SLOTS, calls)
    after = data.fill("--no-list")
    for field in "missing_files", "missing_bytes", "limited_by":
        assert after[field] == before[field] and after[field]
    assert data.fill("--no-list", "--max-size=none")["missing_files"] == 0


def test_the_agent_stores_a_miss_without_a_look_at_the_large_files(tmp_path):
    data = dataset(tmp_path, 3)
    data.fill("--cache-size=1G")
    data.put({"shard.tar": archives.tar({"member": b"bytes"})})
    data.fill("--unpack=*.tar", "--index-only")
    cached, trace = data.larder.status(data.prefix)["cached_files"], tmp_path / "trace"
    command = ["strace", "-fy", "-o", trace, "-e", TRACED, LARDER, "run", "cat",
               data.prefix / "shard/member"]
    with subprocess.Popen(command, env=data.larder.tool_env(TRACEABLE), stdout=subprocess.DEVNULL):
        try:
            wait_until_cached(data.larder, data.prefix, cached + 1)
        finally:
            data.larder.kill_agents()
    calls = calls_in(trace, data)
    assert matching(r"\.pack.*O_CREAT", calls) and not matching(ON_LARGE_FILES, calls)


@pytest.mark.parametrize("pattern, lost", [("large/*", 1), ("packs/*", 10), ("large", 1)])
def test_a_deleted_file_is_noticed_at_once(tmp_path, pattern, lost):
    data = dataset(tmp_path, 1)
    data.fill()
    (path,) = data.larder.dataset_dir().glob(pattern)
    run(["rm", "-r", path])
    assert data.larder.status(data.prefix)["cached_files"] == 11 - lost
    assert status_agrees_with_du(data.larder)
    assert data.fill("--no-list")["fetched_files"] == lost
