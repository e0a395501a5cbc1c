"""Programs from conda-forge, in environments that are made once and kept in the user's cache."""

import fcntl
import hashlib
import os
import shutil
import sys
from pathlib import Path

from harness.product import run

INSTALL_SECONDS = 3600


class Environment:
    """A set of packages. Nothing is installed until one of its programs is asked for."""

    def __init__(self, name: str, *packages: str) -> None:
        self.packages = sorted(packages)
        key = hashlib.sha256("\n".join(self.packages).encode()).hexdigest()[:12]
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self.directory = cache / "larder" / "conda" / f"{name}-{key}"

    def is_available(self) -> bool:
        return (self.directory / ".complete").exists() or shutil.which("micromamba") is not None

    def program(self, name: str) -> Path:
        # An environment holds its own path, so it cannot be made elsewhere and renamed when whole.
        complete = self.directory / ".complete"
        self.directory.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{self.directory}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                self._create()
                complete.touch()
        return self.directory / "bin" / name

    def _create(self) -> None:
        wanted = " ".join(self.packages)
        micromamba = shutil.which("micromamba")
        if not micromamba:
            raise FileNotFoundError(
                f"cannot install {wanted}: micromamba is not on PATH (it is a single program: "
                "follow 'Micromamba Installation' in the Mamba manual, or run "
                "'conda install --channel conda-forge micromamba')")
        print(f"Installing {wanted} in {self.directory}", file=sys.stderr)
        shutil.rmtree(self.directory, ignore_errors=True)
        run([micromamba, "create", "--yes", "--quiet", "--prefix", self.directory,
             "--override-channels", "--channel", "conda-forge", *self.packages],
            env=os.environ, timeout=INSTALL_SECONDS)


LOADERS = Environment("loaders", "python=3.12", "pytorch=*=cpu*", "torchvision", "pillow", "numpy",
                      "py-opencv", "pyarrow", "h5py", "python-lmdb")
RCLONE = Environment("rclone", "rclone")
MINIO = Environment("minio", "minio-server")
S5CMD = Environment("s5cmd", "s5cmd")
