"""A file server that has stopped, and one that only seems unchanged."""

import signal
import sys

import pytest

from cases.probes import write
from cases.trees import make_bulk, make_tree
from harness.product import SANITIZED
from harness.slow_mount import sshfs_mount

pytestmark = pytest.mark.full

UNCACHED = "dir_cache=no,attr_timeout=0,entry_timeout=0"
JOB = """
import os, pathlib, sys
for top, _, names in os.walk(sys.argv[1]):
    for name in names:
        print(pathlib.Path(top, name).resolve(strict=True).read_text(), end="")
"""


@pytest.fixture
def export(tmp_path):
    return make_tree(tmp_path / "export", {"team/data/dir/file": b"old"})


@pytest.mark.parametrize("filled_so", [True, False], ids=["by the fill", "by the job"])
def test_an_immutable_dataset_needs_no_server(larder, export, tmp_path, filled_so):
    with sshfs_mount(export, tmp_path / "mount", UNCACHED) as (mount, server):
        root = mount / "team/data"
        larder.fill(root, f"--immutable={filled_so:d}")
        stat = ["stat", "--format=%d %i %f %u %h %s %Y", mount, mount / "team"]
        real_stat = larder.shimmed(*stat, env={"LARDER_DISABLE": "1"}).stdout
        server.send_signal(signal.SIGSTOP)

        def job(*command):
            flags = [] if filled_so else ["--immutable"]
            return larder.command("run", *flags, "--", *command, env=SANITIZED, timeout=30).stdout

        try:
            assert job(sys.executable, "-c", JOB, root) == "old"
            assert job("realpath", "-e", root / "dir/file") == f"{root}/dir/file\n"
            assert job("find", root, "-type", "f") == f"{root}/dir/file\n"
            assert job(*stat) == real_stat
            assert larder.command("ls", root / "dir", timeout=30).stdout == "file\n"
            assert str(root) in larder.command("status", root, timeout=30).stdout
        finally:
            server.send_signal(signal.SIGCONT)


def test_an_epoch_over_samples_needs_no_server(larder, export, tmp_path):
    make_bulk(export / "team/data/dir")
    (export / "team/data/train").symlink_to("dir")
    with sshfs_mount(export, tmp_path / "mount", UNCACHED) as (mount, server):
        root = mount / "team/data"
        larder.fill(root)
        server.send_signal(signal.SIGSTOP)
        try:
            read = larder.shimmed("cat", root / "dir/file", root / "train/file", timeout=30)
        finally:
            server.send_signal(signal.SIGCONT)
    assert read.stdout == "oldold"


def test_the_cache_answers_for_a_mount_whose_server_has_died(larder, export, tmp_path):
    with sshfs_mount(export, tmp_path / "mount", UNCACHED) as (mount, server):
        larder.fill(mount / "team/data")
        server.kill()
        server.wait()
        result = larder.shimmed(sys.executable, "-c", JOB.replace(".resolve(strict=True)", ""),
                                mount / "team/data")
    assert result.stdout == "old" and result.stderr.count("gone or not mounted") == 1


def test_a_live_file_is_as_fresh_as_an_open_where_the_mount_caches_stat(larder, export, tmp_path):
    with sshfs_mount(export, tmp_path / "mount") as (mount, _):
        larder.fill(mount / "team/data")
        write(export / "team/data/dir/file", b"new")
        assert larder.shimmed("cat", mount / "team/data/dir/file").stdout == "new"
