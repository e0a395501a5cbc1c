"""A refill writes a delta over the index that it has, and all else works as with a whole one."""

import itertools
import json
import os
import random
import shutil

import pytest

from cases.job import Job
from cases.large import flip, status_agrees_with_du
from cases.probes import outcome, read
from harness.faults import Fault
from harness.mapped import Mapped
from harness.minio import KEYS
from harness.product import LARDER, PROGRAMS, Larder, run

# Long names make an index that is large enough for a delta out of few files.
NAMES = [f"{number % 3}/{random.Random(number).randbytes(120).hex()}" for number in range(1100)]
CHANGED, REMOVED, KEPT = NAMES[:3]
SHARE = f"--share={os.getegid()}"
EXCLUDE = f"--exclude={KEPT[:20]}*"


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


@pytest.fixture
def mirrored(tmp_path):
    """The same, in a cache of two drives."""
    return filled_and_changed(Mapped(Larder(tmp_path / "home", tmp_path / "second"), tmp_path))


def filled_and_changed(data):
    data.write({**dict.fromkeys(NAMES, 0), CHANGED: 10, REMOVED: 10, KEPT: 10})
    data.fill()
    data.write({CHANGED: 20, "0/new": 30})
    (data.source / REMOVED).unlink()
    return data


def bases(larder):
    return list(larder.dataset_dir().glob("base-*"))


def mirror_of(larder):
    return larder.drives[1] / "datasets" / larder.dataset_dir().name


def damage(path):
    flip(path, path.stat().st_size // 2)


def holders_of(name, larder):
    """Returns the files that have the middle of a name, which no block shares with another."""
    return [path for drive in larder.drives for path in drive.glob("datasets/**/*")
            if path.is_file() and name[20:-20].encode() in path.read_bytes()]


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


@pytest.mark.parametrize("part, harm", [("base-*", damage), ("base-*", os.unlink),
                                        ("index", damage)])
def test_verify_names_and_mends_the_file_that_is_damaged(data, larder, part, harm):
    data.fill()
    (path,) = larder.dataset_dir().glob(part)
    harm(path)
    report = larder.command("verify", status=1).stdout
    assert f"/{path.name}" in report and report.count("/index") + report.count("/base-") == 1
    larder.command("verify", "--repair")
    assert data.cached() == data.original()


def test_the_mirror_gets_only_the_delta_and_can_stand_in_for_the_home(mirrored, tmp_path):
    data, larder = mirrored, mirrored.larder
    mirror = mirror_of(larder)
    delta_size = written_by(data.fill, mirror)

    assert delta_size == (larder.dataset_dir() / "index").stat().st_size
    assert delta_size < min(mirror.glob("base-*")).stat().st_size
    assert "no damage" in larder.command("verify").stdout
    shutil.rmtree(tmp_path / "home")
    assert data.served() == data.original()


@pytest.mark.parametrize("part", ["index", "base-*"])
def test_a_refill_replaces_a_damaged_base_in_the_mirror(mirrored, part):
    if part != "index":
        mirrored.fill()
    (path,) = mirror_of(mirrored.larder).glob(part)
    damage(path)
    assert str(path) in mirrored.larder.command("verify", status=1).stdout
    mirrored.write({CHANGED: 40})
    mirrored.fill()
    assert "no damage" in mirrored.larder.command("verify").stdout


@pytest.mark.parametrize("flags", [[], [SHARE]], ids=["private", "shared"])
def test_a_fill_without_a_listing_names_a_damaged_index_and_keeps_it_from_the_mirror(mirrored,
                                                                                     flags):
    mirror = mirror_of(mirrored.larder)
    behind = (mirror / "index").read_bytes()
    change_all(mirrored)
    mirrored.fill()
    (mirror / "index").unlink()
    (mirror / "index").write_bytes(behind)
    index = mirrored.larder.dataset_dir() / "index"
    flip(index, index.read_bytes().index(KEPT[20:-20].encode()))
    # Without its stored counts, the fill has to go through the names.
    (index.parent / "tally").unlink()

    messages = mirrored.try_fill("--no-list", *flags, status=1).stderr
    assert "no undamaged index (run a fill without it)" in messages and "write" not in messages
    assert (mirror / "index").read_bytes() == behind


def test_a_pinned_base_counts_once(data, larder):
    with Job(larder, wrapper=[LARDER, "run", "--pin"]) as job:
        assert len(job(read, data.prefix / KEPT)) == 10
        data.fill()
        assert [base.stat().st_nlink for base in bases(larder)] == [2]
        assert status_agrees_with_du(larder)


@pytest.mark.parametrize("refills", [[[SHARE], [SHARE, EXCLUDE]],
                                     [[SHARE, EXCLUDE]],
                                     [[EXCLUDE], [SHARE, EXCLUDE]],
                                     [[EXCLUDE], [SHARE, "--no-list"]]],
                         ids=["shared first", "at once", "excluded first", "with no listing"])
def test_no_file_of_a_shared_dataset_has_an_excluded_name(store, tmp_path, refills):
    """A bucket needs no grants, so sharing it changes no row."""
    larder = Larder(tmp_path / "home", tmp_path / "second")
    store.objects = dict.fromkeys(NAMES, b"")
    larder.fill("s3://bucket", tmp_path / "data", f"--endpoint-url={store.url}", env=KEYS)
    for flags in refills:
        assert holders_of(KEPT, larder)
        larder.fill(tmp_path / "data", *flags, env=KEYS)
    assert holders_of(KEPT, larder) == []
    assert "no damage" in larder.command("verify").stdout


def test_no_file_of_a_shared_dataset_has_a_name_that_the_source_has_lost(mirrored):
    mirrored.fill(SHARE)
    (mirrored.source / KEPT).unlink()
    mirrored.fill(SHARE)
    assert holders_of(KEPT, mirrored.larder) == holders_of(REMOVED, mirrored.larder) == []


def test_old_names_are_gone_before_a_group_is_let_in(mirrored):
    mirrored.fill()
    with Fault("rename", "kill", path="dataset-copy") as fault:
        mirrored.try_fill(SHARE, "--no-list", status=None, **fault.launch)
        assert fault.strikes()
    assert holders_of(REMOVED, mirrored.larder) == []


def test_the_group_of_a_shared_dataset_may_read_a_base(data, larder):
    for size in 40, 50:
        data.write({CHANGED: size})
        data.fill(SHARE)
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
