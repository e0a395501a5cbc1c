"""write_jpegs.py DIRECTORY COUNT: writes JPEGs of about ImageNet's size in 100 class folders."""

import sys
from pathlib import Path

import numpy
from PIL import Image


def main(root, count):
    chance = numpy.random.default_rng(0)
    for number in range(count):
        # Blurred noise, which compresses about as well as a photograph.
        coarse = Image.fromarray(chance.integers(0, 256, (120, 160, 3), "uint8"))
        folder = root / f"class{number % 100:03}"
        folder.mkdir(parents=True, exist_ok=True)
        coarse.resize((500, 375), Image.BICUBIC).save(folder / f"{number:06}.jpg", quality=88)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
