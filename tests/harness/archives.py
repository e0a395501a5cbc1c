"""Makes archives in memory, with Python's own modules."""

import gzip
import io
import random
import tarfile
import zipfile
from typing import Any, Iterable, Mapping

MTIME = 1_700_000_000

Member = tuple[tarfile.TarInfo, bytes]


def member(name: str, content: bytes = b"", **fields: Any) -> Member:
    info = tarfile.TarInfo(name)
    for field, value in {"size": len(content), "mtime": MTIME, **fields}.items():
        setattr(info, field, value)
    return info, content


def symlink(name: str, target: str) -> Member:
    return member(name, type=tarfile.SYMTYPE, linkname=target)


def hard_link(name: str, target: str) -> Member:
    return member(name, type=tarfile.LNKTYPE, linkname=target)


def tar_of(members: Iterable[Member]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", encoding="utf-8") as archive:
        for info, content in members:
            archive.addfile(info, io.BytesIO(content))
    return packed.getvalue()


def tar(files: Mapping[str, bytes]) -> bytes:
    return tar_of(member(name, content) for name, content in files.items())


def tgz(files: Mapping[str, bytes]) -> bytes:
    return gzip.compress(tar(files), compresslevel=1, mtime=0)


def zip_of(files: Mapping[str, bytes], method: int = zipfile.ZIP_DEFLATED) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return packed.getvalue()


def pack(suffix: str, files: Mapping[str, bytes]) -> bytes:
    return zip_of(files) if suffix == "zip" else tar(files) if suffix == "tar" else tgz(files)


def samples(count: int, size: int, seed: int = 0) -> dict[str, bytes]:
    chance = random.Random(seed)
    return {f"{number % 3}/{number}.jpg": chance.randbytes(size) for number in range(count)}


def under(folder: str, files: Mapping[str, bytes]) -> dict[str, bytes]:
    return {f"{folder}/{name}": content for name, content in files.items()}
