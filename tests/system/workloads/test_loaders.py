"""The libraries that load training data read the same through the shim as from the plain tree."""

import shutil

import pytest

from harness.conda import LOADERS
from harness.product import ROOT, run
from harness.served import PLACEMENTS, ServedTree

pytestmark = pytest.mark.full


def loaders(*args):
    return [LOADERS.program("python"), ROOT / "tests/jobs/loaders.py", *args]


@pytest.fixture(scope="module", params=PLACEMENTS)
def tree(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("loaders")
    yield ServedTree(directory, request.param, lambda root: run(loaders("write", root)))
    shutil.rmtree(directory)


@pytest.mark.parametrize("loader", [
    "pillow", "torchvision_io", "torch_load", "opencv", "numpy_load", "numpy_fromfile",
    "numpy_memmap", "arrow", "hdf5", "py_lmdb", "py_lmdb_with_locks",
])
def test_a_loader_reads_the_same_as_from_the_plain_tree(tree, loader):
    assert tree.served_output(*loaders(loader)) == tree.plain_output(*loaders(loader))
