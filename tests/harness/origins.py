"""The same files as a directory, a bucket or a site, and a dataset that is filled from them."""

import ast
import json
import stat
import sys
import zlib
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator, Mapping

from harness import trees
from harness.minio import KEYS, Minio
from harness.nginx import Logged, Nginx
from harness.product import CACHE_ONLY, Arg, Larder

KINDS = ("directory", "s3", "http")


class Origin:
    """A directory. The others change where the files are put."""

    def __init__(self, larder: Larder, folder: Path) -> None:
        self.larder = larder
        self.root = folder / "export" / "data"
        self.prefix = folder / "served"
        self.manifest = folder / "manifest"
        self.address = str(self.root)
        self.env: dict[str, str] = {}
        self.root.mkdir(parents=True)

    def put(self, files: Mapping[str, bytes]) -> None:
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content)

    def delete(self, name: str) -> None:
        (self.root / name).unlink()

    def listed_in(self, text: str) -> str:
        """Writes the manifest, and returns the flag that names it."""
        self.manifest.write_text(text, errors="surrogateescape")
        return f"--manifest={self.manifest}"

    def fill(self, *flags: Arg, below: str = "", status: int = 0) -> dict[str, Any]:
        """Returns the summary, if there is one, with the fill's stderr as "messages"."""
        result = self.larder.command("fill", "--json", *flags, self.address + below, self.prefix,
                                     env=self.env, status=status)
        return {**json.loads(result.stdout or "{}"), "messages": result.stderr}

    def served(self, env: Mapping[str, str] | None = None) -> trees.Snapshot:
        """What a program finds at the prefix."""
        result = self.larder.shimmed(sys.executable, "-IS", trees.__file__, self.prefix,
                                     env={**self.env, **(env or {})})
        tree: trees.Snapshot = ast.literal_eval(result.stdout)
        return tree

    def cached(self) -> trees.Snapshot:
        """What it finds with nothing but the cache."""
        return self.served(CACHE_ONLY)

    def contents(self) -> dict[str, str]:
        """Just the files and links, to compare with described()."""
        return {name: content for name, (mode, *_, content) in self.cached().items()
                if not stat.S_ISDIR(mode)}

    def spooled(self) -> list[Path]:
        return list(self.larder.cache.glob("spool/*/*"))


class Site(Origin):
    def __init__(self, larder: Larder, folder: Path, nginx: Nginx) -> None:
        super().__init__(larder, folder)
        self.nginx = nginx
        self.address = f"{nginx.url}/data"

    def requests(self) -> list[Logged]:
        """Those since the last call."""
        return self.nginx.take_log()

    def downloads(self) -> dict[str, int]:
        """The bytes that were sent of each file since the last call."""
        sent: dict[str, int] = {}
        for row in self.requests():
            if row.method == "GET" and "?" not in row.uri:
                name = row.uri.partition("/data/")[2]
                sent[name] = sent.get(name, 0) + row.bytes
        return sent


class Bucket(Site):
    def __init__(self, larder: Larder, folder: Path, nginx: Nginx, minio: Minio) -> None:
        super().__init__(larder, folder, nginx)
        self.client, self.bucket = minio.client, minio.new_bucket({})
        self.address = f"s3://{self.bucket}/data"
        self.env = {**KEYS, "AWS_ENDPOINT_URL": nginx.url}

    def put(self, files: Mapping[str, bytes]) -> None:
        for name, content in files.items():
            self.client.put_object(Bucket=self.bucket, Key=f"data/{name}", Body=content)

    def delete(self, name: str) -> None:
        self.client.delete_object(Bucket=self.bucket, Key=f"data/{name}")


@contextmanager
def origin_for(request: Any, larder: Larder, folder: Path) -> Iterator[Origin]:
    """For a fixture whose parameter is one of KINDS. Without one, it is a directory."""
    kind = getattr(request, "param", "directory")
    if kind == "directory":
        yield Origin(larder, folder)
    elif kind == "http":
        with Nginx(folder / "nginx", f"root {folder}/export;") as nginx:
            yield Site(larder, folder, nginx)
    else:
        minio = request.getfixturevalue("minio")
        with Nginx.in_front_of(minio, folder / "nginx") as nginx:
            yield Bucket(larder, folder, nginx, minio)


def described(files: Mapping[str, bytes]) -> dict[str, str]:
    """As a snapshot describes their bytes."""
    return {name: f"{len(content)} bytes with CRC {zlib.crc32(content):08x}"
            for name, content in files.items()}
