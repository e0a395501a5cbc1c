"""A refill keeps only what has changed, so a listing that is too large to sort in memory is not
written to the disk again."""

import os
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.full

# Links with long targets make a listing of more than its 128 MiB of memory out of few names.
LINKS = 35_000
TARGET = "t" * 4000


def bytes_written():
    """By this process, and by the children that it has waited for."""
    fields = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(fields["wchar"])


def test_an_unchanged_refill_of_a_large_listing_writes_under_a_megabyte(larder, tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    for number in range(LINKS):
        os.symlink(TARGET, source / str(number))
    start = bytes_written()
    larder.fill(source)
    filled = bytes_written()
    assert filled - start > LINKS * len(TARGET)

    summary = larder.fill(source)
    assert bytes_written() - filled < 1_000_000
    assert summary["files"] == LINKS and not summary["published"]
    for directory in source, larder.cache:
        shutil.rmtree(directory)
