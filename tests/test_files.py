import pytest

from pcdet.errors import UserError
from pcdet.files import MAX_CHARACTERS, read_text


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
