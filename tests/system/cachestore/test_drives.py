"""A cache that is spread over several drives, which come, go, fill up and are left out."""

import json
import shlex
import shutil
from contextlib import contextmanager

import pytest

from harness import epochs
from harness.faults import Fault
from harness.mapped import OWN_MOUNTS
from harness.origins import Origin
from harness.product import CACHE_ONLY, LARDER, Larder, run

pytestmark = pytest.mark.slow

MIB = 1 << 20
FILES = {**epochs.files(128, 32 << 10), **epochs.files(2, 4 * MIB, "large")}
ALL_RIGHT = epochs.all_right(FILES)


@pytest.fixture
def larder(tmp_path):
    return Larder(tmp_path / "home", tmp_path / "second")


@pytest.fixture
def data(larder, tmp_path):
    origin = Origin(larder, tmp_path)
    origin.put(FILES)
    return origin


def stored(drive):
    return sum(path.stat().st_size for part in ("packs", "large")
               for path in drive.glob(f"datasets/*/{part}/*"))


def from_cache(data):
    return data.larder.read(data.prefix, FILES, env=CACHE_ONLY)


@contextmanager
def unmounted(drive):
    hidden = drive.rename(drive.with_name("hidden"))
    drive.mkdir()
    yield
    shutil.rmtree(drive)
    hidden.rename(drive)


def test_the_bytes_are_spread_over_the_drives(larder, data):
    assert data.fill()["messages"] == ""
    assert all(MIB < stored(drive) < 11 * MIB for drive in larder.drives)
    assert from_cache(data) == ALL_RIGHT
    larder.drives.reverse()
    assert from_cache(data) == ALL_RIGHT
    assert data.fill()["fetched_files"] == 0


@pytest.mark.parametrize("limit", ["--max-size", "--cache-size"])
def test_a_limit_is_for_all_the_drives_together(larder, data, limit):
    data.fill(f"{limit}=8M")
    assert 7.5 * MIB < larder.du() <= 8 * MIB
    data.fill(f"{limit}=3M")
    assert 2.5 * MIB < larder.du() <= 3 * MIB


@pytest.mark.parametrize("command", ["evict", "rm"])
def test_evict_and_rm_reach_every_drive(larder, data, command):
    data.fill()
    larder.command(command, data.prefix)
    assert list(map(stored, larder.drives)) == [0, 0]
    assert any(larder.drives[1].glob("datasets/*")) == (command == "evict")


def test_a_lost_drives_files_become_misses_until_the_next_fill(larder, data):
    data.fill()
    shutil.rmtree(larder.drives[1])
    left = larder.status(data.prefix)["cached_files"]
    assert from_cache(data) == {"right": left, "EIO": len(FILES) - left}
    assert larder.read(data.prefix, FILES) == ALL_RIGHT
    result = larder.shimmed("cat", *(data.prefix / name for name in FILES))
    assert len(result.stderr.splitlines()) == 1
    assert data.fill()["fetched_files"] == len(FILES) - left
    assert from_cache(data) == ALL_RIGHT


def test_a_fill_goes_on_without_a_drive_and_uses_it_once_it_is_back(larder, data, tmp_path):
    second = larder.drives[1]
    data.fill()
    second.rename(tmp_path / "away")
    second.touch()
    (message, *_) = data.fill()["messages"].splitlines()
    assert f"going on without the drive '{second}'" in message
    assert from_cache(data) == ALL_RIGHT
    second.unlink()
    (tmp_path / "away").rename(second)
    assert from_cache(data) == ALL_RIGHT
    assert data.fill()["fetched_files"] == 0
    assert sum(map(stored, larder.drives)) < 12.5 * MIB


def test_without_the_home_every_file_is_a_miss_until_the_next_fill(larder, data):
    data.fill()
    shutil.rmtree(larder.cache)
    assert from_cache(data) == {"EIO": len(FILES)}
    assert larder.read(data.prefix, FILES) == ALL_RIGHT
    assert larder.status(data.prefix)["cached_files"] == 0
    assert larder.fill(data.prefix)["fetched_files"] == len(FILES)
    assert from_cache(data) == ALL_RIGHT
    assert sum(map(stored, larder.drives)) < 12.5 * MIB
    assert (larder.drives[1] / "cache").exists()


@pytest.mark.parametrize("command", ["evict", "rm"])
def test_without_the_home_a_datasets_space_can_still_be_freed(larder, data, command):
    data.fill()
    shutil.rmtree(larder.cache)
    larder.command(command, data.prefix)
    assert stored(larder.drives[1]) == 0


def test_gc_leaves_a_cache_alone_whose_home_may_come_back(larder, data, tmp_path):
    data.fill()
    larder.cache.rename(tmp_path / "away")
    assert larder.command("gc", "--idle=0").stdout == "nothing to free\n"
    (tmp_path / "away").rename(larder.cache)
    assert from_cache(data) == ALL_RIGHT


@pytest.mark.parametrize("place", [0, 2])
def test_a_drive_may_be_added_at_any_time(larder, data, tmp_path, place):
    data.fill()
    larder.drives.insert(place, tmp_path / "added")
    assert from_cache(data) == ALL_RIGHT
    more = epochs.files(128, 32 << 10, "more")
    data.put(more)
    assert data.fill()["fetched_files"] == len(more)
    assert stored(tmp_path / "added") > 0
    assert larder.read(data.prefix, [*FILES, *more], env=CACHE_ONLY) == {"right": 258}


def test_an_outdated_copy_of_the_index_is_never_served(larder, data, tmp_path):
    home, second = larder.drives
    data.fill()
    larder.drives.insert(0, tmp_path / "added")
    data.fill()
    with unmounted(second):
        Larder(home).fill(data.prefix)
    more = epochs.files(1, 100, "more")
    data.put(more)
    data.fill()
    shutil.rmtree(home)
    assert larder.read(data.prefix, more) == {"right": 1}
    assert len([copy for drive in larder.drives for copy in drive.glob("datasets/*/index")]) == 1


def test_a_fill_that_is_killed_while_it_copies_the_index_leaves_nothing_behind(larder, data):
    with Fault("write", "kill", path="served/index.") as fault:
        larder.command("fill", data.address, data.prefix, status=-9, **fault.launch)
    data.fill()
    assert [path.name for path in larder.drives[1].glob("datasets/*/index*")] == ["index"]


def small(drive, size):
    drive.mkdir()
    return f"mount -t tmpfs -o size={size} small {shlex.quote(str(drive))}"


def read_only(drive):
    path = shlex.quote(str(drive))
    return f"mount --bind {path} {path} && mount -o remount,bind,ro {path}"


def run_after(mounts, larder, *args):
    """Runs `larder ARGS --json` with mounts of its own."""
    wrapper = [*OWN_MOUNTS, "sh", "-c", " && ".join([*mounts, 'exec "$@"']), "sh"]
    if run([*wrapper, "true"], status=None).returncode != 0:
        pytest.skip("cannot mount in a private namespace")
    result = run([*wrapper, LARDER, *args, "--json"], env=larder.tool_env())
    return {**json.loads(result.stdout), "messages": result.stderr}


@pytest.mark.parametrize("floor", ["5%", "0"])
@pytest.mark.parametrize("full", [0, 1], ids=["home", "second"])
def test_what_a_full_drive_cannot_take_goes_to_the_others(larder, data, full, floor):
    summary = run_after([small(larder.drives[full], "2m")], larder, "fill", f"--min-free={floor}",
                        data.address, data.prefix)
    assert (summary["missing_files"], summary["messages"]) == (0, "")
    assert 10 * MIB < stored(larder.drives[1 - full]) < 12 * MIB


def test_a_large_file_that_no_one_drive_has_room_for_is_left_out(larder, tmp_path):
    data = Origin(larder, tmp_path)
    data.put({"large": b"l" * (8 * MIB), "small": b"x"})
    summary = run_after([small(drive, "7m") for drive in larder.drives], larder, "fill",
                        data.address, data.prefix)
    assert (summary["missing_bytes"], summary["limited_by"]) == (8 * MIB, "min-free")


def test_the_free_space_of_a_read_only_drive_is_no_room(larder, data):
    larder.drives[1].mkdir()
    summary = run_after([small(larder.cache, "3m"), read_only(larder.drives[1])], larder, "fill",
                        data.address, data.prefix)
    assert summary["limited_by"] == "min-free" and summary["fetched_bytes"] > MIB


def test_a_drive_that_turns_read_only_holds_no_command_up(larder, data):
    data.fill()
    data.put(FILES)
    mounts = [read_only(larder.drives[1])]
    summary = run_after(mounts, larder, "fill", data.prefix)
    assert "going on without the drive" in summary["messages"]
    assert summary["fetched_files"] == len(FILES) and from_cache(data) == ALL_RIGHT
    assert run_after(mounts, larder, "evict", data.prefix)["freed_bytes"] >= 12 * MIB
    assert run_after(mounts, larder, "rm", data.prefix)["messages"] == ""
    larder.command("gc")
    assert stored(larder.drives[1]) == 0


def test_the_index_is_copied_to_the_third_drive_if_the_second_has_failed(larder, data, tmp_path):
    larder.drives[1].touch()
    larder.drives.append(tmp_path / "third")
    data.fill()
    shutil.rmtree(larder.cache)
    assert larder.read(data.prefix, FILES) == ALL_RIGHT


def test_drives_that_cannot_be_one_cache_are_refused(larder, data, tmp_path):
    def refusal(*drives):
        return Larder(*drives).command("status", status=1).stderr

    for name in "ab":
        Larder(tmp_path / name).fill("--index-only", data.address, data.prefix)
    assert "each is a cache of its own" in refusal(tmp_path / "a", tmp_path / "b")
    assert "one is inside the other" in refusal(tmp_path / "a", tmp_path / "a/sub")
    assert "more than 16 drives" in refusal(*(tmp_path / str(number) for number in range(17)))
    assert "names no directory" in refusal("", "")


def test_gc_frees_the_packs_of_a_dataset_that_lost_its_home(larder, data, tmp_path):
    data.fill()
    shutil.rmtree(larder.cache)
    other = Origin(larder, tmp_path / "other")
    other.put({"empty": b""})
    other.fill()
    assert stored(larder.drives[1]) > 0
    larder.command("gc")
    assert stored(larder.drives[1]) == 0


def erase_records(larder):
    """Leaves the cache as the first release wrote it."""
    for drive in larder.drives:
        (drive / "cache-drives").unlink()


def assert_nothing_lost(data):
    assert from_cache(data) == ALL_RIGHT
    summary = data.fill()
    assert (summary["fetched_files"], summary["messages"]) == (0, "")


@pytest.mark.parametrize("some", [[0], [2], [2, 1]], ids=str)
def test_any_of_the_drives_lead_to_the_rest(larder, data, tmp_path, some):
    larder.drives.append(tmp_path / "third")
    data.fill()
    part = Larder(*(larder.drives[place] for place in some))
    assert part.read(data.prefix, FILES, env=CACHE_ONLY) == ALL_RIGHT
    assert part.command("gc").stdout == "nothing to free\n"
    assert part.fill(data.prefix)["fetched_files"] == 0
    assert part.command("verify", "--repair").stderr == ""
    assert_nothing_lost(data)
    part.command("evict", data.prefix)
    assert list(map(stored, larder.drives)) == [0, 0, 0]


def test_drives_are_known_at_other_paths(larder, data, tmp_path):
    data.fill()
    larder.drives = [drive.rename(tmp_path / f"moved{number}")
                     for number, drive in enumerate(larder.drives)][::-1]
    assert_nothing_lost(data)
    assert Larder(larder.drives[0]).read(data.prefix, FILES, env=CACHE_ONLY) == ALL_RIGHT


@pytest.mark.parametrize("command", [["gc"], ["fill"], ["verify", "--repair"]], ids=" ".join)
def test_the_files_of_a_drive_that_is_away_are_kept_for_it(larder, data, command):
    data.fill()
    home, second = larder.drives
    with unmounted(second):
        result = Larder(home).command(*command, *[data.prefix] * (command != ["gc"]))
        assert f"the drive '{second}' is not there" in result.stderr
        assert Larder(home).read(data.prefix, FILES) == ALL_RIGHT
        assert not any(second.iterdir())
    assert_nothing_lost(data)


def test_a_fill_adds_new_files_while_a_drive_is_away(larder, data, tmp_path):
    data.fill()
    more = epochs.files(16, 32 << 10, "more")
    data.put(more)
    with unmounted(larder.drives[1]):
        part = Larder(larder.cache, tmp_path / "added")
        assert part.fill(data.prefix)["fetched_files"] == len(more)
    assert_nothing_lost(data)


@pytest.mark.parametrize("has_record", [True, False])
def test_gc_forgets_nothing_of_a_drive_that_it_cannot_see(larder, data, has_record):
    data.fill()
    if has_record:
        with unmounted(larder.drives[1]):
            larder.command("gc")
    else:
        erase_records(larder)
        Larder(larder.cache).command("gc")
    assert_nothing_lost(data)
    assert Larder(larder.cache).read(data.prefix, FILES, env=CACHE_ONLY) == ALL_RIGHT


@pytest.mark.parametrize("command", [["fill"], ["evict"], ["rm"], ["verify", "--repair"]],
                         ids=" ".join)
def test_nothing_is_written_while_the_home_is_away(larder, data, command):
    data.fill()
    part = Larder(larder.drives[1])
    with unmounted(larder.cache):
        refusal = part.command(*command, data.prefix, status=1).stderr
        assert f"'{larder.cache}' is not there" in refusal and "--forget-drives" in refusal
        assert part.read(data.prefix, FILES) == ALL_RIGHT
    assert_nothing_lost(data)


def test_a_further_drive_without_a_record_does_not_become_a_home(larder, data):
    data.fill()
    erase_records(larder)
    refusal = Larder(larder.drives[1]).command("fill", data.prefix, status=1).stderr
    assert "while the drive that holds its indexes is missing" in refusal
    assert_nothing_lost(data)


@pytest.mark.parametrize("dead, count", [(0, 3), (1, 2), (1, 3)])
def test_a_dead_drive_can_be_forgotten(larder, data, tmp_path, dead, count):
    larder.drives += [tmp_path / "third"] * (count - 2)
    data.fill()
    gone = larder.drives.pop(dead)
    shutil.rmtree(gone)
    assert f"the drive '{gone}' is not there" in larder.command("doctor", status=1).stdout
    assert f"forgetting the drive '{gone}'" in larder.command("gc", "--forget-drives").stderr
    assert data.fill()["fetched_files"] > 0
    assert_nothing_lost(data)
    assert not gone.exists()


def test_another_caches_drive_at_a_recorded_path_is_left_alone(larder, data, tmp_path):
    data.fill()
    shutil.rmtree(larder.drives[1])
    other = Origin(Larder(tmp_path / "other", larder.drives[1]), tmp_path / "elsewhere")
    other.prefix = data.prefix
    other.put(FILES)
    other.fill()
    Larder(larder.cache).command("rm", data.prefix)
    assert_nothing_lost(other)


def test_a_copy_of_the_home_does_not_take_over_the_originals_drives(larder, data, tmp_path):
    data.fill()
    copy = Larder(shutil.copytree(larder.cache, tmp_path / "copy"))
    copy.fill(data.prefix)
    copy.command("evict", data.prefix)
    assert_nothing_lost(data)


def test_a_former_home_does_not_take_back_the_drive_that_replaced_it(larder, data, tmp_path):
    data.fill()
    with unmounted(larder.cache):
        data.fill()
        kept = stored(larder.drives[1])
    Larder(larder.cache).command("evict", data.prefix)
    assert stored(larder.drives[1]) == kept > 0


@pytest.mark.parametrize("damaged", [[0], [1], [0, 1]], ids=str)
def test_a_damaged_record_loses_nothing_and_is_mended(larder, data, damaged):
    data.fill()
    records = [larder.drives[place] / "cache-drives" for place in damaged]
    for record in records:
        record.write_bytes(record.read_bytes()[:-1] + b"X")
    for drive in larder.drives:
        Larder(drive).command("fill", "--index-only", data.prefix, status=None)
    if len(damaged) == 2:
        assert "is damaged" in larder.command("status").stderr
        larder.command("gc", "--forget-drives")
    else:
        assert str(records[0]) in larder.command("verify", status=1).stdout
    assert_nothing_lost(data)
    larder.command("verify")
