"""`larder verify` finds flipped bits in every kind of file, and `--repair` mends them."""

import json
import os
import random
import shutil
import subprocess

import pytest

from cases.job import Job
from cases.probes import read
from cases.stored import cached
from harness import archives, epochs
from harness.mapped import UNPRIVILEGED
from harness.origins import KINDS, described
from harness.product import CACHE_ONLY, LARDER, PROGRAMS, SANITIZED, TRACEABLE, Larder, run

MIB = 1 << 20
SMALL, ALIGNED, LARGE = "0/s0.3000", "0/a0.20000", f"0/l0.{5 * MIB}"
FILES = {**epochs.files(20, 3000, "s"), **epochs.files(5, 20000, "a"),
         **epochs.files(1, 5 * MIB, "l")}
HEADER = 40
FIRST_SLOT = HEADER + 8 + 16


@pytest.fixture
def data(origin):
    origin.put(FILES)
    origin.fill(*[origin.listed_in("\n".join(FILES))] * origin.address.startswith("http"))
    return origin


def flip(path, offset, bit=0):
    """Leaves the file's mode and times as they were, as rot does."""
    before = path.stat()
    times = path.with_name("times")
    times.touch()
    shutil.copystat(path, times)
    path.chmod(0o600)
    with open(path, "r+b") as file:
        file.seek(offset % before.st_size)
        (byte,) = file.read(1)
        file.seek(offset % before.st_size)
        file.write(bytes([byte ^ 1 << bit]))
    shutil.copystat(times, path)
    times.unlink()


def rot(data, name, at=100):
    place = cached(data.larder, FILES)[name]
    flip(place.file, place.offset + at)


def verify(data, *flags, status):
    return json.loads(data.larder.command("verify", "--json", *flags, env=data.env,
                                          status=status).stdout)


def named(report, finding="damaged"):
    findings = report["findings"] + [one for it in report["datasets"] for one in it["findings"]]
    return [one["path"] for one in findings if one["finding"] == finding]


def assert_mended(data):
    assert verify(data, "--repair", status=0)["sound"]
    assert named(verify(data, status=0)) == []
    assert data.larder.read(data.prefix, FILES, env=CACHE_ONLY) == epochs.all_right(FILES)


def test_a_sound_cache_is_read_whole_and_is_left_as_it_is(data, larder):
    def state():
        return {path: (path.stat().st_mtime_ns, path.read_bytes())
                for path in larder.cache.rglob("*") if path.is_file()}

    before = state()
    result = larder.command("verify")
    (dataset,) = verify(data, data.prefix, status=0)["datasets"]

    assert result.stdout == f"{data.prefix}: checked 26 files, 5.2 MiB; no damage\n"
    assert dataset["checked_bytes"] == sum(map(len, FILES.values()))
    assert state() == before


@pytest.mark.parametrize("origin", KINDS, indirect=True)
def test_damaged_files_are_named_and_fetched_again(data, larder):
    for name, at in (SMALL, 2999), (ALIGNED, 16), (LARGE, 3 * MIB):
        rot(data, name, at)
    result = larder.command("verify", status=1)

    assert sorted(result.stdout.splitlines()[:-1]) == [
        f"damaged  {data.prefix}/{name} (its checksum is wrong)"
        for name in (ALIGNED, LARGE, SMALL)]
    assert "larder verify --repair" in result.stderr
    assert_mended(data)


@pytest.mark.parametrize("origin", ["s3"], indirect=True)
def test_a_repair_asks_only_for_what_was_damaged(origin):
    origin.put(FILES)
    origin.fill("--max-size=3M")
    origin.fill("--index-only", "--max-size=none")
    rot(origin, SMALL)
    origin.requests()
    verify(origin, "--repair", status=0)

    assert [row.uri.partition("/data/")[2] for row in origin.requests()] == [SMALL]


def test_the_padding_that_mmap_would_show_is_checked(data):
    rot(data, ALIGNED, 20001)
    assert named(verify(data, status=1)) == [f"{data.prefix}/{ALIGNED}"]
    assert_mended(data)


@pytest.mark.parametrize("pattern, offset", [
    *(("cache", offset) for offset in (0, 48, 55)),
    *((f"datasets/*/{name}", offset) for name in ("dataset", "dataset-copy", "next-pack", "tally")
      for offset in (0, 8, 16, 24, HEADER, -1)),
    *(("datasets/*/index", offset) for offset in (0, 16, 4096 + 40, 3 * 4096 - 9, -200, -128, -1)),
    *(("datasets/*/packs/*", offset) for offset in (0, 8, 24, HEADER, HEADER + 4)),
    *(("datasets/*/slots/*", offset) for offset in (0, 8, 24, HEADER, -1)),
    *(("datasets/*/slots/*", FIRST_SLOT + offset) for offset in (0, 8, 11, 12, 15)),
])
@pytest.mark.slow
def test_a_flipped_bit_in_the_caches_own_files_is_found_and_mended(data, larder, pattern, offset):
    flip(min(larder.cache.glob(pattern)), offset, bit=2)
    assert named(verify(data, status=1))
    assert_mended(data)


@pytest.mark.slow
def test_no_flipped_bit_anywhere_survives_a_repair_as_a_wrong_byte(data, larder):
    chance = random.Random(7)
    for _ in range(40):
        path = chance.choice(sorted(path for path in larder.dataset_dir().rglob("*")
                                    if path.is_file() and path.stat().st_size))
        flip(path, chance.randrange(min(path.stat().st_size, 16 << 10)), chance.randrange(8))
        assert_mended(data)


@pytest.mark.parametrize("pattern", ["index", "dataset", "next-pack", "slots/*", "packs/*",
                                     "large/*"])
@pytest.mark.parametrize("lost", [True, False], ids=["lost", "halved"])
def test_a_file_that_is_lost_or_cut_short_is_found_and_mended(data, larder, pattern, lost):
    path = min(larder.dataset_dir().glob(pattern))
    content = path.read_bytes()
    path.unlink()
    if not lost:
        path.write_bytes(content[:len(content) // 2])
    assert named(verify(data, status=1))
    assert_mended(data)


def test_the_index_of_a_pinned_job_is_checked(data, larder):
    with Job(larder, wrapper=[LARDER, "run", "--pin"]):
        data.put({"new": b"1"})
        data.fill()
        (retired,) = larder.dataset_dir().glob("retired/*")
        flip(retired, -200)
        assert named(verify(data, status=1)) == [str(retired)]


@pytest.mark.parametrize("name", ["index", "dataset", "dataset-copy"])
@pytest.mark.parametrize("harm", [os.unlink, lambda path: flip(path, -9)], ids=["lost", "flipped"])
def test_the_copies_on_a_second_drive_are_checked(origin, tmp_path, name, harm):
    origin.larder = Larder(tmp_path / "home", tmp_path / "second")
    origin.put(FILES)
    origin.fill()
    (copy,) = tmp_path.glob(f"second/datasets/*/{name}")
    harm(copy)

    assert named(verify(origin, status=1)) == [str(copy)]
    assert_mended(origin)
    assert copy.read_bytes() == (origin.larder.dataset_dir() / name).read_bytes()


def test_a_pinned_job_is_not_robbed_by_a_repair(data, larder):
    with Job(larder, wrapper=[LARDER, "run", "--pin"]) as job:
        flip(larder.dataset_dir() / "next-pack", -1)
        assert "has it pinned" in larder.command("verify", "--repair", status=1).stderr
        assert job(read, data.prefix / SMALL) == FILES[SMALL]
    assert_mended(data)


def test_a_repair_without_room_says_so(origin, larder):
    origin.put(FILES)
    origin.fill()
    origin.fill("--min-free=100%")
    rot(origin, LARGE)
    assert "--min-free leaves no space" in larder.command("verify", "--repair", status=1).stderr


def test_a_comparison_with_a_manifests_sizes_does_not_vouch_for_the_source(origin, larder):
    origin.put({"file": b"12"})
    origin.fill(origin.listed_in("path,size\nfile,2\n"))
    assert "manifest is unchanged (it gives sizes" in larder.command("verify", "--source").stdout


def test_another_users_cache_is_not_called_absent(data, larder):
    larder.cache.chmod(0)
    for command in ["verify"], ["ls", data.prefix], ["doctor"], ["run", "--report", "true"]:
        result = run([*UNPRIVILEGED, LARDER, *command], env=larder.tool_env(SANITIZED), status=None)
        assert "--share" in result.stdout + result.stderr, command
    larder.cache.chmod(0o700)


def test_an_index_is_rebuilt_under_the_datasets_own_filters_and_a_job_reads_on(origin, larder):
    origin.put({**FILES, "left.out": b"1"})
    origin.fill("--exclude=*.out")
    with Job(larder) as job:
        assert job(read, origin.prefix / SMALL) == FILES[SMALL]
        flip(larder.dataset_dir() / "index", -200)
        assert_mended(origin)
        assert job(read, origin.prefix / ALIGNED) == FILES[ALIGNED]
    assert origin.contents() == described(FILES)


@pytest.mark.parametrize("suffix", ["tar", "tgz", "zip"])
def test_a_member_of_an_archive_is_mended(origin, larder, suffix):
    origin.put({f"all.{suffix}": archives.pack(suffix, FILES)})
    origin.fill(below=f"/all.{suffix}")
    rot(origin, SMALL)
    assert_mended(origin)


def test_without_its_source_a_repair_fails_but_the_wrong_bytes_are_gone(data, larder):
    rot(data, SMALL)
    shutil.rmtree(data.root)
    (dataset,) = verify(data, "--repair", status=1)["datasets"]

    assert (dataset["failed"], dataset["repaired"]) == (True, False)
    assert larder.status(data.prefix)["cached_files"] == len(FILES) - 1
    assert "wrong" not in larder.read(data.prefix, FILES)


def test_with_both_headers_damaged_it_asks_for_the_source(data, larder):
    for name in "dataset", "dataset-copy":
        flip(larder.dataset_dir() / name, -2)
    assert "its source and prefix again" in larder.command("verify", "--repair", status=1).stderr


def test_only_the_dataset_that_is_named_is_read(data, larder, tmp_path):
    rot(data, SMALL)
    larder.fill(data.root, tmp_path / "other")
    assert verify(data, tmp_path / "other", status=0)["sound"]
    assert len(verify(data, status=1)["datasets"]) == 2
    assert "no dataset at" in larder.command("verify", tmp_path / "none", status=1).stderr


def test_a_cache_that_is_not_there_is_not_called_sound(larder):
    assert "there is no cache at" in larder.command("verify", status=1).stderr
    assert not larder.cache.exists()


@pytest.mark.parametrize("blocked", [False, True])
def test_it_reads_through_io_uring_unless_that_is_blocked(data, larder, tmp_path, blocked):
    rot(data, LARGE, 4 * MIB)
    wrapper = [PROGRAMS / "without_calls", "io_uring_setup"] * blocked
    result = run(["strace", "-o", tmp_path / "trace", "-e", "trace=pread64,io_uring_enter",
                  *wrapper, LARDER, "verify"], status=1,
                 env=larder.tool_env(TRACEABLE))
    block_reads = (tmp_path / "trace").read_text().count(f", {MIB}, ")

    assert LARGE in result.stdout
    assert block_reads == (5 if blocked else 0)


@pytest.mark.parametrize("origin", ["directory", "s3"], indirect=True)
def test_changes_at_the_source_are_named_and_taken_only_by_a_repair(data, larder):
    assert "the source is unchanged" in larder.command("verify", "--source", env=data.env).stdout
    data.put({"new/file": b"1", SMALL: b"2"})
    data.delete(ALIGNED)
    report = verify(data, "--source", status=1)

    assert [named(report, finding) for finding in ("added", "changed", "removed")] == [
        [f"{data.prefix}/{name}"] for name in ("new/file", SMALL, ALIGNED)]
    assert data.contents() == described(FILES)
    verify(data, "--source", "--repair", status=0)
    assert verify(data, "--source", status=0)["datasets"][0]["changed_files"] == 0
    assert data.contents()[SMALL] == described({SMALL: b"2"})[SMALL]


def test_a_source_that_is_gone_fails_the_comparison(data):
    shutil.rmtree(data.root)
    assert verify(data, "--source", status=1)["datasets"][0]["failed"]


def test_refills_and_evictions_beside_a_check_are_no_damage(data, larder):
    script = 'for _ in $(seq 15); do "$0" evict "$1" && "$0" fill "$1" || exit; done >/dev/null'
    with subprocess.Popen(["sh", "-c", script, LARDER, data.prefix], env=larder.tool_env()) as loop:
        while loop.poll() is None:
            assert named(verify(data, status=0)) == []
    assert loop.returncode == 0


def test_a_name_cannot_act_on_the_terminal(origin, larder):
    origin.put({"a\x1b[2J\n": FILES[SMALL]})
    origin.fill()
    rot(origin, SMALL)
    assert "/a\\x1b[2J\\x0a (" in larder.command("verify", status=1).stdout
    assert named(verify(origin, status=1)) == [f"{origin.prefix}/a\x1b[2J\n"]
