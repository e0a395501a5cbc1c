"""soak FOLDER SECONDS: readers check every byte, while everything else happens to their cache.

It mounts a small disk, so it needs a mount namespace of its own. It fails at a wrong result, a
crash or a hang, and otherwise prints what it did and measured as JSON.
"""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Callable

from harness.minio import Minio
from harness.product import LARDER, Arg, Larder, run
from soak import reader
from soak.datasets import BUDGET, FILES_PER_FOLDER, Bucket, Directory, Shards

DISK = 96 << 20
CACHE_SIZE = 40 << 20
# A job with another value gets agents of its own, so the others can be killed without these.
STEADY = {"LARDER_MISS_TIMEOUT": "100"}


def footprint(pid: int) -> Counter[str]:
    memory = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return Counter(memory=int(memory[1]) << 10 if memory else 0,
                   descriptors=len(os.listdir(f"/proc/{pid}/fd")),
                   mappings=Path(f"/proc/{pid}/maps").read_text().count("\n"))


class Soak(ExitStack):
    def __init__(self, folder: Path, minio: Minio) -> None:
        super().__init__()
        self.disk, self.order = folder / "disk", folder / "order"
        self.larder = Larder(self.disk / "a", self.disk / "b")
        self.env = {**minio.env, "LARDER_CACHE_SIZE": str(CACHE_SIZE)}
        self.in_place = Directory(folder / "in-place", in_place=True)
        self.datasets = [self.in_place, Directory(folder / "mapped"),
                         Bucket(folder / "bucket", minio), Shards(folder / "shards", minio)]
        self.done: Counter[str] = Counter()
        self.peaks: dict[str, list[Counter[str]]] = {"reader": [], "agent": []}

    def begin(self) -> None:
        self.disk.mkdir()
        run(["mount", "-t", "tmpfs", "-o", f"size={DISK}", "tmpfs", self.disk])
        self.callback(self.larder.kill_agents)
        for dataset in self.datasets:
            dataset.create()
        self.order.write_text("\n".join(random.sample(self.in_place.names, 100)))

    def fill_arguments(self, dataset: Directory, budget: int = BUDGET) -> list[Arg]:
        unpack = ["--unpack=*.tar*"] if isinstance(dataset, Shards) else []
        return ["fill", dataset.address, dataset.prefix, f"--max-size={budget}B", *unpack]

    def fill_all(self) -> None:
        for dataset in self.datasets:
            self.larder.command(*self.fill_arguments(dataset), env=self.env)

    def disk_used_when_empty(self) -> int:
        """With every name listed and no file cached, so that whatever has leaked stands out."""
        self.fill_all()
        self.larder.command("gc", "--idle=0")
        return shutil.disk_usage(self.disk).used

    def start_reader(self, datasets: list[Directory], env: dict[str, str],
                     *wrapper: Arg) -> "subprocess.Popen[str]":
        return subprocess.Popen(
            [*wrapper, sys.executable, "-IS", reader.__file__, str(FILES_PER_FOLDER),
             *(dataset.prefix for dataset in datasets)],
            env=self.larder.shim_env({**self.env, **env}), text=True, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE)

    def command(self, *args: Arg, kill_after: float = 0) -> None:
        """It may fail, for a full disk or a file that has changed. It may not crash or hang."""
        kill_after = kill_after or random.choice([0, 0, random.uniform(0.005, 0.1)])
        with self.larder.started(*args, env=self.env) as process:
            if kill_after:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(kill_after)
                process.kill()
            _, messages = process.communicate(timeout=reader.HANG_SECONDS)
        if (process.returncode not in (0, 1, -signal.SIGKILL)
                or re.search("Sanitizer|runtime error|damaged", messages)):
            raise AssertionError(f"{args} ended with {process.returncode}: {messages}")
        self.done["killed commands"] += process.returncode == -signal.SIGKILL

    def change(self) -> None:
        dataset = random.choice(self.datasets)
        dataset.change()
        self.command(*self.fill_arguments(dataset))

    def refill(self) -> None:
        arguments = self.fill_arguments(random.choice(self.datasets), random.randint(1, BUDGET))
        self.command(*arguments, random.choice(["--quiet", "--index-only", "--min-free=0",
                                                f"--order={self.order}"]))

    def follow(self) -> None:
        self.command(*self.fill_arguments(random.choice(self.datasets), BUDGET // 3),
                     "--order", self.order, "--follow", kill_after=random.uniform(0.1, 1))

    def evict(self) -> None:
        self.command("evict", random.choice(self.datasets).prefix)

    def remove(self) -> None:
        """A mapped dataset would take its names with it, for a reader that starts meanwhile."""
        self.command("rm", self.in_place.prefix)

    def gc(self) -> None:
        self.command("gc", random.choice(["--idle=1d", "--idle=0"]))

    def fill_the_disk(self) -> None:
        with suppress(OSError), open(self.disk / "ballast", "wb", buffering=0) as ballast:
            while ballast.write(bytes(1 << 18)):
                continue
        try:
            self.refill()
        finally:
            (self.disk / "ballast").unlink(missing_ok=True)

    def is_steady(self, agent: int) -> bool:
        return b"LARDER_MISS_TIMEOUT=" in Path(f"/proc/{agent}/environ").read_bytes()

    def kill_a_job(self) -> None:
        """Its agents go first, and have to be started again."""
        pin: list[Arg] = [LARDER, "run", "--pin", "--"] if random.getrandbits(1) else []
        with self.start_reader(self.datasets, {}, *pin) as job:
            for _ in range(3):
                time.sleep(random.uniform(0.1, 0.5))
                for agent in self.larder.agents():
                    with suppress(OSError):
                        if not self.is_steady(agent):
                            os.kill(agent, signal.SIGKILL)
                            self.done["killed agents"] += 1
            job.kill()
            assert job.wait() == -signal.SIGKILL, "a reader failed"

    def repeat(self, until: float, *actions: Callable[[], None]) -> None:
        """Each at least once."""
        while not self.done["failures"]:
            for action in random.sample(actions, len(actions)):
                try:
                    action()
                except BaseException:
                    self.done["failures"] += 1
                    raise
                self.done[action.__name__] += 1
            if time.monotonic() > until:
                break

    def measure(self) -> None:
        time.sleep(0.2)
        assert all(job.poll() is None for job in self.readers), "a reader failed"
        for job in self.readers:
            self.peaks["reader"][-1] |= footprint(job.pid)
        for agent in self.larder.agents():
            with suppress(OSError):
                if self.is_steady(agent):
                    self.peaks["agent"][-1] |= footprint(agent)

    def storm(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        for peaks in self.peaks.values():
            peaks.append(Counter())
        teams = [[self.change, self.evict, self.gc], [self.kill_a_job], [self.measure],
                 [self.refill, self.follow, self.remove, self.fill_the_disk]]
        with ThreadPoolExecutor(len(teams)) as pool:
            list(pool.map(lambda team: self.repeat(until, *team), teams))

    def run(self, seconds: float) -> dict[str, Any]:
        disk = [self.disk_used_when_empty()]
        self.fill_all()
        # The last is left out, so that it is sometimes idle, and can be evicted for the others.
        self.readers = [self.start_reader(self.datasets[:-1], STEADY)
                        for _ in range(2)]
        for job in self.readers:
            self.callback(job.kill)
        for _ in range(2):
            self.storm(seconds / 2)

        outcomes: Counter[str] = Counter()
        for job in self.readers:
            outcomes.update(json.loads(job.communicate(timeout=reader.HANG_SECONDS)[0]))
        self.larder.kill_agents()
        disk.append(self.disk_used_when_empty())
        return {"done": self.done, "reads": outcomes, "disk": disk, **self.peaks}


def main(folder: str, seconds: str) -> None:
    with Minio(Path(folder, "minio")) as minio, Soak(Path(folder), minio) as soak:
        soak.begin()
        print(json.dumps(soak.run(float(seconds))))


if __name__ == "__main__":
    main(*sys.argv[1:])
