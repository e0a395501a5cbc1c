"""Writes are never lost: they reach the source of a dataset in place, or fail with EROFS."""

import os

import pytest

from cases.job import Job
from cases.probes import outcome, read, survey, write
from cases.runner import SIZES, Stage, cases_in
from cases.trees import make_tree

each_write = pytest.mark.parametrize("case", cases_in("writes"), ids=lambda case: case.name)


def make_stage(directory, placement, large=False):
    """The tree that writes.c expects."""
    stage = Stage(directory, placement)
    source = make_tree(stage.source, {"file": b"old file", "twin": b"old twin", "dir/inner": b"in"})
    if large:
        (source / "large").write_bytes(b"L" * SIZES["large"])
    (source / "empty").mkdir()
    (source / "link").symlink_to("file")
    (source / "dangling").symlink_to("dir/new")
    os.link(source / "twin", source / "dir/other-twin")
    return stage.publish()


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    return make_stage(tmp_path_factory.mktemp("mapped"), "mapped", large=True)


@pytest.fixture(scope="module")
def mapped_job(mapped):
    with Job(mapped.larder) as job:
        yield job


@pytest.fixture
def in_place(tmp_path):
    """Nothing in it is checked at the source, so a write shows only by its marks."""
    return make_stage(tmp_path, "immutable")


@each_write
def test_a_real_tree_accepts_the_write(case, tmp_path):
    make_stage(tmp_path, "real", large="large" in case.name).check(case, tmp_path)


@each_write
@pytest.mark.parametrize("placement", ["in_place", "immutable"])
@pytest.mark.slow
def test_in_place_the_write_reaches_the_source_and_a_running_process_sees_it(case, placement,
                                                                             tmp_path):
    """Where nothing is checked, only the write's marks can show it."""
    stage = make_stage(tmp_path, placement, large="large" in case.name)
    with Job(stage.larder) as job:
        before = job(survey, str(stage.root))
        stage.check(case, tmp_path)
        assert job(survey, str(stage.root)) == survey(stage.root) != before


@each_write
def test_a_mapped_dataset_refuses_the_write(case, mapped, mapped_job, tmp_path):
    before = mapped_job(survey, mapped.root)
    mapped.check(case, tmp_path, env={"CASES_READ_ONLY": "1"})
    assert mapped_job(survey, mapped.root) == before
    assert not mapped.root.exists()


def test_a_mapped_dataset_says_that_it_is_read_only(mapped, mapped_job):
    assert not mapped_job(os.access, mapped.root / "file", os.W_OK)
    assert mapped_job(os.statvfs, mapped.root).f_flag & os.ST_RDONLY


def test_a_mapped_dataset_never_writes_to_its_source_or_to_what_it_covers(larder, tmp_path):
    source = make_tree(tmp_path / "source", {"file": b"source"})
    covered = tmp_path / "covered"
    larder.fill(source, covered)
    make_tree(covered, {"file": b"covered"})
    with Job(larder) as job:
        assert job(outcome, write, covered / "file", b"new") == "EROFS"
        assert job(read, covered / "file") == b"source"
    assert (read(source / "file"), read(covered / "file")) == (b"source", b"covered")


def test_a_process_that_starts_later_sees_a_write(in_place):
    in_place.larder.shimmed("sh", "-c", "echo new >file && rm dir/inner", cwd=in_place.root)
    with Job(in_place.larder) as job:
        assert job(survey, in_place.root) == survey(in_place.root)


def test_a_write_leaves_the_other_names_cached(in_place):
    with Job(in_place.larder) as job:
        job(write, in_place.root / "labels.cache", b"labels")
        (in_place.root / "file").write_bytes(b"changed without the shim")
        assert job(read, in_place.root / "labels.cache") == b"labels"
        assert job(read, in_place.root / "file") == b"old file"


def test_a_written_name_is_cached_again_after_the_next_fill(in_place):
    file = in_place.root / "file"
    in_place.larder.shimmed("sh", "-c", f"printf new >{file}")
    with Job(in_place.larder) as job:
        assert job(read, file) == b"new"
        in_place.larder.fill(in_place.root)
        file.write_bytes(b"changed without the shim")
        assert job(read, file) == b"new"


def test_a_file_that_is_open_for_writing_during_a_fill_shows_its_later_writes(in_place):
    file = in_place.root / "file"
    with Job(in_place.larder) as writer, Job(in_place.larder) as reader:
        fd = writer(os.open, file, os.O_WRONLY | os.O_TRUNC)
        writer(os.write, fd, b"before")
        in_place.larder.fill(in_place.root)
        writer(os.write, fd, b" and after")
        assert reader(read, file) == b"before and after"


def test_the_children_of_a_renamed_directory_move_with_it(in_place):
    with Job(in_place.larder) as job:
        job(os.rename, in_place.root / "dir", in_place.root / "moved")
        job(os.mkdir, in_place.root / "dir")
        assert job(outcome, read, in_place.root / "dir/inner") == "ENOENT"
        assert job(read, in_place.root / "moved/inner") == b"in"


def test_a_write_is_seen_in_an_immutable_dataset_too(in_place):
    with Job(in_place.larder) as job:
        job(write, in_place.root / "dir/new", b"new")
        assert job(survey, in_place.root) == survey(in_place.root)


def test_a_dataset_that_is_deleted_through_the_shim_is_gone(in_place):
    in_place.larder.shimmed("rm", "-r", in_place.root)
    assert not in_place.root.exists()
    with Job(in_place.larder) as job:
        assert job(outcome, os.stat, in_place.root) == "ENOENT"
        assert job(outcome, read, in_place.root / "file") == "ENOENT"
