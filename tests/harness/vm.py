"""A virtual machine with Debian's kernel, for what this machine's own kernel lacks.

It is emulated, so its times mean nothing. It has no network card, and its root is this machine's
files, read-only. It can write to /run, and to its disks.
"""

import itertools
import lzma
import os
import select
import shutil
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Sequence

from harness import debian
from harness.product import Result, run

GUEST = Path(__file__).with_name("guest")
SUITE = os.environ.get("VM_DEBIAN_SUITE", "stable")
PACKAGES = ["linux-image-amd64", "busybox-static", "nfs-kernel-server"]
MODULES = ["virtio_pci", "virtio_blk", "9pnet_virtio", "9p", "crc32c", "ext4", "overlay",
           "bridge", "veth", "nfsd", "nfsv3", "nfsv4"]
PATIENCE_SECONDS = 1800


def guest_packages() -> Path:
    return debian.unpacked("vm", SUITE, "amd64", PACKAGES)


def _module_files(root: Path) -> list[Path]:
    """In an order in which they can be loaded."""
    (modules,) = (root / "lib/modules").iterdir()
    env = {"PATH": debian.SYSTEM_PATH}
    if not (modules / "modules.dep").exists():
        run(["depmod", "--basedir", root, modules.name], env=env)
    lines = run(["modprobe", "--dirname", root, "--set-version", modules.name, "--show-depends",
                 "--config", os.devnull, "--all", *MODULES], env=env).stdout.splitlines()
    return list(dict.fromkeys(Path(line.split()[1]) for line in lines if line.startswith("insmod")))


def _make_initramfs(root: Path, directory: Path) -> Path:
    tree = directory / "initramfs"
    for name in "bin", "dev", "host", "modules":
        (tree / name).mkdir(parents=True)
    shutil.copy(root / "bin/busybox", tree / "bin")
    shutil.copy(GUEST / "init.sh", tree / "init")
    (tree / "init").chmod(0o755)
    for number, module in enumerate(_module_files(root)):
        code = module.read_bytes()
        (tree / f"modules/{number:03}.ko").write_bytes(
            lzma.decompress(code) if module.suffix == ".xz" else code)
    run(["sh", "-ec", "find . | cpio --create --format=newc >../initrd"], cwd=tree)
    return directory / "initrd"


class Machine(ExitStack):
    """It runs while it is entered. The images in `disks` are its /dev/vda, /dev/vdb and so on."""

    def __init__(self, directory: Path, disks: Sequence[Path]) -> None:
        super().__init__()
        self.directory, self.disks = directory, disks
        self.exchange = directory / "exchange"
        self.exchange.mkdir(parents=True)
        self.numbers = itertools.count()
        self.console = b""

    def __enter__(self) -> "Machine":
        root = guest_packages()
        (kernel,) = [*root.glob("boot/vmlinuz-*"), *root.glob("usr/lib/modules/*/vmlinuz")]
        share = "local,security_model=none,multidevs=remap"
        self.qemu = self.enter_context(subprocess.Popen(
            ["qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem", "-smp", "2", "-m", "4G",
             "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
             "-kernel", kernel, "-initrd", _make_initramfs(root, self.directory),
             "-append", "console=ttyS0 quiet panic=-1 mitigations=off",
             "-virtfs", f"{share},mount_tag=host,path=/,readonly=on",
             "-virtfs", f"{share},mount_tag=exchange,path={self.exchange}",
             *(word for disk in self.disks
               for word in ("-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"))],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0))
        self.callback(self.qemu.kill)
        try:
            self._await_line(b"ready")
        except BaseException:
            self.close()
            raise
        return self

    def _await_line(self, start: bytes) -> bytes:
        """Returns the rest of the next line that starts so. The kernel's own lines are kept."""
        assert self.qemu.stdout
        deadline = time.monotonic() + PATIENCE_SECONDS
        while select.select([self.qemu.stdout], [], [], max(deadline - time.monotonic(), 0))[0]:
            line: bytes = self.qemu.stdout.readline()
            if not line:
                break
            if line.startswith(start):
                return line[len(start):]
            self.console += line
        self.qemu.kill()
        raise OSError(f"the virtual machine is stuck or has ended:\n{self.console[-3000:]!r}")

    def run(self, script: str, status: int | None = 0) -> Result:
        """Runs a script of bash as root, and insists on its exit status unless that is None."""
        assert self.qemu.stdin
        job = self.exchange / str(next(self.numbers))
        job.with_suffix(".sh").write_text(
            f"set -e -o pipefail\nexport PATH={debian.SYSTEM_PATH} LC_ALL=C\n{script}\n")
        self.qemu.stdin.write(f"{job.name}\n".encode())
        result = subprocess.CompletedProcess(script, int(self._await_line(b"ended ")),
                                             job.with_suffix(".out").read_text(),
                                             job.with_suffix(".err").read_text())
        if status is not None and result.returncode != status:
            raise AssertionError(f"{script}\nexited with {result.returncode}, not {status}\n"
                                 f"{result.stdout[-2000:]}{result.stderr[-4000:]}")
        return result
