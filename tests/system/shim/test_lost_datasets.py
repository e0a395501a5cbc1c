"""A job's new processes get EIO and the cause for a mapped dataset that the cache has lost."""

import glob
import json
import os
import shutil

import pytest

from cases.job import Job
from cases.probes import outcome, read
from cases.trees import FILES, contents, make_tree
from harness.product import LARDER, SANITIZED, Larder

NAME = "LARDER_MAPPED"


def launch(larder, env=None):
    """What a job's processes inherit of its launcher's knowledge."""
    lines = larder.command("env", "--plain", env=env).stdout.splitlines()
    return dict(line.split("=", 1) for line in lines if line.startswith(NAME))


@pytest.fixture
def mapped(larder, source, tmp_path):
    larder.fill(source, tmp_path / "data/mapped")
    return tmp_path / "data/mapped"


def replace_with_file(path):
    shutil.rmtree(path)
    path.touch()


LOSSES = {
    "rm": (lambda larder, prefix: larder.command("rm", prefix), "has been removed"),
    "deleted": (lambda larder, _: shutil.rmtree(larder.cache), "has been removed"),
    "unreadable": (lambda larder, _: replace_with_file(larder.cache), "Not a directory"),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_new_process_gets_eio_and_the_cause(larder, mapped, loss):
    env = launch(larder)
    lose, cause = LOSSES[loss]
    lose(larder, mapped)
    with Job(larder, env) as job:
        assert job.messages() == []
        assert job(glob.glob, f"{mapped}/*") == []  # Python's hides every error
        (message,) = job.messages()
        assert f"'{mapped}'" in message and cause in message
        for call in read, os.stat, os.listdir:
            assert job(outcome, call, mapped) == job(outcome, call, mapped / "dir") == "EIO"
        assert job(outcome, os.stat, mapped.with_name("other")) == "ENOENT"
        assert job(os.listdir, mapped.parent) == [mapped.name]


def test_a_job_that_run_started_has_the_prefixes_through_a_nested_run(larder, mapped):
    script = '"$0" rm "$1" >/dev/null; "$0" run ls "$1"'
    result = larder.command("run", "sh", "-c", script, LARDER, mapped, env=SANITIZED, status=2)
    assert "Input/output error" in result.stderr and "has been removed" in result.stderr


@pytest.mark.parametrize("name", ["a:b%41 'c'\n\t,=", os.fsdecode(b"\xff\xc3\xa9"), "x" * 250])
def test_a_prefix_may_have_any_bytes(larder, source, tmp_path, name):
    prefixes = [tmp_path / name, tmp_path / "plain"]
    for prefix in prefixes:
        larder.command("fill", source, prefix)
    env = launch(larder)
    assert env[NAME] == json.loads(larder.command("env", "--json").stdout)[NAME]
    shutil.rmtree(larder.cache)
    with Job(larder, env) as job:
        assert [job(outcome, os.listdir, prefix) for prefix in prefixes] == ["EIO", "EIO"]


def test_a_refill_brings_the_dataset_back(larder, source, mapped):
    env = launch(larder)
    larder.command("rm", mapped)
    with Job(larder, env) as job:
        assert job(outcome, os.listdir, mapped) == "EIO"
        larder.fill(source, mapped)
        assert contents(job, mapped) == FILES


def test_a_new_dataset_may_overlap_the_lost_one(larder, source, mapped):
    env = launch(larder)
    larder.command("rm", mapped)
    larder.fill(source, mapped / "below")
    with Job(larder, env) as job:
        assert contents(job, mapped / "below") == FILES


def test_real_files_at_the_prefix_are_served_but_an_empty_directory_is_not(larder, mapped):
    env = launch(larder)
    larder.command("rm", mapped)
    mapped.mkdir(parents=True)
    with Job(larder, env) as job:
        assert job(outcome, os.listdir, mapped) == "EIO"
    make_tree(mapped, {"real": b"real"})
    with Job(larder, env) as job:
        assert job(read, mapped / "real") == b"real"


def test_a_dataset_in_place_is_left_to_its_source(larder, source):
    larder.fill(source)
    assert launch(larder) == {}


def test_the_prefixes_mean_nothing_to_another_cache(larder, mapped, tmp_path):
    other, env = Larder(tmp_path / "other"), launch(larder)
    assert launch(other, env) == {}
    with Job(other, env) as job:
        assert job(outcome, os.listdir, mapped) == "ENOENT"


@pytest.mark.parametrize("junk", ["::/", ":relative", ":/%", ":/%0", ":/%00", ":" + "/x" * 3000],
                         ids=lambda junk: junk[:9])
def test_a_malformed_prefix_is_skipped(larder, mapped, junk):
    head, prefixes = launch(larder)[NAME].split(":", 1)
    larder.command("rm", mapped)
    with Job(larder, {NAME: f"{head}{junk}:{prefixes}"}) as job:
        assert job(outcome, os.listdir, mapped) == "EIO"
