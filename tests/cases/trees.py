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


def make_bulk(root, suffix=""):
    """Adds a hundred directories with a sample in each. In place, that makes every file below
    `root` that has the suffix a bulk one, with the directories that hold them."""
    return make_tree(root, {f"sample-{number}/data{suffix}": b"" for number in range(100)})


def contents(job, prefix):
    """What a job gets for each of FILES: its bytes, or the name of an errno."""
    return {name: job(outcome, read, prefix / name) for name in FILES}


def replace(path, content):
    """Changes a file as careful writers do, which leaves the old one to whoever has it open."""
    draft = path.with_name("draft")
    draft.write_bytes(content)
    draft.rename(path)
