import json
import zipfile

import pytest

from pcdet.annotation import export
from pcdet.annotation.exchange import read_export
from pcdet.errors import UserError
from tests.fixtures import people

LINE = "1 2 0 4 2 1.5 0 Car\n"


def zip_of(folder, members):
    with zipfile.ZipFile(folder / "labels.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return folder / "labels.zip"


def ids(path):
    return [frame.id for frame in read_export(path)[1]]


def test_litter_is_passed_over_and_nothing_is_unpacked(tmp_path):
    litter = dict.fromkeys(["__MACOSX/._a.txt", "labels/.b.txt", "README.txt", "ImageSets/val.txt", "a.pcd"], "no box")
    path = zip_of(tmp_path, {"./labels/a.txt": LINE, "labels\\b.TXT": "", **litter})
    assert ids(path) == ["a", "b"]
    assert list(tmp_path.iterdir()) == [path]


def test_a_member_without_a_name_is_litter(tmp_path):
    path = zip_of(tmp_path, {"a.txt": LINE, "nameless": ""})
    path.write_bytes(path.read_bytes().replace(b"nameless", b"\0ameless"))
    assert ids(path) == ["a"]


@pytest.mark.parametrize("tool", ["cvat", "labelcloud", "sustechpoints"])
def test_keys_may_be_in_any_letter_case_and_order(tmp_path, tool):
    clean = read_export(people.export(tmp_path, ["01", "02"], tool))[1]
    for path in list(tmp_path.rglob("*.json")):
        tree = json.loads(path.read_text(), object_pairs_hook=lambda pairs: {k.upper(): v for k, v in pairs[::-1]})
        path.unlink()
        path.with_suffix(".JSON").write_text(json.dumps(tree, indent="\t"), encoding="utf-8-sig", newline="\r\n")
    assert [frame[:2] for frame in read_export(tmp_path)[1]] == [frame[:2] for frame in clean]


def test_one_file_is_an_export(tmp_path):
    (tmp_path / "a.txt").write_text(LINE)
    assert ids(tmp_path / "a.txt") == ["a"]


@pytest.mark.parametrize("name", ["../a.txt", "labels/../../a.txt", "/a.txt", "C:\\a.txt", "..\\a.pcd"])
def test_a_path_that_leaves_the_zip_is_refused(tmp_path, name):
    (inner := tmp_path / "inner").mkdir()
    path = zip_of(inner, {"b.txt": LINE, name: LINE})
    with pytest.raises(UserError, match="leads out of the zip"):
        read_export(path)
    assert set(tmp_path.rglob("*")) == {inner, path}


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 2 * len(LINE)), ("MAX_FILES", 2)])
def test_limits_count_labels_and_not_clouds(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(export, limit, value)
    members = {"a.txt": LINE, "b.txt": LINE, "a.pcd": "0" * 1000}
    assert ids(zip_of(tmp_path, members)) == ["a", "b"]
    with pytest.raises(UserError, match="the limit for one import"):
        read_export(zip_of(tmp_path, members | {"c.txt": LINE}))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"a.pcd": ""}, "holds no labels from CVAT, labelCloud, SUSTechPOINTS or plain text"),
        ({"frame_list.txt": "0 a"}, "KITTI Raw.*Export it as Datumaro 3D"),
        ({"label/a.json": "[" * 100_000}, r"labels\.zip/label/a\.json: Invalid JSON"),
        ({"label/a.json": "[]", "label/b.json": ""}, r"b\.json: Invalid JSON"),
        ({"annotations/default.json": ""}, r"default\.json: Invalid JSON"),
        ({"a.txt": LINE.encode("utf-16")}, r"a\.txt is not UTF-8"),
        ({"a.txt": LINE + "1 2 0 4 0 1 0 Car"}, r"a\.txt, line 2"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, members, message):
    with pytest.raises(UserError, match=message):
        read_export(zip_of(tmp_path, members))


def test_a_missing_cut_or_damaged_zip_is_named(tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        read_export(tmp_path / "labels.zip")
    data = (path := zip_of(tmp_path, {"a.txt": LINE * 50})).read_bytes()
    path.write_bytes(data[:60])
    with pytest.raises(UserError, match="not a zip, or is cut short"):
        read_export(path)
    path.write_bytes(data[:40] + bytes(8) + data[48:])
    with pytest.raises(UserError, match=r"a\.txt cannot be read"):
        read_export(path)
