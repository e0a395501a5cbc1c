"""A pinned job, and all that it starts, keeps one snapshot through any refill."""

import os
import sys

import pytest

from cases import readers
from cases.job import Job
from cases.probes import outcome, read, write
from cases.trees import FILES, contents, make_tree, replace
from harness.mapped import OWN_MOUNTS
from harness.product import CACHE_ONLY, LARDER

pytestmark = pytest.mark.slow

PIN = [LARDER, "run", "--pin", "--"]
MIB = 1 << 20


def rewrite(larder, source, prefix, number=1):
    """Replaces every file, and fills again. Returns the new contents."""
    files = {name: data[number:] + bytes(number) for name, data in FILES.items()}
    for name, data in files.items():
        replace(source / name, data)
    larder.fill(prefix)
    return files


def test_a_job_keeps_its_snapshot_through_any_number_of_refills(larder, source, prefix):
    with Job(larder, CACHE_ONLY, wrapper=PIN) as pinned, Job(larder, CACHE_ONLY) as other:
        for number in range(1, 5):
            latest = rewrite(larder, source, prefix, number)
            larder.command("gc", "--idle=0" if number == 4 else "--idle=1d")
            assert contents(other, prefix) == latest
        assert contents(pinned, prefix) == FILES
        assert pinned.messages() == []


def test_its_listings_stay_as_they_were(larder, source, prefix):
    with Job(larder, wrapper=PIN) as job:
        (source / "dir/first").rename(source / "dir/new")
        larder.fill(prefix)
        assert sorted(job(os.listdir, prefix / "dir")) == ["first", "second", "third"]
        assert job(read, prefix / "dir/first") == FILES["dir/first"]
        assert job(outcome, read, prefix / "dir/new") == "ENOENT"


def test_workers_that_start_after_a_refill_get_the_same_snapshot(larder, source, prefix):
    with Job(larder, wrapper=PIN) as job:
        for number in [1, 2]:
            rewrite(larder, source, prefix, number)
        for method in ["fork", "spawn", "forkserver"]:
            assert job(readers.in_workers, method, [prefix / "small"]) == [[FILES["small"]]] * 3
        assert job(readers.by_cat, prefix / "small") == FILES["small"]


def test_a_job_that_closes_its_descriptors_stays_pinned(larder, source, prefix):
    with Job(larder, wrapper=PIN) as job:
        job(os.closerange, 3, 1000)
        for number in [1, 2]:
            rewrite(larder, source, prefix, number)
        assert job(readers.by_cat, prefix / "small") == FILES["small"]
        assert contents(job, prefix) == FILES


def test_a_step_that_pins_again_keeps_the_jobs_snapshot(larder, source, prefix, tmp_path):
    with Job(larder, wrapper=PIN) as job:
        rewrite(larder, source, prefix)
        assert job(os.system, f"{LARDER} run --pin cp {prefix}/small {tmp_path}/copy") == 0
    assert read(tmp_path / "copy") == FILES["small"]


def test_two_jobs_keep_two_snapshots(larder, source, prefix):
    with Job(larder, wrapper=PIN) as first:
        between = rewrite(larder, source, prefix, 1)
        with Job(larder, wrapper=PIN) as second:
            rewrite(larder, source, prefix, 2)
            assert (contents(first, prefix), contents(second, prefix)) == (FILES, between)


def test_a_miss_gives_the_pinned_version_or_estale(larder, source, prefix):
    larder.command("evict", prefix)
    with Job(larder, wrapper=PIN) as job:
        replace(source / "small", b"new")
        (source / "dir/first").unlink()
        expected = {**FILES, "small": "ESTALE", "dir/first": "ESTALE"}
        assert contents(job, prefix) == expected
        larder.fill(prefix)
        assert contents(job, prefix) == expected


@pytest.mark.parametrize("origin", ["s3"], indirect=True)
def test_the_agent_serves_a_pinned_job_its_own_versions(larder, origin):
    origin.put({"same": b"same", "changed": b"old"})
    origin.fill("--index-only")
    with Job(larder, origin.env, wrapper=PIN) as pinned, Job(larder, origin.env) as other:
        origin.put({"changed": b"new"})
        origin.fill("--index-only")
        assert other(read, origin.prefix / "changed") == b"new"
        assert pinned(outcome, read, origin.prefix / "changed") == "ESTALE"
        assert pinned(read, origin.prefix / "same") == b"same"


def test_a_job_sees_its_own_writes_through_refills(larder, source):
    larder.fill(source)
    with Job(larder, wrapper=PIN) as job:
        job(write, source / "small", b"mine")
        job(write, source / "dir/new", b"new")
        job(os.unlink, source / "dir/first")
        for _ in range(3):
            assert job(read, source / "small") == job(readers.by_cat, source / "small") == b"mine"
            assert job(read, source / "dir/new") == b"new"
            assert sorted(job(os.listdir, source / "dir")) == ["new", "second", "third"]
            larder.fill(source)


@pytest.mark.parametrize("freeing", ["gc", "fill"])
def test_the_space_returns_once_the_job_has_ended(larder, source, prefix, freeing):
    before = larder.du()
    with Job(larder, wrapper=PIN):
        rewrite(larder, source, prefix)
        larder.command("gc")
        assert larder.du() > before + 4 * MIB
    larder.command(*{"gc": ["gc"], "fill": ["fill", prefix]}[freeing])
    assert larder.du() < before + MIB // 4


def test_an_agent_that_outlives_the_job_does_not_hold_its_pin(larder, store, tmp_path):
    store.objects = {"file": b"bytes"}
    env, prefix = {"AWS_ENDPOINT_URL": store.url}, tmp_path / "served"
    larder.fill("s3://bucket", prefix, "--index-only", "--no-sign-request", env=env)
    assert larder.shimmed(*PIN, "cat", prefix / "file", env=env).stdout == "bytes"
    assert larder.agents()
    larder.command("rm", prefix)


def test_a_pinned_dataset_is_not_removed_replaced_or_evicted(larder, prefix, tmp_path):
    other = make_tree(tmp_path / "other", {"large": b"x" * (8 * MIB)})
    with Job(larder, CACHE_ONLY, wrapper=PIN) as job:
        assert "pinned" in larder.command("rm", prefix, status=1).stderr
        assert "pinned" in larder.command("fill", "--force", other, prefix, status=1).stderr
        larder.command("gc", "--idle=0")
        larder.fill(other, f"--cache-size={larder.du() + 4 * MIB}")
        assert contents(job, prefix) == FILES
    larder.command("rm", prefix)


def test_a_job_can_pin_through_a_read_only_mount(larder, source, prefix):
    script = 'mount -o bind,ro "$LARDER_CACHE" "$LARDER_CACHE" && ! test -w "$LARDER_CACHE" && '
    with Job(larder, CACHE_ONLY,
             wrapper=[*OWN_MOUNTS, "sh", "-c", script + 'exec "$@"', "sh", *PIN]) as job:
        for number in [1, 2]:
            rewrite(larder, source, prefix, number)
        assert contents(job, prefix) == FILES
        larder.command("rm", prefix, status=1)


def test_with_nothing_to_pin_the_job_runs_with_a_warning(larder):
    result = larder.shimmed(*PIN, sys.executable, "-c", "print('ran')")
    assert result.stdout == "ran\n" and "no dataset to pin" in result.stderr
