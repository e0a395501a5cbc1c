"""A job sees its own writes in place, however they are made, and whatever fills run meanwhile.

The files are samples, so no check at the source covers for a mark that is missing.
"""

import os

import pytest

from cases.job import Job
from cases.probes import map_and_close, read, rename_unseen, store, write
from cases.trees import make_bulk, make_tree
from harness.mapped import OWN_MOUNTS
from harness.slow_mount import sshfs_mount


@pytest.fixture
def root(larder, tmp_path):
    root = make_bulk(make_tree(tmp_path / "top/data", {"dir/file": b"old", "dir/twin": b"two"}))
    larder.fill(root)
    return root


def seen(larder, path):
    return larder.shimmed("cat", path).stdout


@pytest.mark.parametrize("name", ["dir/file", "dir/new", "new/new"])
def test_a_write_through_a_mapping_outlasts_its_descriptor_and_every_fill(larder, root, name):
    """Only the first write to a page gives the file a new time."""
    with Job(larder) as job:
        job(os.makedirs, (root / name).parent, 0o777, True)
        address = job(map_and_close, root / name, 3)
        job(store, address, b"one")
        larder.fill(root)
        job(store, address, b"two")
        assert job(read, root / name) == b"two"

    assert larder.fill(root)["fetched_files"] == 1
    assert larder.fill(root)["fetched_files"] == 0
    write(root / name, b"without the shim")
    assert seen(larder, root / name) == "two"


def test_a_limit_on_file_size_that_forbids_the_table_of_marks_is_like_a_full_disk(larder, root):
    (table,) = larder.cache.glob("run/*/*.written")
    limited = ["prlimit", f"--fsize={table.stat().st_size - 1}"]
    table.unlink()

    reader = larder.shimmed(*limited, "cat", root / "dir/file")
    writer = larder.shimmed(*limited, "bash", "-c", 'echo new >"$0"; echo $(<"$0")',
                            root / "dir/file")

    assert (reader.stdout, reader.stderr) == ("old", "")
    assert writer.stdout == "new\n" and "cannot record a write" in writer.stderr


def test_a_write_through_a_mapping_is_kept_when_the_table_of_marks_is_full(larder, root):
    (table,) = larder.cache.glob("run/*/*.written")
    with Job(larder) as job:
        job(write, root / "dir/twin", b"any")
        with open(table, "r+b") as file:
            head = file.read(32)
            round_now = head[16:20]
            valid_tag = (263).to_bytes(4, "little")
            file.write((round_now + valid_tag) * (1 << 17))
        address = job(map_and_close, root / "dir/file", 3)
        job(store, address, b"one")
        larder.fill(root)
        job(store, address, b"two")

    assert larder.fill(root)["fetched_files"] <= 2
    write(root / "dir/file", b"without the shim")
    assert seen(larder, root / "dir/file") == "two"


@pytest.mark.full
@pytest.mark.parametrize("swapped", ["file", "directory"])
def test_a_rename_on_fuse_is_kept_though_sizes_and_times_stay(larder, tmp_path, swapped):
    export = make_bulk(make_tree(tmp_path / "export", {"a/f": b"aaa", "b/f": b"bbb"}))
    for path in [*export.rglob("*"), export]:
        os.utime(path, (1e9, 1e9))
    one, other = ("a/f", "b/f") if swapped == "file" else ("a", "b")
    with sshfs_mount(export, tmp_path / "mount") as (root, _):
        larder.fill(root)
        larder.shimmed("sh", "-ec", f"mv {one} t; mv {other} {one}; mv t {other}", cwd=root)
        larder.fill(root)
        assert larder.shimmed("cat", root / "a/f", root / "b/f").stdout == "bbbaaa"


@pytest.mark.parametrize("flags", [[], ["--immutable"]], ids=str)
@pytest.mark.parametrize("target", ["dir/file", "dir/new"])
@pytest.mark.parametrize("closes_first", [False, True])
def test_a_temporary_file_that_is_renamed_inline_shows(larder, root, target, closes_first, flags):
    larder.fill(root, *flags)
    with Job(larder) as job:
        fd = job(os.open, root / "dir/.tmp", os.O_RDWR | os.O_CREAT | os.O_EXCL)
        job(os.write, fd, b"new")
        if closes_first:
            job(os.close, fd)
        job(rename_unseen, root / "dir/.tmp", root / target)
        assert job(read, root / target) == b"new"


def test_any_file_that_is_renamed_inline_while_it_is_open_shows_once_it_is_closed(larder, root):
    with Job(larder) as job:
        fd = job(os.open, root / "draft", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        job(os.write, fd, b"new")
        job(rename_unseen, root / "draft", root / "dir/file")
        job(os.close, fd)
    assert seen(larder, root / "dir/file") == "new"


@pytest.mark.parametrize("bound, path", [
    ("top", "alias/data/dir"), ("top/data", "alias/dir"), ("top/data/dir", "alias")])
def test_a_write_through_a_bind_mount_shows(larder, root, tmp_path, bound, path):
    script = f"""mkdir alias; mount --bind {bound} alias
                 printf new >{path}/file; rm {path}/twin; mkdir {path}/made
                 cat top/data/dir/file; ls top/data/dir"""
    result = larder.shimmed(*OWN_MOUNTS, "sh", "-ec", script, cwd=tmp_path)
    assert result.stdout == "newfile\nmade\n"


def test_a_write_beside_an_alias_marks_nothing(larder, root, tmp_path):
    write(root / "dir/file", b"without the shim")
    script = """mkdir alias; mount --bind top alias; mkdir -p alias/data2/dir
                printf new >alias/data2/dir/file; cat top/data/dir/file"""
    assert larder.shimmed(*OWN_MOUNTS, "sh", "-ec", script, cwd=tmp_path).stdout == "old"


@pytest.mark.full
def test_a_write_through_a_second_mount_of_the_export_shows(larder, root, tmp_path):
    with sshfs_mount(root.parent, tmp_path / "first") as (first, _), \
            sshfs_mount(root / "dir", tmp_path / "second") as (second, _):
        larder.fill(first / "data")
        larder.shimmed("sh", "-c", f"printf new >{second}/file")
        assert seen(larder, first / "data/dir/file") == "new"


@pytest.mark.parametrize("change, result", [
    ("printf new >file", "file\nnew"), ("printf new >t; mv t file", "file\nnew"),
    ("mv file moved", "moved\nold")])
def test_a_write_to_the_target_of_a_followed_link_shows(larder, root, tmp_path, change, result):
    outside = make_tree(tmp_path / "outside", {"file": b"old"})
    (root / "link").symlink_to(outside)
    larder.fill(root, "--follow-links")
    larder.shimmed("sh", "-ec", change, cwd=outside)
    assert larder.shimmed("sh", "-c", f"ls {root}/link/; cat {root}/link/*").stdout == result


def test_a_write_to_any_descriptor_from_the_launcher_shows(larder, root):
    with open(root / "dir/file", "r+b") as file:
        script = f"printf new >&{file.fileno()}; cat {root}/dir/file"
        assert larder.shimmed("bash", "-c", script, pass_fds=[file.fileno()]).stdout == "new"
