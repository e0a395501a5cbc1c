"""A child process costs nothing until it uses a descriptor, and then shares offsets and locks."""

import sys
import tarfile

import pytest

from cases.trees import make_bulk, make_tree
from harness.product import SANITIZED, run

SMALL = {f"small/{number}": b"%03d-abcdefghijklmnopqrstuvwxyz" % number for number in range(300)}
START = {
    "subprocess": "subprocess.run(['true'], check=True)",
    "subprocess by fork": "subprocess.run(['true'], check=True, preexec_fn=int)",
    "posix_spawn": "os.waitpid(os.posix_spawnp('true', ['true'], os.environ, file_actions="
                   "[(os.POSIX_SPAWN_CLOSE, fd) for fd in fds]), 0)",
    "fork": "os.wait() if os.fork() else os._exit(0)",
}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    top = tmp_path_factory.mktemp("archive")
    make_tree(top / "tree", {**SMALL, "large": b"x" * (20 << 20)})
    with tarfile.open(top / "data.tar", "w") as tar:
        tar.add(top / "tree", ".")
    return top / "data.tar"


@pytest.fixture
def python(larder, archive, tmp_path):
    """Runs a script in a mapped dataset whose large file is not cached."""
    larder.fill(archive, tmp_path / "data", "--max-size", "4M")

    def run_script(script):
        head = f"import os, subprocess, sys; os.chdir({str(tmp_path / 'data')!r})\n"
        return larder.shimmed(sys.executable, "-S", "-c", head + script).stdout

    return run_script


@pytest.mark.parametrize("start", START)
@pytest.mark.parametrize("inheritable", [False, True])
def test_a_child_that_does_not_use_a_file_has_it_neither_copied_nor_fetched(python, start,
                                                                            inheritable):
    """The kernel has a placeholder, on which a read fails, for as long as nothing was made."""
    assert python(f"""
import ctypes
fds = [os.open(name, os.O_RDONLY) for name in ['large', *{list(SMALL)}]]
for fd in fds:
    os.set_inheritable(fd, {inheritable})
    os.read(fd, 4)
{START[start]}
kernels_read = ctypes.CDLL('libc.so.6').read
print(sum(kernels_read(fd, None, 0) == 0 for fd in fds), os.read(fds[-1], 3).decode())
""") == "0 abc\n"


@pytest.mark.parametrize("how", ["", ", preexec_fn=int"], ids=["vfork", "fork"])
def test_children_that_are_given_files_move_the_parents_offsets(python, how):
    assert python(f"""
fds = [os.open(name, os.O_RDONLY) for name in {list(SMALL)}]
for fd in fds[7], fds[8], fds[299], fds[7]:
    subprocess.run(['head', '-c4'], stdin=fd{how})
    os.write(1, os.read(fd, 2) + b' ')
subprocess.run(['bash', '-c', f'read -N 4 -u {{fds[9]}}'], pass_fds=[fds[9]]{how})
print(os.lseek(fds[9], 0, os.SEEK_CUR))
""") == "007-ab 008-ab 299-ab cdefgh 4\n"


def test_forked_workers_share_an_offset_through_a_copy_that_one_of_them_makes(python):
    assert python("""
fd = os.open('small/5', os.O_RDONLY)
def in_child(step):
    if os.fork() == 0:
        os.write(1, step())
        os._exit(0)
    os.wait()
in_child(lambda: os.read(fd, 4))
in_child(lambda: subprocess.check_output(['head', '-c2'], stdin=fd))
in_child(lambda: os.read(fd, 2))
os.write(1, os.read(fd, 2))
""") == "005-abcdef"


def test_a_worker_that_maps_a_live_file_still_shares_its_offset(larder, tmp_path):
    root = make_tree(tmp_path / "data", {"labels": b"abcd"})
    larder.fill(root)
    assert larder.shimmed(sys.executable, "-c", """
import ctypes, os
fd = os.open('labels', os.O_RDONLY)
if os.fork() == 0:
    ctypes.CDLL(None).mmap(None, ctypes.c_size_t(4), 1, 1, fd, ctypes.c_long(0))
    os.read(fd, 2)
    os._exit(0)
os.wait()
os.write(1, os.read(fd, 2))
""", cwd=root).stdout == "cd"


def test_closed_files_leave_no_descriptor_behind(python):
    assert python("""
def turn():
    with open('small/1') as file:
        subprocess.run(['true'], stdin=file)
    return len(os.listdir('/proc/self/fd'))
print(len({turn() for _ in range(20)}))
""") == "1\n"


def test_a_fork_with_no_descriptor_to_spare_still_reads_right(python):
    assert python("""
import resource
fd = os.open('small/5', os.O_RDONLY)
resource.setrlimit(resource.RLIMIT_NOFILE, (20, 20))
while os.dup(0) < 18: pass
if os.fork() == 0:
    os.write(1, os.read(fd, 4))
    os._exit(0)
os.wait()
os.write(1, os.read(fd, 2))
""") == "005-ab"


RANGE_LOCK = "import fcntl, os, sys; fd = os.open('{}', os.O_RDONLY); os.set_inheritable(fd, 1); " \
             "fcntl.lockf(fd, fcntl.LOCK_SH); os.execvp('sh', ['sh', '-c', sys.argv[1]])"
WRITE_LOCK = "import fcntl; fcntl.lockf(open('{}', 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"


@pytest.mark.parametrize("name", ["live.lock", "bulk"])
@pytest.mark.parametrize("script, is_excluded", [
    ("exec 9<{0}; flock 9; flock -n {0} true", True),
    ("exec 3<{0}; (flock 3); flock -n {0} true", True),
    ("exec 9<{0}; flock 9; flock -u 9; flock -n {0} true", False),
    ("exec 8<other 9<{0}; flock 9; exec 9<&-; flock -n {0} true", False),
    ("flock -F {0} flock -n {0} true", True),
    ("flock -F {0} bash -c 'exec 3<&-; flock -n {0} true'", False),
    ("flock {0} flock -n {0} true", True),
    (f'{sys.executable} -c "{RANGE_LOCK.format("{0}")}" "$WRITER"', True)])
def test_in_place_a_lock_excludes_as_a_real_one_does(larder, tmp_path, name, script, is_excluded):
    root = make_bulk(make_tree(tmp_path / "data", {name: b"pid", "other": b"other"}))
    larder.fill(root)
    env = {"WRITER": f'{sys.executable} -c "{WRITE_LOCK.format(name)}"'}
    command = ["bash", "-c", script.format(name)]

    run(command, cwd=root, env=larder.tool_env(env), status=int(is_excluded))
    result = larder.shimmed(*command, cwd=root, env=env, status=int(is_excluded))
    assert "larder:" not in result.stderr


@pytest.mark.parametrize("flags", [[], ["--immutable"]], ids=str)
@pytest.mark.parametrize("name", ["live", "sample-0"])
def test_in_place_a_lock_on_an_inherited_directory_excludes(larder, tmp_path, name, flags):
    root = make_bulk(make_tree(tmp_path / "data", {"live/a.txt": b""}))
    larder.fill(root, *flags)
    script = f"exec 8<{name}; flock 8 && ! flock -n {name} true"
    assert larder.shimmed("bash", "-c", script, cwd=root).stderr == ""


def test_a_lock_ends_with_its_file_though_others_were_open_at_the_same_fork(larder, tmp_path):
    root = make_tree(tmp_path / "data", {"lock": b"pid", "other": b"other"})
    larder.fill(root)
    larder.shimmed(sys.executable, "-c", """
import fcntl, subprocess
other, lock = open('other'), open('lock')
subprocess.run(['true'], stdin=lock)
fcntl.flock(lock, fcntl.LOCK_EX)
lock.close()
fcntl.flock(open('lock'), fcntl.LOCK_EX | fcntl.LOCK_NB)
""", cwd=root)


def test_a_lock_in_a_mapped_dataset_lasts_through_exec(larder, tmp_path):
    lock = tmp_path / "mapped/lock"
    larder.fill(make_tree(tmp_path / "data", {"lock": b"pid"}), lock.parent)
    assert larder.shimmed("flock", "-F", lock, "flock", "-n", lock, "true", status=1).stderr == ""


def test_a_pinned_job_keeps_its_lock_and_its_bytes_through_exec(larder, tmp_path):
    root = make_tree(tmp_path / "data", {"lock": b"old"})
    larder.fill(root)
    make_tree(root, {"lock": b"new"})
    result = larder.command("run", "--pin", "--", "flock", "-F", "lock", "sh", "-c",
                            "cat <&3; flock -n lock true || echo ' locked'", cwd=root,
                            env=SANITIZED)
    assert result.stdout == "old locked\n"


@pytest.mark.parametrize("name", ["lock", "."])
def test_a_lock_on_an_inherited_copy_is_refused(larder, tmp_path, name):
    larder.fill(make_tree(tmp_path / "data", {"lock": b"pid"}), tmp_path / "mapped")
    result = larder.shimmed("bash", "-c", f"exec 9<{tmp_path}/mapped/{name}; flock 9", status=None)
    assert result.returncode != 0 and "would exclude nobody" in result.stderr


def test_a_lock_excludes_other_jobs_when_the_source_is_gone(larder, tmp_path):
    root = make_tree(tmp_path / "data", {"lock": b"pid"})
    larder.fill(root)
    root.rename(tmp_path / "away")
    larder.shimmed("flock", root / "lock", "flock", "-n", root / "lock", "true", status=1)
    larder.shimmed("flock", "-n", root / "lock", "true")
