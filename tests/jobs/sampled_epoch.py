"""One rank's epoch through a DataLoader. Prints the paths that it read, as JSON.

sampled_epoch.py SAMPLES WORLD_SIZE RANK SEED EPOCH WORKERS [drop-last]

SAMPLES is an ImageFolder's root, or a list of paths.
"""

import json
import os
import sys
import time
from pathlib import Path

from torch.utils.data import DataLoader, DistributedSampler

BATCH = 8
DECODING_SECONDS = 0.004


class Samples:
    def __init__(self, samples):
        if os.path.isdir(samples):
            from torchvision.datasets import ImageFolder
            self.paths = [path for path, _ in ImageFolder(samples).samples]
        else:
            self.paths = Path(samples).read_text().split()

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        Path(self.paths[index]).read_bytes()
        time.sleep(DECODING_SECONDS)
        return self.paths[index]


def main():
    samples = Samples(sys.argv[1])
    world_size, rank, seed, epoch, workers = map(int, sys.argv[2:7])
    sampler = DistributedSampler(samples, world_size, rank, seed=seed,
                                 drop_last="drop-last" in sys.argv[7:])
    sampler.set_epoch(epoch)
    loader = DataLoader(samples, BATCH, sampler=sampler, num_workers=workers)
    print(json.dumps([path for batch in loader for path in batch]))


if __name__ == "__main__":
    main()
