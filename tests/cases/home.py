"""A place where other users can run the product."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from cases.runner import CASES
from harness.product import LARDER, SHIM, Larder, run

IS_ROOT = os.geteuid() == 0
OWNER, STRANGER = 65534, 65533


class Home:
    """A directory with copies of the programs, since the build may be out of another user's reach.

    Commands run as another user when the tests run as root, and otherwise as the same one.
    """

    def __init__(self, path):
        self.path = path
        self.larder = Larder(path / "cache")
        self.groups = {}  # of each user, beside the one with the user's own number
        self.umask = 0o022
        path.chmod(0o777)
        for program in [LARDER, SHIM, CASES]:
            shutil.copy(program, path)
            (path / program.name).chmod(0o755)

    def options(self, shimmed=False, user=OWNER, env=None):
        """For subprocess."""
        env = self.larder.shim_env(env) if shimmed else self.larder.tool_env(env)
        if shimmed:
            env["LD_PRELOAD"] = env["LD_PRELOAD"].replace(str(SHIM), str(self.path / SHIM.name))
        identity = {"user": user, "group": user, "extra_groups": self.groups.get(user, [])}
        return {"env": env, "cwd": self.path, "umask": self.umask, **(identity if IS_ROOT else {})}

    def run(self, *command, shimmed=False, user=OWNER, env=None, **kwargs):
        return run(command, **self.options(shimmed, user, env), **kwargs)

    def fill(self, name):
        """What the user may not read fails to be fetched, and the rest is kept."""
        assert self.run("./larder", "fill", "source", self.path / name, status=None).returncode < 2
        return self.path / name


@contextmanager
def new_home():
    with tempfile.TemporaryDirectory(dir="/tmp") as path:
        home = Home(Path(path))
        try:
            yield home
        finally:
            home.larder.kill_agents()
            run(["chmod", "-R", "u+rwx", path])
