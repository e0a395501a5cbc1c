"""Files in the formats that training jobs use, and the libraries that read them.

loaders.py write DIRECTORY   writes the files
loaders.py LOADER            prints a digest of all that one library reads from the files in $DATA

Each loader imports its own library, so that the others are not in the process.
"""

import os
import sys
from pathlib import Path
from zlib import crc32

import numpy

# The store keeps small, page-aligned and large files in three ways: each format comes in all three.
SIDES = {"small": 20, "medium": 200, "large": 1300}


def write(root):
    import h5py
    import lmdb
    import pyarrow.feather
    import pyarrow.parquet
    import torch
    from PIL import Image

    chance = numpy.random.default_rng(0)
    for name, side in SIDES.items():
        folder = root / name
        folder.mkdir()
        # Twins have the same size, and so differ only in their bytes and their identity.
        for twin in ("a", "b"):
            pixels = chance.integers(256, size=(side, side, 3), dtype="uint8")
            stem = folder / twin
            for suffix in ("jpg", "png", "tiff"):
                Image.fromarray(pixels).save(f"{stem}.{suffix}")
            numpy.save(stem, pixels)
            numpy.savez(stem, pixels=pixels)
            pixels.tofile(f"{stem}.raw")
            torch.save(torch.from_numpy(pixels), f"{stem}.pt")
            table = pyarrow.table({"row": [row.tobytes() for row in pixels]})
            pyarrow.parquet.write_table(table, f"{stem}.parquet")
            pyarrow.feather.write_feather(table, f"{stem}.arrow", compression="uncompressed")
            numpy.savetxt(f"{stem}.csv", pixels[:, 0], fmt="%d", delimiter=",")
            with h5py.File(f"{stem}.h5", "w") as file:
                file.create_dataset("pixels", data=pixels, chunks=True)
                file["small"] = h5py.ExternalLink("../small/a.h5", "pixels")
            with lmdb.open(f"{stem}.lmdb", map_size=1 << 30) as env, env.begin(write=True) as txn:
                for number, row in enumerate(pixels):
                    txn.put(b"%05d" % number, row.tobytes())


def pillow(root):
    from PIL import Image

    for path in find(root, "jpg", "png", "tiff"):
        with Image.open(path) as image:
            yield path, image


def torchvision_io(root):
    from torchvision.io import decode_image, read_file

    for path in find(root, "jpg", "png"):
        yield path, read_file(path)
        yield path, decode_image(path)


def torch_load(root):
    import torch

    for path in find(root, "pt"):
        yield path, torch.load(path)
        yield path, torch.load(path, mmap=True)
    for path in find(root, "raw"):
        yield path, torch.from_file(path, size=os.path.getsize(path), dtype=torch.uint8)


def opencv(root):
    import cv2

    for path in find(root, "jpg", "png", "tiff"):
        yield path, cv2.imread(path)


def numpy_load(root):
    for path in find(root, "npy"):
        yield path, numpy.load(path)
    for path in find(root, "npz"):
        yield path, numpy.load(path)["pixels"]
    for path in find(root, "csv"):
        yield path, numpy.loadtxt(path, delimiter=",")


def numpy_fromfile(root):
    for path in find(root, "raw"):
        yield path, numpy.fromfile(path, "uint8", offset=7)
        with open(path, "rb") as file:
            yield path, bytearray(file.read(10))
            yield path, numpy.fromfile(file, "uint8", count=500)
            yield path, bytearray(file.read())


def numpy_memmap(root):
    for path in find(root, "npy"):
        yield path, numpy.load(path, mmap_mode="r")
    for path in find(root, "raw"):
        private = numpy.memmap(path, mode="c")
        private[::100] = 0
        yield path, private
        yield path, numpy.memmap(path, mode="r", offset=len(private) // 2)


def arrow(root):
    import pyarrow.csv
    import pyarrow.dataset
    import pyarrow.parquet

    def rows(table):
        return bytearray().join(table["row"].to_pylist())

    for path in find(root, "parquet"):
        yield path, rows(pyarrow.parquet.read_table(path))
        yield path, rows(pyarrow.parquet.read_table(path, memory_map=True))
    for path in find(root, "arrow"):
        yield path, rows(pyarrow.ipc.open_file(pyarrow.memory_map(path)).read_all())
    for path in find(root, "csv"):
        yield path, pyarrow.csv.read_csv(path)[0].to_numpy()
    found = pyarrow.dataset.dataset(root, format="parquet", exclude_invalid_files=True)
    yield root, rows(found.to_table().sort_by("row"))


def hdf5(root):
    import h5py

    # All are open at once, since HDF5 takes files with the same inode for one.
    for file in [h5py.File(path, "r") for path in find(root, "h5")]:
        yield file.filename, file["pixels"][:]
        yield file.filename, file["small"][:]


def py_lmdb(root):
    import lmdb

    for path in find(root, "lmdb"):
        with lmdb.open(path, readonly=True, lock=False) as env, env.begin() as txn:
            yield path, bytearray().join(value for _, value in txn.cursor())


def py_lmdb_with_locks(root):
    """This opens lock.mdb for writing, and does without it on a read-only file system."""
    import lmdb

    for path in find(root, "lmdb"):
        with lmdb.open(path, readonly=True) as env, env.begin() as txn:
            yield path, bytearray().join(value for _, value in txn.cursor())


def find(root, *suffixes):
    paths = sorted(str(path) for suffix in suffixes for path in root.glob(f"*/*.{suffix}"))
    assert len(paths) == 2 * len(SIDES) * len(suffixes), paths
    return paths


def load(loader):
    for path, loaded in globals()[loader](Path(os.environ["DATA"])):
        array = numpy.asarray(loaded)
        assert array.size > 1, f"nothing was loaded from {path}"
        print(path, array.shape, crc32(array.tobytes()))


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(Path(sys.argv[2]))
    else:
        load(sys.argv[1])
