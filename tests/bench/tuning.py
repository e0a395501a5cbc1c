"""Contests between a fill that tunes itself and one that is given the best fixed --jobs.

The source is nginx alone, with the same 1 KB under every name, so that no run is short of work. A
run starts with an empty cache, and so with no remembered number, and is stopped after a set time.
"""

import re
import shutil
import subprocess
import sys
from typing import Callable

from bench.pairs import Contest, Sample
from bench.workspace import Workspace
from harness.nginx import Nginx, delayed
from harness.product import LARDER, Larder

RUN_SECONDS = 60
SEARCH_SECONDS = 3
CANDIDATES = (4, 16, 32, 64, 128, 256, 512, 1024)
SIZE = 1024
SPARE = 2  # a manifest has this many times the names that its run is expected to fetch
FASTEST = 50_000  # files a second, which the search expects at most


def _files_a_second(space: Workspace, latency_ms: int, seconds: float, expected_rate: float,
                    *flags: str) -> float:
    directory = space.new_directory()
    larder = Larder(directory / "cache")
    (directory / "file").write_bytes(bytes(SIZE))
    with open(directory / "manifest", "w") as manifest:
        manifest.write("path,size\n")
        manifest.writelines(f"{number // 1000}/{number},{SIZE}\n"
                            for number in range(int(SPARE * seconds * expected_rate)))
    site = (f"root {directory}; access_log off; open_file_cache max=10; {delayed(latency_ms)}"
            "location / { try_files /file =404; }")
    with Nginx(directory / "nginx", site) as server, subprocess.Popen(
            [LARDER, "fill", server.url, directory / "data", "--manifest", directory / "manifest",
             "--progress-interval", str(seconds), *flags],
            env=larder.tool_env(), text=True, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT) as fill:
        try:
            # The first line about fetching comes that long after the fetching began.
            lines = (line for line in fill.stdout or [] if "larder: listed " not in line)
            line = next(lines, "")
        finally:
            fill.kill()
    shutil.rmtree(directory)
    progress = re.search(r"fetched (\d+)/", line)
    if not progress:
        raise AssertionError(f"the fill did not run for {seconds} s: {line}")
    return int(progress[1]) / seconds


def beside_best_fixed(latency_ms: int) -> Callable[[Workspace], Contest]:
    def contest(space: Workspace) -> Contest:
        rate, jobs = max(
            (_files_a_second(space, latency_ms, SEARCH_SECONDS,
                             min(FASTEST, 1000 * jobs / latency_ms) if latency_ms else FASTEST,
                             "--jobs", str(jobs)), jobs) for jobs in CANDIDATES)
        print(f"At {latency_ms} ms, the best fixed number is {jobs}.", file=sys.stderr)

        def trial(*flags: str) -> Sample:
            return Sample(1 / _files_a_second(space, latency_ms, RUN_SECONDS, rate, *flags), "")

        return Contest(larder=trial, peer=lambda: trial("--jobs", str(jobs)), pairs=2,
                       warms_up=False)

    return contest
