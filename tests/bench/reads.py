"""Contests between a program with the shim and the same program without it."""

import hashlib
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Callable, Mapping, Sequence

from bench import peers
from bench.pairs import Contest, Sample
from bench.workspace import Tree, Workspace
from harness.product import PROGRAMS, Larder, plain_env, run

STARTS = 200
READ = "open-fstat-read-close"
PACK_UNIT = 16  # a file starts at a multiple of this

Maker = Callable[[Workspace], Contest]


def _run_reader(lines: Sequence[str], work: str, passes: int, env: Mapping[str, str],
                wrapper: Sequence[str] = (), workers: Sequence[str] = ()) -> Sample:
    result = run([*wrapper, PROGRAMS / "bench_reader", work, str(passes), *workers], env=env,
                 input="".join(f"{line}\n" for line in lines), timeout=peers.PATIENCE_SECONDS)
    # A shim that fails to load, or falls back on the source, only warns.
    if result.stderr:
        raise AssertionError(result.stderr)
    seconds, digest = result.stdout.split()
    return Sample(float(seconds) / (max(passes, 1) * len(lines)), digest)


def read(tree: Tree, work: str, passes: int, env: Mapping[str, str], wrapper: Sequence[str] = (),
         workers: Sequence[str] = ()) -> Sample:
    """Runs reader.c, which names the kinds of work and of workers."""
    return _run_reader(tree.paths(), work, passes, env, wrapper, workers)


def with_and_without(larder: Larder, tree: Tree, work: str, passes: int, pairs: int) -> Contest:
    return Contest(larder=lambda: read(tree, work, passes, larder.shim_env()),
                   peer=lambda: read(tree, work, passes, plain_env()), pairs=pairs)


def beside_loose(size: str, work: str = READ) -> Maker:
    return lambda space: with_and_without(space.larder, space.cached(size), work, 4, pairs=16)


def beside_image(size: str, kind: str) -> Maker:
    def contest(space: Workspace) -> Contest:
        tree = space.cached(size)
        image = tree.at(space.row.enter_context(
            peers.mounted_image(kind, tree.root, space.new_directory())))
        return Contest(larder=lambda: read(tree, READ, 4, space.larder.shim_env()),
                       peer=lambda: read(image, READ, 4, plain_env()), pairs=16)

    return contest


def _places_in_packs(larder: Larder, tree: Tree) -> list[str]:
    """Finds each file by its first bytes, which are random. The lines are for reader.c."""
    heads = [(path.read_bytes()[:PACK_UNIT], path.stat().st_size)
             for path in map(Path, tree.paths())]
    sizes, places = dict(heads), {}
    for pack in larder.cache.glob(f"datasets/*+{tree.root.name}/packs/*"):
        content, at = pack.read_bytes(), 0
        while at < len(content):
            head = content[at:at + PACK_UNIT]
            size = sizes.get(head, 0)
            places[head] = f"{at} {size} {pack}"
            at += max(size - size % PACK_UNIT, PACK_UNIT)
    return [places[head] for head, _ in heads]


def beside_pread(size: str) -> Maker:
    def contest(space: Workspace) -> Contest:
        tree = space.cached(size)
        places = _places_in_packs(space.larder, tree)
        return Contest(larder=lambda: read(tree, READ, 4, space.larder.shim_env()),
                       peer=lambda: _run_reader(places, "pread", 4, plain_env()), pairs=16)

    return contest


def beside_rclone(space: Workspace) -> Contest:
    """On a tenth of the files, since a pass over all would take it a minute."""
    whole, directory = space.cached("4k"), space.new_directory()
    tree = Tree(whole.root, whole.names[:len(whole.names) // 10])
    space.row.enter_context(peers.rclone_mount(tree.root, directory))
    return Contest(larder=lambda: read(tree, READ, 1, space.larder.shim_env()),
                   peer=lambda: read(tree.at(directory / "data"), READ, 1, plain_env()), pairs=4)


def walk(space: Workspace) -> Contest:
    """The timed run stats every name and prints none. Another prints what it finds."""
    root = space.cached("4k").root

    def trial(env: Mapping[str, str]) -> Sample:
        began = time.perf_counter()
        subprocess.run(["find", root, "-size", "+1G"], env=env, check=True)
        seconds = time.perf_counter() - began
        found = sorted(run(["find", root, "-printf", "%s %T@ %p\n"], env=env).stdout.splitlines())
        return Sample(seconds / len(found), hashlib.sha256("".join(found).encode()).hexdigest())

    return Contest(larder=lambda: trial(space.larder.shim_env()), peer=lambda: trial(plain_env()),
                   pairs=16)


def two_beside_one(workers: str) -> Maker:
    def contest(space: Workspace) -> Contest:
        tree, env = space.cached("4k"), space.larder.shim_env()
        return Contest(larder=lambda: read(tree, READ, 8, env, workers=[workers, "2"]),
                       peer=lambda: read(tree, READ, 8, env, workers=[workers, "1"]), pairs=16)

    return contest


def cold(follows: bool) -> Maker:
    """The follower starts together with the reader, so its own start counts against it."""

    def contest(space: Workspace) -> Contest:
        larder, tree, order = space.larder, space.cached("4k"), space.new_directory() / "order"
        order.write_text("\n".join(tree.names))

        def plainly(env: Mapping[str, str]) -> Sample:
            peers.drop_caches()
            return read(tree, READ, 1, env)

        def followed() -> Sample:
            peers.drop_caches()
            with larder.started("fill", tree.root, "--no-list", "--order", order,
                                "--follow") as follower:
                sample = read(tree, READ, 1, larder.shim_env())
                if follower.wait(peers.PATIENCE_SECONDS):
                    raise AssertionError(follower.communicate()[1])
            return sample

        return Contest(larder=followed if follows else lambda: plainly(larder.shim_env()),
                       peer=lambda: plainly(plain_env()), pairs=8, warms_up=False)

    return contest


def read_back(space: Workspace) -> Contest:
    """A fill leaves a pack in the page cache in large pieces, and random reads in single pages."""
    tree = space.cached("4k")
    peers.drop_caches()
    return with_and_without(space.larder, tree, READ, 4, pairs=16)


def counting(space: Workspace) -> Contest:
    """A job that finds no file of counts, and may not make one, is served without."""
    larder, tree = space.larder, space.cached("4k")

    def trial(counts: bool) -> Sample:
        for file in larder.cache.glob("run/*/*.usage"):
            file.unlink()
        sample = read(tree, READ, 2, larder.shim_env(),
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
