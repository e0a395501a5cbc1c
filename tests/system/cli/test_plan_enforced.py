"""The flags that `larder plan` prints hold real jobs to the plan."""

import json

import pytest

from harness import epochs
from harness.planned import FILE_SIZES, TOLERANCE, TwoJobs
from harness.product import SANITIZED

pytestmark = pytest.mark.slow

MIB = 1 << 20
BURST_SECONDS = 0.1
FILES = epochs.files(4, 1000)


def test_two_jobs_cache_and_fetch_what_was_planned_and_keep_to_their_caps(larder, minio, tmp_path):
    for outcome in TwoJobs(minio, files=128, demand=8 * MIB).run(larder, tmp_path, "--fair"):
        size, planned = outcome.job.size, outcome.planned
        assert outcome.cached == pytest.approx(planned["cache"], abs=0.02 * size)
        assert outcome.fetched == size - outcome.cached
        assert (outcome.fetched - FILE_SIZES.stop
                <= planned["bandwidth"] * (outcome.seconds + BURST_SECONDS))


@pytest.mark.full
@pytest.mark.parametrize("flags", [[], ["--fair"]], ids=["total", "fair"])
def test_two_jobs_run_as_fast_as_was_planned(larder, minio, tmp_path, flags):
    """At some 30 files a second, a busy machine still keeps up."""
    outcomes = TwoJobs(minio, files=160, demand=MIB).run(larder, tmp_path, *flags)
    assert [outcome.error for outcome in outcomes] == pytest.approx([0, 0], abs=TOLERANCE)


@pytest.mark.parametrize("capacity, cached", [("0", 0), ("4000", len(FILES))])
def test_the_limit_for_none_or_all_of_a_dataset_gives_just_that(larder, origin, capacity, cached):
    files = epochs.files(len(FILES), 1000 if cached else 200_000)
    origin.put(files)
    size = sum(map(len, files.values()))
    table = larder.command("plan", "-", "--capacity", capacity, "--bandwidth=1M",
                           input=f"job,dataset,size,demand\na,b,{size},1M\n").stdout

    assert origin.fill(*table.splitlines()[1].split()[-2:])["fetched_files"] == cached


@pytest.mark.parametrize("first, second, agents", [
    ({}, {}, 2),
    ({"LARDER_JOB": "a"}, {"LARDER_JOB": "b"}, 2),
    ({"LARDER_JOB": "a"}, {"LARDER_JOB": "a"}, 1),
    ({"SLURM_JOB_ID": "7"}, {"SLURM_JOB_ID": "8"}, 2),
    ({"SLURM_JOB_ID": "7"}, {"SLURM_JOB_ID": "7"}, 1),
])
def test_jobs_with_equal_caps_on_one_dataset_each_have_their_own_agent(larder, store, tmp_path,
                                                                       first, second, agents):
    store.objects, prefix, seen = dict(FILES), tmp_path / "served", set()
    larder.fill("s3://bucket", prefix, "--endpoint-url", store.url, "--no-sign-request",
                "--index-only")
    for name, env in zip(FILES, [first, second]):
        larder.command("run", "--max-rate=1M", "cksum", prefix / name,
                       env={**SANITIZED, "SLURM_JOB_ID": "", **env})
        seen.update(larder.agents())
    assert len(seen) == agents


def test_a_job_is_named_only_if_it_has_a_cap(larder):
    assert "LARDER_JOB" not in json.loads(larder.command("env", "--json").stdout)
    assert "LARDER_JOB" in json.loads(larder.command("env", "--json", "--max-rate=1M").stdout)
