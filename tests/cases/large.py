"""Looks at, and damages, what a cache has of its large files."""

import json
import os
import struct

from cases.waiting import wait_until
from harness.product import run

KIB, MIB = 1 << 10, 1 << 20
TABLE_HEAD, RECORD = 56, 152


def only(larder, directory):
    (path,) = [path for drive in larder.drives for path in drive.glob(f"datasets/*/{directory}/*")]
    return path


def stored_spans(larder):
    """The numbers of the spans that the only table has a record for."""
    try:
        table = only(larder, "tables").read_bytes()[TABLE_HEAD:]
    except (ValueError, FileNotFoundError):
        return set()
    return {number for number, (record,) in enumerate(struct.iter_unpack(f"{RECORD}s", table))
            if any(record)}


def wait_for_spans(larder, numbers):
    wait_until(lambda: stored_spans(larder) >= set(numbers))


def flip(path, offset):
    mode = path.stat().st_mode
    path.chmod(0o600)
    with open(path, "r+b") as file:
        (byte,) = os.pread(file.fileno(), 1, offset)
        os.pwrite(file.fileno(), bytes([byte ^ 1]), offset)
    path.chmod(mode)


def make_format_1(larder):
    """Format 1 has the same large files and slots, but another attribute, and no tables."""
    run(["rm", "-r", "tables", "partial", "large-usage"], cwd=larder.dataset_dir())
    for path in larder.dataset_dir().glob("large/*"):
        if "user.larder2" not in os.listxattr(path):
            continue
        mode = path.stat().st_mode
        path.chmod(0o600)
        os.setxattr(path, "user.larder", os.getxattr(path, "user.larder2"))
        os.removexattr(path, "user.larder2")
        path.chmod(mode)


def sent(store):
    """The bytes that a mock store has been asked for since the last call."""
    requests, store.requests = store.requests, []
    total = 0
    for request in requests:
        if request.method == "GET" and request.key:
            whole = f"bytes=0-{len(store.objects[request.key]) - 1}"
            first, last = request.headers.get("Range", whole).removeprefix("bytes=").split("-")
            total += int(last) - int(first) + 1
    return total


def status_agrees_with_du(larder):
    """Status leaves out only the drives' own directories."""
    reported = json.loads(larder.command("status", "--json").stdout)["disk_bytes"]
    return reported == larder.du() - sum(drive.stat().st_blocks * 512 for drive in larder.drives)
