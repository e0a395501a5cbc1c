"""Roundabout ways to a file: none destroys what it should not, and none hides a write."""

import os
import shutil
import sys
import time

import pytest

from cases.job import Job
from cases.probes import outcome, read, survey, write
from cases.trees import make_bulk, make_tree
from harness.product import run

FILES = {"f": b"old", "d/g": b"g", "d/e/h": b"h"}
RMTREE = f"{sys.executable} -c 'import shutil, sys; shutil.rmtree(sys.argv[1])'"


@pytest.fixture
def source(tmp_path):
    return make_tree(tmp_path / "source", FILES)


def shell(larder, script, cwd, status=0):
    return larder.shimmed("bash", "-c", script, cwd=cwd, status=status)


@pytest.mark.parametrize("remove", ["rm -r", RMTREE, "find {} -delete"])
@pytest.mark.parametrize("visited", ["data", "data/coco", "data/coco/d"])
def test_deleting_the_cache_deletes_nothing_else(larder, source, tmp_path, remove, visited):
    larder.fill(source, tmp_path / "data/coco")
    shell(larder, f"cd {visited}", tmp_path)
    make_tree(tmp_path / "data", {"neighbour": b"mine"})
    before = survey(source)
    shell(larder, remove.format("cache") if "{}" in remove else f"{remove} cache", tmp_path)
    assert not larder.cache.exists()
    assert survey(source) == before and read(tmp_path / "data/neighbour") == b"mine"


def test_a_stand_in_cannot_be_entered_by_its_own_name(larder, source, tmp_path):
    larder.fill(source, tmp_path / "mapped")
    with Job(larder) as job:
        job(os.chdir, tmp_path / "mapped")
        stand_in = os.readlink(f"/proc/{job.process.pid}/cwd")
        assert job(os.listdir, stand_in) == []
        assert job(outcome, os.chdir, stand_in) == "EACCES"
        assert job(outcome, os.fchdir, job(os.open, stand_in, os.O_RDONLY)) == "EACCES"


def test_a_working_directory_outlasts_the_run_time_files(larder, source, tmp_path):
    larder.fill(source, tmp_path / "mapped")
    with Job(larder) as job:
        job(os.chdir, tmp_path / "mapped/d")
        shutil.rmtree(larder.cache / "run")
        assert job(read, "g") == b"g"
        assert job(os.getcwd) == str(tmp_path / "mapped/d")


@pytest.mark.parametrize("script", [
    "rm -rf mapped", f"{RMTREE} mapped", "cd mapped && echo clobbered >f",
    "cd mapped/d && sh -c 'rm g'", "find mapped -name g -delete", "chmod -R 700 mapped/d",
    "find mapped -name g -execdir rm {} +", "exec 3<mapped/f; tee /dev/fd/3 <<<clobbered"])
def test_a_damaged_index_opens_no_way_to_write_to_the_source(larder, source, tmp_path, script):
    larder.fill(source, tmp_path / "mapped")
    (larder.dataset_dir() / "index").unlink()
    before = survey(source)
    assert "Read-only file system" in shell(larder, script, tmp_path, status=1).stderr
    assert survey(source) == before


def test_with_a_damaged_index_a_mapped_directory_can_still_be_entered(larder, source, tmp_path):
    larder.fill(source, tmp_path / "mapped")
    (larder.dataset_dir() / "index").unlink()
    output = shell(larder, "cd mapped/d && /bin/pwd && ls && cat ../f", tmp_path).stdout
    assert output == f"{tmp_path}/mapped/d\ne\ng\nold"
    shell(larder, "ls mapped && cd source && rm -r d", tmp_path)
    assert not (source / "d").exists()


def test_an_inherited_miss_opens_no_way_to_write_to_the_source(larder, source, tmp_path):
    larder.fill(source, tmp_path / "mapped", "--index-only")
    result = shell(larder, "exec 3<mapped/f; cat /dev/fd/3; tee /dev/fd/3 <<<new", tmp_path, 1)
    assert result.stdout.startswith("old") and "Read-only file system" in result.stderr
    assert read(source / "f") == b"old"


@pytest.mark.parametrize("remove", ["rm -r", RMTREE])
def test_in_place_a_followed_link_is_still_a_link(larder, source, tmp_path, remove):
    outside = make_tree(tmp_path / "far/outside", {"x": b"x", "../f": b"far"})
    (source / "link").symlink_to(outside)
    larder.fill(make_bulk(source), "--follow-links")
    (outside / "x").write_bytes(b"changed without the shim")
    assert shell(larder, "cat link/x link/../f; find . -type l", source).stdout == "xfar./link\n"
    shell(larder, f"{remove} source", tmp_path)
    assert not source.exists() and (outside / "x").exists()


def test_output_that_was_redirected_without_the_shim_can_be_read_back(larder, source):
    larder.fill(source)
    assert run(["bash", "-c", 'LD_PRELOAD=$PRELOAD bash -c "printf er; cat f >&2" >>f'], cwd=source,
               env={**larder.shim_env(), "PRELOAD": larder.shim_env()["LD_PRELOAD"],
                    "LD_PRELOAD": ""}).stderr == "older"


@pytest.mark.parametrize("name", ["hard-link", "/proc/self/root{}/f"])
def test_a_write_by_another_name_is_seen(larder, source, tmp_path, name):
    os.link(source / "f", tmp_path / "hard-link")
    larder.fill(make_bulk(source))
    with Job(larder, cwd=tmp_path) as job:
        job(write, name.format(source), b"new")
        assert job(read, source / "f") == b"new"


@pytest.mark.parametrize("part", ["run", "."])
def test_deleting_the_marks_hides_no_write(larder, source, part):
    larder.fill(make_bulk(source))
    with Job(larder) as job:
        job(write, source / "f", b"new")
        shutil.rmtree(larder.cache / part)
        assert shell(larder, "cat f; printf newer >d/g", source).stdout == "new"
        deadline = time.monotonic() + 60
        while job(read, source / "d/g") != b"newer":
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert job(read, source / "f") == b"new"
