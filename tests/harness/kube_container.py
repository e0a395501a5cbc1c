"""Stands in for a container engine, with namespaces and chroot. It needs root."""

import json
import os
import shutil
import signal
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Mapping, Sequence

from harness.product import NOWHERE, ROOT, Arg, Result, run

# ROOT MODE [SOURCE TARGET MODE]... -- COMMAND...
ENTER = """
    root=$1 mode=$2 && shift 2
    mount --bind "$root" "$root"
    mount --rbind /dev "$root/dev"
    mount -t proc proc "$root/proc"
    while [ "$1" != -- ]; do
        [ -e "$root$2" ] || mkdir -p "$root$2"
        mount --bind -o "$3" "$1" "$root$2"
        shift 3
    done
    shift
    mount -o "remount,bind,$mode" "$root"
    exec chroot "$root" "$@"
"""

# A source, its path in the container, and whether it is read-only.
Mount = tuple[Path, str, bool]


@dataclass
class Image:
    """A root directory, in which this machine's /usr takes the place of a base image."""

    root: Path
    # Whatever a manifest leaves out, no S3 client looks for AWS.
    env: dict[str, str] = field(default_factory=lambda: {
        "PATH": "/usr/sbin:/usr/bin", "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": NOWHERE})
    user: str = "0:0"
    entrypoint: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        for name in ["dev", "etc", "opt", "proc", "usr"]:
            (self.root / name).mkdir(parents=True)
        for name in ["bin", "sbin", "lib", "lib64"]:
            (self.root / name).symlink_to(f"usr/{name}")
        (self.root / "etc/hosts").touch()
        (self.root / "etc/nsswitch.conf").write_text("hosts: files\n")
        (self.root / "etc/host.conf").write_text("multi on\n")

    def entering(self, mounts: Sequence[Mount] = (), read_only: bool = False) -> list[Arg]:
        """A wrapper under which a command is process 1 there, and still root."""
        binds = [word for source, target, locked in [(Path("/usr"), "/usr", True), *mounts]
                 for word in (str(source), target, "ro" if locked else "rw")]
        return ["unshare", "--mount", "--pid", "--kill-child", "sh", "-ec", ENTER, "enter",
                self.root, "ro" if read_only else "rw", *binds, "--"]

    def build(self, dockerfile: Path) -> None:
        """Knows the forms that ours uses. It installs no package."""
        for line in dockerfile.read_text().replace("\\\n", " ").splitlines():
            match line.split():
                case [] | ["#" | "FROM", *_] | ["RUN", "apt-get", *_]:
                    pass
                case ["RUN", *words]:
                    run([*self.entering(), "sh", "-c", " ".join(words)])
                case ["ADD", pattern, target]:
                    (tarball,) = ROOT.glob(pattern)
                    run(["tar", "--extract", "--file", tarball], cwd=self._directory(target))
                case ["COPY", source, target]:
                    shutil.copy(ROOT / source, self._directory(target))
                case ["ENV", setting]:
                    name, _, self.env[name] = setting.partition("=")
                case ["USER", user]:
                    self.user = user
                case ["ENTRYPOINT", *words]:
                    self.entrypoint = json.loads(" ".join(words))
                case _:
                    raise ValueError(f"cannot follow '{line}'")

    def _directory(self, path: str) -> Path:
        directory = self.root / path.lstrip("/")
        directory.mkdir(parents=True, exist_ok=True)
        return directory


def as_user(image: Image, security: Mapping[str, Any]) -> list[Arg]:
    """A wrapper that applies a securityContext. There are no capabilities but those it adds."""
    user, group = image.user.split(":")
    user, group = str(security.get("runAsUser", user)), str(security.get("runAsGroup", group))
    if security.get("runAsNonRoot") and user == "0":
        raise PermissionError("runAsNonRoot forbids root")
    added = security.get("capabilities", {}).get("add", [])
    # A change of user would otherwise undo unshare's --kill-child.
    return ["setpriv", "--pdeathsig=keep",
            f"--reuid={user}", f"--regid={group}", "--clear-groups", "--no-new-privs",
            "--inh-caps=-all", "--bounding-set=-all" + "".join(f",+{it.lower()}" for it in added)]


class Container:
    """It starts at once. With `under_init`, the command is not process 1, but a child of that."""

    def __init__(self, image: Image, command: Sequence[str], env: Mapping[str, str],
                 mounts: Sequence[Mount], security: Mapping[str, Any], under_init: bool,
                 log: Path) -> None:
        self.log, self.under_init = log, under_init
        self.launcher = [*as_user(image, security), "env", "--ignore-environment",
                         *(f"{name}={value}" for name, value in {**image.env, **env}.items())]
        init = ["sh", "-c", '"$@"; exit', "init"] if under_init else []
        with open(log, "w") as output:
            self.process = subprocess.Popen(
                [*image.entering(mounts, security.get("readOnlyRootFilesystem", False)), *init,
                 *self.launcher, *command], env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
                stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    @property
    def output(self) -> str:
        return self.log.read_text()

    def _main_process(self) -> int:
        pid = self.process.pid
        for _ in range(1 + self.under_init):
            pid = int(run(["pgrep", "--oldest", f"--parent={pid}"]).stdout)
        return pid

    def execute(self, *command: str, **kwargs: Any) -> Result:
        """As `kubectl exec` does."""
        return run(["nsenter", f"--target={self._main_process()}", "--mount", "--pid", "--root",
                    "--wd", *self.launcher, *command], **kwargs)

    def terminate(self, grace_seconds: float) -> int:
        """Returns its exit status. It is an error if it would have had to be killed."""
        if self.process.poll() is None:
            os.kill(self._main_process(), signal.SIGTERM)
        return self.process.wait(grace_seconds)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
