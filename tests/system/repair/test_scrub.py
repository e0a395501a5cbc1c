"""Each fill checks a bounded part of the cache, and goes on where the last one stopped."""

import os
import re

import pytest

from cases import damage
from cases.large import MIB, flip, make_format_1, only
from harness import epochs
from harness.product import CACHE_ONLY, LARDER, TRACEABLE, run

FILES = {**epochs.files(1, 3000), **epochs.files(1, 5 * MIB + 1)}
SMALL, LARGE = FILES
BUDGET, NAMES = 64 * MIB, 2048


def put_zeros(origin, name, size):
    """It takes no room, but is read like any other."""
    origin.put({name: b""})
    os.truncate(origin.root / name, size)


def fills_until_damage(origin, *flags):
    return next(count for count in range(1, 9) if "damaged" in origin.fill(*flags)["messages"])


def bytes_read_of_large_files(origin, *flags):
    trace = origin.root.with_name("trace")
    run(["strace", "-fy", "-o", trace, "-e", "trace=pread64", "-e", "status=successful", LARDER,
         "fill", "--io=threads", *flags, origin.address, origin.prefix],
        env=origin.larder.tool_env(TRACEABLE))
    return sum(map(int, re.findall(r"/large/.* = (\d+)$", trace.read_text(), re.M)))


@pytest.mark.parametrize("flags", [[], ["--no-list"], ["--io=threads"]], ids=" ".join)
def test_a_small_cache_is_mended_by_any_fill(larder, origin, flags):
    origin.put(FILES)
    origin.fill()
    damage.flip_packed(larder, FILES[SMALL])
    damage.flip_large(larder, FILES[LARGE])
    summary = origin.fill(*flags)
    assert summary["fetched_files"] == 2
    assert sorted(summary["messages"].splitlines()) == [
        f"larder: the cached copy of '{origin.prefix}/{name}' was damaged: its checksum is wrong"
        for name in sorted(FILES)]
    assert larder.read(origin.prefix, FILES, env=CACHE_ONLY) == epochs.all_right(FILES)


@pytest.mark.parametrize("harm, name, fetched", [
    (damage.flip_slot_checksum, SMALL, 1), (damage.clear_pack_in_slot, SMALL, 1),
    (damage.flip_table, LARGE, 0)])
def test_damage_beside_the_bytes_is_mended_too(larder, origin, harm, name, fetched):
    origin.put(FILES)
    origin.fill()
    harm(larder, FILES[name])
    summary = origin.fill("--no-list")
    assert summary["fetched_files"] == fetched and "damaged" in summary["messages"]
    assert "no damage" in larder.command("verify").stdout
    assert larder.read(origin.prefix, FILES, env=CACHE_ONLY) == epochs.all_right(FILES)


def test_a_partial_file_is_scrubbed(larder, origin):
    origin.put(FILES)
    origin.fill("--max-size=4M")
    damage.flip_large(larder, FILES[LARGE])
    assert "its cached part is wrong" in origin.fill("--no-list")["messages"]
    assert "no damage" in larder.command("verify").stdout


def test_the_scrub_rotates_within_a_huge_file_and_its_cursor_may_be_lost(larder, origin):
    put_zeros(origin, "huge", 2 * BUDGET + MIB)
    assert bytes_read_of_large_files(origin) == 0
    assert BUDGET - MIB < bytes_read_of_large_files(origin, "--no-list") < BUDGET + MIB
    cursor = larder.dataset_dir() / "scrub-cursor"
    cursor.write_bytes(cursor.read_bytes()[:40] + b"\xff" * 5000)
    assert origin.fill("--no-list")["messages"] == ""
    cursor.unlink()
    flip(only(larder, "large"), 2 * BUDGET + 5)
    assert fills_until_damage(origin, "--no-list") == 3


def test_names_rotate_although_every_fill_changes_the_index(larder, origin):
    origin.put({f"{number % 3}/{number}": b"" for number in range(2 * NAMES)})
    contents = [epochs.content(f"last{number}", 100) for number in range(3)]
    origin.put({f"{number}/last": content for number, content in enumerate(contents)})
    origin.fill()
    (larder.dataset_dir() / "scrub-cursor").unlink()
    for content in contents:
        damage.flip_packed(larder, content)
    found = []
    for number in range(3):
        origin.put({f"new{number}": b"1"})
        found.append(origin.fill()["messages"].count("was damaged"))
    assert found == [1, 1, 1]


def test_a_large_file_among_many_names_is_checked_at_every_fill(larder, origin):
    origin.put({f"a{number}": b"" for number in range(NAMES + 1)} | FILES)
    origin.fill()
    for _ in range(2):
        damage.flip_large(larder, FILES[LARGE])
        assert fills_until_damage(origin, "--no-list") == 1


def test_a_file_that_is_being_converted_is_read_only_once(larder, origin):
    origin.put(FILES)
    origin.fill()
    make_format_1(larder)
    assert bytes_read_of_large_files(origin) == len(FILES[LARGE])


def test_the_scrub_brings_nothing_into_the_page_cache(larder, origin):
    origin.put(FILES)
    origin.fill()
    path = only(larder, "large")
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if int(run(["fincore", "-nbo", "RES", path]).stdout):
        pytest.skip("the cache is in memory")
    assert bytes_read_of_large_files(origin, "--no-list") >= len(FILES[LARGE])
    assert int(run(["fincore", "-nbo", "RES", path]).stdout) == 0
