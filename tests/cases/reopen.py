"""Opens a descriptor's file again by a name, and asks the kernel about a file's layout."""

import ctypes
import fcntl
import os
import struct
import termios

from cases.probes import outcome, read

MOST = 8 << 20
_libc = ctypes.CDLL(None)
_libc.fopen.restype = _libc.freopen.restype = ctypes.c_void_p


def _drain(stream):
    data = ctypes.create_string_buffer(MOST)
    length = _libc.fread(data, 1, MOST, ctypes.c_void_p(stream))
    assert _libc.fclose(ctypes.c_void_p(stream)) == 0
    return data.raw[:length]


def by_fopen(path):
    return _drain(_libc.fopen(os.fsencode(path), b"r"))


def by_freopen(path):
    stream = ctypes.c_void_p(_libc.fopen(b"/dev/null", b"r"))
    return _drain(_libc.freopen(os.fsencode(path), b"r", stream))


def by_openat(path):
    directory, name = os.path.split(path)
    return read(os.open(name, os.O_RDONLY, dir_fd=os.open(directory, os.O_RDONLY)))


def by_openat2(path):
    sys_openat2, at_fdcwd, how = 437, -100, struct.pack("QQQ", os.O_RDONLY, 0, 0)
    return read(_libc.syscall(sys_openat2, at_fdcwd, os.fsencode(path), how, len(how)))


WAYS = [read, by_fopen, by_freopen, by_openat, by_openat2]


def layout(fd):
    """The first data, the first hole, the end, the bytes left, and the answer to FIEMAP."""
    fiemap, request = 0xC020660B, struct.pack("QQIIII", 0, 1 << 40, 0, 0, 0, 0)
    (left,) = struct.unpack("i", fcntl.ioctl(fd, termios.FIONREAD, bytes(4)))
    seeks = [outcome(os.lseek, fd, 0, to) for to in (os.SEEK_DATA, os.SEEK_HOLE, os.SEEK_END)]
    return *seeks, left, outcome(fcntl.ioctl, fd, fiemap, request)
