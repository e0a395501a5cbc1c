"""Contests between a program with the shim and the same program without it."""

import hashlib
import os
import shutil
import tempfile
import time
from typing import Mapping, Sequence

from bench.pairs import Contest, Sample
from bench.workspace import Tree, Workspace
from harness.product import PROGRAMS, Larder, plain_env, run

STARTS = 200


def read(tree: Tree, work: str, passes: int, env: Mapping[str, str],
         wrapper: Sequence[str] = ()) -> Sample:
    """Runs reader.c, which names the kinds of work."""
    paths = "".join(f"{tree.root}/{name}\n" for name in tree.names)
    result = run([*wrapper, PROGRAMS / "bench_reader", work, str(passes)], input=paths, env=env)
    # A shim that fails to load, or falls back on the source, only warns.
    if result.stderr:
        raise AssertionError(result.stderr)
    seconds, digest = result.stdout.split()
    return Sample(float(seconds) / (passes * len(tree.names)), digest)


def with_and_without(larder: Larder, tree: Tree, work: str, passes: int, pairs: int) -> Contest:
    return Contest(larder=lambda: read(tree, work, passes, larder.shim_env()),
                   peer=lambda: read(tree, work, passes, plain_env()), pairs=pairs)


def small_files(space: Workspace) -> Contest:
    return with_and_without(space.larder, space.cached_4k, "open-fstat-read-close", 2, pairs=12)


def image_files(space: Workspace) -> Contest:
    return with_and_without(space.larder, space.cached_110k, "open-fstat-read-close", 4, pairs=12)


def stat(space: Workspace) -> Contest:
    return with_and_without(space.larder, space.cached_4k, "stat", 4, pairs=12)


def counting(space: Workspace) -> Contest:
    """A job that finds no file of counts, and may not make one, is served without."""
    larder, tree = space.larder, space.cached_4k

    def trial(counts: bool) -> Sample:
        for file in larder.cache.glob("run/*/*.usage"):
            file.unlink()
        sample = read(tree, "open-fstat-read-close", 2, larder.shim_env(),
                      [] if counts else ["prlimit", "--fsize=0"])
        if (larder.status(tree.root)["hits"] > 0) != counts:
            raise AssertionError(f"the opens were {'not ' * counts}counted")
        return sample

    return Contest(larder=lambda: trial(True), peer=lambda: trial(False), pairs=30)


def outside(space: Workspace) -> Contest:
    # A few percent takes more pairs to tell from noise.
    larder = space.larder_with_datasets()
    return with_and_without(larder, space.loose_4k, "open-read-close", 2, pairs=30)


def start(space: Workspace) -> Contest:
    """The process opens a file, so what the shim puts off until its first call is counted too."""
    larder = space.larder_with_datasets()
    tree = space.loose_4k
    command = [shutil.which("cat") or "cat", f"{tree.root}/{tree.names[0]}"]
    return Contest(larder=lambda: _start_many(command, larder.shim_env()),
                   peer=lambda: _start_many(command, plain_env()), pairs=20)


def _start_many(command: list[str], env: Mapping[str, str]) -> Sample:
    with tempfile.TemporaryFile() as output:
        redirect = [(os.POSIX_SPAWN_DUP2, output.fileno(), fd) for fd in (1, 2)]
        began = time.perf_counter()
        for _ in range(STARTS):
            os.waitpid(os.posix_spawn(command[0], command, env, file_actions=redirect), 0)
        seconds = time.perf_counter() - began
        output.seek(0)
        return Sample(seconds / STARTS, hashlib.sha256(output.read()).hexdigest())
