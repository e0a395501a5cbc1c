"""Further ways to read a large file, which tests ask a Job to take."""

import ctypes
import errno
import fcntl
import mmap
import os
import random
import struct
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor

from cases import reads
from cases.probes import outcome

BLOCK = 64 << 10
_libc = ctypes.CDLL(None, use_errno=True)
_libc.fopen.restype = _libc.freopen.restype = ctypes.c_void_p


def _direct(piece):
    def reader(path):
        with open(os.open(path, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file:
            memory = mmap.mmap(-1, piece)
            return b"".join(memory[:n] for n in iter(lambda: file.readinto(memory), 0))
    return reader


def _sent_directly(path):
    with open(os.open(path, os.O_RDONLY | os.O_DIRECT), "rb") as file, \
            open(os.memfd_create("copy"), "rb") as target:
        while os.sendfile(target.fileno(), file.fileno(), None, reads.MOST):
            pass
        return os.pread(target.fileno(), reads.MOST, 0)


def _by_freopen(path):
    stream = ctypes.c_void_p(_libc.fopen(b"/dev/null", b"r"))
    if not _libc.freopen(os.fsencode(path), b"r", stream):
        raise OSError(ctypes.get_errno(), "freopen")
    data = ctypes.create_string_buffer(reads.MOST)
    length = _libc.fread(data, 1, reads.MOST, stream)
    _libc.fclose(stream)
    return data.raw[:length]


def _by_aio(path):
    data = ctypes.create_string_buffer(reads.MOST)
    with open(path, "rb") as file:
        # The struct aiocb goes on with zeros, apart from the SIGEV_NONE at its end here.
        request = ctypes.create_string_buffer(
            struct.pack("iiiPNPii", file.fileno(), 0, 0, ctypes.addressof(data), reads.MOST,
                        0, 0, 1), 256)
        assert _libc.aio_read(request) == 0
        while _libc.aio_error(request) == errno.EINPROGRESS:
            _libc.aio_suspend((ctypes.c_void_p * 1)(ctypes.addressof(request)), 1, None)
        if _libc.aio_error(request):
            raise OSError(errno.EIO, "aio_read")
        return data.raw[:_libc.aio_return(request)]


def _by_script(script):
    def reader(path):
        result = subprocess.run(["sh", "-c", script, path], capture_output=True)
        if result.returncode != 0:
            raise OSError(errno.EIO, script)
        return result.stdout
    return reader


# What the kernel reads for a mapping is not checked.
WAYS = {
    **{name: way for name, way in reads.WAYS.items() if name not in ("mmap", "start")},
    "direct_pages": _direct(4096),
    "direct_whole": _direct(reads.MOST),
    "direct_sendfile": _sent_directly,
    "freopen": _by_freopen,
    "aio": _by_aio,
    "shared_stdin": _by_script('(head -c 3000001 && cat) <"$0"'),
}


def read_by(way, path):
    return WAYS[way](path)


def read_range(path, offset, length):
    """Returns the result or the errno's name, what is in the buffer, and the offset afterwards."""
    data = bytearray(length)
    with open(path, "rb", buffering=0) as file:
        file.seek(offset)
        return outcome(file.readinto, data), bytes(data), file.tell()


def read_by_path_descriptor(path, before):
    """Returns the errno's name, and what is in the buffer."""
    data, fd = bytearray(before), os.open(path, os.O_PATH)
    result = outcome(os.preadv, fd, [data], 0)
    os.close(fd)
    return result, bytes(data)


def cost_of(function, *args):
    """The bytes that a call takes from the drive."""
    before = reads.drive_bytes()
    function(*args)
    return reads.drive_bytes() - before


def copied_by(function, *args):
    """The bytes that the kernel copies for a call's reads."""
    def count():
        with open("/proc/self/io") as file:
            return int(file.readline().split()[1])

    before = count()
    function(*args)
    return count() - before


def read_a_page_of_each_block(path):
    with open(path, "rb", buffering=0) as file:
        offsets = list(range(8192, os.fstat(file.fileno()).st_size, BLOCK))
        random.Random(0).shuffle(offsets)
        for offset in offsets:
            os.pread(file.fileno(), 4096, offset)


def share_an_offset(path, piece):
    """Two threads in each of two processes read one open file. Returns the CRCs, and its offset."""
    def checksums(fd):
        return [zlib.crc32(data) for data in iter(lambda: os.read(fd, piece), b"")]

    fd = os.open(path, os.O_RDONLY)
    out, into = os.pipe()
    child = os.fork()
    try:
        with ThreadPoolExecutor(2) as pool:
            found = sum(pool.map(checksums, [fd, os.dup(fd)]), [])
        if child == 0:
            os.write(into, " ".join(map(str, found)).encode())
    finally:
        if child == 0:
            os._exit(0)
    os.close(into)
    with open(out) as pipe:
        found += map(int, pipe.read().split())
    os.waitpid(child, 0)
    return sorted(found), os.lseek(fd, 0, os.SEEK_CUR)


def fill_the_table_and_read(path, offset):
    """Opens the file until no descriptor is left. Returns how many, and what they have."""
    fds = list(iter(lambda: outcome(os.open, path, os.O_RDONLY), "EMFILE"))
    found = {outcome(os.pread, fd, 10, offset) for fd in fds}
    for fd in fds:
        os.close(fd)
    return len(fds), found


def map_after_reading(path):
    with open(path, "rb") as file:
        file.read()
        return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)[:]


def clone(path, target):
    ficlone = 0x40049409
    with open(path, "rb") as file, open(target, "wb") as copy:
        fcntl.ioctl(copy, ficlone, file.fileno())
