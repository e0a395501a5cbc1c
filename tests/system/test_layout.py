"""The folders of the product form layers, so that each can be read without those above it."""
import graphlib
import re
from collections import defaultdict
from pathlib import Path

from harness.product import ROOT

PARTS = ("cachestore", "shim", "tools")


def sources(*folders):
    return sorted(path for folder in folders for path in (ROOT / folder).rglob("*.[ch]"))


def includes():
    """Yields each file of the product with each header of the product that it includes."""
    for path in sources(*PARTS):
        for header in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
            yield path.relative_to(ROOT), Path(header)


def test_no_folders_include_each_other_even_by_way_of_others():
    reasons = defaultdict(dict)
    for path, header in includes():
        if header.parent != path.parent:
            reasons[path.parent][header.parent] = f"{path} includes {header}"
    assert len(reasons) > len(PARTS)

    try:
        graphlib.TopologicalSorter(reasons).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        steps = [reasons[user][used] for used, user in zip(cycle, cycle[1:])]
        raise AssertionError("these form a cycle:\n" + "\n".join(steps)) from None
