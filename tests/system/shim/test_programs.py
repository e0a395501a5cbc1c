"""Everyday programs print the same through the shim as on the plain tree.

Directories may be listed in any order, so whatever depends on that order is sorted.
"""

import gzip
import os
import random
import sys
import zipfile
from textwrap import dedent

import pytest

from harness.product import PROGRAMS, ROOT
from harness.served import PLACEMENTS, ServedTree

SIZES = (0, 1, 4095, 4096, 4097, 16384, 110000, (4 << 20) + 1)


def write_tree(root):
    chance = random.Random(0)
    words = "".join(f"{chance.choice(['oats', 'rye', 'salt'])} {n}\n" for n in range(3000)).encode()
    files = {
        **{f"sizes/{size}": chance.randbytes(size) for size in SIZES},
        **{f"wide/{n:04}-{'x' * 100}": b"%d\n" % n for n in range(300)},
        **{f"names/{name}": name.encode() for name in ("a b", "-n", ".dot", "día", "y" * 255)},
        "deep/a/b/c/d/leaf": b"leaf\n",
        "text/words.txt": words,
        "text/words.txt.gz": gzip.compress(words, mtime=0),
        "text/labels.csv": b"cat,0\ndog,1\nowl,2\n",
        "code/settings.sh": b"batch=24\n",
        "code/config.json": b'{"batch": 24}',
        "code/recipe.py": b"BATCH = 24\n",
        "code/Recipe.pm": b"package Recipe; our $batch = 24; 1;\n",
    }
    links = {"file": "../text/words.txt", "folder": "../deep/a/b", "dangling": "absent",
             "loop": "loop"}
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    (root / "empty").mkdir()
    (root / "links").mkdir()
    for name, target in links.items():
        (root / "links" / name).symlink_to(target)
    (root / "links/hard").hardlink_to(root / "text/labels.csv")
    (root / "code/settings.sh").chmod(0o750)
    os.utime(root / "sizes/1", ns=(0, 1_234_567_890_123_456_789))
    with zipfile.ZipFile(root / "code/bundle.zip", "w") as bundle:
        bundle.writestr("bundled.py", "EPOCHS = 90\n")


@pytest.fixture(scope="module", params=PLACEMENTS)
def tree(request, tmp_path_factory):
    return ServedTree(tmp_path_factory.mktemp("programs"), request.param, write_tree)


def assert_same(tree, *command):
    assert tree.served_output(*command).splitlines() == tree.plain_output(*command).splitlines()


def cases(scripts):
    return pytest.mark.parametrize("script", map(dedent, scripts.values()), ids=list(scripts))


SHELL_PRELUDE = """
    set -euo pipefail
    shopt -s inherit_errexit
    fails() { if "$@" 2>&1; then return 1; else echo "status $?"; fi; }
    # What a copy of the tree holds.
    inventory() {
        find "$1" ! -type d -printf '%P %y %m %n %s %l\\n' -o -printf '%P/ %m\\n' | sort
        find "$1" -type f -exec cksum {} + | sort
    }
    mtimes() { find "$1" -mindepth 1 -printf '%P %T@\\n' | sort; }
"""


def assert_same_in_bash(tree, script):
    assert_same(tree, "bash", "-c", SHELL_PRELUDE + script)


@cases({
    "cat": 'cat "$DATA"/sizes/* | cksum; cat "$DATA"/sizes/* >all; cksum all',
    "checksums": 'for sum in cksum md5sum sha256sum; do $sum "$DATA"/{sizes,names}/*; done',
    "head and tail": """
        head -n 3 "$DATA"/text/{words.txt,labels.csv}
        tail -n 3 "$DATA"/text/{words.txt,labels.csv}
        tail -qc 5000 "$DATA"/sizes/* | cksum
        head -qc -10 "$DATA"/sizes/* | cksum""",
    "wc": 'wc "$DATA"/sizes/*; wc -c "$DATA"/sizes/*; wc -l <"$DATA/text/words.txt"',
    "text filters": """
        cd "$DATA/text"
        for filter in sort tac uniq nl base64 'cut -c2-' 'od -j 4000 -N 200' 'sed -n 7p'; do
            $filter words.txt | cksum
        done
        shuf --random-source=../sizes/110000 -n 5 words.txt
        paste labels.csv labels.csv
        gzip -dc words.txt.gz | cmp - words.txt""",
    "dd": """
        for flags in fullblock nofollow noatime,nonblock nocache; do
            dd if="$DATA/sizes/110000" iflag=$flags bs=4096 skip=3 count=9 status=none | cksum
        done""",
    "split": 'split -n 3 "$DATA/sizes/110000" part; cksum part*',
    "ls": """
        ls -lAR --time-style=full-iso "$DATA" | grep -v ^total
        ls -aF --color=always "$DATA"/{empty,links}
        ls -S "$DATA/sizes" """,
    "stat": """
        stat -c '%N %F %s %a %h %u %g %y' "$DATA"/{sizes,links,code,deep}/*
        stat -Lc '%F %s' "$DATA/links/file" - <"$DATA/sizes/4097"
        stat -fc %l "$DATA/text" """,
    "du": 'du --bytes --count-links "$DATA" | sort; du -sb "$DATA"; du -s --inodes "$DATA"',
    "realpath and readlink": """
        realpath "$DATA"/links/{file,folder,folder/..,dangling} "$DATA//deep/./a/../a/"
        readlink "$DATA"/links/{file,dangling}
        readlink -e "$DATA/links/folder/c/d/leaf" """,
    "cp -r": 'cp -r "$DATA" copy; inventory copy',
    "cp -a": 'cp -a "$DATA" copy; inventory copy; mtimes copy',
    "cp of single files": """
        for how in -p --reflink=never --sparse=always; do cp $how "$DATA"/sizes/* .; cksum *; done
        install -m 600 "$DATA/links/file" installed; cksum installed""",
    "diff and cmp": """
        cp -a "$DATA" copy
        diff -r --no-dereference "$DATA" copy
        fails diff "$DATA/text/labels.csv" "$DATA/code/settings.sh"
        fails cmp "$DATA"/sizes/{4096,4097}""",
    "errors": """
        for name in absent text text/words.txt/ text/words.txt/below links/{dangling,loop}; do
            fails cat "$DATA/$name"
        done
        fails ls "$DATA/absent/below"
        fails readlink -v "$DATA/text" """,
})
def test_coreutils_behave_as_on_the_plain_tree(tree, script):
    assert_same_in_bash(tree, script)


@cases({
    "find": """find "$DATA" -printf '%p %y %Y %s %m %n %T@ %l\\n' | sort""",
    "find with tests": """
        find "$DATA" -empty -o -size +100k -o -perm 750 -o -lname 'abs*' | sort
        find "$DATA" -samefile "$DATA/links/hard" | sort
        find "$DATA" -type f ! -newer "$DATA/sizes/1" -readable""",
    "find through links": 'find -L "$DATA/links/folder" | sort',
    "find with commands": """
        find "$DATA"/{deep,sizes} -type f -execdir cksum {} \\; | sort
        find "$DATA" -type f -print0 | sort -z | xargs -0 -n 100 cksum""",
    "grep": """
        grep -rc 'rye 2' "$DATA" | sort
        grep -Rn leaf "$DATA/links/folder"
        grep -Ff "$DATA/deep/a/b/c/d/leaf" -rl "$DATA" """,
    "tar": """
        tar -C "$DATA" --sort=name -c . | tee all.tar | cksum
        tar -C "$DATA" --compare -f all.tar""",
    "tar with every attribute": """
        mkdir copy
        tar -C "$DATA" --format=posix --sparse --xattrs --acls -c . | tar -C copy -xp
        inventory copy; mtimes copy""",
    "rsync": """
        rsync -aHAX "$DATA/" copy
        inventory copy
        rsync -aH --checksum --dry-run --itemize-changes "$DATA/" copy""",
})
def test_programs_that_walk_a_tree_behave_as_on_the_plain_one(tree, script):
    assert_same_in_bash(tree, script)


@cases({
    "globs": """
        shopt -s globstar dotglob
        printf '%s\\n' "$DATA"/**/leaf "$DATA"/*/ "$DATA"/names/* "$DATA"/../d?ta/text/*.csv""",
    "file tests": """
        for name in "$DATA"/{absent,empty,sizes/0,sizes/1,code/settings.sh} "$DATA"/links/*; do
            for test in -e -f -d -L -s -r -x; do [ $test "$name" ] && echo "$test $name"; done
        done
        [[ $DATA/links/hard -ef $DATA/text/labels.csv && $DATA/sizes/1 -ot $DATA/sizes/0 ]]""",
    "read and source": """
        while IFS=, read -r name label; do echo "$label=$name"; done <"$DATA/text/labels.csv"
        mapfile -t lines <"$DATA/text/words.txt"
        source "$DATA/code/settings.sh"
        echo "${#lines[@]} $batch $(<"$DATA/deep/a/b/c/d/leaf")" """,
    "an offset shared with children": """
        exec 7<"$DATA/text/words.txt"
        read -r -u 7 first
        head -n 2 <&7
        (read -r -u 7 fourth; echo "$fourth")
        read -r -u 7 fifth
        echo "$first, $fifth"
        cksum /dev/fd/7 /dev/stdin <&7""",
    "a working directory inside": """
        cd "$DATA/links/folder"
        pwd; pwd -P; env pwd -P; realpath .; ls . ..
        bash -c 'cd c/d && cat leaf ../../../../../text/labels.csv'
        cd -P ..; echo "$PWD" *
        fails cd "$DATA/sizes/1" """,
    "a link into the dataset": """
        ln -s "$DATA" data; ln -s "$DATA/sizes/4097" one
        cksum data/sizes/* one data/links/file
        ls data/ data/text
        cd data/deep; pwd -P""",
})
def test_bash_behaves_as_on_the_plain_tree(tree, script):
    assert_same_in_bash(tree, script)


PYTHON_PRELUDE = """
import os, sys
from pathlib import Path
from zlib import crc32
data = Path(os.environ["DATA"])
sizes = sorted((data / "sizes").iterdir())
"""


@cases({
    "walking": """
        for top, folders, files, fd in sorted(os.fwalk(data)):
            print(top, sorted(folders), sorted(files))
        for entry in sorted(os.scandir(data / "links"), key=lambda entry: entry.name):
            print(entry.name, entry.is_symlink(), entry.inode() == os.lstat(entry).st_ino)
        print(sorted(data.rglob("*.txt")), (data / "links/folder/..").resolve())""",
    "shutil": """
        import shutil
        shutil.copytree(data, "copy", symlinks=True)
        shutil.unpack_archive(shutil.make_archive("all", "tar", data), "unpacked")
        for path in sorted([*Path("copy").rglob("*"), *Path("unpacked").rglob("*")]):
            print(path, path.lstat().st_mode)
            if path.is_file():
                print(path.stat().st_mtime, crc32(path.read_bytes()))""",
    "subprocess": """
        import subprocess
        for path in sizes:
            with open(path, "rb", buffering=0) as file:
                file.read(1)
                subprocess.run(["head", "-c", "9"], stdin=file, stdout=subprocess.PIPE, check=True)
                fd = file.fileno()
                subprocess.run(["bash", "-c", f"cksum <&{fd}"], pass_fds=[fd], check=True)
                print(file.tell(), crc32(os.pread(fd, 5000, 0)), flush=True)
        subprocess.run("pwd -P; cat labels.csv", shell=True, cwd=data / "text", check=True)
        os.system('cksum "$DATA/links/file"')""",
    "pools": """
        import multiprocessing.pool
        os.chdir(data / "wide")
        names = [Path(name) for name in sorted(os.listdir())]
        pools = [multiprocessing.get_context(how).Pool for how in ("fork", "spawn")]
        for make_pool in [*pools, multiprocessing.pool.ThreadPool]:
            with make_pool(2) as pool:
                print(pool.map(Path.read_bytes, names))""",
    "mmap": """
        import mmap
        for path in sizes[1:]:
            with open(path, "rb") as file:
                shared = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                private = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
            private[0] ^= 1
            print(shared.size(), crc32(shared), crc32(private), crc32(path.read_bytes()))""",
    "imports": """
        sys.path += [str(data / "code"), str(data / "code/bundle.zip")]
        import bundled, recipe
        print(recipe.BATCH, recipe.__file__, bundled.EPOCHS)""",
})
def test_python_behaves_as_on_the_plain_tree(tree, script):
    assert_same(tree, sys.executable, "-B", "-c", PYTHON_PRELUDE + script)


@cases({
    "walking": r"""
        use File::Find;
        find({preprocess => sub { sort @_ }, wanted => sub {
            say join " ", $File::Find::name, (lstat)[2, 3, 7, 9], readlink // "";
            say -T _ ? "text" : "binary" if -f _;
        }}, $ENV{DATA});
        say for <"$ENV{DATA}/*/*.{txt,csv}">;""",
    "handles": r"""
        use File::Copy;
        open my $words, "<", "$ENV{DATA}/links/file" or die $!;
        print scalar <$words>;
        seek $words, -20, 2;
        open my $twin, "<&", $words or die $!;
        print <$twin>, -s $twin, "\n";
        copy("$ENV{DATA}/sizes/110000", "copy") or die $!;
        print `cksum copy`;
        unshift @INC, "$ENV{DATA}/code";
        require Recipe;
        say $Recipe::batch;""",
})
def test_perl_behaves_as_on_the_plain_tree(tree, script):
    assert_same(tree, "perl", "-E", script)


def test_node_behaves_as_on_the_plain_tree(tree):
    assert_same(tree, "node", ROOT / "tests/jobs/node_reader.js")


def test_a_cpp_program_behaves_as_on_the_plain_tree(tree):
    assert_same(tree, "bash", "-c", 'exec "$0" "$DATA"', PROGRAMS / "cpp_reader")
