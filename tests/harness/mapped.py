"""A source directory that is filled into a cache and served at a mapped prefix."""

import ast
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

from harness import trees
from harness.product import LARDER, Arg, Larder, Result, run

# A wrapper under which permissions bind even a test that runs as root.
UNPRIVILEGED = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
# One that gives a private mount namespace, and the right to mount in it.
OWN_MOUNTS = ["unshare", "--mount"] + ([] if os.geteuid() == 0 else ["--map-root-user"])


class Mapped:
    def __init__(self, larder: Larder, folder: Path) -> None:
        self.larder = larder
        self.source = folder / "export" / "source"
        self.prefix = folder / "served"
        self.wrapper: Sequence[Arg] = []  # a command that starts each of the others
        self.source.mkdir(parents=True)

    def write(self, files: dict[str, int]) -> None:
        trees.write(self.source, files)

    def _fill_command(self, flags: Sequence[Arg]) -> list[Arg]:
        return [*self.wrapper, LARDER, "fill", *flags, self.source, self.prefix]

    def try_fill(self, *flags: Arg, env: Mapping[str, str] | None = None, **kwargs: Any) -> Result:
        return run(self._fill_command(flags), env=self.larder.tool_env(env), **kwargs)

    def fill(self, *flags: Arg, **kwargs: Any) -> dict[str, Any]:
        """Returns the summary, with the fill's stderr as "messages"."""
        result = self.try_fill("--json", *flags, **kwargs)
        return {**json.loads(result.stdout), "messages": result.stderr}

    @contextmanager
    def filling(self, *flags: Arg, env: Mapping[str, str] | None = None,
                **kwargs: Any) -> Iterator["subprocess.Popen[str]"]:
        """Runs a fill beside the block, and kills it at the end if it is still running."""
        streams: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **kwargs}
        with subprocess.Popen(self._fill_command(flags), env=self.larder.tool_env(env), text=True,
                              **streams) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def source_gone(self) -> Iterator[None]:
        """Moves the source's parent, which leaves even the source's own ctime as it is."""
        hidden = self.source.parent.rename(self.source.parent.with_name("hidden"))
        try:
            yield
        finally:
            hidden.rename(self.source.parent)

    def original(self) -> trees.Snapshot:
        return trees.snapshot(self.source)

    def served(self) -> trees.Snapshot:
        """What a program finds at the prefix, with the source to fall back on."""
        result = self.larder.shimmed(*self.wrapper, sys.executable, "-IS", trees.__file__,
                                     self.prefix)
        tree: trees.Snapshot = ast.literal_eval(result.stdout)
        return tree

    def cached(self) -> trees.Snapshot:
        """What it finds with nothing but the cache."""
        with self.source_gone():
            return self.served()
