"""Debian's own root file systems, from debootstrap. That needs root."""

import os
import sys
from pathlib import Path
from typing import Sequence

from harness.downloads import DOWNLOADS, INSTALL_SECONDS, directory_for, make_once
from harness.product import ROOT, Arg, run

# The newest first.
SUITES = ["unstable", "testing", "stable"]
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def packages_in(group: str) -> list[str]:
    """One of the lists in scripts/packages.sh, such as BUILD_PACKAGES."""
    script = f'. scripts/packages.sh; echo "${{{group}[@]}}"'
    return run(["bash", "-ec", script], cwd=ROOT).stdout.split()


def bootstrap(root: Path, suite: str, packages: Sequence[str] = (), *flags: str) -> None:
    """Installs the least of systems, and the packages, in a new directory."""
    archive = DOWNLOADS / "debian/archive"
    archive.mkdir(parents=True, exist_ok=True)
    includes = [f"--include={','.join(packages)}"] if packages else []
    print(f"Installing Debian {suite} in {root}", file=sys.stderr)
    # In its own mount namespace, it can leave nothing mounted.
    run(["flock", archive, "unshare", "--mount", "debootstrap", "--variant=minbase",
         f"--cache-dir={archive}", *includes, *flags, suite, root],
        env={**os.environ, "PATH": SYSTEM_PATH}, timeout=INSTALL_SECONDS, umask=0o022)


def unpacked(name: str, suite: str, architecture: str, packages: Sequence[str]) -> Path:
    """A root that has the packages' files. Their scripts have not run, so it may be foreign."""
    root = directory_for("debian", name, [suite, architecture, *sorted(packages)])

    def unpack() -> None:
        bootstrap(root, suite, packages, "--download-only", f"--arch={architecture}")
        for directory in "bin", "sbin", "lib":
            (root / "usr" / directory).mkdir(parents=True, exist_ok=True)
            (root / directory).symlink_to(f"usr/{directory}")
        script = """for package in var/cache/apt/archives/*.deb; do
                        dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink
                        rm "$package"
                    done"""
        run(["bash", "-o", "pipefail", "-ec", script], cwd=root, timeout=INSTALL_SECONDS)

    return make_once(root, unpack)


def inside(root: Path, *volumes: Path) -> list[Arg]:
    """A wrapper that runs a command in a root, with the volumes at their own paths."""
    binds = [word for volume in map(str, volumes) for word in ("--bind", volume, volume)]
    return ["bwrap", "--bind", root, "/", "--dev-bind", "/dev", "/dev", "--bind", "/proc", "/proc",
            "--bind", "/sys", "/sys", *binds, "--"]
