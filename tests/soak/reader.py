"""Reads random files below the prefixes in its arguments until stdin ends, and checks every byte.

It exits with a message at the first wrong result. It imports little, since it is killed often.
"""

import errno
import hashlib
import json
import mmap
import os
import random
import select
import signal
import struct
import sys
from collections import Counter

HEAD = struct.Struct("<QQ")
HANG_SECONDS = 120
FLEETING = "fleeting"  # starts the name of a file that may be deleted


def content(name: str, version: int, size: int) -> bytes:
    """It tells its own version and size, so a reader can check it without knowing either."""
    head = HEAD.pack(version, size)
    return head + hashlib.shake_128(head + os.path.basename(name).encode()).digest(size - HEAD.size)


def by_read(fd: int) -> bytes:
    return b"".join(iter(lambda: os.read(fd, 700_001), b""))


def by_mapping(fd: int) -> bytes:
    with mmap.mmap(fd, 0, prot=mmap.PROT_READ) as mapped:
        return mapped[:]


def across_a_fork(fd: int) -> bytes:
    start = os.read(fd, 100)
    child = os.fork()
    if child == 0:
        os._exit(0)
    os.waitpid(child, 0)
    return start + by_read(fd)


def check(path: str) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        (way,) = random.choices([by_read, by_mapping, across_a_fork], [50, 5, 1])
        data, size = way(fd), os.fstat(fd).st_size
    finally:
        os.close(fd)
    if len(data) != size or data != content(path, HEAD.unpack_from(data)[0], size):
        sys.exit(f"wrong bytes in {path}, {way.__name__}")


def attempt(prefix: str, expected: int) -> str:
    folder = f"{prefix}/{random.choice(sorted(os.listdir(prefix)))}"
    names = os.listdir(folder)
    if sum(not name.startswith(FLEETING) for name in names) != expected:
        sys.exit(f"a short listing of {folder}: {names}")
    name = random.choice(names)
    try:
        check(f"{folder}/{name}")
    except OSError as error:
        if error.errno != errno.ESTALE and (error.errno != errno.ENOENT
                                            or not name.startswith(FLEETING)):
            raise
        return errno.errorcode[error.errno]
    return "right"


def main(files_per_folder: str, *prefixes: str) -> None:
    outcomes: Counter[str] = Counter()
    while not select.select([sys.stdin], [], [], 0)[0]:
        signal.alarm(HANG_SECONDS)
        outcomes[attempt(random.choice(prefixes), int(files_per_folder))] += 1
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
