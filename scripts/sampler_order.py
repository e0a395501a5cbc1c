#!/usr/bin/env python3
"""Prints the paths that PyTorch's DistributedSampler gives some ranks, for `larder fill --order`.

    larder run -- python sampler_order.py /data/train --world-size 16 --rank 0 1 2 3 --epoch 5
"""

import argparse
import os
import sys
from itertools import chain

from torch.utils.data import DistributedSampler


def sample_paths(samples: str) -> list[str]:
    """The path of each sample, by its index in the job's dataset."""
    if os.path.isdir(samples):
        from torchvision.datasets import ImageFolder
        return [path for path, _ in ImageFolder(os.path.abspath(samples)).samples]
    with open(samples, errors="surrogateescape") as lines:
        return [line.rstrip("\n") for line in lines]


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
        paths = sample_paths(args.samples)
        samplers = [DistributedSampler(paths, args.world_size, rank, seed=args.seed,
                                       drop_last=args.drop_last) for rank in args.rank]
    except (OSError, ValueError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
    for sampler in samplers:
        sampler.set_epoch(args.epoch)
    # The ranks advance together, so their samples take turns.
    for index in chain.from_iterable(zip(*samplers)):
        sys.stdout.buffer.write(os.fsencode(paths[index]) + b"\n")


if __name__ == "__main__":
    main()
