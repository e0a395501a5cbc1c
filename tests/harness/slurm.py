"""Real Slurm on three nodes and a head, which reach only one another. It needs root."""

import os
import re
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Callable, Mapping

from harness.installed import make
from harness.product import Arg
from harness.server import PATIENCE_SECONDS, Server
from harness.slurm_host import SHARED, Host, machines_slurm, recent_slurm

USER, OTHER_USER = 4001, 4002
HEAD = "10.0.0.10"
SCRIPTS = SHARED / "larder/share/larder/slurm"

# Only the first node's name resolves. The others have a NodeAddr: a number, and another name.
ETC = {
    "hosts": f"127.0.0.1 localhost\n{HEAD} head\n10.0.0.1 node1\n10.0.0.3 fast3\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    "passwd": "".join(f"{name}:x:{uid}:{uid}::/tmp:/bin/sh\n" for name, uid in
                      [("root", 0), ("ada", USER), ("bob", OTHER_USER), ("nobody", 65534)]),
    "group": f"root:x:0:\nada:x:{USER}:\nbob:x:{OTHER_USER}:\n",
    "slurm/cgroup.conf": "CgroupPlugin=cgroup/v1\n",
    "slurm/gres.conf": "Name=gpu File=/dev/zero\nName=gpu File=/dev/full\n",
    "slurm/slurm.conf": f"""
        ClusterName=test
        SlurmctldHost=head
        StateSaveLocation=/var/spool/slurmctld
        SlurmdSpoolDir=/var/spool/slurmd
        MailProg=/bin/true
        ProctrackType=proctrack/linuxproc
        SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU_Memory
        GresTypes=gpu
        DefMemPerCPU=100
        SlurmdParameters=config_overrides
        SchedulerParameters=batch_sched_delay=0,sched_interval=1
        MessageTimeout=30
        KillOnBadExit=1
        Epilog={SHARED}/epilog
        NodeName=DEFAULT CPUs=8 RealMemory=1000 Gres=gpu:2
        NodeName=node1
        NodeName=node2 NodeAddr=10.0.0.2
        NodeName=node3 NodeAddr=fast3
        PartitionName=all Nodes=ALL Default=YES
    """,
}


def as_user(uid: int) -> list[Arg]:
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--init-groups"]


class Cluster(ExitStack):
    """It runs while it is entered, with Larder installed. Each host has `directory` at SHARED."""

    def __init__(self, directory: Path, recent: bool = False) -> None:
        super().__init__()
        self.directory = directory
        slurm = recent_slurm() if recent else machines_slurm()
        self.head = Host(directory, "head", HEAD, slurm)
        self.nodes = [Host(directory, f"node{number}", f"10.0.0.{number}", slurm)
                      for number in (1, 2, 3)]
        directory.chmod(0o1777)
        for name, text in ETC.items():
            self.write(f"etc/{name}", text)
        if recent:
            self.write("etc/slurm/cgroup.conf", "CgroupPlugin=disabled\n")
        self.write("etc/munge/munge.key", os.urandom(32).hex(), 0o600)
        self.set_epilog(f"exec {SCRIPTS}/epilog")
        make("install", f"PREFIX={directory}/larder")

    def __enter__(self) -> "Cluster":
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def _start(self) -> None:
        self.enter_context(self.head)
        self.head.ip("link add hub up type bridge", f"address add {HEAD}/24 dev hub")
        self.head.start("slurmctld", "-D")
        for node in self.nodes:
            self.enter_context(node)
            self.head.ip(f"link add {node.name} up master hub type veth "
                         f"peer name eth0 netns {node.init.pid}")
            node.ip(f"address add {node.address}/24 dev eth0", "link set eth0 up")
            node.start("slurmd", "-D", "-N", node.name)
        self.wait_until_idle()

    def write(self, name: str, content: str | bytes, mode: int = 0o644) -> Path:
        """Returns the path that the hosts see."""
        path = self.directory / name
        for folder in reversed(Path(name).parents[:-1]):
            (self.directory / folder).mkdir(exist_ok=True)
            (self.directory / folder).chmod(0o755)
        path.write_bytes(os.fsencode(content))
        path.chmod(mode)
        return SHARED / name

    def share(self, file: Path) -> Path:
        return self.write(file.name, file.read_text())

    def set_epilog(self, line: str) -> None:
        self.write("epilog", f"#!/bin/sh\n{line}\n", 0o755)

    def reach(self, server: Server) -> str:
        """Lets the nodes use a server on the test's loopback, and returns its URL for them."""
        socket, many = f"{server.port}.socket", "fork,backlog=1024"
        self.head.start("socat", f"UNIX-LISTEN:{socket},{many}",
                        f"TCP:127.0.0.1:{server.port},nodelay", outside=True)
        self.head.start("socat", f"TCP-LISTEN:{server.port},nodelay,{many}", f"UNIX:{socket}")
        self.wait_until(lambda: (self.directory / socket).exists() and bool(
            self.head.run("ss", "-Hltn", f"sport = {server.port}").stdout))
        return f"{server.scheme}://{HEAD}:{server.port}"

    def wait_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise AssertionError("the cluster did not get there:\n" + "".join(
                    f"{log}:\n{log.read_text()[-1500:]}" for log in
                    [*self.directory.glob("*/output.log"), *self.directory.glob("slurm-*.out")]))
            time.sleep(0.1)

    def wait_until_idle(self) -> None:
        """Every job and epilog has ended, and no node has been drained."""
        self.wait_until(lambda: self.head.run("sinfo", "--noheader", "--format=%t",
                                              status=None).stdout == "idle\n")

    def submit(self, *args: Arg, env: Mapping[str, str] | None = None, user: int = USER) -> "Job":
        """Runs `sbatch ARGS`, by default for every node."""
        said = self.head.run(*as_user(user), "sbatch", "--parsable", "--nodes=3", *args, env=env)
        return Job(self, said.stdout.strip())

    def kill(self, node: Host) -> None:
        """As in a power cut, it closes no connection. Slurm is spared its five minutes' wait."""
        self.head.ip(f"link set {node.name} down")
        node.power_off()
        self.head.run("scontrol", "update", f"NodeName={node.name}", "State=DOWN", "Reason=dead")


class Job:
    def __init__(self, cluster: Cluster, number: str) -> None:
        self.cluster, self.number = cluster, number

    @property
    def output(self) -> str:
        log = self.cluster.directory / f"slurm-{self.number}.out"
        return log.read_text() if log.exists() else ""

    def _field(self, name: str) -> str:
        shown = self.cluster.head.run("scontrol", "show", "job", self.number).stdout
        return str(re.findall(rf"\b{name}=(\S+)", shown)[0])

    def has_ended(self) -> bool:
        return self._field("JobState") not in ("PENDING", "RUNNING", "COMPLETING")

    def wait(self) -> int:
        """Returns the script's status, as a shell would."""
        self.cluster.wait_until(self.has_ended)
        status, signal = map(int, self._field("ExitCode").split(":"))
        return 128 + signal if signal else status

    def wait_for(self, text: str, times: int = 1) -> None:
        """Until the job has printed that."""
        self.cluster.wait_until(lambda: self.output.count(text) >= times or self.has_ended())
        if self.output.count(text) < times:
            raise AssertionError(f"the job ended without saying '{text}':\n{self.output}")
