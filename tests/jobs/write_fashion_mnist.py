"""write_fashion_mnist.py DIRECTORY: writes Debian's Fashion-MNIST as PNG files in class folders."""

import gzip
import sys
from pathlib import Path

import numpy
from PIL import Image

PACKAGE = Path("/usr/share/datasets/fashion-mnist")
CLASSES = ("t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag",
           "ankle-boot")


def read_idx(name, header_bytes):
    return numpy.frombuffer(gzip.decompress((PACKAGE / name).read_bytes())[header_bytes:], "uint8")


def main(root):
    for name in CLASSES:
        (root / name).mkdir(parents=True)
    for split in ("train", "t10k"):
        images = read_idx(f"{split}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
        labels = read_idx(f"{split}-labels-idx1-ubyte.gz", 8)
        for number, (image, label) in enumerate(zip(images, labels, strict=True)):
            Image.fromarray(image).save(root / CLASSES[label] / f"{split}-{number:05}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
