"""A source that fails, refuses, or changes under the fill."""

import errno
import json
import os
import shutil
import sys

import pytest

from harness import trees
from harness.faults import ALWAYS, Fault
from harness.mapped import UNPRIVILEGED, Mapped

each_engine = pytest.mark.parametrize("io", ["--io=uring", "--io=threads"])
LISTING_CALLS = [("open", "source/data/3"), ("list", "source/data/3"), ("stat", "source/victim"),
                 ("target", "source/link")]


@pytest.fixture
def data(larder, tmp_path):
    data = Mapped(larder, tmp_path)
    data.write({**trees.numbered(30, 1000), "victim": 1000})
    (data.source / "link").symlink_to("victim")
    return data


@pytest.mark.parametrize("io, call, error", [
    ("uring", "fetch", errno.ESTALE), ("threads", "open", errno.ESTALE),
    ("threads", "read", errno.EIO), ("threads", "read", errno.ETIMEDOUT)])
def test_a_passing_error_in_a_fetch_is_retried(data, io, call, error):
    with Fault(call, error, path="source/victim", count=2) as fault:
        assert data.fill("--io", io, "--retries=2", **fault.launch)["messages"] == ""
        assert fault.strikes()
    assert data.cached() == data.original()


@pytest.mark.parametrize("call, path", LISTING_CALLS)
def test_a_stale_handle_in_a_listing_is_retried(data, call, path):
    with Fault(call, errno.ESTALE, path=path, count=2) as fault:
        assert data.fill("--retries=2", **fault.launch)["messages"] == ""
        assert fault.strikes()
    assert data.cached() == data.original()


def test_a_directory_that_fails_halfway_is_read_again_and_its_names_are_kept_once(data):
    with Fault("list", errno.ESTALE, path="source/data/3", first=2) as fault:
        assert data.fill(**fault.launch)["files"] == 32
        assert fault.strikes()
    assert data.cached() == data.original()


@each_engine
def test_a_file_that_keeps_failing_is_named_and_the_rest_are_kept(data, io):
    with Fault("fetch", errno.ESTALE, path="source/victim", count=ALWAYS) as fault:
        summary = data.fill(io, "--retries=2", status=1, **fault.launch)
    assert summary["messages"] == (
        f"larder: cannot fetch '{data.source}/victim': Stale file handle\n")
    assert (summary["failed_files"], summary["fetched_files"]) == (1, 30)
    assert data.cached() == trees.without_bytes(data.original(), {"victim"})
    assert data.fill(io)["fetched_files"] == 1


@each_engine
def test_a_file_that_may_not_be_read_is_named(data, io):
    (data.source / "victim").chmod(0)
    data.wrapper = UNPRIVILEGED
    result = data.try_fill(io, status=1)
    assert result.stderr == f"larder: cannot fetch '{data.source}/victim': Permission denied\n"
    assert result.stdout.endswith("; 1 failed\n")
    assert trees.unreadable(data.cached()) == {"victim"}


@pytest.mark.parametrize("call, path", LISTING_CALLS)
def test_a_listing_that_failed_is_never_published(data, call, path):
    data.fill()
    before = data.original()
    data.write({"new": 1})
    with Fault(call, errno.EIO, path=path, count=ALWAYS) as fault:
        result = data.try_fill("--retries=1", status=1, **fault.launch)
    assert result.stderr == (
        f"larder: cannot list '{data.source.parent / path}': Input/output error\n")
    assert data.cached() == before


def test_a_first_listing_that_failed_leaves_no_dataset(data):
    with Fault("list", errno.EIO, path="source/data/3") as fault:
        data.try_fill("--retries=0", status=1, **fault.launch)
    assert data.served() == {}
    assert not list(data.larder.cache.glob("staging/*"))


@pytest.mark.parametrize("mode", [0, 0o400], ids=["closed", "unsearchable"])
def test_a_directory_that_refuses_the_user_is_kept_as_such(data, mode):
    (data.source / "data/3").chmod(mode)
    data.wrapper = UNPRIVILEGED
    assert "data/3': Permission denied (kept as" in data.fill()["messages"]
    (data.source / "data/3").chmod(0o755)
    with data.source_gone():
        for call, name in ("listdir", "data/3"), ("stat", "data/3/3"):
            script = f"import os; os.{call}('{data.prefix / name}')"
            result = data.larder.shimmed(sys.executable, "-c", script, status=1)
            assert "PermissionError" in result.stderr
    data.fill()
    assert data.cached() == data.original()


def rewrite(path):
    path.write_bytes(os.urandom(1000))


def shorten(path):
    os.truncate(path, 10)


def make_fifo(path):
    path.unlink()
    os.mkfifo(path)


def make_link(path):
    path.unlink()
    path.symlink_to("data/0/0")


@each_engine
@pytest.mark.parametrize("change", [rewrite, shorten, os.unlink, make_fifo, make_link])
def test_bytes_of_another_version_are_never_stored(data, io, change):
    data.fill("--index-only")
    listed = data.original()
    change(data.source / "victim")
    assert "victim': it changed or was deleted after" in data.fill(
        io, "--no-list", status=1)["messages"]
    assert data.cached() == trees.without_bytes(listed, {"victim"})


@each_engine
def test_a_file_that_changes_while_it_is_fetched_is_listed_again(data, io):
    with Fault("fetch", "hold", path="source/victim") as fault:
        with data.filling(io, "--json", **fault.launch) as fill:
            assert fault.strikes()
            rewrite(data.source / "victim")
            fault.release()
            output, messages = fill.communicate()
    assert messages == "larder: 1 file changed during the fill; listing again\n"
    assert (fill.returncode, json.loads(output)["fetched_files"]) == (0, 31)
    assert data.cached() == data.original()


@pytest.mark.parametrize("call, name", [("stat", "victim"), ("open", "data/3")])
def test_a_name_that_is_deleted_while_it_is_listed_is_left_out(data, call, name):
    with Fault(call, "hold", path=f"source/{name}") as fault, data.filling(**fault.launch) as fill:
        assert fault.strikes()
        (os.unlink if name == "victim" else shutil.rmtree)(data.source / name)
        fault.release()
        assert fill.wait() == 0
    assert data.cached().keys() == data.original().keys()
