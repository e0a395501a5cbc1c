"""What an epoch costs a real NFS server, in calls. The server is emulated, so no time is given."""

import os
import shlex
from pathlib import Path

from bench import report
from bench.pairs import Unavailable
from bench.workspace import Workspace
from harness.nfs import VERSIONS, Nfs, nfs_server

CLASSES, FILES_PER_CLASS, FILE_BYTES = 20, 500, 4096
# An epoch takes longer than a client keeps attributes, which is a minute at most by default.
OUTLAST_TIMEOUT = "sleep 61"
FORGET_ALL = "echo 3 >/proc/sys/vm/drop_caches"
ROWS = ["The first epoch", "A later epoch, of a dataset that fits in the node's memory",
        "A later epoch, of a dataset that does not"]


def _populate(export: Path) -> None:
    for label in range(CLASSES):
        (export / f"data/{label}").mkdir(parents=True)
        for number in range(FILES_PER_CLASS):
            (export / f"data/{label}/{number}.jpg").write_bytes(os.urandom(FILE_BYTES))


def _count(nfs: Nfs, version: str, with_larder: bool) -> tuple[list[int], set[str]]:
    """Returns the calls for each row, and digests of what the epochs read."""
    nfs.new_cache()
    point = nfs.mount("first", version)
    epoch = "sh -c " + shlex.quote(
        f"cd {point}/data; find . -type f | shuf | xargs cksum | sort | cksum")
    if with_larder:
        epoch = f"larder fill --quiet {point}/data; larder run -- {epoch}"
    calls, digests = [], set()
    for pause in "true", OUTLAST_TIMEOUT, FORGET_ALL:
        nfs.run(pause)
        result, count = nfs.counted(epoch)
        calls.append(count)
        digests.add(result.stdout)
    nfs.run(f"umount {point}")
    return calls, digests


def calls(space: Workspace) -> str:
    if os.geteuid() != 0:
        raise Unavailable("the NFS server's disk needs root")
    with nfs_server(space.new_directory(), _populate) as nfs:
        runs = {f"NFS {version}, {'with' if with_larder else 'without'} Larder":
                _count(nfs, version, with_larder)
                for version in VERSIONS for with_larder in (False, True)}
    if len({digest for _, digests in runs.values() for digest in digests}) != 1:
        raise AssertionError("the epochs did not all read the same bytes")
    return report.table(
        ["Calls to the server", *runs],
        *([row, *(f"{counts[number]:,}" for counts, _ in runs.values())]
          for number, row in enumerate(ROWS)))
