"""A database beside the samples stays in step with its writers, on this node or another."""

import sqlite3
import sys
from contextlib import closing

import pytest

from harness.product import PROGRAMS, SANITIZED, run

SIZES = {"small": 1000, "large": 5 << 20}
SQLITE_READER = """
import sqlite3, subprocess, sys
count = lambda: print(*reader.execute("select count(*) from labels").fetchone())
reader = sqlite3.connect(f"file:{sys.argv[1]}?mode=ro", uri=True)
count()
subprocess.run([sys.executable, "-c", sys.argv[2], sys.argv[1]], env={}, check=True)
count()
"""
SQLITE_WRITER = """
import sqlite3, sys
writer = sqlite3.connect(sys.argv[1], isolation_level=None)
writer.execute("insert into labels values (2)")
writer.execute("pragma wal_checkpoint(truncate)")
"""


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_an_sqlite_reader_sees_a_commit(larder, tmp_path, journal, size):
    path = tmp_path / "data/labels.db"
    path.parent.mkdir()
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute(f"pragma journal_mode={journal}")
        database.execute(f"create table labels as select zeroblob({SIZES[size]})")
    larder.fill(path.parent)

    result = larder.shimmed(sys.executable, "-c", SQLITE_READER, path, SQLITE_WRITER)
    assert result.stdout.split() == ["1", "2"]


@pytest.fixture(params=SIZES)
def lmdb(request, larder, tmp_path):
    directory = tmp_path / "data"
    directory.mkdir()
    run([PROGRAMS / "lmdb_user", "put", directory, str(SIZES[request.param])])
    larder.fill(directory)
    return directory


def test_an_lmdb_reader_sees_a_commit(larder, lmdb):
    put = f"env -i {PROGRAMS}/lmdb_user put {lmdb} 10"
    assert larder.shimmed(PROGRAMS / "lmdb_user", "count", lmdb, put).stdout.split() == ["1", "2"]


def test_an_lmdb_reader_that_takes_no_lock_is_served_from_the_cache(larder, lmdb):
    result = larder.command("run", "--report", "--", PROGRAMS / "lmdb_user", "count-unlocked",
                            lmdb, "true", env=SANITIZED)
    assert result.stdout.split() == ["1", "1"] and "larder: 1 hit" in result.stderr
