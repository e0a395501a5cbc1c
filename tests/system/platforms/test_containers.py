"""The manual's recipes for containers, as a user without root, in an image with only a glibc."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from cases.home import OWNER
from cases.trees import make_tree
from harness.conda import APPTAINER
from harness.installed import make
from harness.product import ROOT, SANITIZER_RUNTIME, Larder, plain_env, run

__test__ = not SANITIZER_RUNTIME
pytestmark = [pytest.mark.full,
              pytest.mark.skipif(os.geteuid() != 0, reason="becoming another user needs root")]

MANUAL = (ROOT / "docs/launchers.md").read_text().replace("\\\n", " ")
ENGINES = {"apptainer": "Apptainer", "bwrap": "bubblewrap"}
FIRST_FLAG = {"apptainer": "--nv", "bwrap": "--bind train /"}
FILES = {f"class{number % 2}/{number}": f"sample {number}\n".encode() for number in range(6)}
# The image's "python" is a shell, and this is its training script.
TRAIN = 'for file in "$1"/*/*; do read -r line <"$file" && echo "$line"; done'
EXPECTED = b"".join(content for _, content in sorted(FILES.items())).decode()


def make_image(root):
    """A shell, and the libraries of glibc."""
    for library in re.findall(r"^/(.*\.so\.\d+)$", run(["dpkg", "--listfiles", "libc6"]).stdout,
                              re.M):
        (root / library).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path("/", library), root / library)
    for directory in "lib", "lib64":
        if not (root / directory).exists():
            (root / directory).symlink_to(f"usr/{directory}")
    for directory in "bin", "usr/bin", "etc", "proc", "dev", "tmp":
        (root / directory).mkdir(parents=True, exist_ok=True)
    shutil.copy("/bin/sh", root / "bin/sh")
    (root / "usr/bin/python").symlink_to("/bin/sh")
    (root / "train.py").write_text(TRAIN)


class Node:
    """A directory whose paths stand for the manual's, and a user who works in it."""

    def __init__(self, path, engine):
        self.path, self.engine = path, engine

    def shell(self, script, **kwargs):
        script = re.sub(r"(?<=[ =,:])/(?=opt|nvme|mnt)", f"{self.path}/", script)
        # Where the user may not open /dev/fuse, Apptainer has to unpack its image.
        variables = {**plain_env(), "HOME": str(self.path), "APPTAINER_UNSQUASH": "1",
                     "LARDER_CACHE": f"{self.path}/nvme/larder",
                     "PATH": f"{self.path}/opt/larder/bin:{APPTAINER.directory}/bin:/usr/bin:/bin"}
        return run([*self.as_user(), "sh", "-ec", script], env=variables, cwd=self.path, **kwargs)

    def as_user(self):
        """The user must be able to reach the engine, which may be in root's home."""
        home = APPTAINER.directory.parents[-2]
        return ["unshare", "--mount", "sh", "-ec",
                'mount --bind "$0" engine; mount -t tmpfs -o mode=755 none "$1"; mkdir -p "$0"; '
                'mount --move engine "$0"; shift; exec "$@"', APPTAINER.directory, home,
                "setpriv", f"--reuid={OWNER}", f"--regid={OWNER}", "--clear-groups"]

    def recipe(self):
        (line,) = re.findall(rf"^    ({self.engine} .*)", MANUAL, re.M)
        return " ".join(line.split())

    def train(self, prefix, *edits, **kwargs):
        """Follows the recipe, with each (old, new) replaced in it."""
        recipe = self.recipe()
        for old, new in [("train.py /mnt/nfs/coco", f"/train.py {prefix}"), *edits]:
            assert old in recipe
            recipe = recipe.replace(old, new)
        return self.shell(recipe, **kwargs)


@pytest.fixture(scope="module")
def tarball():
    return ROOT / make("dist").stdout.splitlines()[-1]


@pytest.fixture(params=ENGINES)
def node(request, tarball):
    APPTAINER.program("apptainer")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        path = Path(directory)
        make_image(path / "train")
        make_tree(path / "mnt/nfs/coco", FILES)
        for name in "opt/larder", "nvme/larder", "engine":
            (path / name).mkdir(parents=True)
        run(["tar", "--extract", "--strip-components=1", "--file", tarball],
            cwd=path / "opt/larder")
        run(["chown", "-R", f"{OWNER}:{OWNER}", path])
        node = Node(path, request.param)
        if node.engine == "apptainer":
            node.shell("apptainer --quiet build train.sif train")
        yield node


def counts(result):
    report = re.search(r"^larder: (\d+) hits? .*, (\d+) miss", result.stderr, re.M)
    assert result.stdout == EXPECTED, result.stderr
    return int(report[1]), int(report[2])


def test_a_dataset_in_place_is_served(node):
    node.shell("larder fill /mnt/nfs/coco; touch /mnt/nfs/coco/checkpoint")

    assert counts(node.train("/mnt/nfs/coco")) == (len(FILES), 0)


def test_a_mapped_dataset_is_served_at_a_path_that_the_image_lacks(node):
    node.shell("larder fill /mnt/nfs/coco /data/coco; rm -r /mnt/nfs/coco/*")

    assert counts(node.train("/data/coco")) == (len(FILES), 0)


def test_misses_reach_a_bucket_through_the_agent_in_the_container(node, store):
    store.objects = FILES
    node.shell("larder fill s3://bucket /data/coco --index-only --no-sign-request "
               f"--endpoint-url {store.url}")
    try:
        assert counts(node.train("/data/coco")) == (0, len(FILES))
    finally:
        Larder(node.path / "nvme/larder").kill_agents()


def test_the_shim_of_make_install_serves_where_its_program_cannot_run(node):
    shutil.rmtree(node.path / "opt/larder")
    make("install", f"PREFIX={node.path}/opt/larder")
    node.shell("larder fill /mnt/nfs/coco /data/coco")
    (setting,) = re.findall(rf"`(--\w+ LD_PRELOAD\S* ?\S*)` for {ENGINES[node.engine]}",
                            " ".join(MANUAL.split()))

    assert "libl" in node.train("/data/coco", status=127).stderr
    assert node.train("/data/coco", ("/opt/larder/bin/larder run --report -- ", ""),
                      (FIRST_FLAG[node.engine], f"{FIRST_FLAG[node.engine]} {setting}")
                      ).stdout == EXPECTED


def test_doctor_passes_inside(node):
    node.shell("larder fill /mnt/nfs/coco")
    result = node.train("/mnt/nfs/coco", ("--report -- python /train.py /mnt/nfs/coco",
                                          "-- /opt/larder/bin/larder doctor"))

    assert "is served" in result.stdout and "0 failures" in result.stdout


def test_the_engine_starts_from_a_shell_that_has_the_shim(node):
    node.shell("larder fill /mnt/nfs/coco /data/coco")
    result = node.train("/data/coco", (f"{node.engine} ", f'eval "$(larder env)"; {node.engine} '))

    assert counts(result) == (len(FILES), 0)
