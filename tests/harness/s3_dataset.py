"""A prefix in a bucket that is filled into a cache."""

import ast
import json
import sys
import zlib
from typing import Any, Mapping

from harness import trees
from harness.product import CACHE_ONLY, Arg, Larder, Result


def described(objects: Mapping[str, bytes]) -> dict[str, str]:
    """The contents as a snapshot gives them."""
    return {key: f"{len(data)} bytes with CRC {zlib.crc32(data):08x}"
            for key, data in objects.items()}


def named(*keys: str) -> dict[str, bytes]:
    """Objects that each hold their own key."""
    return {key: key.encode() for key in keys}


class S3Dataset:
    """Change `source` and `env` at will. `output` gathers all that the fills have printed."""

    def __init__(self, larder: Larder, source: str, env: Mapping[str, str]) -> None:
        self.larder = larder
        self.source = source
        self.env = dict(env)
        self.prefix = larder.cache.with_name("served")
        self.output = ""

    def _run(self, *args: Arg, status: int) -> Result:
        result = self.larder.command("fill", "--progress-interval=86400", *args, env=self.env,
                                     status=status)
        self.output += result.stdout + result.stderr
        return result

    def refill(self, *flags: Arg, status: int = 0) -> dict[str, Any]:
        """Names only the prefix. Returns the summary, with the fill's stderr as "messages"."""
        result = self._run("--json", *flags, self.prefix, status=status)
        return {**json.loads(result.stdout), "messages": result.stderr}

    def fill(self, *flags: Arg, status: int = 0) -> dict[str, Any]:
        return self.refill(*flags, self.source, status=status)

    def refusal(self, *flags: Arg) -> str:
        """The messages of a fill that must fail."""
        return self._run(*flags, self.source, self.prefix, status=1).stderr

    def tree(self) -> trees.Snapshot:
        result = self.larder.shimmed(sys.executable, "-IS", trees.__file__, self.prefix,
                                     env=CACHE_ONLY)
        tree: trees.Snapshot = ast.literal_eval(result.stdout)
        return tree

    def served(self) -> dict[str, str]:
        """The contents of the files that a program finds at the prefix."""
        tree = self.tree()
        return {name: tree[name][-1] for name in trees.files(tree)}

    def has_leaked(self, secret: str) -> bool:
        return secret in self.output or any(
            secret.encode() in path.read_bytes()
            for path in self.larder.cache.rglob("*") if path.is_file())
