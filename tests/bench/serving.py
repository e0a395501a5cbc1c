"""Contests of a fill from `larder serve`."""

import os
import shutil
import time
from pathlib import Path
from typing import Mapping

from bench.buckets import PATIENCE_SECONDS
from bench.pairs import Contest, Sample
from bench.reads import READ, read
from bench.workspace import Tree, Workspace
from harness.nginx import Nginx
from harness.product import Larder
from harness.serve import TOKEN, Serve

LATENCY_MS = 30
FAR_FILES = 200_000


def _fill(space: Workspace, source: str, names: list[str], env: Mapping[str, str]) -> Sample:
    directory = space.new_directory()
    larder, tree = Larder(directory / "cache"), Tree(directory / "data", names)
    os.sync()
    began = time.perf_counter()
    larder.fill(source, tree.root, env=env, timeout=PATIENCE_SECONDS)
    seconds = time.perf_counter() - began
    digest = read(tree, READ, 0, larder.shim_env({"LARDER_ON_MISS": "error"})).digest
    shutil.rmtree(directory)
    return Sample(seconds / len(names), digest)


def _serve(space: Workspace, source: str | Path, env: Mapping[str, str]) -> tuple[Serve, Path]:
    """Returns a server that has all of the source cached, and the prefix."""
    directory = space.new_directory()
    space.row.callback(shutil.rmtree, directory)
    larder = Larder(directory / "cache")
    larder.fill(source, directory / "data", env=env, timeout=PATIENCE_SECONDS)
    return space.row.enter_context(Serve(larder, directory / "server")), directory / "data"


def beside_minio(space: Workspace) -> Contest:
    bucket, names = space.bucket_4k
    server, prefix = _serve(space, f"s3://{bucket}", space.minio.env)
    return Contest(larder=lambda: _fill(space, server.address(prefix), names, TOKEN),
                   peer=lambda: _fill(space, f"s3://{bucket}", names, space.minio.env), pairs=4)


def far_beside_near(space: Workspace) -> Contest:
    """Both go through nginx, so that only the delay differs."""
    tree = Tree.make(space.new_directory(), FAR_FILES, 4096)
    server, prefix = _serve(space, tree.root, {})
    far, near = (space.row.enter_context(Nginx.in_front_of(server, space.new_directory(), delay))
                 for delay in (LATENCY_MS, 0))

    def through(nginx: Nginx) -> Sample:
        return _fill(space, f"larder://127.0.0.1:{nginx.port}{prefix}", tree.names, TOKEN)

    return Contest(larder=lambda: through(far), peer=lambda: through(near), pairs=8)
