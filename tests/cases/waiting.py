"""Waits for what another process does in its own time."""

import time

from harness.server import PATIENCE_SECONDS


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS / 2
    while not condition():
        assert time.monotonic() < deadline, "it did not come true"
        time.sleep(0.02)


def wait_until_cached(larder, prefix, count):
    """The agent answers first, and stores afterwards."""
    wait_until(lambda: larder.status(prefix)["cached_files"] >= count)
