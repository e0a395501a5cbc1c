"""A cache that fails under a job never kills it, and the job's own use of SIGBUS is unchanged."""

import fcntl
import os
import shutil
import signal
import struct
import sys
import time
from contextlib import contextmanager

import pytest

from cases.job import Job
from cases.probes import outcome, read, write
from cases.trees import FILES, contents, make_tree
from harness.conda import LOADERS
from harness.disks import mounted_image, new_image
from harness.product import PROGRAMS, ROOT, SANITIZED, Larder, run

MAPPED_FILES = ["cache", "datasets/*/index", "datasets/*/slots/*", "run/*/*"]
# AddressSanitizer would have a handler of its own.
NO_SANITIZERS_HANDLER = {"ASAN_OPTIONS": "detect_leaks=0:handle_sigbus=0"}
SAMPLES = {f"{number:04}.txt": b"%d" % number for number in range(3000)}
READ_BY_THE_KERNEL = {"large"}
FS_IOC_SHUTDOWN, NO_LOG_FLUSH = 0x8004587d, 2


def cut(larder, pattern, size=0):
    paths = [path for path in larder.cache.glob(pattern) if path.is_file()]
    assert paths
    for path in paths:
        os.truncate(path, size)


def outlast_a_check():
    """A process looks at the cache's files once a second."""
    time.sleep(1.05)


@pytest.mark.parametrize("part", MAPPED_FILES)
def test_a_job_goes_on_when_a_mapped_file_is_cut_short(larder, prefix, part):
    with Job(larder) as job:
        assert contents(job, prefix) == FILES
        cut(larder, part)
        assert contents(job, prefix) == FILES
        assert sorted(job(os.listdir, prefix / "dir")) == ["first", "second", "third"]
        assert job(outcome, read, prefix / "missing") == "ENOENT"
        assert len(job.messages()) <= 1


@pytest.mark.parametrize("part, is_needed", zip(MAPPED_FILES, [False, True, True, False]))
def test_without_the_source_only_the_index_and_slots_are_needed(larder, source, tmp_path, part,
                                                                is_needed):
    larder.fill(source, tmp_path / "orphan")
    shutil.rmtree(source)
    with Job(larder) as job:
        assert contents(job, tmp_path / "orphan") == FILES
        cut(larder, part)
        expected = dict.fromkeys(FILES, "EIO") if is_needed else FILES
        assert contents(job, tmp_path / "orphan") == expected
        assert any("verify --repair" in line for line in job.messages()) == is_needed


def test_an_open_file_outlives_the_index(larder, prefix):
    with Job(larder) as job:
        fd = job(os.open, prefix / "small", os.O_RDONLY)
        start = job(os.read, fd, 100)
        cut(larder, "datasets/*/index")
        assert job(os.stat, prefix / "small").st_size == len(FILES["small"])
        assert start + job(os.read, fd, 1 << 20) == FILES["small"]
        assert "cannot read the index" in job.messages()[0]


@pytest.mark.parametrize("kept", [0, 1 / 2])
@pytest.mark.parametrize("in_place", [False, True])
def test_an_open_directory_is_listed_whole_or_gives_eio(larder, tmp_path, in_place, kept):
    source = make_tree(tmp_path / "source", SAMPLES)
    prefix = source if in_place else tmp_path / "mapped"
    larder.fill(source, prefix, "--immutable")
    size = int((larder.dataset_dir() / "index").stat().st_size * kept)
    with Job(larder) as job:
        fd = job(os.open, prefix, os.O_RDONLY)
        cut(larder, "datasets/*/index", size)
        listing = job(outcome, os.listdir, fd)
        assert listing == "EIO" or sorted(listing) == list(SAMPLES)
        if in_place and not kept:
            assert listing != "EIO"
        assert sorted(job(os.listdir, prefix)) == list(SAMPLES)


def test_marks_that_are_lost_hide_no_write(larder, source):
    larder.fill(source, "--immutable")
    with Job(larder) as job, Job(larder) as writer:
        fd = job(os.open, source / "small", os.O_RDONLY)
        writer(write, source / "dir/first", b"new")
        cut(larder, "run/*/*.written")
        assert job(os.read, fd, 1 << 20) == FILES["small"]
        assert job(read, source / "dir/first") == b"new"
        writer(write, source / "dir/second", b"newer")
        assert writer(read, source / "dir/second") == job(read, source / "dir/second") == b"newer"


def test_marks_that_are_cut_beyond_what_a_job_reads_hide_no_write(larder, source):
    larder.fill(source, "--immutable")
    with Job(larder) as job:
        assert contents(job, source) == FILES
        cut(larder, "run/*/*.written", 4096)
        with Job(larder) as writer:
            writer(write, source / "dir/first", b"new")
        outlast_a_check()
        assert job(read, source / "dir/first") == b"new"


def test_a_job_returns_to_the_cache_once_a_fill_has_mended_it(larder, source, tmp_path):
    prefix = tmp_path / "mapped"
    larder.fill(source, prefix)
    with Job(larder) as job:
        for _ in range(2):
            assert contents(job, prefix) == FILES
            cut(larder, "datasets/*/index")
            assert contents(job, prefix) == FILES
            larder.fill(prefix)
        shutil.rmtree(source)
        assert contents(job, prefix) == FILES


THREADS = """
import os, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

def check(number):
    if number == 1500:
        for path in sys.argv[2:]:
            os.truncate(path, 0)
    assert Path(sys.argv[1], f"{number:04}.txt").read_text() == str(number)

list(ThreadPoolExecutor(8).map(check, range(3000)))
"""


def test_threads_that_fault_together_all_go_on(larder, tmp_path):
    larder.fill(make_tree(tmp_path / "source", SAMPLES), tmp_path / "mapped")
    victims = [path for part in MAPPED_FILES[:3] for path in larder.cache.glob(part)]
    larder.shimmed(sys.executable, "-c", THREADS, tmp_path / "mapped", *victims)


def test_a_miss_is_served_or_refused_when_the_cache_fails_under_the_agent(larder, source, tmp_path):
    shutil.make_archive(tmp_path / "shards/all", "tar", source)
    larder.fill(tmp_path / "shards", tmp_path / "data", "--unpack", "*.tar", "--index-only")
    with Job(larder) as job:
        assert job(read, tmp_path / "data/all/small") == FILES["small"]
        cut(larder, "cache")
        cut(larder, "datasets/*/slots/*")
        assert contents(job, tmp_path / "data/all") == FILES
        for agent in larder.agents():
            os.kill(agent, signal.SIGBUS)
        assert contents(job, tmp_path / "data/all") == FILES


@pytest.fixture
def greeting(larder, tmp_path):
    """A file of a mapped dataset, and the index that a program is to cut short."""
    larder.fill(make_tree(tmp_path / "source", {"greeting": b"hello"}), tmp_path / "mapped")
    return tmp_path / "mapped/greeting", larder.dataset_dir() / "index"


@pytest.mark.parametrize("scenario", [
    "default", "default_fault", "early", "sigaction", "onstack", "resethand", "nodefer", "signal",
    "sysv_signal", "sigset", "sigignore", "syscall", "vfork", "blocked_thread",
    "blocked_by_syscall", "pending", "exec"])
def test_a_program_sees_sigbus_as_it_does_without_the_shim(larder, greeting, tmp_path, scenario):
    command = [PROGRAMS / "sigbus", scenario]
    (tmp_path / "victim").touch()
    plain = run([*command, tmp_path / "source/greeting", tmp_path / "victim"], status=None)
    shimmed = larder.shimmed(*command, *greeting, env=NO_SANITIZERS_HANDLER, status=None)

    assert plain.stdout.count("read 'hello'") >= 2
    assert (shimmed.stdout, shimmed.returncode) == (plain.stdout, plain.returncode)
    assert "cannot read the index" in shimmed.stderr


FAULTHANDLER = """
import mmap, os, resource, sys, tempfile
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
for _ in range(2):
    print(open(sys.argv[1]).read(), flush=True)
    os.truncate(sys.argv[2], 0)
file = tempfile.TemporaryFile()
file.truncate(1)
mapping = mmap.mmap(file.fileno(), 1)
file.truncate(0)
mapping[0]
"""


def test_faulthandler_reports_the_programs_fault_and_not_the_caches(larder, greeting):
    result = larder.shimmed(sys.executable, "-Xfaulthandler", "-c", FAULTHANDLER, *greeting,
                            env=NO_SANITIZERS_HANDLER, status=-signal.SIGBUS)

    assert result.stdout == "hello\nhello\n"
    assert result.stderr.count("Fatal Python error: Bus error") == 1
    assert "line 11" in result.stderr


@pytest.mark.full
def test_the_jvm_keeps_its_handler(larder, greeting, tmp_path):
    result = larder.shimmed("java", ROOT / "tests/jobs/BusErrors.java", *greeting, tmp_path / "own",
                            cwd=tmp_path)

    assert result.stdout == "hello\nhello\nthe JVM caught its own fault\n"
    assert "cannot read the index" in result.stderr


@pytest.mark.full
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_pytorchs_workers_keep_their_handler(larder, tmp_path, start_method):
    files = dict(list(SAMPLES.items())[:50])
    larder.fill(make_tree(tmp_path / "source", files), tmp_path / "mapped")
    result = larder.shimmed(LOADERS.program("python"), ROOT / "tests/jobs/bus_errors.py",
                            tmp_path / "mapped", larder.dataset_dir() / "index", start_method,
                            cwd=tmp_path, timeout=600)

    epoch = b" ".join(files.values()).decode()
    assert result.stdout.splitlines() == [epoch, epoch, "a worker died"]
    assert "cannot read the index" in result.stderr
    assert "Unexpected bus error encountered in worker" in result.stderr


def shut_down(point, _):
    fd = os.open(point, os.O_RDONLY)
    fcntl.ioctl(fd, FS_IOC_SHUTDOWN, struct.pack("I", NO_LOG_FLUSH))
    os.close(fd)


def lose_blocks(point, image, pattern="cache/**/*"):
    """Leaves the device with no blocks, and those files with none of their unmapped pages."""
    device = run(["findmnt", "--noheadings", "--output=SOURCE", point]).stdout.strip()
    for path in point.glob(pattern):
        run(["dd", f"if={path}", "iflag=nocache", "count=0"], status=None)
    os.truncate(image, 0)
    run(["/sbin/losetup", "--set-capacity", device])


def refusals(job, prefix):
    """The names that give EIO. Every other must give its bytes."""
    found = contents(job, prefix)
    assert all(found[name] in ["EIO", FILES[name]] for name in FILES)
    return {name for name in FILES if found[name] == "EIO"}


@contextmanager
def cache_on(kind, directory):
    image = new_image(directory / "image", kind, 320 << 20)
    with mounted_image(image, directory / "disk") as point:
        yield Larder(point / "cache"), image


@pytest.mark.full
@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("fail", [shut_down, lose_blocks])
@pytest.mark.parametrize("kind", ["ext4", "xfs"])
def test_a_job_outlives_the_caches_disk(source, tmp_path, kind, fail, in_place):
    prefix = source if in_place else tmp_path / "mapped"
    with cache_on(kind, tmp_path) as (larder, image):
        larder.fill(source, prefix)
        launched = larder.command("env", "--plain").stdout.splitlines()
        env = {**dict(line.split("=", 1) for line in launched), **larder.shim_env()}
        with Job(larder, env) as job:
            assert contents(job, prefix) == FILES
            run(["sync", "--file-system", larder.cache])
            fail(larder.cache.parent, image)
            assert refusals(job, prefix) <= READ_BY_THE_KERNEL
            outlast_a_check()
            assert refusals(job, prefix) <= READ_BY_THE_KERNEL
        with Job(larder, env) as job:
            assert refusals(job, prefix) <= (READ_BY_THE_KERNEL if in_place else set(FILES))
        assert larder.command("run", "echo", "ran", env=SANITIZED).stdout == "ran\n"


@pytest.mark.full
@pytest.mark.parametrize("part", MAPPED_FILES)
def test_a_new_process_outlives_a_file_that_fails_as_it_is_opened(source, tmp_path, part):
    with cache_on("ext4", tmp_path) as (larder, image):
        larder.fill(source, "--immutable")
        with Job(larder) as job:
            assert contents(job, source) == FILES
        run(["sync", "--file-system", larder.cache])
        lose_blocks(larder.cache.parent, image, f"cache/{part}")
        with Job(larder) as job:
            assert refusals(job, source) <= READ_BY_THE_KERNEL
