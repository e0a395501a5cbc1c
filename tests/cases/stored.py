"""What a cache holds, seen without the shim, since a follower would take an open for the job's."""

import os
import struct
from contextlib import suppress
from pathlib import Path
from typing import Iterable, Mapping, NamedTuple

from harness.product import Larder

SLOTS_PER_SEGMENT = 65536
SLOTS_SEARCHED = 4096
LARGE = 0xffffffff
HEAD = 16


class Place(NamedTuple):
    file: Path
    offset: int


def _places(dataset: Path) -> Iterable[Place]:
    with open(dataset / "slots" / "00000000", "rb") as segment:
        segment.seek(-16 * SLOTS_PER_SEGMENT, os.SEEK_END)
        slots = list(struct.iter_unpack("<8xII", segment.read(16 * SLOTS_SEARCHED)))
    for number, (offset, pack) in enumerate(slots):
        if pack == LARGE:
            yield from (Place(file, 0) for file in dataset.glob("large/*")
                        if int(file.name.partition("-")[0], 16) == number)
        elif pack:
            yield Place(dataset / "packs" / f"{pack:08x}.pack", 16 * offset)


def cached(larder: Larder, files: Mapping[str, bytes]) -> dict[str, Place]:
    """Those of the files that readers can get, as they lie. Their first bytes tell them apart."""
    names = {content[:HEAD]: name for name, content in files.items()}
    found = {}
    for place in sorted(_places(larder.dataset_dir())):
        with suppress(FileNotFoundError), open(place.file, "rb", buffering=0) as file:
            file.seek(place.offset)
            found[names[file.read(HEAD)]] = place
    return found


def order_flag(folder: Path, paths: Iterable[object]) -> str:
    """Writes an order, and returns the flag that names it."""
    (folder / "order").write_text("".join(f"{path}\n" for path in paths))
    return f"--order={folder}/order"
