"""Ways to read files that tests ask a Job to take, and what they cost the drive."""

import ctypes
import errno
import mmap
import os
import random
import signal
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor

from cases.probes import read, read_by_mapping

MOST = 5 << 20


def _opened(reader):
    def read_path(path):
        fd = os.open(path, os.O_RDONLY)
        try:
            return reader(fd)
        finally:
            os.close(fd)
    return read_path


def _start(fd):
    """Stops short of the file's last byte, and so makes no read of the whole file."""
    return os.pread(fd, os.fstat(fd).st_size - 1, 0)


def _pieces(fd):
    return b"".join(iter(lambda: os.read(fd, 1000), b""))


def _vector(fd):
    parts = [bytearray(7), bytearray(MOST)]
    length = os.readv(fd, parts)
    return bytes(parts[0] + parts[1][:length - 7])


def _through_memfd(copy):
    def reader(fd):
        with open(os.memfd_create("copy"), "rb") as target:
            while copy(fd, target.fileno()):
                pass
            return os.pread(target.fileno(), MOST, 0)
    return reader


def _spliced(fd):
    out, into = os.pipe()
    with open(out, "rb"), open(into, "wb"):
        return b"".join(os.read(out, n) for n in iter(lambda: os.splice(fd, into, 4096), 0))


def _by_stdio(path):
    libc = ctypes.CDLL(None, use_errno=True)
    libc.fopen.restype = ctypes.c_void_p
    stream = ctypes.c_void_p(libc.fopen(os.fsencode(path), b"r"))
    if not stream:
        raise OSError(ctypes.get_errno(), "fopen")
    data = ctypes.create_string_buffer(MOST)
    length = libc.fread(data, 1, 10, stream)
    length += libc.fread(ctypes.byref(data, length), 1, MOST - length, stream)
    failed = libc.ferror(stream)
    libc.fclose(stream)
    if failed:
        raise OSError(errno.EIO, "fread")
    return data.raw[:length]


def _output_of(**how):
    result = subprocess.run(["cat"], capture_output=True, **how)
    if result.returncode != 0:
        raise OSError(errno.EIO, "cat")
    return result.stdout


def _opened_by_spawn(path):
    with open(os.memfd_create("output"), "rb") as output:
        child = os.posix_spawnp("cat", ["cat"], os.environ, file_actions=[
            (os.POSIX_SPAWN_OPEN, 0, path, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, output.fileno(), 1)])
        if os.waitpid(child, 0)[1] != 0:
            raise OSError(errno.EIO, "cat")
        return os.pread(output.fileno(), MOST, 0)


def _as_an_image(path):
    """As PIL does: it looks at the start, goes back, and then reads in blocks."""
    with open(path, "rb") as file:
        file.read(16)
        file.seek(-2, os.SEEK_END)
        file.read(2)
        file.seek(0)
        return b"".join(iter(lambda: file.read(65536), b""))


WAYS = {
    "whole": read,
    "start": _opened(_start),
    "pieces": _opened(_pieces),
    "image": _as_an_image,
    "readv": _opened(_vector),
    "stdio": _by_stdio,
    "sendfile": _opened(_through_memfd(lambda fd, to: os.sendfile(to, fd, None, 5000))),
    "copy_file_range": _opened(_through_memfd(lambda fd, to: os.copy_file_range(fd, to, 5000))),
    "splice": _opened(_spliced),
    "mmap": read_by_mapping,
    "vfork": _opened(lambda fd: _output_of(stdin=fd)),
    "exec": _opened(lambda fd: _output_of(stdin=fd, preexec_fn=int)),
    "spawn": _opened_by_spawn,
}


def read_by(way, path):
    return WAYS[way](path)


def _counter(name):
    """Children count too, once they have been waited for."""
    with open("/proc/self/io") as file:
        return int(dict(line.split(": ") for line in file)[name])


def drive_bytes():
    return _counter("read_bytes")


def content(name, size):
    return random.Random(name).randbytes(size)


def _read_and_check(way, files):
    for path, checksum in files:
        assert zlib.crc32(read_by(way, path)) == checksum, path


def epoch(files, seed, workers=0, way="whole"):
    """Reads files, given as paths and CRCs, and returns how many bytes came from the drive.

    Without a seed they are read in order. Any workers are forked for this epoch alone.
    """
    order = list(files)
    if seed is not None:
        random.Random(seed).shuffle(order)
    before = drive_bytes()
    if not workers:
        _read_and_check(way, order)
    children = []
    for worker in range(workers):
        if (child := os.fork()) == 0:
            try:
                _read_and_check(way, order[worker::workers])
                os._exit(0)
            finally:
                os._exit(1)
        children.append(child)
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * workers
    return drive_bytes() - before


_ballast = []


def allocate(size):
    _ballast.append(b"x" * size)


def anonymous_bytes():
    with open("/proc/self/status") as file:
        return next(int(line.split()[1]) << 10 for line in file if line.startswith("RssAnon:"))


def open_and_start(paths):
    """Returns a descriptor on each file, from which one byte has been read."""
    fds = [os.open(path, os.O_RDONLY) for path in paths]
    for fd in fds:
        os.read(fd, 1)
    return fds


def checksums_in_threads(fds, piece):
    """Four threads read all of the files at once, in pieces. Returns what each of them got."""
    def checksums(_):
        sums = [0] * len(fds)
        for offset in range(0, os.fstat(fds[0]).st_size, piece):
            sums = [zlib.crc32(os.pread(fd, piece, offset), crc) for fd, crc in zip(fds, sums)]
        return sums

    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(checksums, range(4)))


def checksums_after_fork(fds, others):
    """The child reads other files, which must not disturb what the parent has begun to read."""
    if (child := os.fork()) == 0:
        for fd in fds:
            os.close(fd)
        open_and_start(others)
        os._exit(0)
    os.waitpid(child, 0)
    return [zlib.crc32(os.pread(fd, MOST, 0)) for fd in fds]


def read_into_half_a_buffer(path, length):
    """Reads into memory whose last page is read-only. Returns the errno's name, and the offset."""
    libc = ctypes.CDLL(None, use_errno=True)
    size = -(-length // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = mmap.mmap(-1, size)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    libc.mprotect(ctypes.c_void_p(start + size - mmap.PAGESIZE), mmap.PAGESIZE, mmap.PROT_READ)
    with open(path, "rb", buffering=0) as file:
        assert libc.read(file.fileno(), ctypes.c_void_p(start), length) == -1
        return errno.errorcode[ctypes.get_errno()], file.tell()


def read_in_a_thread_without_signals(fd):
    """The thread makes no call on a path, and blocks every signal, as an I/O thread often does."""
    def reader():
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        return os.pread(fd, MOST, 0)

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(reader).result()
