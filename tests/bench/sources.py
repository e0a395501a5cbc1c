"""What a large dataset costs to list and to keep up to date, from a directory and from S3.

The names and sizes are those of many_names.c. Only the index is filled, unless a row says more.
"""

import os
import resource
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Callable, Sequence

from bench import report
from bench.listed_bucket import ListedBucket
from bench.memory import BLOCK
from bench.workspace import Workspace
from harness.product import PROGRAMS, Arg, Larder, run
from harness.scale import PATIENCE_SECONDS

COUNTS = (600_000, 2_000_000)
QUICK_COUNTS = (60_000, 200_000)
RUNS = 5
TINY_SIZE = 64
ALL_CACHED = "`larder fill --no-list`, with every file cached (ms)"

Column = dict[str, str]


@dataclass(frozen=True)
class Cost:
    seconds: float
    written: int  # bytes, with those of files that were removed before they reached the disk


def _written_by_children() -> int:
    return BLOCK * resource.getrusage(resource.RUSAGE_CHILDREN).ru_oublock


def _fill(larder: Larder, args: Sequence[Arg], **expected: int) -> Cost:
    """Insists on the `expected` fields in the fill's summary."""
    # A write to a page that is already dirty would not be counted.
    os.sync()
    began, written = time.perf_counter(), _written_by_children()
    summary = larder.fill(*args, timeout=PATIENCE_SECONDS)
    cost = Cost(time.perf_counter() - began, _written_by_children() - written)
    if any(summary[name] != value for name, value in expected.items()):
        raise AssertionError(f"the fill did not give {expected}: {summary}")
    return cost


def _milliseconds(larder: Larder, *args: Arg) -> str:
    def seconds() -> float:
        began = time.perf_counter()
        larder.command(*args, timeout=PATIENCE_SECONDS)
        return time.perf_counter() - began

    return f"{1e3 * median(seconds() for _ in range(RUNS)):,.1f}"


def _measure(larder: Larder, source: Sequence[Arg], prefix: Path, count: int,
             change_one: Callable[[], None]) -> Column:
    args = [*source, prefix, "--index-only"]
    build = _fill(larder, args, files=count)
    size = larder.du()
    unchanged = _fill(larder, args, files=count, published=False)
    change_one()
    changed = _fill(larder, args, files=count, added_files=0, changed_files=1, removed_files=0)
    return {
        "Size of the index and slots (bytes for each file)": f"{size / count:,.1f}",
        "Size of the index and slots (MB)": f"{size / 1e6:,.1f}",
        "Time to build the index (s)": f"{build.seconds:,.1f}",
        "A refill when nothing has changed (s)": f"{unchanged.seconds:,.1f}",
        "What it writes (MB)": f"{unchanged.written / 1e6:,.2f}",
        "A refill when one file has changed (s)": f"{changed.seconds:,.1f}",
        "What that writes (MB)": f"{changed.written / 1e6:,.2f}",
        "`larder status` (ms)": _milliseconds(larder, "status"),
    }


def _from_directory(directory: Path, sizes: dict[str, int]) -> Column:
    """The dataset is in place. Its files are holes, so that millions of them fit on the disk."""
    root, first = directory / "source", next(iter(sizes))
    for folder in {os.path.dirname(name) for name in sizes}:
        (root / folder).mkdir(parents=True)
    for name, size in sizes.items():
        with open(f"{root}/{name}", "wb", buffering=0) as file:
            file.truncate(size)
    column = _measure(Larder(directory / "cache"), [root], root, len(sizes),
                      lambda: os.truncate(root / first, sizes[first] + 1))

    # Only if the files are tiny does a cache of them all fit too.
    for name in sizes:
        os.truncate(f"{root}/{name}", TINY_SIZE)
    full = Larder(directory / "full-cache")
    _fill(full, [root], fetched_files=len(sizes))
    return {**column, ALL_CACHED: _milliseconds(full, "fill", root, "--no-list")}


def _from_s3(directory: Path, sizes: dict[str, int]) -> Column:
    first = next(iter(sizes))
    bucket = ListedBucket(sizes)
    with bucket:
        column = _measure(Larder(directory / "cache"),
                          ["--endpoint-url", bucket.url, "--no-sign-request", "s3://bucket"],
                          directory / "data", len(sizes),
                          lambda: bucket.resize(first, sizes[first] + 1))
    return {**column, ALL_CACHED: "Not measured"}


def _sizes(count: int) -> dict[str, int]:
    lines = run([PROGRAMS / "many_names", str(count)]).stdout.splitlines()[1:]
    return {name: int(size) for name, size in (line.split(",") for line in lines)}


def scale(space: Workspace) -> str:
    columns: dict[str, Column] = {}
    for source, measure in ("A directory", _from_directory), ("A mock of S3", _from_s3):
        for count in QUICK_COUNTS if space.quick else COUNTS:
            directory = space.new_directory()
            space.row.callback(shutil.rmtree, directory)
            columns[f"{source}, {count:,} files"] = measure(directory, _sizes(count))
    rows = next(iter(columns.values()))
    return report.table(["Source", *columns],
                        *([row, *(column[row] for column in columns.values())] for row in rows))
