"""Larder cross-built for aarch64, and qemu-user to run it. It needs root, and Linux 6.7."""

import os
from dataclasses import dataclass
from pathlib import Path

from harness import debian
from harness.installed import make
from harness.product import BUILD, ROOT, SHIM, Arg

ARM_BUILD = BUILD / "aarch64"
PROGRAMS = ["cases", "libearly.so", "differential", "differential-fortified"]
# The start of an aarch64 program's ELF header, and the bits of it that count.
MAGIC = r"\x7fELF\x02\x01\x01" + r"\x00" * 9 + r"\x02\x00\xb7\x00"
MASK = r"\xff" * 7 + r"\x00" + r"\xff" * 8 + r"\xfe\xff\xff\xff"


def cross_build() -> None:
    """Each program names its loader and libraries, so it runs among this machine's own."""
    wanted = [name for name in debian.packages_in("BUILD_PACKAGES") if name.endswith("-dev")]
    root = debian.unpacked("arm64", "stable", "arm64", wanted)
    libraries = root / "usr/lib/aarch64-linux-gnu"
    # Debian's cross compiler would look in a C library of its own first.
    compiler = (f"aarch64-linux-gnu-gcc --sysroot={root} -B{libraries} -L{libraries} "
                f"-Wl,--dynamic-linker={libraries}/ld-linux-aarch64.so.1 "
                f"-Wl,--disable-new-dtags,-rpath={libraries},-rpath-link={libraries}")
    targets = [os.path.relpath(ARM_BUILD / "programs" / name, ROOT) for name in PROGRAMS]
    result = make(f"CC={compiler}", "AR=aarch64-linux-gnu-ar", "WERROR=1", "all", *targets,
                  build=ARM_BUILD)
    assert result.stderr == "", result.stderr


def preload_for_both(directory: Path) -> str:
    """A value of LD_PRELOAD that gives a program of either processor its own shim."""
    for machine, shim in ("aarch64", ARM_BUILD / SHIM.name), ("x86_64", SHIM):
        (directory / f"lib/{machine}-linux-gnu").mkdir(parents=True)
        (directory / f"lib/{machine}-linux-gnu" / SHIM.name).symlink_to(shim)
    return f"{directory}/$LIB/{SHIM.name}"


@dataclass(frozen=True)
class Emulator:
    suite: str
    package: str
    program: str
    page_size: int

    def wrapper(self) -> list[Arg]:
        """Under it, aarch64 programs run. The kernel is told so in a user namespace alone."""
        qemu = debian.unpacked("qemu", self.suite, "amd64", [self.package]) / self.program
        script = """mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
                    printf %s "$0" >/proc/sys/fs/binfmt_misc/register
                    exec "$@" """
        page = [f"QEMU_PAGESIZE={self.page_size}"] if self.page_size > 4096 else []
        return ["unshare", "--map-root-user", "--mount", "sh", "-ec", script,
                f":aarch64:M::{MAGIC}:{MASK}:{qemu}:PF", "env", *page]


SMALL_PAGES = Emulator("stable", "qemu-user", "usr/bin/qemu-aarch64", 4 << 10)
# Later releases of QEMU cannot be told the size of a page.
LARGE_PAGES = Emulator("bookworm", "qemu-user-static", "usr/bin/qemu-aarch64-static", 64 << 10)
