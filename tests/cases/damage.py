"""Damages one cached file, in each of the places that have a part in it."""

import struct

from cases.large import MIB, TABLE_HEAD, flip

SLOTS_HEAD, SLOT = 48, 16


def pack_with(larder, content):
    """The pack that has those bytes, and their offset in it."""
    (pack,) = [path for drive in larder.drives for path in drive.glob("datasets/*/packs/*")
               if content in path.read_bytes()]
    return pack, pack.read_bytes().index(content)


def flip_packed(larder, content):
    pack, offset = pack_with(larder, content)
    flip(pack, offset + len(content) // 2)


def flip_pack_header(larder, content):
    flip(pack_with(larder, content)[0], 0)


def slot_of(larder, content):
    """The segment that has a packed file's slot, and the slot's offset in it."""
    pack, offset = pack_with(larder, content)
    (segment,) = larder.dataset_dir().glob("slots/*")
    slots = [fields[1:] for fields in struct.iter_unpack("<QII", segment.read_bytes()[SLOTS_HEAD:])]
    return segment, SLOTS_HEAD + SLOT * slots.index((offset // 16, int(pack.stem, 16)))


def flip_slot_checksum(larder, content):
    flip(*slot_of(larder, content))


def clear_pack_in_slot(larder, content):
    segment, offset = slot_of(larder, content)
    with open(segment, "r+b") as file:
        file.seek(offset + 12)
        file.write(bytes(4))


def large_file(larder, content):
    """The complete or partial file of that size."""
    (path,) = [path for directory in ("large", "partial")
               for path in larder.dataset_dir().glob(f"{directory}/*")
               if path.stat().st_size == len(content)]
    return path


def flip_large(larder, content):
    flip(large_file(larder, content), MIB + 70_000)


def flip_table(larder, content):
    flip(larder.dataset_dir() / "tables" / large_file(larder, content).name, TABLE_HEAD + 200)


def remove_large(larder, content):
    large_file(larder, content).unlink()
