"""Makes and compares directory trees. As a program, prints the snapshot of one.

The tests start it hundreds of times, so it imports little.
"""

from __future__ import annotations

import os
import stat
import sys
import zlib

# For each path: mode, mtime, size, and a checksum, a link's target, or UNREADABLE.
Snapshot = dict[str, tuple[int, int, int, str]]
UNREADABLE = "unreadable"


def write(root: os.PathLike[str], files: dict[str, int]) -> None:
    """Writes files of random bytes with the given sizes, and the directories above them."""
    for name, size in files.items():
        path = os.path.join(root, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(os.urandom(size))


def numbered(count: int, size: int, folder: str = "data") -> dict[str, int]:
    """Files for write(), spread over a few directories."""
    return {f"{folder}/{number % 7}/{number}": size for number in range(count)}


def _content(path: str, mode: int) -> str:
    if stat.S_ISLNK(mode):
        return os.readlink(path)
    if not stat.S_ISREG(mode):
        return ""
    try:
        with open(path, "rb", buffering=0) as file:
            data = file.read()
    except FileNotFoundError:
        raise  # it was listed, so that would be a lie
    except OSError:
        return UNREADABLE
    return f"{len(data)} bytes with CRC {zlib.crc32(data):08x}"


def snapshot(root: os.PathLike[str] | str) -> Snapshot:
    """Describes everything in a tree, its root "." too. Empty if there is no such tree."""
    found = {}
    pending = ["."] if os.path.lexists(root) else []
    while pending:
        name = pending.pop()
        path = os.path.normpath(os.path.join(root, name))
        st = os.lstat(path)
        found[name] = (st.st_mode, st.st_mtime_ns, st.st_size, _content(path, st.st_mode))
        if stat.S_ISDIR(st.st_mode):
            pending += [os.path.normpath(f"{name}/{child}") for child in os.listdir(path)]
    return found


def files(tree: Snapshot) -> set[str]:
    """The names that are not directories."""
    return {name for name, (mode, *_) in tree.items() if not stat.S_ISDIR(mode)}


def unreadable(tree: Snapshot) -> set[str]:
    return {name for name, (*_, content) in tree.items() if content == UNREADABLE}


def without_bytes(tree: Snapshot, names: set[str]) -> Snapshot:
    """What the tree would look like if those files could not be read."""
    return {name: (*facts[:3], UNREADABLE) if name in names else facts
            for name, facts in tree.items()}


def is_part_of(part: Snapshot, whole: Snapshot) -> bool:
    """Whether it has all the names and attributes, and no bytes but the right ones."""
    return part == without_bytes(whole, unreadable(part))


def disk_usage(root: os.PathLike[str]) -> int:
    return sum(os.lstat(os.path.join(folder, name)).st_blocks * 512
               for folder, _, names in os.walk(root) for name in names)


if __name__ == "__main__":
    print(ascii(snapshot(sys.argv[1])))
