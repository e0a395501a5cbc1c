"""Limits the memory of a command, in a child of the cgroup that we are in. It needs root."""

import errno
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from harness.server import PATIENCE_SECONDS

CGROUPS = Path("/sys/fs/cgroup")


def _own_cgroup() -> tuple[Path, str]:
    """Our memory cgroup's directory, and the name of the file that has a cgroup's limit."""
    paths = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        paths.update(dict.fromkeys(controllers.split(","), path.lstrip("/")))
    if "memory" in paths:
        return CGROUPS / "memory" / paths["memory"], "memory.limit_in_bytes"
    return CGROUPS / paths[""], "memory.max"


def _remove(group: Path) -> None:
    """A cgroup stays busy for a moment after its last process has ended."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return group.rmdir()
        except OSError as error:
            if error.errno != errno.EBUSY or time.monotonic() > deadline:
                raise
        time.sleep(0.02)


@contextmanager
def memory_limit(size: int) -> Iterator[list[str]]:
    """Yields a prefix for commands. All that run with it share `size` bytes, page cache included.

    Pages stay charged to the cgroup that first read or wrote them, so drop a file from the page
    cache before measuring with it. Raises OSError if no such cgroup can be made.
    """
    parent, limit_file = _own_cgroup()
    group = Path(tempfile.mkdtemp(prefix="larder-", dir=parent))
    try:
        group.chmod(0o755)
        (group / limit_file).write_text(str(size))
        yield ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', str(group)]
    finally:
        _remove(group)


def can_limit_memory() -> bool:
    try:
        with memory_limit(1 << 30):
            return True
    except OSError:
        return False
