"""A dataset whose bytes follow from its names, and a job that checks each one as it reads.

As a program, it reads the paths on stdin and prints an Outcome as JSON. It imports little.
"""

import errno
import hashlib
import json
import os
import random
import sys
from typing import Iterable, Mapping

# "right", "wrong" or the name of an errno, and how many files it was true of.
Outcome = dict[str, int]


def content(name: str, size: int) -> bytes:
    """It depends on the last part of the name, and the size."""
    return hashlib.shake_128(f"{os.path.basename(name)} {size}".encode()).digest(size)


def files(count: int, size: int, stem: str = "f") -> dict[str, bytes]:
    """Spread over a few directories. The last part of each name has its size."""
    names = (f"{number % 7}/{stem}{number}.{size}" for number in range(count))
    return {name: content(name, size) for name in names}


def shuffled(names: Iterable[str], seed: int) -> list[str]:
    order = sorted(names)
    random.Random(seed).shuffle(order)
    return order


def all_right(names: Mapping[str, bytes] | list[str]) -> Outcome:
    return {"right": len(names)}


def judge(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            data = file.read()
    except OSError as error:
        return errno.errorcode[error.errno or 0]
    return "right" if data == content(path, int(path.rpartition(".")[2])) else "wrong"


def read(paths: Iterable[str]) -> Outcome:
    outcome: Outcome = {}
    for verdict in map(judge, paths):
        outcome[verdict] = outcome.get(verdict, 0) + 1
    return outcome


if __name__ == "__main__":
    print(json.dumps(read(line.rstrip("\n") for line in sys.stdin)))
