"""Sources that keep changing: a bucket, shards, and directories mapped and in place."""

import io
import random
import tarfile
from pathlib import Path

from harness.minio import Minio
from soak.reader import FLEETING, content

FOLDERS = 4
FILES_PER_FOLDER = 40
LARGE = 9 << 19
BUDGET = 12 << 20


def made(name: str) -> bytes:
    """A new version of a file."""
    size = LARGE if name.endswith(("0/f0", "1/f0")) else random.choice([100, 5000, 20_000, 200_000])
    return content(name, random.getrandbits(60), size + random.randrange(1000))


class Directory:
    def __init__(self, folder: Path, in_place: bool = False) -> None:
        self.root = folder / "source"
        self.address = str(self.root)
        self.prefix = self.root if in_place else folder / "served"
        self.draft = folder / "draft"
        self.names = [f"{i}/f{j}" for i in range(FOLDERS) for j in range(FILES_PER_FOLDER)]

    def put(self, name: str, data: bytes) -> None:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        self.draft.write_bytes(data)
        self.draft.rename(self.root / name)

    def delete(self, name: str) -> None:
        (self.root / name).unlink(missing_ok=True)

    def create(self) -> None:
        for name in self.names:
            self.put(name, made(name))

    def change(self) -> None:
        added, deleted = (f"{random.randrange(FOLDERS)}/{FLEETING}{random.randrange(4)}"
                          for _ in range(2))
        for name in [added, *random.sample(self.names, 3)]:
            self.put(name, made(name))
        self.delete(deleted)


class Bucket(Directory):
    def __init__(self, folder: Path, minio: Minio) -> None:
        super().__init__(folder)
        self.client, self.bucket = minio.client, minio.new_bucket({})
        self.address = f"s3://{self.bucket}"

    def put(self, name: str, data: bytes) -> None:
        self.client.put_object(Bucket=self.bucket, Key=name, Body=data)

    def delete(self, name: str) -> None:
        self.client.delete_object(Bucket=self.bucket, Key=name)


class Shards(Bucket):
    """Each folder is a tar, and the last is compressed."""

    def put_shard(self, number: int) -> None:
        compressed, packed = number == FOLDERS - 1, io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz" if compressed else "w") as tar:
            for member in (tarfile.TarInfo(f"f{j}") for j in range(FILES_PER_FOLDER)):
                data = made(f"{number}/{member.name}")
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
        self.put(f"{number}.tar{'.gz' * compressed}", packed.getvalue())

    def create(self) -> None:
        for number in range(FOLDERS):
            self.put_shard(number)

    def change(self) -> None:
        self.put_shard(random.randrange(FOLDERS))
