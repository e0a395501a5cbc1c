"""The table of benchmarks. A new row needs a line here, and a function that sets up its contest."""

from dataclasses import dataclass
from typing import Callable

from bench import (buckets, cluster, epochs, fills, nfs, planning, reads, scale, serving,
                   training, tuning)
from bench.pairs import Contest
from bench.targets import Target, milliseconds_added, percent_added, share_of_peer, times_as_fast
from bench.workspace import Workspace


@dataclass(frozen=True)
class Row:
    work: str
    beside: str
    contest: Callable[[Workspace], Contest]
    target: Target
    cpu_target: Target | None = None  # for a second line, on processor time


def _warm_reads(size: str, bound: float) -> dict[str, Row]:
    """To beat the best of three peers is to beat each."""
    work, target = f"Read {size[:-1]} KB", times_as_fast(bound)
    return {
        f"read-{size}": Row(work, "loose files", reads.beside_loose(size), target),
        f"erofs-{size}": Row(work, "EROFS", reads.beside_image(size, "erofs"), target),
        f"squashfs-{size}": Row(work, "squashfs", reads.beside_image(size, "squashfs"), target),
        f"pread-{size}": Row(work, "a bare pread", reads.beside_pread(size), times_as_fast(None)),
    }


# The quick form runs these, and the chart shows them.
MAIN_ROWS = {
    **_warm_reads("4k", 2.0),
    "rclone-4k": Row("Read 4 KB", "`rclone mount`", reads.beside_rclone, times_as_fast(100)),
    **_warm_reads("110k", 1.15),
    "mmap": Row("Read 110 KB by mmap", "loose files",
                reads.beside_loose("110k", "mmap"), times_as_fast(0.95)),
    "stdio": Row("Read 110 KB by fread", "loose files",
                 reads.beside_loose("110k", "stdio"), times_as_fast(1.2)),
    "stat": Row("stat", "loose files", reads.beside_loose("4k", "stat"), times_as_fast(2.0)),
    "walk": Row("`find -size`", "loose files", reads.walk, times_as_fast(3.0)),
    **{kind: Row(f"Read 4 KB, two {kind}", "one", reads.two_beside_one(kind), times_as_fast(1.8))
       for kind in ("threads", "processes")},
    "read-back": Row("Read 4 KB, warm again after eviction", "loose files",
                     reads.read_back, times_as_fast(None)),
    "cold": Row("Read 4 KB, cold", "loose files", reads.cold(follows=False), times_as_fast(1.5)),
    "cold-follow": Row("Read 4 KB, cold, with `--follow`", "loose files",
                       reads.cold(follows=True), times_as_fast(3.0)),
    "s3-near": Row("Fill 4 KB objects from MinIO", "s5cmd", buckets.near_beside_s5cmd,
                   times_as_fast(1.5), cpu_target=share_of_peer(25)),
    "refill": Row("Refill an unchanged directory", "`rsync -an`", fills.refill, times_as_fast(1.5)),
}

ROWS = {
    **MAIN_ROWS,
    "fill-local": Row("Fill of 4 KB files from a local directory", "`cp -r`, then `sync`",
                      fills.from_local_disk, times_as_fast(2.0)),
    "fill-slow": Row(f"Fill of 4 KB files from sshfs with {fills.LATENCY_MS} ms added",
                     "`rclone copy --transfers 64`",
                     fills.from_slow_mount, times_as_fast(1.0)),
    "fill-fresh": Row("The same, of files that were only just written",
                      "`rclone copy --transfers 64`",
                      fills.from_slow_mount_just_written, times_as_fast(1.0)),
    "s3-s5cmd": Row(f"Fill of 20,000 objects of 4 KB from S3 with {buckets.LATENCY_MS} ms added",
                    "`s5cmd --numworkers 256`", buckets.small_beside_s5cmd, times_as_fast(1.0)),
    "s3-rclone": Row("The same", "`rclone copy --transfers 256`",
                     buckets.small_beside_rclone, times_as_fast(1.0)),
    "s3-large": Row("Fill of 1 GB objects from S3", "`s5cmd`, then `sync`",
                    buckets.large_beside_s5cmd, times_as_fast(1.0)),
    "serve": Row("Fill of 20,000 files of 4 KB from `larder serve`", "the same from MinIO",
                 serving.beside_minio, times_as_fast(5.0)),
    "serve-far": Row(f"Fill of {serving.FAR_FILES:,} from it with {serving.LATENCY_MS} ms added",
                     "none added", serving.far_beside_near, times_as_fast(0.8)),
    **{f"tune-{ms}": Row(f"A minute of a self-tuned fill of 1 KB files by HTTP with {ms} ms added",
                         "the best fixed `--jobs`", tuning.beside_best_fixed(ms),
                         times_as_fast(0.9)) for ms in (0, 20, 100)},
    **{f"cache-{share}": Row(f"An epoch from S3 with {buckets.LATENCY_MS} ms added, "
                             f"{epochs.WORKERS} workers, room for {share}%", "`rclone mount`",
                             epochs.beside_rclone_mount(share / 100), times_as_fast(None))
       for share in (20, 50, 80)},
    "follow": Row("An epoch with `--order --follow`, one worker, room for 25%", "plain misses",
                  epochs.following(1), times_as_fast(10)),
    "follow-many": Row(f"The same, {epochs.WORKERS} workers", "plain misses",
                       epochs.following(epochs.WORKERS), times_as_fast(None)),
    "counting": Row("Counting hits, in warm reads of 4 KB files", "not counting them",
                    reads.counting, percent_added(2)),
    "outside": Row("Open, read, close of 4 KB files outside the prefix", "no shim",
                   reads.outside, percent_added(5)),
    "start": Row("A process that starts, reads one file and exits", "no shim",
                 reads.start, milliseconds_added(0.5)),
}


@dataclass(frozen=True)
class Figure:
    """A table of its own."""

    work: str
    make: Callable[[Workspace], str]
    by_default: bool = True


FIGURES = {
    "images": Figure("Images a second in a PyTorch epoch", training.images),
    "accelerators": Figure("Simulated accelerators that are kept busy", training.accelerators),
    "nfs": Figure("Calls to an NFS server in an epoch", nfs.calls),
    "slurm": Figure("Fetches of a bucket by three Slurm nodes", cluster.slurm),
    "plan": Figure("Two jobs under the limits of `larder plan`", planning.two_jobs),
    "scale": Figure("An index of 20 million names", scale.of(20_000_000)),
    "scale-100m": Figure("One of 100 million, in 30 GB of disk (only if it is named)",
                         scale.of(100_000_000), by_default=False),
}
