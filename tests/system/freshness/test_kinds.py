"""The fill tells samples from what lies beside them, on the layouts that real datasets have."""

import json

import pytest

from cases.trees import make_tree

LARGE = 4 << 20


def each(pattern, *counts):
    """The names of a pattern for every combination of numbers, as in each("{}/{}.jpg", 3, 50)."""
    numbers = [()]
    for count in counts:
        numbers = [(*head, last) for head in numbers for last in range(count)]
    return [pattern.format(*it) for it in numbers]


# The samples of each layout, and what lies beside them.
LAYOUTS = {
    "imagenet": (each("train/n{0:08}/n{0:08}_{1}.JPEG", 100, 2) + each("val/val_{}.JPEG", 100),
                 ["meta.bin", "train/.index", "train/ckpt/last.pt", "val/labels.txt"]),
    "coco": (each("train2017/{:012}.jpg", 120),
             ["annotations/instances_train2017.json", "annotations/captions_train2017.json"]),
    "yolo": (each("images/train/{}.jpg", 100) + each("labels/train/{}.txt", 100),
             ["data.yaml", "labels/train.cache", "runs/detect/train/weights/last.pt"]),
    "librispeech": (each("train-clean-100/{0}/{1}/{0}-{1}-{2}.flac", 100, 1, 2)
                    + each("train-clean-100/{0}/{1}/{0}-{1}.trans.txt", 100, 1),
                    ["SPEAKERS.TXT", "README.TXT"]),
    "zarr": (each("era5.zarr/t2m/{}.{}.0", 12, 12) + each("era5.zarr/time/{}", 100),
             ["era5.zarr/.zgroup", "era5.zarr/t2m/.zarray", "era5.zarr/t2m/.zattrs"]),
    "zarr 3": (each("a.zarr/c/{}/{}", 100, 2), ["a.zarr/zarr.json"]),
    "a directory for each sample": (each("case{}/image.nii.gz", 100) + each("case{}/a.json", 100),
                                    ["splits.csv", "config.json", "prep.lock", "best/model.pt",
                                     "checkpoints/checkpoint-1/trainer_state.json"]),
    "a git repository": (each("class{}/0.jpg", 100) + each(".git/objects/{:02x}/f00d", 100),
                         [".git/HEAD", ".git/index", ".git/refs/heads/main", "LICENSE"]),
    "hugging face": (each("hub/datasets--a--b/blobs/{:040x}", 100)
                     + each("hub/datasets--a--b/snapshots/f00d/data/{}.parquet", 100),
                     ["hub/datasets--a--b/refs/main", "hub/version.txt", "token",
                      "hub/datasets--a--b/snapshots/f00d/README.md"]),
}


def kinds(larder, root):
    listed = json.loads(larder.command("ls", "--json", "--recursive", root).stdout)
    return {it["path"]: it["kind"] for it in listed}


def fill(larder, root, names, *flags):
    larder.fill("--index-only", *flags, make_tree(root, dict.fromkeys(names, b"")))
    return kinds(larder, root)


def parents(names):
    return {name.rpartition("/")[0] for name in names} - {""}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_samples_are_bulk_and_the_rest_is_live(larder, tmp_path, layout):
    samples, others = LAYOUTS[layout]
    found = fill(larder, tmp_path / "data", samples + others)

    assert {found[name] for name in [*samples, *parents(samples)]} == {"bulk"}
    assert {found[name] for name in others} == {"live"}
    assert {found[name] for name in parents(others) - parents(samples) - {"train"}} <= {"live"}


@pytest.mark.parametrize("pattern", ["dir/{}.jpg", "dir/{}/a.jpg"])
@pytest.mark.parametrize("count, kind", [(99, "live"), (100, "bulk")])
def test_it_takes_a_hundred(larder, tmp_path, pattern, count, kind):
    assert set(fill(larder, tmp_path / "data", each(pattern, count)).values()) == {kind}


def test_a_directory_of_directories_is_bulk_only_among_a_hundred_such(larder, tmp_path):
    found = fill(larder, tmp_path / "data", [*each("speakers/{}/1/a.flac", 100),
                                             *each("classes/{}/a.jpg", 100), "classes/runs/1/a.pt"])
    assert (found["speakers/7"], found["classes/runs"]) == ("bulk", "live")


def test_a_pattern_that_matches_nothing_is_named(larder, tmp_path):
    root = make_tree(tmp_path / "data", {"runs/a.pt": b""})
    said = larder.command("fill", root, "--live", "runs/", "--live", f"{root}/runs/").stderr
    assert said.count("--live") == 1 and f"'{root}/runs/' matches nothing" in said


def test_an_empty_directory_among_the_classes_is_live(larder, tmp_path):
    (tmp_path / "data/checkpoints").mkdir(parents=True)
    assert fill(larder, tmp_path / "data", each("{}/a.jpg", 100))["checkpoints"] == "live"


def test_of_too_many_small_files_only_the_shallowest_stay_live(larder, tmp_path):
    root = tmp_path / "data"
    make_tree(root, {"0/0/model.pt": bytes(LARGE)})
    deep = each("{}/{}/{}.wav", 11, 11, 83)
    found = fill(larder, root, ["config.yaml", "0/notes.txt", *deep])

    assert {found[name] for name in [*deep, *parents(deep)]} == {"bulk"}
    assert {found[name] for name in ["config.yaml", "0", "0/notes.txt", "0/0/model.pt"]} == {"live"}


def test_a_pattern_adds_live_names_until_it_is_dropped(larder, tmp_path):
    root = tmp_path / "data"
    names = each("runs/ckpt/{}.pt", 100) + each("images/{}.jpg", 100)
    found = fill(larder, root, names, "--live", "runs/", "--live", "images/7.*")
    assert {name for name in found if found[name] == "live"} == {
        "runs", "runs/ckpt", *names[:100], "images/7.jpg"}

    larder.fill(root)
    assert kinds(larder, root) == found
    larder.fill(root, root)
    assert {name for name, kind in kinds(larder, root).items() if kind == "live"} == {"runs"}


def test_a_name_changes_its_kind_without_being_fetched_again(larder, tmp_path):
    root = make_tree(tmp_path / "data", dict.fromkeys(each("{}.jpg", 99), b"x"))
    larder.fill(root)
    assert larder.fill(make_tree(root, {"last.jpg": b"x"}))["fetched_files"] == 1
    assert set(kinds(larder, root).values()) == {"bulk"}
    assert not larder.fill(root)["published"]


def test_ls_shows_the_kinds_when_it_is_asked(larder, tmp_path):
    root = tmp_path / "data"
    fill(larder, root, ["labels.csv", *each("images/{}.jpg", 100)])
    assert larder.command("ls", "--kind", root).stdout == "bulk images\nlive labels.csv\n"


def test_a_dataset_that_checks_nothing_has_no_live_name(larder, tmp_path):
    assert fill(larder, tmp_path / "data", ["a"], "--immutable") == {"a": "bulk"}
    larder.fill(tmp_path / "data", tmp_path / "mapped")
    assert kinds(larder, tmp_path / "mapped") == {"a": "bulk"}
