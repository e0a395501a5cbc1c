"""A dataset that is filled from a web server, by a manifest."""

import csv
import json
import os
import subprocess
import sys
import zlib
from ast import literal_eval
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterable, Iterator, Mapping, Sequence

from harness import trees
from harness.product import CACHE_ONLY, LARDER, Arg, Larder, run


def random_files(count: int, size: int = 1000) -> dict[str, bytes]:
    return {name: os.urandom(size) for name in trees.numbered(count, size)}


def contents(files: Mapping[str, bytes]) -> dict[str, str]:
    """As Website.served() gives them."""
    return {name: f"{len(data)} bytes with CRC {zlib.crc32(data):08x}"
            for name, data in files.items()}


def certificate(directory: Path, name: str) -> tuple[Path, Path]:
    """A self-signed one, for a name such as "IP:127.0.0.1", and its key."""
    directory.mkdir()
    pair = directory / "certificate.pem", directory / "key.pem"
    run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
         "-nodes", "-subj", "/CN=test", "-addext", f"subjectAltName={name}",
         "-out", pair[0], "-keyout", pair[1]])
    return pair


class Website:
    """Set `url` before filling."""

    def __init__(self, larder: Larder, folder: Path, url: str = "") -> None:
        self.larder = larder
        self.url = url
        self.prefix = folder / "served"
        self.manifest = folder / "manifest.csv"

    def write_manifest(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        with open(self.manifest, "w", encoding="utf-8", errors="surrogateescape") as file:
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows([header, *rows])

    def name(self, files: Mapping[str, bytes], sizes: bool = True) -> None:
        """Writes the manifest of these files."""
        self.write_manifest(["path", "size" if sizes else "ignored"],
                            [(name, len(data)) for name, data in files.items()])

    def command(self, *flags: Arg) -> list[Arg]:
        return [LARDER, "fill", self.url, self.prefix, "--manifest", self.manifest, *flags]

    def fill(self, *flags: Arg, env: Mapping[str, str] | None = None,
             **kwargs: Any) -> dict[str, Any]:
        """Returns the summary, if there is one, with the fill's stderr as "messages"."""
        result = run(self.command("--json", *flags), env=self.larder.tool_env(env), **kwargs)
        return {**json.loads(result.stdout or "{}"), "messages": result.stderr}

    @contextmanager
    def filling(self, *flags: Arg) -> Iterator["subprocess.Popen[str]"]:
        """Runs a fill beside the block, and kills it at the end if it is still running."""
        with subprocess.Popen(self.command(*flags), env=self.larder.tool_env(), text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            try:
                yield process
            finally:
                process.kill()

    def snapshot(self) -> trees.Snapshot:
        result = self.larder.shimmed(sys.executable, "-IS", trees.__file__, self.prefix,
                                     env=CACHE_ONLY)
        tree: trees.Snapshot = literal_eval(result.stdout)
        return tree

    def served(self) -> dict[str, str]:
        """The files that a program can read at the prefix."""
        tree = self.snapshot()
        return {name: tree[name][3] for name in trees.files(tree) - trees.unreadable(tree)}
