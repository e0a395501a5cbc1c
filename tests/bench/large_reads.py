"""What the checks of its blocks cost a large file, beside the same file on the local disk."""

import os
from pathlib import Path
from typing import Mapping

from bench.pairs import Contest, Sample
from bench.reads import Maker
from bench.workspace import Tree, Workspace
from harness.product import PROGRAMS, Larder, plain_env, run

SIZE = 256 << 20
WARM_RANDOM_READS = 200_000
# Few of these meet a block that an earlier one has brought in.
COLD_RANDOM_READS = 500


def _evict(path: Path) -> None:
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _read(path: str, arguments: list[int], env: Mapping[str, str]) -> Sample:
    result = run([PROGRAMS / "bench_large_reads", path, *map(str, arguments)], env=env)
    if result.stderr:
        raise AssertionError(result.stderr)
    seconds, digest = result.stdout.split()
    return Sample(float(seconds), digest)


def beside_plain(is_cold: bool, is_random: bool) -> Maker:
    random_reads = COLD_RANDOM_READS if is_cold else WARM_RANDOM_READS
    arguments = [4096, random_reads] if is_random else [1 << 20]

    def contest(space: Workspace) -> Contest:
        directory = space.new_directory()
        tree, larder = Tree.make(directory / "source", 1, SIZE // 2), Larder(directory / "cache")
        (plain,), (served,) = tree.paths(), tree.at(directory / "data").paths()
        # Python cannot make that many random bytes at once.
        Path(plain).write_bytes(Path(plain).read_bytes() * 2)
        os.sync()
        larder.fill(tree.root, directory / "data")
        (cached,) = larder.cache.glob("datasets/*/large/*")

        def trial(path: str, on_disk: Path, env: Mapping[str, str]) -> Sample:
            if is_cold:
                _evict(on_disk)
            return _read(path, arguments, env)

        # Both files come into memory in the same way, so their pages are of the same size.
        sides = (served, cached, larder.shim_env()), (plain, Path(plain), plain_env())
        for path, on_disk, env in sides:
            space.row.callback(on_disk.unlink)
            _evict(on_disk)
            _read(path, [1 << 20], env)
        return Contest(larder=lambda: trial(*sides[0]), peer=lambda: trial(*sides[1]), pairs=12)

    return contest


# For each row: its work, and its contest.
CASES = {
    "large": ("Read a 256 MiB file in order", beside_plain(is_cold=False, is_random=False)),
    "large-cold": ("The same, cold", beside_plain(is_cold=True, is_random=False)),
    "large-4k": ("Read 4 KiB of it at random", beside_plain(is_cold=False, is_random=True)),
    "large-4k-cold": ("The same, cold", beside_plain(is_cold=True, is_random=True)),
}
