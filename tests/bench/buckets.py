"""Contests between a fill from S3 and the quickest copiers. MinIO may stand behind nginx."""

import hashlib
import os
import random
import resource
import shutil
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Callable, Mapping

from bench.pairs import Contest, Sample
from bench.workspace import Workspace
from harness.conda import RCLONE, S5CMD
from harness.minio import KEYS
from harness.nginx import Nginx
from harness.product import Larder, plain_env, run

LATENCY_MS = 20
LARGE_OBJECTS = 2
LARGE_SIZE = 10**9
PATIENCE_SECONDS = 900

# As fills.Fetch, from an endpoint and a bucket.
Fetch = Callable[[str, str, Path], Mapping[str, str]]


def larder_fill(endpoint: str, bucket: str, directory: Path) -> Mapping[str, str]:
    larder = Larder(directory / "cache")
    larder.fill(f"s3://{bucket}", directory / "data", "--endpoint-url", endpoint, env=KEYS,
                timeout=PATIENCE_SECONDS)
    return larder.shim_env()


def s5cmd_copy(endpoint: str, bucket: str, directory: Path, *flags: str) -> Mapping[str, str]:
    # It ignores AWS_ENDPOINT_URL, so without the flag it would go to AWS.
    run([S5CMD.program("s5cmd"), "--endpoint-url", endpoint, "--log", "error",
         "--numworkers", "256", "cp", *flags, f"s3://{bucket}/*", f"{directory}/data/"],
        env={**plain_env(), **KEYS, "AWS_REGION": "us-east-1"}, timeout=PATIENCE_SECONDS)
    return plain_env()


def s5cmd_and_sync(endpoint: str, bucket: str, directory: Path) -> Mapping[str, str]:
    env = s5cmd_copy(endpoint, bucket, directory, "--concurrency", "8")
    os.sync()
    return env


def rclone_options(endpoint: str) -> list[str]:
    return ["--config", os.devnull, "--s3-provider", "Minio", "--s3-endpoint", endpoint,
            "--s3-access-key-id", KEYS["AWS_ACCESS_KEY_ID"],
            "--s3-secret-access-key", KEYS["AWS_SECRET_ACCESS_KEY"],
            "--use-server-modtime", "--s3-no-head-object"]


def rclone_copy(endpoint: str, bucket: str, directory: Path) -> Mapping[str, str]:
    run([RCLONE.program("rclone"), "copy", f":s3:{bucket}", directory / "data",
         *rclone_options(endpoint), "--transfers", "256", "--checkers", "256", "--fast-list",
         "--no-check-dest", "--inplace"],
        env={**plain_env(), "AWS_ENDPOINT_URL": endpoint}, timeout=PATIENCE_SECONDS)
    return plain_env()


def _cpu_of_children() -> float:
    """Of those that have ended, so not the servers'."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _contest(space: Workspace, bucket: str, names: list[str], latency_ms: float | None,
             peer: Fetch, keep: bool) -> Contest:
    """Large results are deleted at once, for the room. Many small ones would slow the next run."""

    def trial(fetch: Fetch) -> Sample:
        directory = space.new_directory()
        os.sync()
        with ExitStack() as stack:
            front = space.minio if latency_ms is None else stack.enter_context(
                Nginx.in_front_of(space.minio, directory / "nginx", latency_ms))
            began, cpu_began = time.perf_counter(), _cpu_of_children()
            env = fetch(front.url, bucket, directory)
            seconds, cpu = time.perf_counter() - began, _cpu_of_children() - cpu_began
        sums = run(["xargs", "cksum"], env=env, cwd=directory,
                   input="".join(f"data/{name}\n" for name in names))
        if not keep:
            shutil.rmtree(directory)
        return Sample(seconds / len(names), hashlib.sha256(sums.stdout.encode()).hexdigest(),
                      cpu_seconds=cpu / len(names))

    return Contest(larder=lambda: trial(larder_fill), peer=lambda: trial(peer), pairs=4)


def near_beside_s5cmd(space: Workspace) -> Contest:
    return _contest(space, *space.bucket_4k, None, s5cmd_copy, keep=True)


def small_beside_s5cmd(space: Workspace) -> Contest:
    return _contest(space, *space.bucket_4k, LATENCY_MS, s5cmd_copy, keep=True)


def small_beside_rclone(space: Workspace) -> Contest:
    return _contest(space, *space.bucket_4k, LATENCY_MS, rclone_copy, keep=True)


def large_beside_s5cmd(space: Workspace) -> Contest:
    bucket = space.minio.new_bucket({})
    names = [f"shard{number}" for number in range(LARGE_OBJECTS)]
    draft = space.new_directory() / "object"
    for name in names:
        chance = random.Random(name)
        with open(draft, "wb") as file:
            for _ in range(100):
                file.write(chance.randbytes(LARGE_SIZE // 100))
        space.minio.client.upload_file(str(draft), bucket, name)
    draft.unlink()
    return _contest(space, bucket, names, 0, s5cmd_and_sync, keep=False)
