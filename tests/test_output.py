import os
import stat

import pytest

from sqlearn.output import replacing, write_text


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444, 0o664])
def test_a_file_keeps_its_permissions_and_is_never_more_open(tmp_path, mode):
    path = tmp_path / "out"
    path.touch()
    path.chmod(mode)
    with replacing(path) as scratch:
        scratch.write_text("new")
        assert not scratch.stat().st_mode & 0o077
    assert (stat.S_IMODE(path.stat().st_mode), path.read_text()) == (mode, "new")


@pytest.mark.parametrize("exists", [True, False])
def test_a_link_is_followed(tmp_path, exists):
    link, target = tmp_path / "link", tmp_path / "target"
    if exists:
        target.write_text("old")
    link.symlink_to(target.name)
    write_text(link, "new")
    assert (link.is_symlink(), target.read_text()) == (True, "new")


def test_a_pipe_is_written_to(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_text(pipe, "new")
        assert (pipe.is_fifo(), reader.read()) == (True, "new")


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    (path := tmp_path / "out").write_text("old")
    with pytest.raises(UnicodeError):
        write_text(path, "\ud800")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
