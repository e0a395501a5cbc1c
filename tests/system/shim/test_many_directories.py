"""A process remembers some of the directories on its paths, and never takes one for another."""

from harness.mapped import Mapped


def test_more_directories_than_it_remembers_each_have_their_own_files(larder, tmp_path):
    data = Mapped(larder, tmp_path)
    data.write({f"{number:0{1 + number % 40}}/same/file": number % 7 for number in range(700)})
    data.fill()
    assert data.cached() == data.original()
