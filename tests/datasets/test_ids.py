import pytest

from pcdet.datasets.ids import read_ids
from pcdet.errors import UserError


def ids_in(tmp_path, text):
    path = tmp_path / "ids.txt"
    path.write_bytes(text.encode())
    return read_ids(path)


@pytest.mark.parametrize(
    "text",
    ["000007\n000002\n", "000007\n000002", "\ufeff000007\r\n000002\r\n", "# mine\n\n 000007\t\n\n000002 \n\n"],
)
def test_ids_come_in_file_order_however_the_file_was_saved(tmp_path, text):
    assert ids_in(tmp_path, text) == ["000007", "000002"]


def test_ids_take_the_data_sets_letter_case_and_accents(tmp_path):
    (path := tmp_path / "ids.txt").write_text("DRIVE__a\ncafe\u0301\nB\nother", encoding="utf-8")
    assert read_ids(path, ["Drive__A", "café", "b", "B"]) == ["Drive__A", "café", "B", "other"]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("a", "on line 1 too"),
        ("../b", "is a path"),
        ("c\\b", "is a path"),
        ("b\0", "no frame id"),
        ("b" * 999, "no frame id"),
    ],
)
def test_a_bad_id_is_refused_by_line(tmp_path, second, message):
    with pytest.raises(UserError, match=f"ids.txt, line 2.*{message}"):
        ids_in(tmp_path, f"a\n{second}\n")
