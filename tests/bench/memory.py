"""Steady shuffled epochs of a dataset that is on the local disk, and is larger than the memory.

Each side has its own copy of the bytes, and its own memory cgroup. So the sides can take turns,
epoch by epoch, and each finds its page cache as it left it.
"""

import random
import resource
import shutil
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Iterator, Mapping, Sequence

from bench import peers, report
from bench.measures import TIMES_AS_FAST
from bench.pairs import Pair, Sample, Unavailable, insist_on_one
from bench.workspace import Tree, Workspace
from harness.cgroup import memory_limit
from harness.product import CACHE_ONLY, PROGRAMS, Larder, plain_env, run

TREES = {"110 KB": (10_000, 110_000), "4 KB": (60_000, 4096)}  # files, and the size of each
MEMORIES = {"A half": 1 / 2, "A fifth": 1 / 5}
WORKERS = (1, 8)
WARM_UP_EPOCHS = 2
TIMED_EPOCHS = 4
BLOCK = 512  # the unit in which getrusage() counts
COLUMNS = ("Files", "Memory for", "Workers", "Compared with", "Larder (µs)", "Other (µs)", "Result",
           "Spread", "Larder read from the disk", "Other read from the disk")


@dataclass(frozen=True)
class Epoch:
    sample: Sample
    disk_bytes: int


def _read_by_children() -> int:
    """From block devices, with readahead and metadata, by the children that have ended."""
    return BLOCK * resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock


class Side:
    """One way to read the files, within `memory` bytes. Its cgroup lasts as long as `stack`."""

    def __init__(self, stack: ExitStack, root: Path, env: Mapping[str, str], memory: int) -> None:
        self.root, self.env = root, env
        try:
            self.prefix = stack.enter_context(memory_limit(memory))
        except OSError as error:
            raise Unavailable(f"cannot make a memory cgroup: {error.strerror}") from error

    def output_of(self, command: Sequence[str], lines: Sequence[str]) -> str:
        # A shim must not be loaded before the process is in its cgroup.
        settings = [f"{name}={value}" for name, value in self.env.items()
                    if name.startswith(("LARDER_", "LD_PRELOAD"))]
        result = run([*self.prefix, "env", *settings, *command], timeout=peers.PATIENCE_SECONDS,
                     input="".join(f"{line}\n" for line in lines))
        # A shim that fails to load only warns.
        if result.stderr:
            raise AssertionError(result.stderr)
        return result.stdout

    def epoch(self, order: Sequence[str], workers: int, is_checked: bool) -> Epoch:
        before = _read_by_children()
        seconds, digest = self.output_of(
            [str(PROGRAMS / "bench_epoch"), "check" if is_checked else "time", str(workers),
             str(self.root)], order).split()
        return Epoch(Sample(float(seconds) / len(order), digest), _read_by_children() - before)


def shuffled_orders(names: Sequence[str]) -> Iterator[list[str]]:
    chance = random.Random(len(names))
    while True:
        yield chance.sample(names, len(names))


def warm_up(sides: Sequence[Side], orders: Iterator[list[str]]) -> None:
    """Goes from an empty page cache to a steady one, and checks every byte in each epoch."""
    # A page stays charged to the cgroup that first read or wrote it.
    peers.drop_caches()
    digests = set()
    for _ in range(WARM_UP_EPOCHS):
        order = next(orders)
        digests |= {side.epoch(order, max(WORKERS), True).sample.digest for side in sides}
    insist_on_one(digests)


def _timed_epochs(sides: Sequence[Side], orders: Iterator[list[str]], workers: int,
                  count: int) -> list[list[Epoch]]:
    """Returns the epochs of each side. In every other round, the sides go in reverse."""
    epochs: dict[Side, list[Epoch]] = {side: [] for side in sides}
    for number in range(count):
        order = next(orders)
        for side in reversed(sides) if number % 2 else sides:
            epochs[side].append(side.epoch(order, workers, False))
    return list(epochs.values())


def _compare(beside: str, ours: list[Epoch], theirs: list[Epoch], total: int) -> list[str]:
    pairs = [Pair(larder=our.sample, peer=their.sample) for our, their in zip(ours, theirs)]
    shares = (median(epoch.disk_bytes for epoch in epochs) / total for epochs in (ours, theirs))
    return [*report.Result("", beside, TIMES_AS_FAST, pairs).cells()[1:],
            *(f"{share:.2f}" for share in shares)]


def _rows(space: Workspace, files: int, size: int) -> Iterator[list[str]]:
    directory, total = space.new_directory(), files * size
    tree = Tree.make(directory / "plain", files, size)
    larder = Larder(directory / "cache")
    larder.fill(tree.root)
    orders = shuffled_orders(tree.names)
    count = TIMED_EPOCHS // 2 if space.quick else TIMED_EPOCHS
    with peers.mounted_image("erofs", tree.root, directory, is_direct=True) as image:
        # Larder is in the middle, so that its epoch is next to those of both the others.
        places = [(tree.root, plain_env()), (tree.root, larder.shim_env(CACHE_ONLY)),
                  (image, plain_env())]
        for memory, share in MEMORIES.items():
            with ExitStack() as stack:
                sides = [Side(stack, root, env, int(share * total)) for root, env in places]
                warm_up(sides, orders)
                for workers in WORKERS:
                    plain, ours, erofs = _timed_epochs(sides, orders, workers, count)
                    yield [memory, str(workers), *_compare("plain files", ours, plain, total)]
                    yield [memory, str(workers), *_compare("EROFS", ours, erofs, total)]
    shutil.rmtree(directory)


def outgrown(space: Workspace) -> str:
    peers.need_root("limit the memory")
    return report.table(COLUMNS, *([name, *row] for name, (files, size) in TREES.items()
                                   for row in _rows(space, files, size)))
