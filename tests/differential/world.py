"""Makes a random tree of files: a dataset, `data`, and beside it `data2` and two links."""

import os
import random
from pathlib import Path

SIZES = [0, 1, 100, 700, 4095, 4096, 4097, 9000, 16383, 16384, 16385, 20480, 70001]
LARGE = 4 << 20
ODD_NAMES = ["with space", "new\nline", "-dash", ".hidden", "...", "a*[b]?\\", "caf\u00e9",
             os.fsdecode(b"\xff\xfe"), "data", "x" * 255, "x" * 254 + "y"]
DEPTH = 3
# A link that is moved up the tree points further up. A world lies this deep in a scratch
# directory, so that a file made through such a link still lands inside.
MOAT = Path(*["moat"] * (DEPTH + 1))


def paths_in(top):
    """Everything at and below `top`, in an order that is the same for every copy."""
    yield top
    if top.is_dir() and not top.is_symlink():
        for path in sorted(top.iterdir()):
            yield from paths_in(path)


class Builder:
    """Builds at `root` a world whose absolute links will be right once it is at `home`."""

    def __init__(self, seed, root, home):
        self.random = random.Random(seed)
        self.root, self.home = root, home
        self.data, self.outside = root / "data", root / "data2"
        self.directories, self.files, self.links = [], [], []

    def build(self):
        self.root.mkdir(parents=True)
        self.add_directory(self.data, DEPTH)
        self.add_directory(self.outside, 1)
        self.add_special_cases()
        for _ in range(self.random.randint(4, 12)):
            self.add_link(self.new_path(), self.random.choice(self.targets()))
        for path in paths_in(self.root):
            mtime = self.random.randrange(10**18)
            os.utime(path, ns=(mtime, mtime), follow_symlinks=False)

    def targets(self):
        return self.random.choice([self.files, self.directories, self.links])

    def new_path(self, parent=None):
        parent = parent or self.random.choice(self.directories)
        while True:
            plain = self.random.choice("abcxyz") + self.random.choice(["", "1", "10", ".jpg"])
            path = parent / (self.random.choice(ODD_NAMES) if self.one_in(5) else plain)
            if not os.path.lexists(path):
                return path

    def one_in(self, n):
        return self.random.randrange(n) == 0

    def add_directory(self, path, depth):
        path.mkdir(self.random.choice([0o755, 0o750]))
        self.directories.append(path)
        for _ in range(self.random.randint(1, 5)):
            self.add_file(self.new_path(path), self.random.choice(SIZES))
        for _ in range(self.random.randint(depth // 2, 2) if depth else 0):
            self.add_directory(self.new_path(path), depth - 1)

    def add_file(self, path, size):
        with open(path, "wb") as file:
            file.write(self.random.randbytes(size))
            if size > 16384:
                # Until it is written out, a file of many extents may still gain a block.
                file.flush()
                os.fsync(file.fileno())
        path.chmod(self.random.choice([0o644, 0o644, 0o600, 0o444, 0o755]))
        self.files.append(path)

    def add_link(self, path, target):
        absolute = self.home / target.relative_to(self.root)
        relative = Path(os.path.relpath(target.parent, path.parent), target.name)
        path.symlink_to(absolute if self.one_in(3) else relative)
        self.links.append(path)

    def add_special_cases(self):
        inside = [path for path in self.directories if path.is_relative_to(self.data)]
        self.new_path(self.random.choice(inside)).mkdir()
        if self.one_in(3):
            self.add_file(self.new_path(self.data), LARGE + self.random.choice([-1, 0, 1, 5000]))
        for _ in range(2):
            # A mapped dataset is a device of its own, so no hard link crosses its edge.
            target = self.random.choice([f for f in self.files if f.is_relative_to(self.data)])
            os.link(target, self.new_path(self.random.choice(inside)))

        self.add_link(self.root / "to-data", self.data)
        self.add_link(self.root / "to-inside", self.random.choice(inside))
        self.add_link(self.new_path(self.outside), self.random.choice(inside))
        self.add_link(self.new_path(self.random.choice(inside)), self.outside)
        self.add_link(self.new_path(), self.random.choice(self.directories) / "missing")
        self.new_path(self.random.choice(inside[1:])).symlink_to("..")
        if self.one_in(2):
            loop = self.new_path()
            self.add_link(loop, loop)
