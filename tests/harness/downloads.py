"""Downloads that are made once, and kept in the user's cache."""

import fcntl
import hashlib
import os
import shutil
from pathlib import Path
from typing import Callable

DOWNLOADS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "larder"
INSTALL_SECONDS = 3600


def directory_for(kind: str, name: str, packages: list[str]) -> Path:
    key = hashlib.sha256("\n".join(packages).encode()).hexdigest()[:12]
    return DOWNLOADS / kind / f"{name}-{key}"


def is_made(directory: Path) -> bool:
    return (directory / ".complete").exists()


def make_once(directory: Path, make: Callable[[], None]) -> Path:
    """What `make` leaves may hold its own path, so it cannot be renamed into place when whole."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{directory}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_made(directory):
            shutil.rmtree(directory, ignore_errors=True)
            make()
            (directory / ".complete").touch()
    return directory
