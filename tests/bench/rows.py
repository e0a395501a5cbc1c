"""The table of benchmarks. A new row needs a line here, and a function that sets up its contest."""

from dataclasses import dataclass
from typing import Callable

from bench import buckets, epochs, fills, reads, tuning
from bench.pairs import Contest
from bench.targets import Target, milliseconds_added, percent_added, times_as_fast
from bench.workspace import Workspace


@dataclass(frozen=True)
class Row:
    work: str
    beside: str
    contest: Callable[[Workspace], Contest]
    target: Target


ROWS = {
    "read-4k": Row("Shuffled open, fstat, read, close of 4 KB files, warm", "loose files",
                   reads.small_files, times_as_fast(1.3)),
    "read-110k": Row("Shuffled open, fstat, read, close of 110 KB files, warm", "loose files",
                     reads.image_files, times_as_fast(1.0)),
    "stat": Row("Shuffled stat, warm", "loose files",
                reads.stat, times_as_fast(1.3)),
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
