"""A dataset of very many names and no bytes, and what it costs to build and to use."""

import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Mapping, Sequence

from harness.product import LARDER, PROGRAMS, Arg, Larder, plain_env, run

DATA_LIMIT = 512 << 20
SAMPLE = 100_000
PATIENCE_SECONDS = 7200

# It keeps nothing of a path, so what it grows by is the shim's.
OPEN_AND_WEIGH = """
import json, os, sys
for line in sys.stdin.buffer:
    try:
        os.close(os.open(line[:-1], os.O_RDONLY))
    except OSError:
        pass
fields = dict(line.split(":") for line in open("/proc/self/status"))
print(json.dumps([1024 * int(fields[name].split()[0]) for name in ("RssAnon", "VmPTE")]))
"""


def peak_memory(command: Sequence[Arg], env: Mapping[str, str]) -> int:
    """Mapped files count. GNU time comes between, since our own child would start at our size."""
    settings = [f"{name}={env[name]}" for name in env if name.startswith(("LARDER_", "LD_PRELOAD"))]
    return 1024 * int(run(["time", "--format=%M", "env", *settings, *command]).stderr)


class Crowd:
    """So many names, from many_names.c. Its source is a directory that has only the first."""

    def __init__(self, directory: Path, count: int) -> None:
        self.count = count
        self.larder = Larder(directory / "cache")
        self.source, self.prefix = directory / "source", directory / "data"
        self.manifest = directory / "manifest"
        directory.mkdir(parents=True, exist_ok=True)
        with open(self.manifest, "w") as manifest:
            subprocess.run([PROGRAMS / "many_names", str(count)], stdout=manifest, check=True)
        with open(self.manifest) as manifest:
            rows = [line.split(",") for line in itertools.islice(manifest, 1, SAMPLE + 1)]
        self.names = [name for name, _ in rows]
        (self.source / self.names[0]).parent.mkdir(parents=True)
        (self.source / self.names[0]).write_bytes(b"." * int(rows[0][1]))

    def build(self) -> float:
        """Lists it within DATA_LIMIT, and returns the seconds that took."""
        os.sync()
        began = time.perf_counter()
        result = run(["prlimit", f"--data={DATA_LIMIT}", LARDER, "fill", "--json", "--index-only",
                      "--manifest", self.manifest, self.source, self.prefix],
                     env=self.larder.tool_env(), timeout=PATIENCE_SECONDS)
        seconds = time.perf_counter() - began
        if json.loads(result.stdout)["files"] != self.count:
            raise AssertionError(f"not {self.count} files: {result.stdout}")
        return seconds

    def bytes_a_file(self) -> float:
        """Of the whole cache, which is the index and the slots."""
        return self.larder.du() / self.count

    def first_open(self) -> list[Arg]:
        return ["cat", self.prefix / self.names[0]]

    def shim_memory(self) -> tuple[int, int]:
        """What the shim adds to a process that opens SAMPLE names: its own, and page tables."""
        paths = "".join(f"{self.prefix}/{name}\n" for name in self.names)
        shimmed, plain = (
            json.loads(run([sys.executable, "-IS", "-c", OPEN_AND_WEIGH], env=env,
                           input=paths).stdout) for env in (self.larder.shim_env(), plain_env()))
        return shimmed[0] - plain[0], shimmed[1] - plain[1]
