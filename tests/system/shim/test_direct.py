"""O_DIRECT, as GPUDirect Storage uses it."""

import json
import os

import pytest

from cases.job import Job
from harness.product import CACHE_ONLY, run

SIZES = {"large": "8m", "packed": "1m"}


def fio(name, path, *flags):
    return ["fio", f"--name={name}", f"--filename={path}", f"--size={SIZES[name]}", "--bs=64k",
            "--verify=crc32c", "--verify_state_save=0", "--output-format=json", *flags]


@pytest.fixture
def data(origin):
    for name in SIZES:
        run(fio(name, origin.root / name, "--rw=write", "--do_verify=0"))
    origin.fill()
    return origin


def identity(st):
    return st.st_dev, st.st_ino


def test_a_large_file_shows_its_true_identity_only_when_it_is_opened_so(data, larder):
    (stored,) = larder.dataset_dir().glob("large/*")
    path = data.prefix / "large"
    with Job(larder) as job:
        direct, plain = (job(os.open, path, os.O_RDONLY | flag) for flag in (os.O_DIRECT, 0))

        assert os.readlink(f"/proc/{job.process.pid}/fd/{direct}") == str(stored)
        assert identity(job(os.fstat, direct)) == identity(stored.stat())
        assert identity(job(os.fstat, job(os.dup, direct))) == identity(stored.stat())
        assert job(os.fstat, direct).st_mode == job(os.stat, path).st_mode
        assert identity(job(os.fstat, plain)) == identity(job(os.stat, path))
        assert identity(job(os.stat, path)) != identity(stored.stat())


def test_a_packed_file_keeps_its_own_identity(data, larder):
    with Job(larder) as job:
        fd = job(os.open, data.prefix / "packed", os.O_RDONLY | os.O_DIRECT)
        assert identity(job(os.fstat, fd)) == identity(job(os.stat, data.prefix / "packed"))


@pytest.mark.parametrize("name, engine", [("large", "psync"), ("large", "libaio"),
                                          ("large", "io_uring"), ("packed", "psync")])
def test_fio_verifies_its_direct_reads(data, larder, name, engine):
    command = fio(name, data.prefix / name, "--rw=randread", "--direct=1", "--readonly",
                  f"--ioengine={engine}", "--thread")
    (job,) = json.loads(larder.shimmed(*command, env=CACHE_ONLY).stdout)["jobs"]

    assert (job["error"], job["read"]["io_bytes"]) == (0, (data.root / name).stat().st_size)
