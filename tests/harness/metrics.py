"""Reads Prometheus's text format, once promtool has accepted it."""

import os
import re
import shutil
import tempfile
from pathlib import Path

from harness.product import BUILD, run


def _promtool() -> Path:
    """Debian's package is only unpacked, since to install it would start a server."""
    program = Path(shutil.which("promtool") or BUILD / "promtool")
    if not program.exists():
        has_its_own = run(["apt-cache", "show", "promtool"], status=None).stdout
        package = "promtool" if has_its_own else "prometheus"
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            run(["sh", "-ec", 'apt-get download "$0"; dpkg-deb --extract ./*.deb .', package],
                cwd=folder, env=os.environ, timeout=600)
            Path(folder, "usr/bin/promtool").rename(program)
    return program


def checked(text: str) -> dict[str, float]:
    """The samples, by their names and labels as they are written."""
    result = run([_promtool(), "check", "metrics"], input=text)
    if result.stderr.strip():
        raise AssertionError(result.stderr)
    return {name: float(value) for name, value in re.findall(r"^(\w.*) (\S+)$", text, re.M)}
