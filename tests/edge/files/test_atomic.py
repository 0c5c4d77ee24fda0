import pytest

from edge.files.atomic import replacing, write_atomically


def test_a_private_file_stays_private(tmp_path):
    (path := tmp_path / "mine.json").touch(0o600)
    write_atomically(path, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_failure_names_the_file_and_leaves_it_whole(tmp_path):
    (path := tmp_path / "mine.json").write_text("old")
    with pytest.raises(FileExistsError, match=r"mine\.json"), replacing(path) as scratch:
        scratch.write_text("half")
        scratch.mkdir()
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
