"""In place, what lies beside the samples is current, and the samples are as of the last fill.

The tests themselves stand for another node: they write without the shim.
"""

import fcntl
import os
import shutil
import sys
import time

import pytest

from cases.job import Job
from cases.probes import list_xattrs_at, map_around, outcome, overwrite, read, survey, write
from cases.trees import make_tree, replace
from cases.waiting import wait_until
from harness.disks import small_disk
from harness.mapped import OWN_MOUNTS
from harness.product import LARDER, SANITIZED

SAMPLES = {f"images/{number}.jpg": b"old sample" for number in range(100)}
LARGE = b"L" * (4 << 20)
OTHERS = {"ckpt/step1.pt": b"1", "ckpt/model.pt": LARGE, "images/labels.cache": b"v1",
          "images/big.jpg": LARGE, "prep.lock": b"", "status": b""}


@pytest.fixture
def root(larder, tmp_path):
    root = make_tree(tmp_path / "data", {**SAMPLES, **OTHERS})
    (root / "latest").symlink_to("ckpt")
    (root / "train").symlink_to("images")
    (root / "cover").symlink_to("images/0.jpg")
    larder.fill(root)
    return root


@pytest.fixture
def job(larder, root):
    with Job(larder) as job:
        yield job


def relink(link, target):
    link.unlink()
    link.symlink_to(target)


def become_directory(path):
    path.unlink()
    make_tree(path, {"inner": b"inner"})


CHANGES = {
    "rewritten": lambda root: write(root / "ckpt/step1.pt", b"2"),
    "rewritten among the samples": lambda root: write(root / "images/labels.cache", b"v2"),
    "rewritten and large": lambda root: write(root / "ckpt/model.pt", LARGE.lower()),
    "no longer empty": lambda root: write(root / "status", b"done"),
    "replaced": lambda root: replace(root / "ckpt/step1.pt", b"2"),
    "added": lambda root: write(root / "ckpt/step2.pt", b"2"),
    "removed": lambda root: os.unlink(root / "prep.lock"),
    "another mode": lambda root: os.chmod(root / "status", 0o600),
    "a directory removed": lambda root: shutil.rmtree(root / "ckpt"),
    "a directory renamed": lambda root: os.rename(root / "ckpt", root / "old"),
    "a file become a directory": lambda root: become_directory(root / "status"),
    "another link": lambda root: relink(root / "latest", "images"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_running_job_sees_what_another_node_has(root, job, change):
    before = job(survey, root)
    CHANGES[change](root)
    assert job(survey, root) == survey(root) != before


def test_a_lock_file_among_the_samples_goes(root, job):
    os.unlink(root / "images/labels.cache")
    assert job(outcome, os.stat, root / "images/labels.cache") == "ENOENT"


def test_a_name_is_checked_when_it_is_given_relative_to_a_directory(larder, root):
    write(root / "images/labels.cache", b"longer")
    found = larder.shimmed("find", root, "-name", "*.cache", "-printf", "%s").stdout
    assert found == "6"


def test_a_path_is_followed_through_a_file_that_has_become_a_directory(root, job):
    become_directory(root / "status")
    assert job(read, root / "status/inner") == b"inner"


def test_a_live_link_is_checked_unless_it_leads_on_to_a_sample(root, job):
    make_tree(root, {"new/step1.pt": b"new", "new/1.jpg": b"new"})
    for link, target in ("latest", "new"), ("train", "new"), ("cover", "new/1.jpg"):
        relink(root / link, target)

    assert job(read, root / "latest/step1.pt") == job(read, root / "cover") == b"new"
    assert job(read, root / "train/1.jpg") == b"old sample"


def test_a_live_file_that_is_polled_through_one_descriptor_shows_an_update(root, job):
    fd = job(os.open, root / "status", os.O_RDONLY)
    assert job(os.read, fd, 10) == b""
    write(root / "status", b"done")
    wait_until(lambda: job(os.read, fd, 10) == b"done")


def test_a_large_live_file_that_is_read_at_its_end_shows_what_is_appended(root, job):
    fd = job(os.open, root / "ckpt/model.pt", os.O_RDONLY)
    job(os.lseek, fd, 0, os.SEEK_END)
    with open(root / "ckpt/model.pt", "ab") as file:
        file.write(b"more")
    wait_until(lambda: job(os.read, fd, 10) == b"more")


@pytest.mark.parametrize("offset, rest", [(0, b"v1"), (2, b"")])
def test_an_open_file_does_not_turn_into_a_new_one_with_its_inode_number(larder, tmp_path, offset,
                                                                         rest):
    """On a disk of its own, so that no other test takes the number first."""
    if os.geteuid() != 0:
        pytest.skip("mounting needs root")
    with small_disk("xfs", tmp_path) as disk:
        path = make_tree(disk.root / "data", {"status": b"v1"}) / "status"
        number = path.stat().st_ino
        larder.fill(path.parent)
        with Job(larder) as job:
            fd = job(os.open, path, os.O_RDONLY)
            job(os.lseek, fd, offset, os.SEEK_SET)
            wait_until(lambda: replace(path, b"another file") or path.stat().st_ino == number)
            time.sleep(1.1)  # an open file is checked once a second
            assert job(os.read, fd, 100) == rest


def test_a_mapping_of_a_small_live_file_shows_a_later_write(root, job):
    path = root / "images/labels.cache"
    assert job(map_around, path, (overwrite, path, b"v2")) == b"v2"


def test_extended_attributes_come_from_the_source(larder, root, job):
    for name in "status", "images/0.jpg":
        os.setxattr(root / name, "user.label", b"cat")
    larder.fill(root)
    assert job(os.listxattr, root / "status") == ["user.label"]
    assert job(os.getxattr, root / "images/0.jpg", "user.label") == b"cat"
    assert job(outcome, list_xattrs_at, root / "status") == outcome(list_xattrs_at, root / "status")


def test_the_cache_answers_for_live_names_that_are_unchanged(larder, root):
    paths = [root / name for name in ["latest/step1.pt", "latest/model.pt", "images/labels.cache"]]
    result = larder.command("run", "--report", "--", "cksum", *paths, env=SANITIZED)
    assert "larder: 3 hits" in result.stderr


def test_the_samples_stay_as_of_the_last_fill(root, job):
    before = job(survey, root / "images")
    write(root / "images/0.jpg", b"new sample")
    write(root / "images/100.jpg", b"added")
    os.unlink(root / "images/1.jpg")
    assert job(survey, root / "images") == before


def test_a_large_sample_is_checked_when_it_is_opened(root, job):
    write(root / "images/big.jpg", b"smaller")
    assert job(read, root / "images/big.jpg") == b"smaller"
    assert job(os.stat, root / "images/big.jpg").st_size == len(b"smaller")


@pytest.mark.parametrize("lock", [fcntl.flock, fcntl.lockf])
def test_a_sample_is_checked_when_it_is_locked(root, job, lock):
    fd = job(os.open, root / "images/0.jpg", os.O_RDONLY)
    write(root / "images/0.jpg", b"what the last holder wrote")
    job(lock, fd, fcntl.LOCK_SH)
    assert job(os.read, fd, 100) == b"what the last holder wrote"
    assert job(read, root / "images/0.jpg") == b"what the last holder wrote"


@pytest.mark.parametrize("flag", ["--immutable", "--pin"])
def test_nothing_is_checked_with(larder, root, flag):
    for change in "rewritten", "rewritten and large", "added", "removed":
        CHANGES[change](root)
    script = "cat ckpt/step1.pt prep.lock; head -c 1 ckpt/model.pt; ls ckpt"
    result = larder.command("run", flag, "--", "sh", "-c", script, cwd=root, env=SANITIZED)
    assert result.stdout == "1Lmodel.pt\nstep1.pt\n"


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_without_its_source_the_cache_answers_with_one_warning(root, job, leaves_mount_point):
    before = job(survey, root)
    root.rename(root.with_name("away"))
    if leaves_mount_point:
        root.mkdir()

    assert job(survey, root) == before
    (warning,) = job.messages()
    assert "gone or not mounted" in warning


def test_nothing_is_written_into_a_bare_mount_point(larder, root):
    script = f"""mkdir point; mount -t tmpfs none point; echo cached >point/a
                 {LARDER} fill --quiet point; umount point
                 (echo log >point/train.log) || cat point/a"""
    result = larder.shimmed(*OWN_MOUNTS, "sh", "-ec", script, cwd=root.parent)
    assert result.stdout == "cached\n" and "its source is not mounted" in result.stderr


def test_the_removal_of_a_datasets_last_file_shows(larder, tmp_path):
    root = make_tree(tmp_path / "data", {"prep.lock": b""})
    larder.fill(root)
    (root / "prep.lock").unlink()
    assert larder.shimmed("sh", "-c", "ls; test -e prep.lock", cwd=root, status=1).stdout == ""


REWRITE = "import sys; p = sys.argv[1]; text = open(p).read(); open(p, '{}').write(text + '!')"
DESTROYERS = {
    "sed": "sed -i s/old/OLD/ images/0.jpg",
    "sed with a backup": "sed -i.bak s/old/OLD/ images/0.jpg && rm images/0.jpg.bak",
    "after a chmod":
        "text=$(cat images/0.jpg) && chmod u+w images/0.jpg && echo $text >images/0.jpg",
    "gzip": "gzip --force images/0.jpg && gunzip images/0.jpg.gz",
    "cp and rm": "cp images/0.jpg ../copy && rm images/0.jpg && mv ../copy images/0.jpg",
    "truncating open": f'{sys.executable} -c "{REWRITE.format("w")}" images/0.jpg',
    "truncating open beside a temporary file":
        "text=$(cat images/0.jpg) && mktemp -p images && echo $text! >images/0.jpg",
    "open for update": f'{sys.executable} -c "{REWRITE.format("r+")}" images/0.jpg',
}


@pytest.mark.parametrize("command", DESTROYERS)
@pytest.mark.parametrize("flags", [[], ["--immutable"], ["--pin"]], ids=str)
def test_a_change_that_rests_on_old_bytes_fails_once(larder, root, command, flags):
    def attempt(status):
        return larder.command("run", *flags, "--", "sh", "-c", DESTROYERS[command], cwd=root,
                              env=SANITIZED, status=status)

    write(root / "images/0.jpg", b"from another node")
    refused = attempt(status=None)
    assert refused.returncode != 0 and read(root / "images/0.jpg") == b"from another node"
    assert "Stale file handle" in refused.stderr and "another writer has changed" in refused.stderr

    attempt(status=0)
    assert read(root / "images/0.jpg").startswith(b"from another node")


def test_a_fill_between_the_read_and_the_write_does_not_hide_the_update(larder, root, job):
    path = root / "images/0.jpg"
    write(path, b"from another node")
    old = job(read, path)
    larder.fill(root)
    assert job(outcome, write, path, old + b"!") == "ESTALE"
    assert job(read, path) == b"from another node"


def test_a_job_may_rewrite_its_own_files_between_fills(larder, root, job):
    path = root / "images/0.jpg"
    job(read, path)
    for content in b"first", b"second":
        job(write, path, content)
        larder.fill(root)
    assert read(path) == b"second"


def test_an_update_is_not_removed_under_another_name(larder, root):
    write(root / "images/0.jpg", b"from another node")
    larder.shimmed("sh", "-ec", "cp images/0.jpg copy; mv images/0.jpg old; rm old", cwd=root,
                   status=1)
    assert read(root / "old") == b"from another node"


@pytest.mark.parametrize("between", ["true", "touch images/.copied"])
def test_a_copied_directory_is_not_removed_with_another_writers_updates(larder, root, between):
    updates = {"images/0.jpg": b"from another node", "images/100.jpg": b"added"}
    make_tree(root, updates)
    larder.shimmed("sh", "-ec", f"cp -r images ../copy; {between}; rm -r images", cwd=root,
                   status=1)
    assert {name: read(root / name) for name in updates} == updates


@pytest.mark.parametrize("command", [
    "echo more >>images/0.jpg", "mv images/0.jpg moved", "chmod 600 images/0.jpg",
    ": <>images/0.jpg", "rm images/1.jpg", "rm images/2.jpg", "rm images/3.jpg",
    "sed -i s/v/V/ images/labels.cache", "touch images/mine; rm images/theirs",
    "touch images/mine; rm -r images/run"])
def test_a_change_that_destroys_no_update_goes_through(larder, root, command):
    make_tree(root, {"images/0.jpg": b"new", "images/2.jpg": b"", "images/labels.cache": b"v2",
                     "images/theirs": b"new", "images/run/last.pt": b"new"})
    os.chmod(root / "images/3.jpg", 0o600)
    assert larder.shimmed("sh", "-c", command, cwd=root).stderr == ""
