"""A refill writes a delta over the index that it has, and all else works as with a whole one."""

import itertools
import json
import os
import random
import shutil

import pytest

from cases.job import Job
from cases.probes import outcome, read
from harness.faults import Fault
from harness.mapped import Mapped
from harness.product import LARDER, PROGRAMS, Larder, run

# Long names make an index that is large enough for a delta out of few files.
NAMES = [f"{number % 3}/{random.Random(number).randbytes(120).hex()}" for number in range(1100)]
CHANGED, REMOVED, KEPT = NAMES[:3]


def index_files(directory):
    """Returns the size of each of the index's files, by its inode."""
    paths = [directory / "index", *directory.glob("base-*")]
    return {path.stat().st_ino: path.stat().st_size for path in paths}


def written_by(refill, directory):
    """Returns the bytes in the files of the index that a refill has made."""
    before = index_files(directory)
    refill()
    return sum(size for inode, size in index_files(directory).items() if inode not in before)


@pytest.fixture
def data(larder, tmp_path):
    """It has been filled, and its source has changed since."""
    return filled_and_changed(Mapped(larder, tmp_path))


def filled_and_changed(data):
    data.write({**dict.fromkeys(NAMES, 0), CHANGED: 10, REMOVED: 10, KEPT: 10})
    data.fill()
    data.write({CHANGED: 20, "0/new": 30})
    (data.source / REMOVED).unlink()
    return data


def bases(larder):
    return list(larder.dataset_dir().glob("base-*"))


def change_all(data):
    for name in NAMES[3:]:
        os.utime(data.source / name)


@pytest.mark.slow
@pytest.mark.parametrize("count", [60_000, pytest.param(600_000, marks=pytest.mark.full)])
def test_a_refill_writes_of_the_index_in_proportion_to_what_has_changed(larder, tmp_path, count):
    rows = run([PROGRAMS / "many_names", str(count)]).stdout.splitlines()
    (tmp_path / "source").mkdir()

    def fill():
        (tmp_path / "manifest").write_text("\n".join(rows))
        larder.fill(tmp_path / "source", tmp_path / "data", "--index-only", "--manifest",
                    tmp_path / "manifest")

    fill()
    assert (larder.dataset_dir() / "index").stat().st_size > 20 * count
    for changes in 1, 100:
        for row in random.Random(changes).sample(range(1, count), changes):
            rows[row] += "0"
        assert 0 < written_by(fill, larder.dataset_dir()) < 6 * os.sysconf("SC_PAGESIZE") + 10_000


def test_jobs_see_the_changes_and_a_new_base_frees_the_old_one(data, larder):
    with Job(larder) as job:
        assert len(job(read, data.prefix / REMOVED)) == 10
        assert data.fill()["fetched_files"] == 2 and len(bases(larder)) == 1
        assert job(outcome, read, data.prefix / REMOVED) == "ENOENT"
    assert data.cached() == data.original()
    assert "no damage" in larder.command("verify").stdout

    change_all(data)
    assert data.fill()["fetched_files"] == 0 and bases(larder) == []
    assert data.cached() == data.original()


def test_a_pinned_delta_keeps_its_base_and_its_files(data, larder):
    data.fill()
    content = (data.source / CHANGED).read_bytes()
    with Job(larder, wrapper=[LARDER, "run", "--pin"]) as job:
        change_all(data)
        data.write({CHANGED: 40})
        data.fill()
        larder.command("gc")
        assert job(os.system, f"test $(wc -c <{data.prefix / CHANGED}) = 20") == 0
        assert job(read, data.prefix / CHANGED) == content
    larder.command("gc")
    assert bases(larder) == []


@pytest.mark.parametrize("part", ["index", "base-*"])
def test_a_job_goes_on_when_either_file_is_cut_short_and_a_fill_recovers(data, larder, part):
    data.fill()
    with Job(larder) as job:
        assert len(job(read, data.prefix / KEPT)) == 10
        os.truncate(min(larder.dataset_dir().glob(part)), 0)
        assert [len(job(read, data.prefix / name)) for name in (KEPT, CHANGED)] == [10, 20]
        assert len(job.messages()) == 1
    assert "filling it afresh" in data.fill()["messages"]
    assert data.cached() == data.original()


@pytest.mark.parametrize("is_lost", [False, True], ids=["flipped", "lost"])
def test_verify_finds_and_mends_a_damaged_base(data, larder, is_lost):
    data.fill()
    (base,) = bases(larder)
    content = bytearray(base.read_bytes())
    content[len(content) // 2] ^= 1
    base.unlink()
    if not is_lost:
        base.write_bytes(content)
    assert "/index" in larder.command("verify", status=1).stdout
    larder.command("verify", "--repair")
    assert data.cached() == data.original()


def test_the_mirror_gets_only_the_delta_and_can_stand_in_for_the_home(tmp_path):
    larder = Larder(tmp_path / "home", tmp_path / "second")
    data = filled_and_changed(Mapped(larder, tmp_path))
    (mirror,) = tmp_path.glob("second/datasets/*")
    delta_size = written_by(data.fill, mirror)

    assert delta_size == (larder.dataset_dir() / "index").stat().st_size
    assert delta_size < min(mirror.glob("base-*")).stat().st_size
    assert "no damage" in larder.command("verify").stdout
    shutil.rmtree(tmp_path / "home")
    assert data.served() == data.original()


def test_the_group_of_a_shared_dataset_may_read_a_base(data, larder):
    for size in 40, 50:
        data.write({CHANGED: size})
        data.fill(f"--share={os.getegid()}")
    assert [base.stat().st_mode & 0o777 for base in bases(larder)] == [0o644]


@pytest.mark.slow
def test_a_kill_at_any_rename_or_removal_leaves_the_old_index_or_the_new(data, larder, tmp_path):
    def listed():
        return json.loads(larder.command("status", "--json").stdout)["datasets"][0]["bytes"]

    saved = shutil.copytree(larder.cache, tmp_path / "saved")
    for nth in itertools.count(1):
        with Fault("rename,unlink", "kill", first=nth) as fault:
            data.try_fill(status=None, **fault.launch)
            if not fault.strikes():
                break
        assert listed() in (30, 60), nth
        assert data.fill()["messages"] == ""
        assert listed() == 60 and len(bases(larder)) == 1
        shutil.rmtree(larder.cache)
        shutil.copytree(saved, larder.cache)
    assert nth > 3
