"""Bits are flipped all over a cache, and no call through libc gives a wrong answer."""

import ast
import os
import random
import shutil
import sys
import zlib
from collections import defaultdict
from contextlib import ExitStack

import pytest

from cases import flips, reads
from cases.large import MIB, flip
from cases.trees import make_tree
from harness.nginx import Nginx
from harness.product import ROOT, Larder, run

# Long names make an index that is large enough for a delta out of few files.
EMPTY = [f"names/{number % 3}/{random.Random(number).randbytes(120).hex()}"
         for number in range(1100)]
SIZES = {**{f"small/{number}": 100 + 900 * number for number in range(6)},
         **{f"aligned/{number}": 20000 + 30000 * number for number in range(3)},
         "large/whole": 4 * MIB + 5000, "large/with-a-gap": 5 * MIB - 5000}
WRITTEN = f"names/0/{'0' * 240}"
CHANGES = {"small/0": 333, "small/new": 2000}
# The cache has room for the first of the large files, and for the start of the second.
BUDGET = "--max-size=9M"
KINDS = ["in_place", "in_place-gone", "mapped", "mapped-gone", "http", "http-gone"]
HEAD = 128
ASK = ("import ast, sys; from cases import flips; "
       "print(flips.answers(sys.argv[1], ast.literal_eval(sys.stdin.read())))")


def contents(sizes):
    return {name: reads.content(f"{name} {size}", size) for name, size in sizes.items()}


FILES = contents({**SIZES, **CHANGES})


class Subject:
    """A cache with every kind of file in it, and a copy from which it is restored."""

    def __init__(self, folder, kind, stack):
        self.larder = Larder(folder / "cache")
        self.source = folder / "export/data"
        self.prefix = self.source if kind.startswith("in_place") else folder / "served"
        self.pristine = folder / "pristine"
        self.address = self.source
        make_tree(self.source, {**dict.fromkeys(EMPTY, b""), **contents(SIZES)})
        (self.source / WRITTEN).write_bytes(b"stale")
        stack.callback(self.larder.kill_agents)
        if kind.startswith("http"):
            nginx = stack.enter_context(Nginx(folder / "nginx", f"root {folder}/export;"))
            self.address = f"{nginx.url}/data"
        self.fill_twice()
        if self.prefix == self.source:
            # The file is a bulk one, so only its dirty marks keep the cached bytes from a job.
            self.larder.shimmed("sh", "-c", 'echo new >"$0"', self.source / WRITTEN)
        self.listed = [(what, name) for name in ["", "small", "names/0", "names/1", "names/2"]
                       for what in ["list", "stat"]]
        self.listed += [("stat", name) for name in [*FILES, *EMPTY[1::9]]]
        if kind == "in_place":
            self.listed += [("stat", WRITTEN), ("whole", WRITTEN)]
        self.truth = dict(zip(self.listed, self.ask(self.listed)))
        self.check_truth()
        self.ask([("whole", name) for name in FILES])
        self.larder.kill_agents()
        if kind.endswith("-gone"):
            shutil.rmtree(self.source)
        run(["cp", "-a", self.larder.cache, self.pristine])

    def fill(self):
        flags = [BUDGET]
        if self.address != self.source:
            manifest = self.source.with_name("manifest")
            manifest.write_text("".join(f"{path.relative_to(self.source)}\n"
                                        for path in self.source.rglob("*") if path.is_file()))
            flags.append(f"--manifest={manifest}")
        self.larder.fill(self.address, self.prefix, *flags)

    def fill_twice(self):
        self.fill()
        for name, content in contents(CHANGES).items():
            (self.source / name).write_bytes(content)
        (self.source / EMPTY[0]).unlink()
        self.fill()
        for pattern in "base-*", "packs/*", "slots/*", "large/*", "partial/*", "tables/*":
            assert list(self.larder.dataset_dir().glob(pattern)), pattern

    def check_truth(self):
        """What the sound cache says is the source's, but for what a web server does not tell."""
        for (what, name), found in self.truth.items():
            real = flips.answer(self.source, (what, name))
            assert found[1] == real[1] if what == "stat" else found == real, name

    def ask(self, questions):
        env = {"PYTHONPATH": str(ROOT / "tests")}
        result = self.larder.shimmed(sys.executable, "-Sc", ASK, self.prefix, env=env,
                                     input=repr(questions))
        return ast.literal_eval(result.stdout)

    def right_answer(self, question):
        if question in self.truth:
            return self.truth[question]
        content = FILES[question[1]]
        return len(content), zlib.crc32(content)

    def restore(self):
        self.larder.kill_agents()
        shutil.rmtree(self.larder.cache)
        run(["cp", "-a", self.pristine, self.larder.cache])

    def files_by_kind(self):
        found = defaultdict(list)
        for path in sorted(self.larder.cache.rglob("*")):
            if path.is_file() and path.stat().st_size > 0:
                is_one_of_many = path.parent.parent.parent.name == "datasets"
                found[path.parent.name if is_one_of_many else path.name].append(path)
        return list(found.values())


def choose_offset(data, chance):
    """Much of a file may be padding, so a flip favours its two ends, and the bytes in use."""
    region = chance.choice(["head", "tail", "used", "used", "any"])
    if region == "head":
        return chance.randrange(min(HEAD, len(data)))
    if region == "tail":
        return len(data) - 1 - chance.randrange(min(HEAD, len(data)))
    offset = chance.randrange(len(data))
    if region == "any":
        return offset
    offset %= max(len(data.rstrip(b"\0")), 1)
    return min(len(data) - len(data[offset:].lstrip(b"\0")), len(data) - 1)


def flip_bits(path, chance):
    """Leaves the file's times as they were, as a failing drive does. Returns what it flipped."""
    before, data = path.stat(), bytearray(path.read_bytes())
    flipped = [(choose_offset(data, chance), chance.randrange(8))
               for _ in range(chance.choice([1, 1, 3, 20]))]
    path.chmod(0o600)
    with open(path, "r+b") as file:
        for offset, bit in flipped:
            data[offset] ^= 1 << bit
            os.pwrite(file.fileno(), data[offset:offset + 1], offset)
    path.chmod(before.st_mode)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    return path.name, flipped


def any_files(subject, seed, chance):
    """Each kind of file takes its turn, with two others by chance."""
    kinds = subject.files_by_kind()
    chosen = [kinds[seed % len(kinds)], *chance.sample(kinds, 2)]
    return [chance.choice(paths) for paths in chosen]


def the_packs(subject, seed, chance):
    return sorted(subject.larder.dataset_dir().glob("packs/*"))


def try_seed(subject, kind, seed, choose_files):
    """Returns how many questions were answered."""
    chance = random.Random(f"{kind} {seed}")
    subject.restore()
    flipped = [flip_bits(path, chance) for path in choose_files(subject, seed, chance)]
    questions = subject.listed + [(chance.choice(flips.WAYS), name) for name in FILES]
    chance.shuffle(questions)
    errors = [] if kind == "in_place" else ["EIO"]
    if kind.endswith("-gone"):
        # The files that the cache lacks have been deleted at the source.
        errors.append("ESTALE")
    found = dict(zip(questions, subject.ask(questions)))
    wrong = {question: got for question, got in found.items()
             if got != subject.right_answer(question) and got not in errors}
    assert not wrong, f"seed {seed} flipped {flipped}: {str(wrong)[:1000]}"
    return sum(got not in errors for got in found.values())


def try_seeds(tmp_path, kind, seeds):
    with ExitStack() as stack:
        subject = Subject(tmp_path, kind, stack)
        for seed in seeds:
            try_seed(subject, kind, seed, any_files)
        # Any seed may hit a file without which EIO is the right answer to everything. Damage to
        # the packs alone must leave at least every question on names answered.
        assert try_seed(subject, kind, seeds[0], the_packs) >= len(subject.listed)


@pytest.mark.parametrize("kind", KINDS)
def test_every_answer_is_right_or_a_clean_error(tmp_path, kind):
    first = 4 * KINDS.index(kind)
    try_seeds(tmp_path, kind, range(first, first + 4))


def test_a_write_is_seen_whichever_word_of_the_dirty_set_is_damaged(tmp_path):
    with ExitStack() as stack:
        subject = Subject(tmp_path, "in_place", stack)
        (table,) = subject.larder.cache.glob("run/*/*.written")
        sound, question = table.read_bytes(), ("whole", WRITTEN)
        used = [at for at in range(0, len(sound), 4) if sound[at:at + 4] != bytes(4)]
        # A flip in every cell at once spares no mark that could stand in for another.
        for offsets in [*([at] for at in range(3, 32, 4)), [at + 3 for at in used if at >= 32]]:
            damaged = bytearray(sound)
            for offset in offsets:
                damaged[offset] ^= 0x40
            table.write_bytes(damaged)
            assert subject.ask([question]) == [subject.truth[question]], offsets
        subject.fill()
        (subject.source / WRITTEN).write_bytes(b"written without the shim")
        assert subject.ask([question]) == [subject.truth[question]]


def test_a_damaged_dirty_set_gives_no_false_enoent_without_a_source(tmp_path):
    with ExitStack() as stack:
        subject = Subject(tmp_path, "in_place-gone", stack)
        (table,) = subject.larder.cache.glob("run/*/*.written")
        sound = table.read_bytes()
        questions = [(what, "small/1") for what in ["spawn", "stat", "whole"]]
        oldest_round, last_overflow_round, cells = [20], [28], range(32, len(sound), 8)
        for offsets in oldest_round, last_overflow_round, cells:
            damaged = bytearray(sound)
            for offset in offsets:
                damaged[offset] ^= 1
            table.write_bytes(damaged)
            assert subject.ask(questions) == ["EIO"] * 3


def test_a_partly_damaged_index_gives_no_false_enoent_without_a_source(tmp_path):
    with ExitStack() as stack:
        subject = Subject(tmp_path, "in_place-gone", stack)
        (base,) = subject.larder.dataset_dir().glob("base-*")
        questions = [question for question in subject.listed if question[0] == "stat"]
        for eighths in range(1, 8):
            flip(base, base.stat().st_size * eighths // 8)
        found = subject.ask(questions)
        assert "EIO" in found and "ENOENT" not in found


def test_a_listing_in_place_is_finished_at_the_source(tmp_path):
    with ExitStack() as stack:
        subject = Subject(tmp_path, "in_place", stack)
        (base,) = subject.larder.dataset_dir().glob("base-*")
        questions = [("list", f"names/{number}") for number in range(3)]
        for eighths in range(1, 8):
            subject.restore()
            flip(base, base.stat().st_size * eighths // 8)
            assert subject.ask(questions) == [subject.truth[question] for question in questions]


def test_a_spawned_open_gets_no_false_enoent_without_an_index_or_a_source(tmp_path):
    with ExitStack() as stack:
        subject = Subject(tmp_path, "in_place-gone", stack)
        os.truncate(subject.larder.dataset_dir() / "index", 10)
        assert subject.ask([("spawn", "small/1")]) == ["EIO"]


@pytest.mark.full
@pytest.mark.parametrize("kind", KINDS)
def test_every_answer_is_right_or_a_clean_error_for_many_seeds(tmp_path, kind):
    try_seeds(tmp_path, kind, range(100, 300))
