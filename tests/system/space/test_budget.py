"""The limits on a dataset's size and the cache's, before, during and after a fill."""

import json
import os
import signal
import time
from contextlib import ExitStack

import pytest

from harness import archives, epochs
from harness.faults import Fault
from harness.origins import Origin
from harness.product import CACHE_ONLY

MIB = 1 << 20
SIZE = 32 << 10


@pytest.fixture
def files(origin):
    """8 MiB, at the origin."""
    made = epochs.files(256, SIZE)
    origin.put(made)
    return made


def watched_fill(origin, *flags):
    """Returns the summary, and the most that du saw. The fill stands still for each look, since
    du could otherwise count both a pack and the one that replaces it."""
    larder, peak = origin.larder, 0
    with larder.started("fill", "--json", *flags, origin.address, origin.prefix) as fill:
        while os.waitid(os.P_PID, fill.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
            os.kill(fill.pid, signal.SIGSTOP)
            os.waitid(os.P_PID, fill.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            peak = max(peak, larder.du())
            os.kill(fill.pid, signal.SIGCONT)
            time.sleep(0.001)
        summary, messages = fill.communicate()
    assert (fill.returncode, messages) == (0, "")
    return json.loads(summary), max(peak, larder.du())


def assert_cached_as_summed_up(origin, names, summary):
    missing = summary["missing_files"]
    assert origin.larder.read(origin.prefix, names, env=CACHE_ONLY) == {
        "right": len(names) - missing, "EIO": missing}


@pytest.mark.parametrize("origin", ["directory", "s3"], indirect=True)
def test_with_room_for_half_every_shuffled_epoch_hits_45_percent(larder, origin):
    files = epochs.files(160, 256 << 10)
    budget = sum(map(len, files.values())) // 2
    origin.put(files)
    origin.fill(f"--max-size={budget}")
    for epoch in range(3):
        before = larder.status(origin.prefix)
        order = epochs.shuffled(files, epoch)
        assert larder.read(origin.prefix, order, env=origin.env) == epochs.all_right(files)
        after = larder.status(origin.prefix)
        hits, misses = (after[field] - before[field] for field in ("hits", "misses"))
        assert hits + misses == len(files) and hits >= 0.45 * len(files)
        assert larder.du() <= budget


@pytest.mark.parametrize("limit", ["max-size", "cache-size"])
def test_a_fill_that_reaches_a_limit_succeeds_and_names_it(larder, origin, files, limit):
    summary, peak = watched_fill(origin, f"--{limit}=4M")
    assert (summary["limited_by"], summary["files"]) == (limit, len(files))
    assert 3.5 * MIB < peak <= 4 * MIB
    assert_cached_as_summed_up(origin, files, summary)
    assert larder.read(origin.prefix, files) == epochs.all_right(files)
    assert larder.command("fill", origin.prefix).stdout.endswith(
        f" files not cached (reached the budget of --{limit})\n")


def test_require_complete_fails_only_if_something_does_not_fit(origin, files):
    summary = origin.fill("--require-complete", "--max-size=4M", status=1)
    assert "did not fit within --max-size" in summary["messages"]
    assert_cached_as_summed_up(origin, files, summary)
    summary = origin.fill("--require-complete", "--max-size=10M")
    assert (summary["missing_files"], summary["limited_by"]) == (0, None)


@pytest.mark.parametrize("limit", ["--max-size=0", "--cache-size=1K", "--min-free=100%"])
def test_with_no_room_at_all_the_index_still_has_every_name(larder, origin, files, limit):
    assert origin.fill(limit)["missing_files"] == len(files)
    assert larder.read(origin.prefix, files) == epochs.all_right(files)


@pytest.mark.parametrize("limit, value", [("max-size", "4M"), ("cache-size", "4M"),
                                          ("min-free", "100%")])
def test_a_limit_is_stored_until_none_lifts_it(larder, origin, files, limit, value):
    origin.fill(f"--{limit}={value}")
    summary = larder.fill(origin.prefix)
    assert (summary["limited_by"], summary["dropped_bytes"]) == (limit, 0)
    assert larder.du() <= 4 * MIB
    assert larder.fill(origin.prefix, f"--{limit}=none")["missing_files"] == 0
    larder.command("evict", origin.prefix)
    assert larder.fill(origin.prefix)["fetched_files"] == len(files)


@pytest.mark.parametrize("flags", [[], ["--no-list"], ["--index-only"]], ids=str)
@pytest.mark.parametrize("variable", ["LARDER_MAX_SIZE", "LARDER_CACHE_SIZE"])
def test_a_smaller_limit_shrinks_the_dataset_for_good(larder, origin, files, variable, flags):
    origin.fill()
    summary = larder.fill(origin.prefix, *flags, env={variable: "4M"})
    assert summary["dropped_bytes"] > 4 * MIB and 3 * MIB < larder.du() <= 4 * MIB
    assert_cached_as_summed_up(origin, files, summary)
    larder.fill(origin.prefix)
    assert larder.du() <= 4 * MIB


@pytest.mark.parametrize("size", [3000, SIZE])
def test_refills_of_a_changing_source_stay_within_the_budget_throughout(origin, size):
    files = epochs.files(4 * MIB // size, size)
    origin.put(files)
    for turn in range(4):
        summary, peak = watched_fill(origin, "--max-size=4M")
        assert peak <= 4 * MIB and origin.larder.du() > 3.25 * MIB
        assert_cached_as_summed_up(origin, files, summary)
        doomed = epochs.shuffled(files, turn)[:len(files) // 4]
        for name in doomed:
            origin.delete(name)
            del files[name]
        fresh = epochs.files(len(doomed), size, f"turn{turn}-")
        origin.put(fresh)
        files.update(fresh)


def test_large_files_count_and_one_that_cannot_fit_is_passed_over(larder, origin):
    small = epochs.files(20, SIZE, "small")
    files = {**epochs.files(1, 12 * MIB, "huge"), **epochs.files(3, 4 * MIB, "large"), **small}
    origin.put(files)
    summary, peak = watched_fill(origin, "--max-size=11M")
    assert peak <= 11 * MIB and summary["missing_bytes"] == 16 * MIB
    assert larder.read(origin.prefix, files) == epochs.all_right(files)
    summary = origin.fill("--max-size=7M")
    assert larder.du() <= 7 * MIB and summary["missing_bytes"] == 20 * MIB


@pytest.mark.parametrize("suffix", ["tar", "tgz", "zip"])
def test_shards_fill_the_budget_and_then_are_left_alone(larder, origin, suffix):
    shards = {f"s{number}": epochs.files(32, SIZE, f"s{number}-") for number in range(10)}
    origin.put({f"{name}.{suffix}": archives.pack(suffix, members)
                for name, members in shards.items()})
    flags = [f"--unpack=*.{suffix}", "--max-size=6M"]
    summary, peak = watched_fill(origin, *flags)
    assert peak <= (6 if suffix == "tar" else 7.1) * MIB
    assert summary["limited_by"] == "max-size" and 5.5 * MIB < larder.du() <= 6 * MIB
    assert not origin.spooled()
    names = [f"{shard}/{name}" for shard, members in shards.items() for name in members]
    assert_cached_as_summed_up(origin, names, summary)
    assert larder.read(origin.prefix, names[::16]) == epochs.all_right(names[::16])
    again = origin.fill(*flags)
    assert (again["fetched_files"], again["dropped_bytes"]) == (0, 0)


@pytest.fixture
def other(larder, tmp_path, files):
    made = Origin(larder, tmp_path / "other")
    made.put(files)
    return made


def test_a_fill_leaves_alone_the_room_that_another_has_claimed(larder, origin, other, files):
    limit = "--cache-size=14M"
    with Fault("fetch", "hold") as fault:
        with larder.started("fill", limit, "--io=threads", "--require-complete", origin.address,
                            origin.prefix, **fault.launch) as first:
            assert fault.strikes()
            summary = other.fill(limit)
            fault.release()
            assert first.wait() == 0
    assert (summary["limited_by"], summary["evicted_bytes"]) == ("cache-size", 0)
    assert 13 * MIB < larder.du() <= 14 * MIB


def test_fills_that_race_share_one_cache_size(larder, origin, other, files):
    for each in origin, other:
        each.fill("--index-only", "--cache-size=8M")
    with ExitStack() as stack:
        fills = [stack.enter_context(larder.started("fill", each.prefix))
                 for each in (origin, other)]
        assert [fill.wait() for fill in fills] == [0, 0]
    assert 7 * MIB < larder.du() <= 8 * MIB
    for each in origin, other:
        assert larder.read(each.prefix, files) == epochs.all_right(files)
