"""File systems of other kinds than the one that the tests run on. They need root."""

import ctypes
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from harness.debian import SYSTEM_PATH
from harness.product import Arg, run

CLONE_NEWNS = 0x20000


def keep_mounts_private() -> None:
    """Moves this process to a mount namespace of its own.

    Tests run side by side, and a namespace that one makes has a copy of every mount at the time.
    That would keep another test's file system alive, and its loop device busy, after its umount.
    """
    if ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0:
        run(["mount", "--make-rprivate", "/"])


def new_image(path: Path, kind: str, size: int, *flags: str) -> Path:
    """A sparse file that has an empty file system."""
    with open(path, "wb") as image:
        image.truncate(size)
    run([f"mkfs.{kind}", "-q", *flags, path], env={"PATH": SYSTEM_PATH})
    return path


@contextmanager
def _mounted(point: Path, *args: Arg) -> Iterator[Path]:
    point.mkdir(exist_ok=True)
    run(["mount", *args, point])
    try:
        yield point
    finally:
        run(["umount", "--lazy", point])


@contextmanager
def mounted_image(image: Path, point: Path) -> Iterator[Path]:
    with _mounted(point, "-o", "loop", image):
        yield point


@contextmanager
def mounted_overlay(lower: Path, point: Path) -> Iterator[Path]:
    """As the root of a container is, over the image in `lower`."""
    upper, work = point.with_suffix(".upper"), point.with_suffix(".work")
    for directory in lower, upper, work:
        directory.mkdir(exist_ok=True)
    with _mounted(point, "-t", "overlay", "-o",
                  f"lowerdir={lower},upperdir={upper},workdir={work}", "overlay"):
        yield point
