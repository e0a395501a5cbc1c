"""Small datasets for the tests of the shim."""

import random

from cases.probes import outcome, read
from cases.runner import SIZES

# A file for each way in which one is stored, and neighbours for them in the pack.
FILES = {name: random.Random(name).randbytes(size) for name, size in {
    **SIZES, "dir/first": 10, "dir/second": 5000, "dir/third": 40000}.items()}


def make_tree(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def make_bulk(root):
    """Adds a hundred empty samples, and a hundred directories with one each. In place, every file
    without a suffix in `root` or in a directory there is then bulk, as are those directories."""
    names = [name for number in range(100) for name in (f"blank-{number}", f"sample-{number}/data")]
    return make_tree(root, dict.fromkeys(names, b""))


def contents(job, prefix):
    """What a job gets for each of FILES: its bytes, or the name of an errno."""
    return {name: job(outcome, read, prefix / name) for name in FILES}


def replace(path, content):
    """Changes a file as careful writers do, which leaves the old one to whoever has it open."""
    draft = path.with_name("draft")
    draft.write_bytes(content)
    draft.rename(path)
