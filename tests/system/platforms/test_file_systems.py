"""The cache works on overlayfs, as in a container that has no volume, and on XFS."""

import os
import shutil
import sys
from contextlib import contextmanager

import pytest

from cases.job import Job
from cases.probes import read
from cases.trees import FILES, contents, make_bulk, replace
from harness.disks import mounted_image, mounted_overlay, new_image
from harness.product import BUILD, CACHE_ONLY, LARDER, ROOT, Larder, run

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="mounting needs root")

# The system tests of the shim and of the store. The unit tests run too.
SUITES = [
    "agent/test_agent.py", "agent/test_misses.py", "cachestore/test_drives.py",
    "cachestore/test_old_caches.py", "cachestore/test_pins.py", "cli/test_status.py",
    "cli/test_verify.py", "fill/test_fill.py", "fill/test_fill_crashes.py",
    "shim/test_differential.py", "shim/test_direct.py", "shim/test_shim_cases.py",
    "shim/test_shim_damage.py", "shim/test_shim_rules.py", "shim/test_shim_side_doors.py",
    "shim/test_shim_writes.py", "space/test_budget.py", "space/test_eviction.py",
]


@contextmanager
def file_system(kind, directory):
    if kind == "overlayfs":
        with mounted_overlay(directory / "image", directory / "root") as root:
            yield root
        return
    image = new_image(directory / "disk.img", kind, 32 << 30)
    with mounted_image(image, directory / "root") as root:
        image.unlink()
        yield root


@pytest.fixture
def larder(tmp_path):
    with file_system("overlayfs", tmp_path) as root:
        yield Larder(root / "cache")


def test_gc_leaves_the_data_of_a_running_job(larder, prefix):
    with Job(larder, CACHE_ONLY) as job:
        job(read, prefix / "small")
        larder.command("gc", "--idle=0")
        assert larder.status(prefix)["in_use"] and contents(job, prefix) == FILES
    assert not larder.status(prefix)["in_use"]


def test_a_job_sees_its_write_to_a_file_that_was_open_during_a_fill(larder, source):
    larder.fill(make_bulk(source))
    with Job(larder) as job:
        first, second = (job(os.open, source / name, os.O_WRONLY | os.O_TRUNC)
                         for name in ["small", "aligned"])
        job(os.close, first)
        larder.fill(source)
        job(os.write, second, b"after the fill")
        assert job(read, source / "aligned") == b"after the fill"


def test_a_job_that_closes_its_descriptors_stays_pinned(larder, source, prefix):
    with Job(larder, CACHE_ONLY, wrapper=[LARDER, "run", "--pin", "--"]) as job:
        job(os.closerange, 3, 1 << 20)
        for name in FILES:
            replace(source / name, b"new")
        larder.fill(prefix)
        assert contents(job, prefix) == FILES


def test_a_cache_that_came_with_the_image_is_served_refilled_and_removed(source, tmp_path):
    prefix = tmp_path / "mapped"
    Larder(tmp_path / "image/cache").fill(source, prefix)
    with file_system("overlayfs", tmp_path) as root, Job(Larder(root / "cache"), CACHE_ONLY) as job:
        larder = Larder(root / "cache")
        assert contents(job, prefix) == FILES
        assert larder.status(prefix)["in_use"]

        replace(source / "small", b"new")
        assert larder.fill(prefix)["fetched_files"] == 1
        assert contents(job, prefix) == {**FILES, "small": b"new"}

        larder.command("rm", prefix)
        assert list((root / "cache/datasets").iterdir()) == []


def test_a_dataset_that_came_with_the_image_can_be_given_another_source(source, tmp_path):
    prefix = tmp_path / "mapped"
    Larder(tmp_path / "image/cache").fill(source, prefix)
    with file_system("overlayfs", tmp_path) as root:
        larder = Larder(root / "cache")
        larder.fill("--force", source / "dir", prefix)
        assert larder.shimmed("ls", prefix).stdout.split() == ["first", "second", "third"]


@pytest.mark.full
@pytest.mark.parametrize("kind", ["overlayfs", "xfs"])
def test_the_suites_of_the_shim_and_the_store_pass_on(kind, tmp_path):
    with file_system(kind, tmp_path) as root:
        env = {**os.environ, "TMPDIR": str(root)}
        run([BUILD / "unit-tests"], env=env, timeout=1800)
        run([sys.executable, "-m", "pytest", "--quiet", f"--basetemp={root}/tests",
             *(f"tests/system/{suite}" for suite in SUITES)], env=env, cwd=ROOT,
            timeout=3600)
    shutil.rmtree(tmp_path)
