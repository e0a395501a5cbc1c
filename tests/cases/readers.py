"""More things that tests ask a Job to do. These import too much to be among the probes."""

import ctypes
import multiprocessing
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

from cases.probes import outcome, read

libc = ctypes.CDLL(None, use_errno=True)
libc.fopen.restype = ctypes.c_void_p


def in_threads(paths):
    with ThreadPoolExecutor(len(paths)) as pool:
        return list(pool.map(outcome, [read] * len(paths), paths))


def in_workers(method, paths):
    """Each worker reads all the paths at once."""
    with multiprocessing.get_context(method).Pool(3) as pool:
        return pool.map(in_threads, [paths] * 3)


def pieces_in_threads(path, size):
    """What four threads get, which all read from one descriptor."""
    with open(path, "rb", buffering=0) as file, ThreadPoolExecutor(4) as pool:
        lists = pool.map(lambda _: list(iter(lambda: file.read(size), b"")), range(4))
        return [piece for pieces in lists for piece in pieces]


def by_cat(path):
    """In a child that has none of our descriptors."""
    return subprocess.run(["cat", path], stdout=subprocess.PIPE, close_fds=True).stdout


def range_by_pread(path, offset, length):
    with open(path, "rb") as file:
        return os.pread(file.fileno(), length, offset)


def range_by_fread(path, offset, length):
    stream = ctypes.c_void_p(libc.fopen(os.fsencode(path), b"rb"))
    buffer = ctypes.create_string_buffer(length)
    libc.fseek(stream, ctypes.c_long(offset), os.SEEK_SET)
    count = libc.fread(buffer, 1, length, stream)
    libc.fclose(stream)
    return buffer.raw[:count]


def range_by_sendfile(path, offset, length):
    with open(path, "rb") as file, open(os.memfd_create("copy"), "rb") as copy:
        for done in iter(copy.tell, length):
            assert os.sendfile(copy.fileno(), file.fileno(), offset + done, length - done)
        return os.pread(copy.fileno(), length, 0)


def across_fork(path):
    """The child reads the second ten bytes, and the parent all the others."""
    with open(path, "rb", buffering=0) as file:
        start, (out, into) = file.read(10), os.pipe()
        if (child := os.fork()) == 0:
            os.write(into, file.read(10))
            os._exit(0)
        os.close(into)
        os.waitpid(child, 0)
        return start + os.read(out, 10) + file.read()


def across_exec(path):
    with open(path, "rb", buffering=0) as file:
        return file.read(10) + subprocess.check_output(["cat"], stdin=file, env={})


def errno_after_reading(path):
    ctypes.set_errno(77)
    fd = libc.open(os.fsencode(path), os.O_RDONLY)
    count = libc.read(fd, ctypes.create_string_buffer(10), 10)
    libc.close(fd)
    return count, ctypes.get_errno()


def read_under_a_timer(path):
    """Through libc alone, since Python would try again after EINTR."""
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    try:
        return errno_after_reading(path)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def clear_environment():
    libc.clearenv()
