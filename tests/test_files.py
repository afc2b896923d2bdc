import errno
import os
import threading

import pytest

from pcdet.errors import UserError
from pcdet.files import MAX_CHARACTERS, creating, read_text


def test_text_up_to_the_limit_is_read_whole(tmp_path):
    path = tmp_path / "a.txt"
    path.write_bytes("\ufeff".encode() + "é\r\n".encode() * 50_000)
    assert read_text(path, 100_000) == "é\n" * 50_000
    with pytest.raises(UserError, match=r"a\.txt is longer than the limit of 99,999"):
        read_text(path, 99_999)


def test_a_huge_file_is_refused_before_its_end(tmp_path):
    path = tmp_path / "a.txt"
    with path.open("wb") as file:
        file.seek(2 * MAX_CHARACTERS)
        file.write(b"\xff")
    with pytest.raises(UserError, match="longer than the limit"):
        read_text(path)


def test_a_new_folders_files_are_flushed_together_before_it_appears(tmp_path, monkeypatch):
    folder, flushed, meeting = tmp_path / "new", [], threading.Barrier(8, timeout=60)

    def fsync(descriptor):
        meeting.wait()
        flushed.append((os.fstat(descriptor).st_ino, folder.exists()))

    monkeypatch.setattr(os, "fsync", fsync)
    with creating(folder) as scratch:
        (scratch / "inner").mkdir()
        for number in range(8):
            (scratch / f"inner/{number}.txt").touch()
    assert sorted(flushed) == sorted((path.stat().st_ino, False) for path in folder.glob("inner/*"))


def test_a_folder_that_cannot_be_flushed_does_not_appear(tmp_path, monkeypatch):
    def fsync(_):
        raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match=r"No space left.*new"), creating(tmp_path / "new") as scratch:
        (scratch / "a.txt").touch()
    assert not list(tmp_path.iterdir())
