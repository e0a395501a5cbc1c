"""A damaged cache gives the source's bytes or EIO, one warning, and never a false ENOENT."""

import os
import shutil

import pytest

from cases.job import Job
from cases.probes import outcome, read, read_by_mapping
from cases.runner import SIZES
from cases.trees import FILES, contents, make_tree

VERIFY = {"LARDER_VERIFY": "1"}


def overwrite(path, offset, data):
    path.chmod(path.stat().st_mode | 0o200)
    with open(path, "r+b") as file:
        file.seek(offset, os.SEEK_SET if offset >= 0 else os.SEEK_END)
        file.write(data)


def cut(path, fraction):
    path.chmod(path.stat().st_mode | 0o200)
    os.truncate(path, int(path.stat().st_size * fraction))


HARMS = {
    "missing": os.unlink,
    "empty": lambda path: cut(path, 0),
    "cut_short": lambda path: cut(path, 0.5),
    "bad_header": lambda path: overwrite(path, 0, b"\xff" * 64),
}
# A large file has no header: it is nothing but the source's bytes.
DAMAGE = [(part, harm) for part in ["packs/*", "slots/*", "large/*", "index"] for harm in HARMS
          if (part, harm) != ("large/*", "bad_header")]
each_damage = pytest.mark.parametrize("part, harm", DAMAGE)


def damage(larder, part, harm):
    paths = list(larder.dataset_dir().glob(part))
    assert paths
    for path in paths:
        HARMS[harm](path)


def rot(larder, name):
    """Changes the last bytes of a file where the cache keeps them."""
    for path in [*larder.dataset_dir().glob("packs/*"), *larder.dataset_dir().glob("large/*")]:
        if (offset := path.read_bytes().find(FILES[name])) >= 0:
            return overwrite(path, offset + len(FILES[name]) - 4, b"rot!")
    raise AssertionError(f"{name} is not in the cache")


def failures(job, prefix):
    """Whatever comes in place of a file's bytes."""
    return {got for name, got in contents(job, prefix).items() if got != FILES[name]}


def assert_one_warning(job):
    assert [line[:8] for line in job.messages()] == ["larder: "], job.messages()


@pytest.fixture
def orphan(larder, source, tmp_path):
    """A mapped dataset whose source is gone."""
    larder.fill(source, tmp_path / "orphan")
    shutil.rmtree(source)
    return tmp_path / "orphan"


@each_damage
def test_the_source_answers_for_what_is_damaged(larder, prefix, part, harm):
    damage(larder, part, harm)
    with Job(larder) as job:
        assert contents(job, prefix) == contents(job, prefix) == FILES
        assert sorted(job(os.listdir, prefix / "dir")) == ["first", "second", "third"]
        assert job(outcome, read, prefix / "missing") == "ENOENT"
        assert_one_warning(job)


@each_damage
def test_without_the_source_what_is_damaged_gives_eio(larder, orphan, part, harm):
    damage(larder, part, harm)
    with Job(larder) as job:
        assert failures(job, orphan) == {"EIO"}
        assert_one_warning(job)


@pytest.mark.parametrize("harm", HARMS)
def test_without_the_source_a_damaged_index_gives_no_listing(larder, orphan, harm):
    damage(larder, "index", harm)
    with Job(larder) as job:
        assert job(outcome, os.listdir, orphan / "dir") == "EIO"
        assert job(outcome, os.stat, orphan / "small") == "EIO"


def rot_a_name(larder):
    """Flips a bit in the index's row for dir/second."""
    index = larder.dataset_dir() / "index"
    overwrite(index, index.read_bytes().index(b"second"), b"r")


def test_the_source_answers_for_a_rotten_name(larder, prefix):
    rot_a_name(larder)
    with Job(larder) as job:
        assert contents(job, prefix) == FILES
        assert job(outcome, read, prefix / "dir/recond") in {"ENOENT", "EIO"}
        assert_one_warning(job)


def test_in_place_the_source_lists_a_directory_with_a_rotten_name(larder, source):
    larder.fill(source, "--immutable")
    rot_a_name(larder)
    with Job(larder) as job:
        assert sorted(job(os.listdir, source / "dir")) == ["first", "second", "third"]
        assert_one_warning(job)


def test_without_the_source_a_rotten_name_and_its_listing_give_eio(larder, orphan):
    rot_a_name(larder)
    with Job(larder) as job:
        assert job(outcome, os.listdir, orphan / "dir") == "EIO"
        assert contents(job, orphan) == {**FILES, "dir/second": "EIO"}
        assert_one_warning(job)


def test_an_empty_mount_point_does_not_answer_for_a_damaged_index(larder, source, orphan):
    damage(larder, "index", "missing")
    source.mkdir()
    with Job(larder) as job:
        assert failures(job, orphan) == {"EIO"}


def test_a_mapped_dataset_with_a_damaged_index_is_still_read_only(larder, source, tmp_path):
    larder.fill(source, tmp_path / "mapped")
    damage(larder, "index", "missing")
    with Job(larder) as job:
        assert job(outcome, os.unlink, tmp_path / "mapped/small") in {"EROFS", "EIO"}
    assert (source / "small").exists()


@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_definition_gives_no_false_enoent(larder, prefix, harm):
    damage(larder, "dataset", harm)
    with Job(larder) as job:
        assert failures(job, prefix) <= {"EIO"}
        assert_one_warning(job)


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("part", ["cache", "run/*/*"])
def test_damage_to_the_files_beside_a_dataset_gives_no_false_enoent(larder, prefix, part, harm):
    for path in larder.cache.glob(part):
        HARMS[harm](path)
    with Job(larder) as job:
        assert failures(job, prefix) <= {"EIO"}


def test_a_pack_of_another_dataset_is_not_believed(larder, orphan, tmp_path):
    packs = larder.dataset_dir() / "packs"
    larder.fill(make_tree(tmp_path / "other", {name: FILES[name][::-1] for name in FILES}))
    (other,) = set(larder.cache.glob("datasets/*/packs")) - {packs}
    shutil.copytree(other, packs, dirs_exist_ok=True)
    with Job(larder) as job:
        assert failures(job, orphan) == {"EIO"}


@pytest.mark.parametrize("name", ["small", "aligned"])
def test_a_pack_that_is_cut_under_a_reader_gives_the_source(larder, prefix, name):
    with Job(larder) as job:
        fd = job(os.open, prefix / name, os.O_RDONLY)
        start = job(os.read, fd, 100)
        damage(larder, "packs/*", "empty")
        assert start + job(os.read, fd, 1 << 20) == FILES[name]
        assert contents(job, prefix) == FILES
        assert_one_warning(job)


def test_a_pack_that_is_cut_under_a_reader_gives_no_false_end_of_file(larder, orphan):
    with Job(larder) as job:
        fd = job(os.open, orphan / "small", os.O_RDONLY)
        job(os.lseek, fd, 100, os.SEEK_SET)
        damage(larder, "packs/*", "empty")
        assert job(outcome, os.read, fd, 100) == "EIO"
        assert job(outcome, os.sendfile, job(os.pipe)[1], fd, 0, 100) == "EIO"
        assert job(os.system, f"cat /dev/fd/{fd} 2>/dev/null") != 0


def test_a_mapping_of_a_pack_that_was_cut_does_not_kill_the_reader(larder, prefix):
    with Job(larder) as job:
        assert contents(job, prefix) == FILES
        damage(larder, "packs/*", "empty")
        assert job(read_by_mapping, prefix / "aligned") == FILES["aligned"]


def test_each_damaged_dataset_gets_its_own_warning(larder, source, tmp_path):
    prefixes = [tmp_path / "one", tmp_path / "two"]
    for prefix in prefixes:
        larder.fill(source, prefix)
    for pack in larder.cache.glob("datasets/*/packs/*"):
        pack.unlink()
    with Job(larder) as job:
        assert [contents(job, prefix) for prefix in prefixes] == [FILES, FILES]
        assert len(job.messages()) == 2


def test_a_damaged_dataset_is_silent_until_it_is_used(larder, orphan):
    damage(larder, "index", "missing")
    assert larder.shimmed("ls", "/usr").stderr == ""


@pytest.mark.parametrize("part", ["packs/*", "slots/*", "large/*", "index"])
def test_a_running_process_recovers_when_a_fill_mends_the_cache(larder, source, tmp_path, part):
    larder.fill(source, tmp_path / "mapped")
    damage(larder, part, "missing")
    with Job(larder) as job:
        assert contents(job, tmp_path / "mapped") == FILES
        larder.fill(tmp_path / "mapped")
        shutil.rmtree(source)
        assert contents(job, tmp_path / "mapped") == FILES


def test_verification_passes_a_sound_cache_in_silence(larder, orphan):
    with Job(larder, env=VERIFY) as job:
        assert contents(job, orphan) == FILES
        assert job.messages() == []


@pytest.mark.parametrize("name", SIZES)
def test_verification_turns_to_the_source_for_a_rotten_file(larder, prefix, name):
    rot(larder, name)
    with Job(larder, env=VERIFY) as job:
        assert contents(job, prefix) == FILES
        assert job(read_by_mapping, prefix / name) == FILES[name]
        assert_one_warning(job)


@pytest.mark.parametrize("name", SIZES)
def test_verification_without_the_source_gives_eio_for_the_rotten_file_alone(larder, orphan, name):
    rot(larder, name)
    with Job(larder, env=VERIFY) as job:
        assert contents(job, orphan) == {**FILES, name: "EIO"}
        assert_one_warning(job)


@pytest.mark.parametrize("name", SIZES)
def test_a_fill_that_verifies_names_a_rotten_file_and_fetches_it_again(larder, source, name):
    larder.fill(source)
    rot(larder, name)
    assert f"{source}/{name}' was damaged" in larder.command("fill", source, "--verify").stderr
    assert larder.fill(source, "--verify")["fetched_files"] == 0
    shutil.rmtree(source)
    with Job(larder, env=VERIFY) as job:
        assert contents(job, source) == FILES


@pytest.fixture
def members(larder, source, tmp_path):
    shutil.make_archive(tmp_path / "shards/all", "tar", source)
    larder.fill(tmp_path / "shards", tmp_path / "data", "--unpack", "*.tar")
    return tmp_path / "data/all"


@pytest.mark.parametrize("part", ["packs/*", "slots/*", "large/*"])
def test_the_archive_answers_for_its_damaged_members(larder, members, part):
    damage(larder, part, "missing")
    with Job(larder) as job:
        assert contents(job, members) == FILES
        assert_one_warning(job)


def test_without_the_archive_its_damaged_members_give_eio(larder, members, tmp_path):
    damage(larder, "packs/*", "missing")
    shutil.rmtree(tmp_path / "shards")
    with Job(larder) as job:
        assert failures(job, members) == {"EIO"}
        of_the_damage, of_the_miss = job.messages()
    assert "cannot read some files" in of_the_damage
    assert f"cannot open source '{tmp_path}/shards'" in of_the_miss


def test_a_damaged_index_of_unpacked_members_gives_no_false_enoent(larder, members):
    damage(larder, "index", "missing")
    with Job(larder) as job:
        assert failures(job, members) == {"EIO"}
        assert_one_warning(job)
