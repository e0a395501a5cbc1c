"""timed_epoch.py DIRECTORY: loads one epoch of an ImageFolder as for ResNet, with no model.

Prints the seconds to build the dataset object, the images a second, and a checksum of the batches.
"""

import sys
import time
import zlib

import torch
from torch.utils.data import DataLoader
from torchvision import datasets, transforms


def main(directory):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    began = time.perf_counter()
    images = datasets.ImageFolder(directory, transforms.Compose([
        transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(),
        transforms.PILToTensor()]))
    built = time.perf_counter()
    checksum = 0
    for inputs, _ in DataLoader(images, batch_size=50, shuffle=True, num_workers=2):
        checksum = zlib.crc32(inputs.numpy(), checksum)
    print(built - began, len(images) / (time.perf_counter() - built), checksum)


if __name__ == "__main__":
    main(sys.argv[1])
