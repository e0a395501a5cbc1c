"""A tree that Larder serves, beside the plain files that say what any program should see."""

import tempfile
from pathlib import Path
from typing import Callable, Mapping

from harness.product import Arg, Larder, plain_env, run

PLACEMENTS = ("mapped", "in place")


class ServedTree:
    """A mapped tree has no source any more, so a call that slips past the shim fails."""

    def __init__(self, directory: Path, placement: str, write: Callable[[Path], object]) -> None:
        self.directory = directory
        self.larder = Larder(directory / "cache")
        self.plain = directory / "actual" / "data"
        self.prefix = directory / "mapped" / "data" if placement == "mapped" else self.plain
        source = directory / "source" if placement == "mapped" else self.plain

        self.plain.parent.mkdir()
        source.mkdir()
        write(source)
        self.larder.fill(source, self.prefix)
        source.rename(self.plain)

    def plain_output(self, *command: Arg) -> str:
        return self._output(command, self.plain, plain_env())

    def served_output(self, *command: Arg) -> str:
        return self._output(command, self.prefix, self.larder.shim_env())

    def _output(self, command: tuple[Arg, ...], root: Path, env: Mapping[str, str]) -> str:
        """Runs in an empty directory, with the tree in $DATA. It must succeed and print something.

        Returns both streams, with the tree's path written as $DATA.
        """
        with tempfile.TemporaryDirectory(dir=self.directory) as scratch:
            result = run(command, cwd=scratch, env={**env, "DATA": str(root)})
        assert result.stdout, f"{command!r} printed nothing"
        return (result.stdout + result.stderr).replace(str(root), "$DATA")
