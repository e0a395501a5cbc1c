"""Damage reaches a job neither through a second open, nor as a hole, nor by way of the agent."""

import hashlib
import os

import pytest

from cases import readers, reopen
from cases.job import Job
from cases.large import MIB, flip, only, stored_spans
from cases.probes import outcome, read, read_by_mapping
from cases.trees import make_tree
from cases.waiting import wait_until
from harness import epochs
from harness.product import run
from harness.website import Website

CONTENT = epochs.content("big", 5 * MIB + 123)
ROTTEN = MIB + 99999


@pytest.fixture
def rotten(larder, tmp_path):
    larder.fill(make_tree(tmp_path / "source", {"big": CONTENT}), tmp_path / "data")
    flip(only(larder, "large"), ROTTEN)
    return tmp_path / "data/big"


@pytest.mark.parametrize("script", [
    'sha256sum /dev/stdin <"$0"',
    'exec 5<"$0"; sha256sum /proc/self/fd/5',
    'exec 5<"$0"; cat /dev/fd/5 | sha256sum',
    'exec 99<"$0"; sha256sum /dev/fd/99',
    'exec 5<"$0"; sha256sum /proc/$$/fd/5 5<&-; true',
    'sha256sum /dev/null /dev/stdin <"$0" | tail -1',
    'ln -s /dev/stdin link; touch plain; sha256sum plain link <"$0" | tail -1'])
def test_an_inherited_file_is_checked_when_it_is_opened_again(larder, rotten, tmp_path, script):
    result = larder.shimmed("bash", "-c", script, rotten, cwd=tmp_path)
    assert result.stdout.split()[0] == hashlib.sha256(CONTENT).hexdigest()
    (warning,) = result.stderr.splitlines()
    assert f"starting with '{rotten}'" in warning
    assert warning.endswith("the next 'larder fill' repairs them)")


@pytest.mark.parametrize("way", reopen.WAYS)
def test_another_process_s_file_is_checked_in_every_way(larder, rotten, way):
    with Job(larder) as owner, Job(larder) as job:
        fd = owner(os.open, rotten, os.O_RDONLY)
        assert job(way, f"/proc/{owner.process.pid}/fd/{fd}") == CONTENT


def test_a_file_that_has_left_the_cache_is_checked_when_it_is_opened_again(larder, rotten):
    with Job(larder) as job:
        fd = job(os.open, rotten, os.O_RDONLY)
        larder.command("rm", rotten.parent)
        assert job(outcome, read, f"/dev/fd/{fd}") == CONTENT


@pytest.mark.parametrize("script", [
    'cp "$0" copy', 'cp --sparse=always /dev/stdin copy <"$0"',
    'tar -cSf - -C "${0%/*}" sparse | tar -xf - && mv sparse copy'])
@pytest.mark.parametrize("lost", [MIB, 2 * MIB], ids=["some data", "all data"])
def test_a_lost_extent_is_not_copied_as_a_hole(larder, origin, tmp_path, script, lost):
    with open(origin.root / "sparse", "wb") as file:
        os.pwrite(file.fileno(), CONTENT[:2 * MIB], 4 * MIB)
        file.truncate(8 * MIB)
    origin.fill()
    only(larder, "large").chmod(only(larder, "large").stat().st_mode | 0o200)
    run(["fallocate", "-p", "-o", str(4 * MIB), "-l", str(lost), only(larder, "large")])
    only(larder, "large").chmod(only(larder, "large").stat().st_mode & ~0o200)
    larder.shimmed("sh", "-c", script, origin.prefix / "sparse", cwd=tmp_path)
    assert (tmp_path / "copy").read_bytes() == (origin.root / "sparse").read_bytes()


def test_a_copy_that_is_cut_short_keeps_its_listed_size_and_shows_no_holes(larder, rotten):
    with Job(larder) as job:
        fd = job(os.open, rotten, os.O_RDONLY)
        only(larder, "large").chmod(0o600)
        os.truncate(only(larder, "large"), MIB)
        assert job(reopen.layout, fd) == (0, *[len(CONTENT)] * 3, "ENOTSUP")


@pytest.fixture
def site(larder, tmp_path, store):
    store.objects = {"big": CONTENT}
    made = Website(larder, tmp_path, f"{store.url}/base")
    made.name(store.objects, sizes=False)
    return made


def read_the_rotten_part(job, site):
    assert job(readers.range_by_pread, site.prefix / "big", ROTTEN, 9) == CONTENT[ROTTEN:][:9]


@pytest.mark.parametrize("directory, flags", [("large", []), ("partial", ["--max-size=4M"])])
def test_the_agent_mends_a_span_that_it_has_just_fetched(larder, site, directory, flags):
    site.fill(*flags)
    path, spans = only(larder, directory), stored_spans(larder)
    mode = path.stat().st_mode
    with Job(larder) as job:
        for _ in range(3):
            flip(path, ROTTEN)
            with open(path, "rb") as file:
                os.fdatasync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            read_the_rotten_part(job, site)
            wait_until(lambda: path.read_bytes()[ROTTEN] == CONTENT[ROTTEN]
                       and path.stat().st_mode == mode)
        (warning,) = job.messages()
    assert f"starting with '{site.prefix}/big'" in warning and "the agent repairs" in warning
    assert stored_spans(larder) == spans


def test_the_agent_does_not_answer_with_the_damaged_copy_itself(larder, site):
    """The whole copy that it fetches for a mapping becomes the cached file."""
    site.fill("--index-only")
    with Job(larder) as job:
        assert job(read_by_mapping, site.prefix / "big") == CONTENT
        wait_until(lambda: larder.status(site.prefix)["cached_files"] == 1)
        flip(only(larder, "large"), ROTTEN)
        read_the_rotten_part(job, site)


def test_a_damaged_file_that_cannot_be_fetched_is_not_called_uncached(larder, site, store):
    site.fill()
    flip(only(larder, "large"), ROTTEN)
    store.objects.clear()
    with Job(larder) as job:
        assert job(outcome, read, site.prefix / "big") == "EIO"
        _, of_the_miss = job.messages()
    assert f"cannot read '{site.prefix}/big', whose cached copy is damaged: " in of_the_miss
