"""bus_errors.py PREFIX INDEX START_METHOD

A loader's workers read on past the loss of the index. Then one faults in a mapping of its own.
"""

import mmap
import os
import sys
import tempfile
from pathlib import Path

from torch.utils.data import DataLoader


def read(paths):
    return paths[0].read_text()


def fault(_):
    with tempfile.TemporaryFile() as file:
        file.truncate(1)
        mapping = mmap.mmap(file.fileno(), 1)
        file.truncate(0)
        return mapping[0]


def main(prefix, index, start_method):
    paths = sorted(Path(prefix).iterdir())
    workers = {"num_workers": 2, "multiprocessing_context": start_method}
    loader = DataLoader(paths, collate_fn=read, persistent_workers=True, **workers)
    print(*loader)
    os.truncate(index, 0)
    print(*loader)
    try:
        print(*DataLoader(paths, collate_fn=fault, **workers))
    except RuntimeError:
        print("a worker died")


if __name__ == "__main__":
    main(*sys.argv[1:])
