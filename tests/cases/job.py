"""A long-running process under the shim, which calls the functions that a test sends it."""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.product import ROOT


class Job:
    """`job(function, *args)` returns or raises as the call did in the job's process.

    The function comes from the standard library or from this directory. `wrapper` is a command
    that starts the job.
    """

    def __init__(self, larder, env=None, cwd=None, wrapper=()):
        self.stderr = tempfile.NamedTemporaryFile()
        self.process = subprocess.Popen(
            [*wrapper, sys.executable, "-S", "-c", "from cases import probes; probes.serve()"],
            env=larder.shim_env({"PYTHONPATH": str(ROOT / "tests"), **(env or {})}), cwd=cwd,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.stderr)
        self(int)  # so that it has started before the test goes on

    def __call__(self, function, *args):
        self.process.stdin.write(pickle.dumps((function, args)))
        self.process.stdin.flush()
        try:
            result, error = pickle.load(self.process.stdout)
        except EOFError:
            raise AssertionError(f"the job ended with {self.process.wait()}: {self.messages()}")
        if error:
            raise error
        return result

    def messages(self):
        """The lines on its stderr so far."""
        return Path(self.stderr.name).read_text(errors="replace").splitlines()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.stderr, self.process:
            self.process.kill()
