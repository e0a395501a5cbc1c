"""A machine for a test cluster: its own processes, name, network, /etc and local disk."""

import os
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, Mapping, Sequence

from harness import debian
from harness.product import BUILD, Arg, Result, plain_env, run

PACKAGES = ("slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins", "munge", "libmunge2")
# Where every host has the cluster's directory.
SHARED = Path("/srv")
ENV = {"PATH": f"{SHARED}/larder/bin:/usr/bin:/bin:/usr/sbin:/sbin",
       **{name: value for name, value in plain_env().items() if name.startswith(("AWS_", "LC_"))}}

# The shell stays, to reap orphans. With it go all the host's processes, once its stdin is closed.
BOOT = f"""
    hostname "$1"
    ip link set lo up
    mount --bind "$2" /mnt
    mount --bind . {SHARED}
    mount -t overlay -o lowerdir=/mnt/usr:/usr none /usr
    mount -t overlay -o lowerdir={SHARED}/etc:/etc none /etc
    for place in /run /sys/fs/cgroup /var/spool /dev/shm; do mount -t tmpfs none $place; done
    chmod 755 /run /var/spool
    mkdir /run/munge
    for place in /tmp /var/tmp; do mount --bind "{SHARED}/$1/disk" $place; done
    munged --force --origin=lo --seed-file=/run/munge/seed --log-file="{SHARED}/$1/munged.log"
    echo up
    cat
"""


def _link_daemons(root: Path) -> None:
    for program in root.glob("usr/sbin/*-wlm"):
        with suppress(FileExistsError):
            program.with_name(program.name.removesuffix("-wlm")).symlink_to(program.name)


@cache
def machines_slurm() -> Path:
    """Debian's packages are only unpacked, since to install them would start servers."""
    root = BUILD / "slurm"
    if not root.exists():
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            run(["sh", "-ec", 'apt-get download "$@"; for it in *.deb; do dpkg-deb -x "$it" root; '
                 "done", "sh", *PACKAGES], cwd=folder, env=os.environ, timeout=600)
            _link_daemons(Path(folder, "root"))
            with suppress(OSError):  # another test got there first
                Path(folder, "root").rename(root)
    return root


def recent_slurm() -> Path:
    """That of Debian's stable release, with the libraries that it needs."""
    root = debian.unpacked("slurm", "stable", "amd64", PACKAGES)
    _link_daemons(root)
    return root


class Host(ExitStack):
    """It runs while it is entered. The files in `cluster`/etc lie over the machine's own."""

    def __init__(self, cluster: Path, name: str, address: str, slurm: Path) -> None:
        super().__init__()
        self.cluster, self.name, self.address, self.slurm = cluster, name, address, slurm
        self.disk = cluster / name / "disk"  # its /tmp and /var/tmp
        self.disk.mkdir(parents=True)
        self.disk.chmod(0o1777)

    def __enter__(self) -> "Host":
        self.init = self.enter_context(subprocess.Popen(
            ["unshare", "--mount", "--net", "--uts", "--ipc", "--pid", "--mount-proc",
             "--kill-child", "bash", "-ec", BOOT, "bash", self.name, self.slurm],
            cwd=self.cluster, env=ENV, text=True, umask=0o022,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT))
        assert self.init.stdout
        if (said := self.init.stdout.readline()) != "up\n":
            self.close()
            raise OSError(f"the host {self.name} did not start: {said}")
        self.processes_space = Path(f"/proc/{self.init.pid}/ns/pid_for_children")
        return self

    def _inside(self) -> list[Arg]:
        return ["nsenter", f"--target={self.init.pid}", "--mount", "--net", "--uts", "--ipc",
                f"--pid={self.processes_space}", "env", f"--chdir={SHARED}"]

    def run(self, *command: Arg, env: Mapping[str, str] | None = None, **kwargs: Any) -> Result:
        """`env` adds to the environment."""
        return run([*self._inside(), *command], env={**ENV, **(env or {})}, **kwargs)

    def start(self, *command: Arg, outside: bool = False) -> None:
        """It ends with the host. `outside` leaves it the test's own network and files."""
        way: Sequence[Arg] = (["nsenter", f"--pid={self.processes_space}"] if outside
                              else self._inside())
        with open(self.disk.with_name("output.log"), "a") as log:
            process = subprocess.Popen([*way, *command], env=ENV, cwd=self.cluster, umask=0o022,
                                       stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self.callback(process.wait)
        self.callback(self.power_off)

    def ip(self, *commands: str) -> None:
        """Process ids in the commands are as the test sees them."""
        run(["nsenter", f"--target={self.init.pid}", "--net", "ip", "-batch", "-"], env=ENV,
            input="".join(f"{command}\n" for command in commands))

    def processes(self) -> dict[int, list[str]]:
        """The command line of each, by the id that the test sees."""
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (folder / "ns/pid").samefile(self.processes_space):
                    words = os.fsdecode((folder / "cmdline").read_bytes())
                    found[int(folder.name)] = words.split("\0")
        return found

    def larders(self, command: str) -> list[int]:
        """The processes that run `larder COMMAND`."""
        return [pid for pid, words in self.processes().items()
                if words[0].endswith("larder") and words[1] == command]

    def kill_agents(self) -> None:
        """Without cgroups, Slurm does not end them with their step."""
        for agent in self.larders("agent"):
            with suppress(ProcessLookupError):
                os.kill(agent, signal.SIGKILL)
        while self.larders("agent"):
            time.sleep(0.01)

    def power_off(self) -> None:
        assert self.init.stdin
        self.init.stdin.close()
        self.init.wait()
