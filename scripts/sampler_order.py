#!/usr/bin/env python3
"""Prints the paths that PyTorch's DistributedSampler gives some ranks, for `larder fill --order`.

    larder run -- python sampler_order.py /data/train --world-size 16 --rank 0 1 2 3 --epoch 5
"""

import argparse
import os
import sys
from itertools import chain

from torch.utils.data import DistributedSampler


def as_line(path: bytes) -> bytes:
    """Only in quotes does a path keep its line ends, and the blanks at its end."""
    if path != path.strip() or any(byte in path for byte in b"\r\n\t,;|"):
        return b'"' + path.replace(b'"', b'""') + b'"'
    return path


def sample_lines(samples: str) -> list[bytes]:
    """The line for each sample, by its index in the job's dataset."""
    if os.path.isdir(samples):
        from torchvision.datasets import ImageFolder
        folder = ImageFolder(os.path.abspath(samples))
        return [as_line(os.fsencode(path)) for path, _ in folder.samples]
    # One sample too many would give quite another shuffle.
    with open(samples, "rb") as file:
        return [line for line in file.read().splitlines() if line.strip()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("samples", help="an ImageFolder's root, or a file with the path of each "
                                        "sample, in the dataset's order")
    parser.add_argument("--world-size", type=int, default=1)
    parser.add_argument("--rank", type=int, nargs="+", default=[0], help="those on this node")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--epoch", type=int, default=0)
    parser.add_argument("--drop-last", action="store_true", help="as the sampler has it")
    args = parser.parse_args()

    try:
        lines = sample_lines(args.samples)
        samplers = [DistributedSampler(lines, args.world_size, rank, seed=args.seed,
                                       drop_last=args.drop_last) for rank in args.rank]
    except (OSError, ValueError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
    for sampler in samplers:
        sampler.set_epoch(args.epoch)
    # The ranks advance together, so their samples take turns.
    for index in chain.from_iterable(zip(*samplers)):
        sys.stdout.buffer.write(lines[index] + b"\n")


if __name__ == "__main__":
    main()
