"""What a program sees: misses, refills, identities, ancestors, and caches that come and go."""

import fcntl
import os
import shutil

import pytest

from cases.job import Job
from cases.probes import descriptors, outcome, read, survey, write
from cases.runner import SIZES
from cases.trees import FILES, contents, make_bulk, make_tree, replace

each_size = pytest.mark.parametrize("name", SIZES)


@pytest.fixture
def mapped(tmp_path):
    return tmp_path / "mapped"


@pytest.fixture(params=["in_place", "mapped"])
def prefix(request, source, mapped):
    return source if request.param == "in_place" else mapped


@pytest.fixture
def job(larder):
    """Starts before the test's first fill, and so before there is a cache."""
    with Job(larder) as job:
        yield job


# Misses

def test_bytes_that_are_not_cached_come_from_the_source_in_silence(larder, source, prefix, job):
    larder.fill("--index-only", source, prefix)
    assert contents(job, prefix) == FILES
    assert job.messages() == []


@each_size
def test_a_missed_file_has_the_identity_that_stat_gives(larder, source, prefix, job, name):
    larder.fill("--index-only", source, prefix)
    fd = job(os.open, prefix / name, os.O_RDONLY)
    assert os.path.samestat(job(os.fstat, fd), job(os.stat, prefix / name))


def test_the_index_answers_without_the_source_and_a_miss_is_never_enoent(larder, source, mapped,
                                                                         job):
    larder.fill("--index-only", source, mapped)
    shutil.rmtree(source)
    assert sorted(job(os.listdir, mapped / "dir")) == ["first", "second", "third"]
    assert job(os.stat, mapped / "small").st_size == SIZES["small"]
    assert set(contents(job, mapped).values()) <= {"EIO", "ESTALE"}


@each_size
def test_a_missed_file_that_changed_is_stale_in_a_mapped_dataset(larder, source, mapped, job, name):
    larder.fill("--index-only", source, mapped)
    replace(source / name, FILES[name][::-1])
    assert job(outcome, read, mapped / name) == "ESTALE"
    larder.fill(mapped)
    assert job(read, mapped / name) == FILES[name][::-1]


def test_a_missed_file_is_stale_even_if_it_kept_its_size_and_time(larder, source, mapped, job):
    larder.fill("--index-only", source, mapped)
    old = os.stat(source / "small")
    replace(source / "small", FILES["small"][::-1])
    os.utime(source / "small", ns=(old.st_atime_ns, old.st_mtime_ns))
    assert job(outcome, read, mapped / "small") == "ESTALE"


def test_a_missed_file_that_changed_in_place_passes_through_from_then_on(larder, source, job):
    larder.fill("--index-only", make_bulk(source))
    replace(source / "small", b"changed")
    assert job(os.stat, source / "small").st_size == SIZES["small"]
    assert job(read, source / "small") == b"changed"
    assert job(os.stat, source / "small") == os.stat(source / "small")


def test_a_missed_file_cannot_be_changed_through_a_mapped_dataset(larder, source, mapped, job):
    larder.fill("--index-only", source, mapped)
    fd = job(os.open, mapped / "small", os.O_RDONLY)
    assert job(outcome, os.fchmod, fd, 0o600) == "EROFS"
    assert job(outcome, write, f"/proc/self/fd/{fd}", b"new") == "EROFS"


def test_a_running_process_uses_bytes_that_are_fetched_later(larder, source, mapped, job):
    larder.fill("--index-only", source, mapped)
    assert contents(job, mapped) == FILES
    larder.fill("--no-list", mapped)
    shutil.rmtree(source)
    assert contents(job, mapped) == FILES


# The dataset as of the last fill

def test_a_change_to_the_source_is_unseen_until_the_next_fill(larder, source, prefix, job):
    larder.fill(make_bulk(source), prefix)
    replace(source / "small", b"changed")
    (source / "dir/first").unlink()
    (source / "dir/new").write_bytes(b"new")
    assert contents(job, prefix) == FILES
    assert sorted(job(os.listdir, prefix / "dir")) == ["first", "second", "third"]

    larder.fill(prefix)
    assert contents(job, prefix) == {**FILES, "small": b"changed", "dir/first": "ENOENT"}
    assert sorted(job(os.listdir, prefix / "dir")) == ["new", "second", "third"]


@each_size
def test_an_open_file_keeps_its_bytes_through_refills(larder, source, prefix, job, name):
    larder.fill(source, prefix)
    half_read, unread = (job(os.open, prefix / name, os.O_RDONLY) for _ in range(2))
    start = job(os.read, half_read, 100)
    for version in [b"second", b"third"]:
        for other in FILES:
            replace(source / other, version)
        larder.fill(prefix)
        assert job(read, prefix / name) == version
    assert start + job(os.read, half_read, 1 << 23) == FILES[name]
    assert job(os.read, unread, 1 << 23) == FILES[name]
    assert job(os.fstat, unread).st_size == SIZES[name]


def test_an_open_directory_and_a_working_directory_follow_a_refill(larder, source, prefix, job):
    larder.fill(source, prefix)
    fd = job(os.open, prefix / "dir", os.O_RDONLY)
    job(os.chdir, prefix / "dir")
    replace(source / "dir/first", b"changed")
    larder.fill(prefix)
    assert job(read, "first") == b"changed"
    assert job(read, f"/proc/self/fd/{fd}/first") == b"changed"


def test_a_process_lets_go_of_the_packs_that_a_refill_removed(larder, source, prefix, job):
    larder.fill(source, prefix)
    assert contents(job, prefix) == FILES
    for name in FILES:
        replace(source / name, b"changed")
    larder.fill(prefix)
    assert job(read, prefix / "small") == b"changed"
    assert not [path for path in job(descriptors)
                if path.startswith(str(larder.cache)) and path.endswith("(deleted)")]


def test_in_place_a_name_that_the_index_lacks_is_asked_of_the_source(larder, source, job):
    larder.fill(source)
    make_tree(source, {"dir/late": b"late", "late/inner": b"inner"})
    assert job(read, source / "dir/late") == b"late"
    assert job(read, source / "late/inner") == b"inner"
    assert job(os.listdir, source / "late") == ["inner"]


def test_an_immutable_dataset_does_not_ask_the_source(larder, source, job):
    larder.fill("--immutable", source)
    (source / "dir/late").write_bytes(b"late")
    assert job(outcome, read, source / "dir/late") == "ENOENT"


def test_a_mapped_dataset_does_not_ask_the_source(larder, source, mapped, job):
    larder.fill(source, mapped)
    (source / "dir/late").write_bytes(b"late")
    assert job(outcome, read, mapped / "dir/late") == "ENOENT"


def test_in_place_a_dataset_is_served_when_its_source_is_gone(larder, source, job):
    larder.fill(source)
    shutil.rmtree(source)
    assert contents(job, source) == FILES


def test_in_place_a_link_into_the_dataset_is_served_from_the_cache(larder, source, job, tmp_path):
    larder.fill(make_bulk(source))
    (tmp_path / "data").symlink_to(source)
    replace(source / "small", b"changed without the shim")
    job(os.chdir, tmp_path)
    assert job(read, tmp_path / "data/small") == FILES["small"]
    assert job(read, "data/small") == FILES["small"]


def test_a_process_that_starts_inside_the_dataset_is_served_from_the_cache(larder, source):
    larder.fill(make_bulk(source))
    replace(source / "dir/first", b"changed without the shim")
    with Job(larder, cwd=source / "dir") as job:
        assert job(read, "first") == FILES["dir/first"]


# Identity

def test_in_place_everything_is_as_the_source_has_it(larder, source, job):
    larder.fill(source)
    assert job(survey, source) == survey(source)


def test_an_unchanged_file_and_any_directory_keep_their_identity(larder, source, mapped, job):
    larder.fill(source, mapped)
    before = {name: job(os.stat, mapped / name) for name in ["dir", "dir/first", "dir/second"]}
    replace(source / "dir/second", b"changed")
    larder.fill(mapped)
    kept = [name for name in before if os.path.samestat(before[name], job(os.stat, mapped / name))]
    assert kept == ["dir", "dir/first"]


def test_datasets_that_share_a_cache_have_their_own_files_and_identities(larder, job, tmp_path):
    prefixes = [tmp_path / name for name in ["source0", "data", "data2", "above/data", "x" * 255]]
    for number, prefix in enumerate(prefixes):
        larder.fill(make_tree(tmp_path / f"source{number}", {"file": b"%d" % number}), prefix)
    assert [job(read, prefix / "file") for prefix in prefixes] == [b"0", b"1", b"2", b"3", b"4"]
    stats = [job(os.stat, prefix / name) for prefix in prefixes for name in [".", "file"]]
    assert len({(st.st_dev, st.st_ino) for st in stats}) == len(stats)


def test_a_link_leads_from_one_dataset_into_another(larder, source, mapped, job, tmp_path):
    labels = make_tree(tmp_path / "labels", {"file": b""})
    (labels / "images").symlink_to(mapped)
    larder.fill(labels)
    larder.fill(source, mapped)
    assert contents(job, labels / "images") == FILES


@each_size
def test_in_place_a_record_lock_is_on_the_source(larder, source, job, name):
    larder.fill(source)
    job(fcntl.lockf, job(os.open, source / name, os.O_RDONLY), fcntl.LOCK_SH)
    with open(source / name, "r+b") as file, pytest.raises(BlockingIOError):
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


@each_size
def test_flock_holds_between_unrelated_processes(larder, source, prefix, job, name):
    larder.fill(source, prefix)
    fd = job(os.open, prefix / name, os.O_RDONLY)
    job(fcntl.flock, fd, fcntl.LOCK_EX)
    larder.shimmed("flock", "--nonblock", prefix / name, "true", status=1)
    job(os.close, fd)
    larder.shimmed("flock", "--nonblock", prefix / name, "true")


# Ancestors that do not exist

@pytest.fixture
def deep(larder, source, tmp_path):
    """A prefix below two directories that do not exist."""
    larder.fill(source, tmp_path / "a/b/data")
    return tmp_path / "a/b/data"


def test_missing_ancestors_appear_as_directories(deep, job, tmp_path):
    assert "a" in job(os.listdir, tmp_path)
    assert job(os.listdir, tmp_path / "a") == ["b"]
    assert job(os.listdir, deep / "..") == ["data"]
    assert job(os.path.isdir, deep.parent)
    assert job(os.path.realpath, deep / "../..") == str(tmp_path / "a")
    assert job(outcome, os.stat, deep.parent / "other") == "ENOENT"
    stats = [job(os.stat, path) for path in [deep, *deep.parents]]
    assert len({(st.st_dev, st.st_ino) for st in stats}) == len(stats)
    assert not (tmp_path / "a").exists()


def test_a_missing_ancestor_can_be_the_working_directory(larder, deep, job):
    job(os.chdir, deep.parent)
    assert job(os.getcwd) == str(deep.parent)
    assert job(read, "data/small") == FILES["small"]
    assert larder.shimmed("sh", "-c", f"cd {deep.parent} && ls").stdout == "data\n"
    assert not deep.parent.exists()


def test_a_write_in_a_missing_ancestor_creates_it(deep, job):
    job(os.mkdir, deep.parent / "checkpoints")
    job(write, deep.parent / "log", b"log")
    assert sorted(os.listdir(deep.parent)) == ["checkpoints", "log"]
    assert sorted(job(os.listdir, deep.parent)) == ["checkpoints", "data", "log"]
    assert contents(job, deep) == FILES


def test_a_write_from_inside_a_missing_ancestor_is_not_lost(deep, job):
    job(os.chdir, deep.parent)
    job(write, "log", b"log")
    assert job(read, "log") == read(deep.parent / "log") == b"log"


def test_an_ancestor_that_appears_later_shows_its_files(deep, job):
    assert job(os.listdir, deep.parent) == ["data"]
    make_tree(deep.parent, {"late": b"late"})
    assert job(read, deep.parent / "late") == b"late"
    assert sorted(job(os.listdir, deep.parent)) == ["data", "late"]


def test_two_datasets_share_a_missing_ancestor(larder, source, deep, job):
    larder.fill(source, deep.parent / "other")
    assert sorted(job(os.listdir, deep.parent)) == ["data", "other"]
    assert job(os.listdir, deep.parent.parent) == ["b"]


# Caches that come and go

@pytest.mark.parametrize("cache", ["missing", "source", "source/small", "x" * 5000],
                         ids=["missing", "not_a_cache", "a_file", "too_long"])
def test_a_cache_that_is_no_cache_changes_nothing(larder, source, tmp_path, cache):
    before = survey(tmp_path)
    with Job(larder, env={"LARDER_CACHE": f"{tmp_path}/{cache}"}) as job:
        assert job(survey, tmp_path) == before
    assert survey(tmp_path) == before


def test_a_cache_that_appears_after_the_process_started_is_used(larder, source, mapped, job):
    assert job(outcome, read, mapped / "small") == "ENOENT"
    larder.fill(source, mapped)
    assert contents(job, mapped) == FILES
    assert job.messages() == []


def test_a_dataset_that_is_added_after_the_process_started_is_served(larder, source, mapped):
    larder.fill(source)
    with Job(larder) as job:
        assert contents(job, source) == FILES
        larder.fill(source, mapped)
        assert contents(job, mapped) == FILES


def test_a_cache_that_is_deleted_under_a_process_never_gives_wrong_bytes(larder, source, prefix,
                                                                         job):
    larder.fill(source, prefix)
    assert job(read, prefix / "small") == FILES["small"]
    shutil.rmtree(larder.cache)
    assert contents(job, prefix) == FILES


def test_a_relative_cache_stays_the_same_after_a_change_of_directory(larder, source, mapped):
    larder.fill(source, mapped)
    with Job(larder, env={"LARDER_CACHE": larder.cache.name}, cwd=larder.cache.parent) as job:
        job(os.chdir, "/")
        assert contents(job, mapped) == FILES


def test_a_fill_under_the_shim_lists_the_source_and_not_its_own_index(larder, source, job):
    larder.fill(source)
    (source / "dir/new").write_bytes(b"new")
    larder.command("fill", source, env=larder.shim_env())
    assert "new" in job(os.listdir, source / "dir")
