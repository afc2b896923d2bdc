import sys

import laspy
import numpy as np
import plyfile
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pypcd4 import Encoding, PointCloud

from pcdet.datasets.clouds import read_cloud, write_pcd
from pcdet.errors import UserError

NAMES = ("x", "y", "z", "intensity")
POINTS = (np.random.default_rng(0).integers(0, 200, (300, 4)) * (0.25, -0.25, 0.125, 1)).astype(np.float32)
RECORDS = np.rec.fromarrays(POINTS.T, names=NAMES)


def save_pcd(encoding):
    rows = np.column_stack([POINTS[:, 3] + 1, POINTS])
    types = (np.uint16, np.float64, np.float32, np.float32, np.uint8)
    return lambda path: PointCloud.from_points(rows, ("ring", *NAMES), types).save(path, encoding)


def save_ply(**options):
    return lambda path: plyfile.PlyData([plyfile.PlyElement.describe(RECORDS, "vertex")], **options).write(path)


def save_las(path):
    las = laspy.create(point_format=1)
    las.header.scales, las.header.offsets = [0.001] * 3, [10, -10, 0]
    las.x, las.y, las.z = POINTS[:, :3].T.astype(float)
    las.intensity = POINTS[:, 3].astype(np.uint16)
    las.write(path)


WRITERS = {
    "plain.bin": POINTS.tofile,
    "upper.BIN": POINTS.tofile,
    "rows.npy": lambda path: np.save(path, np.column_stack([POINTS, POINTS]).astype(">f8")),
    "organised.npy": lambda path: np.save(path, POINTS.reshape(10, 30, 4)),
    "records.npy": lambda path: np.save(path, RECORDS),
    "ascii.pcd": save_pcd(Encoding.ASCII),
    "binary.pcd": save_pcd(Encoding.BINARY),
    "compressed.pcd": save_pcd(Encoding.BINARY_COMPRESSED),
    "ascii.ply": save_ply(text=True),
    "big_endian.ply": save_ply(byte_order=">"),
    "plain.las": save_las,
    "packed.laz": save_las,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_points_and_names_a_file_that_is_cut_off(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    points = read_cloud(path).points
    assert points.dtype == np.float32
    np.testing.assert_allclose(points, POINTS, atol=1e-5)

    path.write_bytes(path.read_bytes()[:-201])
    with pytest.raises(UserError, match=f"{name} cannot be read"):
        read_cloud(path)
    path.write_bytes(b"")
    assert read_cloud(path).points.shape == (0, 4)


@pytest.mark.parametrize("suffix", [".bin", ".npy", ".pcd", ".ply", ".las"])
@pytest.mark.parametrize("name", ["plain.bin", "rows.npy", "ascii.pcd", "binary.pcd", "big_endian.ply", "packed.laz"])
def test_a_file_under_another_formats_suffix_is_read_rightly_or_named(tmp_path, name, suffix):
    WRITERS[name](tmp_path / name)
    data = (tmp_path / name).read_bytes()
    # So that its size alone does not give it away.
    (path := tmp_path / f"renamed{suffix}").write_bytes(data + bytes(-len(data) % 16))
    if name.replace(".laz", ".las").endswith(suffix):
        np.testing.assert_allclose(read_cloud(path).points, POINTS, atol=1e-5)
    else:
        with pytest.raises(UserError, match=f"{path.name} cannot be read"):
            read_cloud(path)


@pytest.mark.parametrize("name", ["ascii.pcd", "ascii.ply"])
def test_text_clouds_read_the_same_however_they_were_saved(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    text = "\n" + path.read_text().upper().replace(" ", "\t").replace("\n", " \n\n")
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    np.testing.assert_array_equal(read_cloud(path).points, POINTS)


def test_a_bin_file_may_have_five_columns(tmp_path):
    np.column_stack([POINTS, POINTS[:, 0]]).tofile(tmp_path / "a.bin")
    np.testing.assert_array_equal(read_cloud(tmp_path / "a.bin", 5).points, POINTS)


@pytest.mark.parametrize(
    ("name", "count"), {"bunny": 397, "car6": 10031, "colored_cloud": 1000, "lamppost": 1771}.items()
)
def test_the_point_cloud_librarys_files_load(shared_data, name, count):
    path = shared_data / f"clouds/{name}.pcd"
    points = read_cloud(path).points
    assert points.shape == (count, 4)
    assert not points[:, 3].any()
    if name != "bunny":  # Its header is too old for pypcd4.
        np.testing.assert_array_equal(points[:, :3], PointCloud.from_path(path).numpy(NAMES[:3]))


def test_padding_fields_and_a_count_of_zero(shared_data):
    path = shared_data / "annotations/sustechpoints/lidar/000950.pcd"
    rows = np.frombuffer(path.read_bytes().partition(b"DATA binary\n")[2], "<f4", 68242 * 12).reshape(-1, 12)
    np.testing.assert_array_equal(read_cloud(path).points, rows[:, [0, 1, 2, 4]])


def test_an_organised_cloud_loses_its_nan_rows_and_is_written_with_the_right_count(tmp_path):
    (tmp_path / "a.pcd").write_bytes(
        b"\xef\xbb\xbfVERSION .7\r\n\r\nfields\tX Y Z Intensity\r\nWIDTH 2\r\nHEIGHT 2\r\nDATA ascii\r\n"
        b"1 2 3 4\r\nnan nan nan 0\r\n\r\n5\t6  7 nan\r\n8 inf 9 1\r\n\0\0"
    )
    cloud = read_cloud(tmp_path / "a.pcd")
    assert (cloud.points.tolist(), cloud.bad_intensities) == ([[1, 2, 3, 4], [5, 6, 7, 0]], 1)

    write_pcd(tmp_path / "b.pcd", np.vstack([cloud.points, [np.nan] * 4]))
    written = PointCloud.from_path(tmp_path / "b.pcd")
    assert (written.metadata.points, written.metadata.width, written.fields) == (2, 2, NAMES)
    np.testing.assert_array_equal(written.numpy(), cloud.points)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("hello", "no header"),
        ("FIELDS a b c\nPOINTS 1\nDATA ascii\n1 2 3", "x, y and z are needed"),
        ("FIELDS x y z\nPOINTS 99999999999\nDATA binary\n", "the limit is"),
        ("FIELDS x y z\nPOINTS 1\nDATA ascii\n1 2 3\n4 5 6", "more lines"),
        ("FIELDS x y z\nSIZE 4 4\nPOINTS 1\nDATA ascii\n1 2 3", "differ in length"),
    ],
)
def test_a_bad_header_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "a.pcd").write_text(text)
    with pytest.raises(UserError, match=cause):
        read_cloud(tmp_path / "a.pcd")


def test_pickles_and_other_kinds_of_number_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{"x": 1}]), allow_pickle=True)
    np.random.default_rng(0).normal(size=(99, 4)).tofile(tmp_path / "a.bin")
    for name, cause in ("a.npy", "Python objects"), ("a.bin", "another type"):
        with pytest.raises(UserError, match=cause):
            read_cloud(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "module"), [("ascii.ply", "plyfile"), ("packed.laz", "lazrs"), ("compressed.pcd", "lzf")]
)
def test_a_missing_library_is_named_with_its_install_command(tmp_path, monkeypatch, name, module):
    WRITERS[name](tmp_path / name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UserError, match=rf"{name}: .* needs {module}\. .* 'clouds':\n.*pip install .*{module}"):
        read_cloud(tmp_path / name)


@given(st.sampled_from([name for name in WRITERS if name.endswith(".pcd")]), st.integers(0, 400), st.integers(0, 255))
def test_a_damaged_pcd_gives_finite_points_or_a_message(tmp_path_factory, name, position, value):
    path = tmp_path_factory.mktemp("damaged") / name
    WRITERS[name](path)
    data = bytearray(path.read_bytes())
    data[position] = value
    path.write_bytes(data)
    try:
        assert np.isfinite(read_cloud(path).points).all()
    except UserError as error:
        assert name in str(error)


@pytest.mark.parametrize("name", ["scalar_Reflectance", "Signal", "calibrated_intensity", "I"])
def test_the_intensity_is_found_under_other_names(tmp_path, name):
    records = np.rec.fromarrays([POINTS[:, 3] + 1, *POINTS.T], names=("index", "x", "y", "z", name))
    plyfile.PlyData([plyfile.PlyElement.describe(records, "vertex")]).write(tmp_path / "a.ply")
    np.testing.assert_array_equal(read_cloud(tmp_path / "a.ply").points, POINTS)


def test_a_ply_with_pcls_padding_and_a_comment_in_any_script_is_read(tmp_path):
    floats = [f"property float {name}" for name in ("x", "y", "z", "intensity")]
    pad = "property list uint uchar _"
    header = ["ply", "format binary_little_endian 1.0", "comment Größe", f"element vertex {len(POINTS)}"]
    text = "\n".join([*header, *floats[:3], pad, floats[3], pad, "end_header\n"])
    padding = (4).to_bytes(4, "little") + bytes(4)
    rows = (row[:3].tobytes() + padding + row[3:].tobytes() + padding for row in np.float32(POINTS))
    (tmp_path / "a.ply").write_bytes(text.encode() + b"".join(rows))
    np.testing.assert_array_equal(read_cloud(tmp_path / "a.ply").points, POINTS)
