"""The commands that free space work on a disk that has none left."""

import json
import os

import pytest

from harness import epochs
from harness.disks import small_disk
from harness.origins import Origin
from harness.product import Larder

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="mounting needs root")

MIB = 1 << 20
FILES = {**epochs.files(128, 32 << 10), **epochs.files(1, 4 * MIB, "large")}


@pytest.fixture(params=[pytest.param("ext4", marks=pytest.mark.full), "xfs"])
def disk(request, tmp_path):
    with small_disk(request.param, tmp_path) as made:
        yield made


@pytest.fixture
def data(disk, tmp_path):
    origin = Origin(Larder(disk.root / "cache"), tmp_path)
    origin.put(FILES)
    origin.fill()
    return origin


def freed(data, *args):
    return json.loads(data.larder.command(*args, "--json").stdout)["freed_bytes"]


@pytest.mark.parametrize("lost", [None, pytest.param("slots/00000000", marks=pytest.mark.full),
                                  pytest.param("tally", marks=pytest.mark.full)])
@pytest.mark.parametrize("command", ["evict", "rm", "gc"])
def test_all_of_a_datasets_space_is_freed(disk, data, command, lost):
    if lost:
        (data.larder.dataset_dir() / lost).unlink()
    disk.fill_up()
    assert freed(data, command, "--idle=0" if command == "gc" else data.prefix) >= 7 * MIB
    assert not any(data.larder.cache.glob("datasets/*/[pl]a*/*"))
    data.fill("--index-only")
    assert data.larder.read(data.prefix, FILES) == epochs.all_right(FILES)


def test_gc_takes_nothing_unasked_and_then_just_what_a_floor_needs(disk, data):
    disk.fill_up()
    assert freed(data, "gc") == 0
    assert MIB <= freed(data, "gc", "--min-free=1M") < 2 * MIB
    assert data.larder.read(data.prefix, FILES) == epochs.all_right(FILES)
