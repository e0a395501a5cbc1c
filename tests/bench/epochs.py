"""Contests over shuffled epochs of a bucket that is larger than the cache."""

import itertools
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Callable, Iterator, Mapping

from bench.buckets import LATENCY_MS, PATIENCE_SECONDS, rclone_options
from bench.pairs import Contest, Sample, Trial
from bench.peers import RCLONE_TUNING
from bench.workspace import Workspace
from harness import epochs
from harness.conda import RCLONE
from harness.minio import KEYS
from harness.nginx import Nginx
from harness.product import Larder, plain_env, run
from harness.slow_mount import fuse_mount

WORKERS = 4


def _read(root: Path, order: list[str], workers: int, env: Mapping[str, str]) -> str:
    """The workers take the files in turn, and check each."""

    def work(names: list[str]) -> None:
        result = run([sys.executable, "-IS", epochs.__file__], env=env, timeout=PATIENCE_SECONDS,
                     input="".join(f"{root}/{name}\n" for name in names))
        if json.loads(result.stdout) != epochs.all_right(names):
            raise AssertionError(f"an epoch of {root} gave {result.stdout}{result.stderr}")

    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(work, [order[number::workers] for number in range(workers)]))
    return f"{len(order)} right"


class Side:
    """One side's cache and proxy. Each of its epochs has a new order, as has the other side's."""

    def __init__(self, space: Workspace, share: float, workers: int) -> None:
        self.bucket, files = space.bucket_epoch
        self.size = int(share * sum(map(len, files.values())))
        self.orders = (epochs.shuffled(files, seed) for seed in itertools.count())
        self.workers = workers
        self.directory = space.new_directory()
        self.root = self.directory / "data"
        self.front = space.row.enter_context(
            Nginx.in_front_of(space.minio, self.directory / "nginx", LATENCY_MS))


def _larder(space: Workspace, side: Side, follows: bool = False) -> Trial:
    larder = Larder(side.directory / "cache")
    space.row.callback(larder.kill_agents)
    larder.fill(f"s3://{side.bucket}", side.root, "--endpoint-url", side.front.url,
                f"--max-size={side.size}", env=KEYS)

    @contextmanager
    def follower(order: list[str]) -> Iterator[None]:
        (side.directory / "order").write_text("\n".join(order))
        with larder.started("fill", side.root, "--no-list", "--order", side.directory / "order",
                            "--follow", env=KEYS, stdout=subprocess.DEVNULL) as process:
            yield
            if process.wait(PATIENCE_SECONDS):
                raise AssertionError(process.communicate()[1])

    def trial() -> Sample:
        order, hits = next(side.orders), larder.status(side.root)["hits"]
        # An agent remembers its last fetches, which in so short an epoch would be a second cache.
        larder.kill_agents()
        began = time.perf_counter()
        with ExitStack() as stack:
            if follows:
                stack.enter_context(follower(order))
            digest = _read(side.root, order, side.workers, larder.shim_env(KEYS))
            seconds = time.perf_counter() - began
        return Sample(seconds / len(order), digest,
                      (larder.status(side.root)["hits"] - hits) / len(order))

    return trial


def _rclone(space: Workspace, side: Side) -> Trial:
    # It lets its cache grow between two looks, so by default it would hold the whole epoch.
    space.row.enter_context(fuse_mount(
        [RCLONE.program("rclone"), "mount", f":s3:{side.bucket}", side.root, *RCLONE_TUNING,
         *rclone_options(side.front.url), "--cache-dir", side.directory / "cache",
         f"--vfs-cache-max-size={side.size}B", "--vfs-cache-poll-interval=250ms"],
        side.root, {**plain_env(), "AWS_ENDPOINT_URL": side.front.url}))

    def trial() -> Sample:
        order = next(side.orders)
        side.front.take_log()
        began = time.perf_counter()
        digest = _read(side.root, order, side.workers, plain_env())
        seconds = time.perf_counter() - began
        fetched = {row.uri.partition("?")[0] for row in side.front.take_log()
                   if row.method == "GET" and os.path.splitext(row.uri)[1]}
        return Sample(seconds / len(order), digest, 1 - len(fetched) / len(order))

    return trial


def beside_rclone_mount(share: float) -> Callable[[Workspace], Contest]:
    return lambda space: Contest(larder=_larder(space, Side(space, share, WORKERS)),
                                 peer=_rclone(space, Side(space, share, WORKERS)), pairs=4)


def following(workers: int) -> Callable[[Workspace], Contest]:
    """The time is the job's, from the moment that it and the fill are started together."""
    return lambda space: Contest(larder=_larder(space, Side(space, 0.25, workers), follows=True),
                                 peer=_larder(space, Side(space, 0.25, workers)), pairs=4)
