"""What is mounted over an in-place prefix is not the dataset; the source, bound anew, is."""

import json
import os
import shlex
import sys
import time

import pytest

from cases import probes
from cases.home import IS_ROOT
from cases.job import Job
from cases.probes import outcome, read
from cases.trees import make_bulk, make_tree
from harness.disks import mounted_image
from harness.mapped import OWN_MOUNTS
from harness.product import LARDER, SANITIZED, run

LISTED = {"file": b"listed", "dir/inner": b"listed", "dir/only-listed": b"listed"}
OTHER = {"file": b"other", "dir/inner": b"other", "dir/only-other": b"other"}
LOOK = "cd top/data && for name in file dir/*; do echo $name $(cat $name); done"


@pytest.fixture
def world(larder, tmp_path):
    """The samples change after the fill, so that "listed" can only come from the cache."""
    make_tree(tmp_path / "other/data", OTHER)
    larder.fill(make_bulk(make_tree(tmp_path / "top/data", LISTED)))
    for name in LISTED:
        (tmp_path / "top/data" / name).write_bytes(b"source")
    return tmp_path


def after(larder, world, mounts, command=LOOK, **kwargs):
    """As a container's runtime would, it makes the mounts without the shim."""
    script = f"(export LARDER_DISABLE=1; {mounts}); {command}"
    return larder.shimmed(*OWN_MOUNTS, "sh", "-ec", script, cwd=world, **kwargs)


def seen(result):
    return dict(line.split() for line in result.stdout.splitlines())


def as_text(files):
    return {name: content.decode() for name, content in files.items()}


@pytest.mark.parametrize("mounts", [
    "mount --bind other/data top/data", "mount --bind other top",
    "mount -t tmpfs none top/data; cp -r other/data top",
    "mount -t overlay -o lowerdir=other:/usr none top"])
def test_something_else_at_the_prefix_shows_as_it_is_with_a_warning(larder, world, mounts):
    result = after(larder, world, mounts)

    assert seen(result) == as_text(OTHER)
    assert f"not serving '{world}/top/data'" in result.stderr


@pytest.mark.parametrize("mount", ["mount -t tmpfs none top; cp -r {0}/data top",
                                   "mount -t overlay -o lowerdir={0}:/usr none top"],
                         ids=["tmpfs", "overlay"])
def test_a_new_mount_with_the_old_ones_device_number_is_not_the_dataset(larder, world, mount):
    if "tmpfs" in mount and os.statvfs("/dev/shm").f_fsid == 0:
        pytest.xfail("before Linux 6.7, nothing tells one tmpfs from the next")
    make_bulk(make_tree(world / "first/data", LISTED))
    result = after(larder, world, f"{mount.format('first')}; {LARDER} fill --quiet top/data; "
                                  f"umount top; {mount.format('other')}")

    assert seen(result) == as_text(OTHER)


@pytest.mark.skipif(not IS_ROOT, reason="loop devices need root")
def test_an_image_is_known_by_its_file_and_not_by_its_loop_device(larder, tmp_path):
    """The two editions agree in every name, size and time."""
    for edition in "first", "other":
        run(["mksquashfs", make_tree(tmp_path / edition, {"dir/file": edition.encode()}),
             tmp_path / f"{edition}.sqsh", "-all-time", "0", "-mkfs-time", "0"])
    prefix = tmp_path / "data"

    def job():
        result = larder.command("run", "--report", "--", "cat", prefix / "dir/file", env=SANITIZED)
        return result.stdout, "larder: 1 hit" in result.stderr

    with mounted_image(tmp_path / "first.sqsh", prefix):
        larder.fill(prefix)
    with mounted_image(tmp_path / "other.sqsh", prefix):
        assert job() == ("other", False)
    with mounted_image(tmp_path / "other.sqsh", tmp_path / "takes-the-number"), \
            mounted_image(tmp_path / "first.sqsh", prefix):
        assert job() == ("first", True)


def test_an_empty_file_system_at_the_prefix_hides_the_dataset(larder, world):
    assert after(larder, world, "mount -t tmpfs none top/data", "ls -A top/data").stdout == ""


def test_a_mount_over_a_directory_covers_only_that(larder, world):
    result = after(larder, world, "mount --bind other/data/dir top/data/dir")

    assert seen(result) == {**as_text(OTHER), "file": "listed"} and result.stderr == ""


def test_a_mount_over_a_file_covers_only_that(larder, world):
    result = after(larder, world, "mount --bind other/data/file top/data/file",
                   "find top/data -type f -size 5c; cat top/data/dir/inner")

    assert result.stdout == "top/data/file\nlisted"


@pytest.mark.parametrize("mounts", [
    "mount --bind -o ro top/data top/data", "mount --bind top top",
    "mount --bind top/data/dir top/data/dir",
    "mount --bind top/data other; mount -t tmpfs none top; mkdir top/data; "
    "mount --bind other top/data",
    "mount --bind other/data top/data; umount top/data"])
def test_the_source_is_served_however_it_is_bound_to_the_prefix(larder, world, mounts):
    (world / "top/data/checkpoint").touch()  # so that the root's own times prove nothing
    result = after(larder, world, mounts)

    assert seen(result) == as_text(LISTED) and result.stderr == ""


@pytest.mark.parametrize("mounts", ["mount -t tmpfs none top",
                                    "mount -t tmpfs none top; mkdir top/data"],
                         ids=["absent", "unmounted"])
def test_a_source_that_is_away_is_still_served(larder, world, mounts):
    assert seen(after(larder, world, mounts)) == as_text(LISTED)


def test_the_mounts_that_a_fill_had_are_the_dataset(larder, world):
    result = after(larder, world, "mount --bind other/data/dir top/data/dir",
                   f"{LARDER} fill --quiet top/data; "
                   f"LARDER_DISABLE=1 sh -c 'echo source >top/data/dir/inner'; {LOOK}")

    assert seen(result) == {**as_text(OTHER), "file": "source"}


def test_a_mount_that_the_fill_had_below_the_prefix_is_served_while_it_is_away(larder, world):
    result = after(larder, world, f"mount --bind other/data/dir top/data/dir; "
                                  f"{LARDER} fill --quiet top/data; umount top/data/dir")

    assert seen(result) == {**as_text(OTHER), "file": "source"}


def test_live_names_in_such_a_mount_are_served_too_with_a_warning(larder, world):
    result = after(larder, world, f"mount -t tmpfs none top/data/dir; echo 1 >top/data/dir/a.csv; "
                                  f"{LARDER} fill --quiet top/data; umount top/data/dir",
                   "cat top/data/dir/*")

    assert result.stdout == "1\n" and "gone or not mounted" in result.stderr


@pytest.mark.parametrize("hides_proc", ["fill", "job"])
def test_where_the_mounts_are_not_known_the_directory_itself_is_compared(larder, world, hides_proc):
    """A fill of the first release stored none either."""
    hide = "mount -t tmpfs none /proc"
    if hides_proc == "fill":
        run([*OWN_MOUNTS, "sh", "-ec", f"{hide}; {LARDER} fill top/data"],
            env=larder.tool_env(), cwd=world)
        assert b"mounts=" not in (larder.dataset_dir() / "dataset").read_bytes()
    job_mounts = hide if hides_proc == "job" else "true"
    (world / "top/data/dir/new").touch()
    (world / "top/data/checkpoint").touch()

    assert "new" not in after(larder, world, job_mounts, "ls top/data/dir").stdout
    assert seen(after(larder, world, f"mount --bind other top; {job_mounts}")) == as_text(OTHER)


def test_a_prefix_with_a_space_and_a_long_table_of_mounts_are_read_rightly(larder, tmp_path):
    prefix = make_tree(tmp_path / "a b\\c\td", LISTED)
    layers = [make_tree(tmp_path / f"{number}{'x' * 200}", OTHER) for number in range(2)]
    deep = tmp_path.joinpath(*[" " * 250] * 10)  # its line is four times as long
    deep.mkdir(parents=True)
    larder.fill(prefix)
    mounts = [["mount", "--bind", layers[0], deep], ["mount", "--bind", layers[1], prefix / "dir"]]

    result = after(larder, tmp_path, "; ".join(shlex.join(map(str, it)) for it in mounts),
                   f"cat {shlex.quote(str(prefix))}/file {shlex.quote(str(prefix))}/dir/file")
    assert result.stdout == "listedother"


def test_a_process_sees_its_own_mount_at_once_and_keeps_what_it_has_open(larder, world):
    file = world / "top/data/file"
    with Job(larder, wrapper=OWN_MOUNTS) as job:
        fd = job(os.open, file, os.O_RDONLY)
        job(probes.bind_mount, world / "other/data", world / "top/data")
        assert (job(read, file), job(os.read, fd, 10)) == (b"other", b"listed")
        job(probes.unmount, world / "top/data")
        assert job(read, file) == b"listed"


def test_a_process_sees_anothers_mount_within_a_second(larder, world):
    with Job(larder, wrapper=OWN_MOUNTS) as job:
        assert job(read, world / "top/data/file") == b"listed"
        assert job(os.system, f"mount --bind {world}/other {world}/top") == 0
        time.sleep(1.1)
        assert job(read, world / "top/data/file") == b"other"


def test_another_root_has_its_own_files_at_the_prefix(larder, world):
    make_tree(world / f"root{world}/top/data", OTHER)
    with Job(larder, wrapper=OWN_MOUNTS) as job:
        assert job(read, world / "top/data/file") == b"listed"
        job(os.chroot, world / "root")
        assert job(read, world / "top/data/file") == b"other"


def test_a_descriptor_on_a_detached_mount_is_not_taken_for_the_root(larder, world):
    larder.fill(world / "other/data", world / "mapped")
    with Job(larder, wrapper=OWN_MOUNTS) as job:
        detached = job(probes.clone_tree, world / "other")
        assert job(probes.list_at, detached, ".") == ["data"]
        assert job(outcome, probes.list_at, detached, f".{world}/mapped") == "ENOENT"


@pytest.mark.parametrize("path", ["absolute", "dir/../absolute"])
@pytest.mark.parametrize("is_bound", [False, True])
def test_an_absolute_link_counts_as_a_crossing_where_the_kernel_says(larder, world, path, is_bound):
    data = world / "top/data"
    (data / "absolute").symlink_to(data / "file")
    larder.fill(data)

    with Job(larder, wrapper=OWN_MOUNTS) as job, \
            Job(larder, wrapper=OWN_MOUNTS, env={"LARDER_DISABLE": "1"}) as plain:
        for process in (job, plain) if is_bound else ():
            process(probes.bind_mount, data, data)
        served, expected = (process(outcome, probes.read_within_mount, data, path)
                            for process in (job, plain))
    assert served == expected and served in (b"source", "EXDEV")


def test_recognising_the_source_makes_no_call_to_it(larder, world):
    settings = [f"--env={name}={value}" for name, value in larder.shim_env().items()
                if name.startswith(("LARDER_", "LD_PRELOAD", "ASAN_"))]
    script = f"import time; open('{world}/top/data/file'); time.sleep(1.1); " \
             f"open('{world}/top/data/file')"
    calls = run(["strace", *settings, sys.executable, "-Sc", script]).stderr.splitlines()

    assert len([call for call in calls if "mountinfo" in call]) >= 2
    assert [call for call in calls if f"{world}/top" in call and "execve" not in call] == []


@pytest.mark.parametrize("path", ["", "/dir"])
def test_doctor_fails_where_something_else_is_mounted(larder, world, path):
    result = after(larder, world, f"mount --bind other/data{path} top/data{path}",
                   f"{LARDER} doctor --json", env=SANITIZED, status=1)

    (check,) = (it for it in json.loads(result.stdout)["checks"] if it["check"] == "serving")
    assert check["verdict"] == "fail" and f"mounted at '{world}/top/data{path}'" in check["finding"]


def test_doctor_passes_a_mount_that_hides_nothing(larder, world):
    (world / "top/data/output").mkdir()
    larder.fill(world / "top/data")

    assert "is served" in after(larder, world, "mount -t tmpfs none top/data/output",
                                f"{LARDER} doctor", env=SANITIZED).stdout


@pytest.mark.parametrize("binds, path, content", [
    ([], "{world}/mapped/file", "other"), ([], "{world}/top/data/file", "listed"),
    (["--ro-bind", "{world}/top/data", "/mnt"], "/mnt/file", "source"),
    (["--ro-bind", "{world}/top/data/file", "/etc/hostname"], "/etc/hostname", "source"),
    (["--ro-bind", "{world}/top/data", "{world}/top/data"], "{world}/top/data/file", "listed"),
    (["--ro-bind", "{world}/other/data", "{world}/top/data"], "{world}/top/data/file", "other")])
def test_bubblewrap_starts_under_the_shim_and_binds_what_it_is_told(larder, world, binds, path,
                                                                    content):
    larder.fill(world / "other/data", world / "mapped")
    words = [word.format(world=world) for word in [*binds, "cat", path]]

    assert larder.shimmed("bwrap", "--bind", "/", "/", "--proc", "/proc", *words).stdout == content
