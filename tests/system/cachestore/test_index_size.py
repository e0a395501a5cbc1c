"""A file takes at most 72 bytes, its slot included, even if names share nothing."""

import os
import random
import re

import pytest

from harness.minio import KEYS

SLOT = 16
YEAR = 365 * 86400
FEW, MILLION = 20_000, pytest.param(1_000_000, marks=pytest.mark.full)
each_layout = pytest.mark.parametrize("per_directory", [500, 1_000_000])


def random_paths(count, per_directory):
    """Each name is 20 random hexadecimal digits."""
    chance = random.Random(count)
    return [f"class{number // per_directory:05}/{chance.getrandbits(80):020x}"
            for number in range(count)]


def bytes_a_file(larder, count):
    return (larder.dataset_dir() / "index").stat().st_size / count + SLOT


@each_layout
@pytest.mark.parametrize("count", [FEW, MILLION])
def test_a_file_of_a_directory_takes_at_most_72_bytes(larder, tmp_path, count, per_directory):
    """The files are of any size up to 1 MiB, and were written at any time over a year."""
    chance = random.Random(0)
    for number, name in enumerate(random_paths(count, per_directory)):
        path = tmp_path / "source" / name
        if number % per_directory == 0:
            path.parent.mkdir(parents=True)
        with open(path, "wb") as file:
            file.truncate(chance.randrange(1 << 20))
        os.utime(path, ns=(0, 1_700_000_000 * 10**9 + chance.randrange(YEAR * 10**9)))

    assert larder.fill(tmp_path / "source", "--index-only")["files"] == count
    assert 50 < bytes_a_file(larder, count) <= 72


@each_layout
@pytest.mark.parametrize("most_parts", [0, 100])
def test_an_object_takes_at_most_72_bytes(larder, store, tmp_path, per_directory, most_parts):
    """The objects are of any size up to 1 MiB, and were uploaded at any time over a month."""
    def describe(match):
        chance = random.Random(match[1])
        parts = chance.randint(0, most_parts)
        etag = f"{chance.getrandbits(128):032x}" + (f"-{parts}" if parts else "")
        day, hour, minute, second = (chance.randrange(end) for end in (30, 24, 60, 60))
        return match[1] + (f"<Size>{chance.randrange(1 << 20)}</Size><ETag>{etag}</ETag>"
                           f"<LastModified>2024-01-{day + 1:02}T{hour:02}:{minute:02}:{second:02}"
                           ".000Z</LastModified>").encode()

    def tamper(request, reply):
        reply.body = re.sub(rb"(<Key>[^<]*</Key>)<Size>.*?</ETag>", describe, reply.body)

    store.objects = dict.fromkeys(random_paths(FEW, per_directory), b"")
    store.tamper = tamper
    summary = larder.fill("s3://bucket", tmp_path / "data", "--index-only", "--jobs=1",
                          env={**KEYS, "AWS_ENDPOINT_URL": store.url})

    assert summary["files"] == FEW and summary["bytes"] > FEW << 18
    assert 60 < bytes_a_file(larder, FEW) <= 72
