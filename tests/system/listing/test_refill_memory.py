"""A listing keeps in memory only the names that the index does not already have."""

from harness.product import LARDER, run

# Links with long targets make a large listing out of few names.
LINKS = 3000
TARGET = "t" * 4000


def test_a_listing_takes_no_memory_for_unchanged_names(larder, tmp_path):
    """`verify --source` lists as a fill does, and writes no index that would blur the figure."""
    def peak_memory(status):
        result = run(["time", "--format=%M", LARDER, "verify", "--source"], status=status,
                     env=larder.tool_env())
        return 1024 * int(result.stderr.splitlines()[-1])

    links = [tmp_path / "source" / str(number) for number in range(LINKS)]
    links[0].parent.mkdir()
    for link in links:
        link.symlink_to(TARGET)
    larder.fill(tmp_path / "source", tmp_path / "data")
    unchanged = peak_memory(status=0)

    for link in links:
        link.unlink()
        link.symlink_to(TARGET.upper())
    assert peak_memory(status=1) - unchanged > LINKS * len(TARGET) / 2
