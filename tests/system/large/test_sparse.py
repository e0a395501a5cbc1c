"""The holes of a large file cost neither room nor much work."""

import os

import pytest

from cases.large import MIB
from harness import epochs
from harness.origins import Origin
from harness.product import CACHE_ONLY, LARDER, TRACEABLE, run

BYTES = epochs.content("data", 100_000)


def write_sparse(path, size):
    with open(path, "wb") as file:
        for at in 0, size // 2 + 7:
            os.pwrite(file.fileno(), BYTES, at)
        file.truncate(size)


def test_holes_take_no_room_on_the_disk_or_in_the_budget(larder, origin):
    write_sparse(origin.root / "sparse", 70 * MIB)
    summary = origin.fill("--max-size=12M")
    assert (summary["missing_files"], summary["limited_by"]) == (0, None)
    assert larder.du() < 2 * MIB
    larder.shimmed("cmp", origin.root / "sparse", origin.prefix / "sparse", env=CACHE_ONLY)


@pytest.mark.slow
def test_a_sparse_member_of_a_tar_file_is_served(larder, origin, tmp_path):
    """It is larger than a member without holes could be in so small an archive."""
    (tmp_path / "sparse").write_bytes(b"head")
    os.truncate(tmp_path / "sparse", 280 * MIB)
    run(["tar", "-cSf", origin.root / "s.tar", "sparse"], cwd=tmp_path)
    assert origin.fill(below="/s.tar")["missing_files"] == 0
    assert larder.du() < 2 * MIB
    larder.shimmed("cmp", tmp_path / "sparse", origin.prefix / "sparse", env=CACHE_ONLY)


def test_a_sparse_file_is_stored_through_a_small_quota_with_one_draft(larder, origin, tmp_path):
    """A draft for each MiB would load the whole table, and sync, every time."""
    write_sparse(origin.root / "sparse", 40 * MIB)
    run(["strace", "-fy", "-o", tmp_path / "trace", "-e", "trace=openat,pread64", LARDER, "fill",
         "--max-size=3M", origin.address, origin.prefix], env=larder.tool_env(TRACEABLE))
    calls = (tmp_path / "trace").read_text().splitlines()
    assert 0 < sum("/tables/" in call for call in calls) < 10
    assert not [call for call in calls if "pread64(" in call and "/partial/" in call]
    larder.shimmed("cmp", origin.root / "sparse", origin.prefix / "sparse", env=CACHE_ONLY)


@pytest.fixture
def idle(larder, tmp_path):
    made = Origin(larder, tmp_path / "idle")
    made.put(epochs.files(1, 8 * MIB))
    made.fill()
    return made


def test_nothing_is_evicted_for_holes(larder, origin, idle):
    write_sparse(origin.root / "sparse", 40 * MIB)
    summary = origin.fill("--cache-size=18M")
    assert (summary["missing_files"], summary["evicted_bytes"]) == (0, 0)
    assert larder.status(idle.prefix)["cached_files"] == 1


def test_room_is_made_after_all_if_a_file_takes_more_than_its_blocks(larder, origin, idle):
    """With a byte in every 64 KiB, it has holes at the source and none in the cache."""
    with open(origin.root / "sparse", "wb") as file:
        for at in range(0, 12 * MIB, 64 << 10):
            os.pwrite(file.fileno(), b"1", at)
    summary = origin.fill("--cache-size=18M")
    assert summary["missing_files"] == 0 and summary["evicted_bytes"] >= 8 * MIB
    larder.shimmed("cmp", origin.root / "sparse", origin.prefix / "sparse", env=CACHE_ONLY)
