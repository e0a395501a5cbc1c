"""Looks at a tree in many ways, for a Job whose cache has been damaged."""

import os
import stat
import zlib

from cases import blocks
from cases.probes import outcome

# The ways that start no program come up more often, since they take far less time.
WAYS = [way for way in blocks.WAYS
        for _ in range(1 if way in ("vfork", "exec", "spawn", "shared_stdin") else 3)]


def _attributes(path):
    st = os.lstat(path)
    return st.st_mode, 0 if stat.S_ISDIR(st.st_mode) else st.st_size, st.st_mtime_ns


def _names(path):
    return sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in os.scandir(path))


def _content(way, path):
    data = blocks.read_by(way, path)
    return len(data), zlib.crc32(data)


def answer(root, question):
    """A question is "stat", "list" or a way to read, and a name."""
    what, name = question
    ask = {"stat": _attributes, "list": _names}.get(what)
    path = os.path.join(root, name)
    found = outcome(ask, path) if ask else outcome(_content, what, path)
    # The kernel itself refuses that call for a file at the source, and programs then read it.
    if (what, found) == ("copy_file_range", "EXDEV"):
        return outcome(_content, "whole", path)
    return found


def answers(root, questions):
    return [answer(root, question) for question in questions]
