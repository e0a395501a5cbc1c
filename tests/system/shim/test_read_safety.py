"""Checking a read does the program no harm, whatever signals and system calls it has shut off."""

import os

import pytest

from cases import reads
from cases.job import Job
from cases.probes import read
from cases.trees import make_tree
from harness.product import PROGRAMS

CONTENT = reads.content("file", 50000)


@pytest.fixture
def path(larder, tmp_path):
    larder.fill(make_tree(tmp_path / "source", {"file": CONTENT}), tmp_path / "data")
    return tmp_path / "data/file"


def test_a_thread_that_blocks_sigbus_survives_the_loss_of_the_checked_set(larder, path):
    with Job(larder) as job:
        assert job(read, path) == CONTENT
        fd = job(os.open, path, os.O_RDONLY)
        (checked_set,) = larder.cache.glob("run/*/*.checked")
        os.truncate(checked_set, 0)
        assert job(reads.read_in_a_thread_without_signals, fd) == CONTENT


def test_a_bad_buffer_gives_efault_where_mincore_is_refused(larder, path):
    with Job(larder, wrapper=[PROGRAMS / "without_calls", "mincore"]) as job:
        assert job(reads.read_into_half_a_buffer, path, 100) == ("EFAULT", 0)
        assert job(reads.read_by, "pieces", path) == CONTENT
