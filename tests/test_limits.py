"""Input past a limit of docs/limits.md, or damaged so as to claim as much, is refused by a command under tight caps."""

import io
import multiprocessing
import os
import pickle
import resource
import shutil
import struct
import sys
import zipfile
import zlib
from pathlib import Path

import laspy
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import torch

import pcdet
from pcdet.cli.main import main
from pcdet.datasets.waymo_format import tfrecord
from pcdet.datasets.waymo_format.messages import new_message
from pcdet.datasets.waymo_format.segment import LABEL, table
from pcdet.datasets.waymo_format.submission import FrameKey, write_objects
from tests.fixtures.configs import tiny_config_file
from tests.fixtures.people import start_waiting_run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

MORE_MEMORY, CPU_SECONDS = 512 << 20, 20
BOX = "1 2 0 4 2 1.5 0 Car\n"
KITTI_BOX = "Car 0 0 0 10 10 90 90 1.5 1.6 4 1 1.6 20 0\n"


@pytest.fixture
def refusal(capfd, monkeypatch, tmp_path):
    """The message of a command that must exit 2 within the caps. Past one, it dies or runs out of memory."""
    monkeypatch.chdir(tmp_path)
    for command in "init", "check", "evaluate", "test", "import_labels":
        getattr(pcdet, command)  # Imported once, and not under the caps.

    def capped(arguments):
        in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        caps = {resource.RLIMIT_AS: in_use + MORE_MEMORY, resource.RLIMIT_CPU: CPU_SECONDS, resource.RLIMIT_CORE: 0}
        for kind, cap in caps.items():
            resource.setrlimit(kind, (cap, cap))
        sys.exit(main(arguments))

    def refusal(*arguments):
        process = multiprocessing.get_context("fork").Process(target=capped, args=[list(map(str, arguments))])
        process.start()
        process.join()
        message = capfd.readouterr().err
        assert process.exitcode == 2, message
        return message

    return refusal


def write(path, contents=b"", size=None):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    if size:
        os.truncate(path, size)
    return path


def las_with(compressed, place, value):
    """A sound file, but for one 32-bit number."""
    cloud, file = laspy.create(point_format=1), io.BytesIO()
    cloud.x = cloud.y = cloud.z = np.arange(9.0)
    cloud.write(file, do_compress=compressed, laz_backend=laspy.LazBackend.Lazrs)
    data = bytearray(file.getvalue())
    struct.pack_into("<I", data, place(data), value)
    return bytes(data)


def points_start(data):
    return struct.unpack_from("<I", data, 96)[0]


def chunk_count(data):
    return struct.unpack_from("<q", data, points_start(data))[0] + 4


def npy_header(rows):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (rows, 4)})
    return file.getvalue()


PLY = "ply\nformat ascii 1.0\nelement vertex {}\nproperty float x\nproperty float y\nproperty float z\n{}end_header\n"
FACES = "element face 900000000\nproperty list uchar int vertex_index\n"
PACKED_PCD = b"FIELDS x y z rest\nCOUNT 1 1 1 65\nPOINTS 4194304\nDATA binary_compressed\n"
POINTS = "the limit is 10,000,000"
CLOUDS = {
    "many.bin": (b"", 16 * 10_000_001, POINTS),
    "large.bin": (b"", 2**40, "the limit is 1,073,741,824"),
    "many.npy": (npy_header(10_000_001), 2**28, POINTS),
    "many.pcd": ("FIELDS x y z\nPOINTS 10000001\nDATA binary\n", None, POINTS),
    "endless_header.pcd": (b"", 2**30, "no header"),
    "packed.pcd": (PACKED_PCD + struct.pack("<II", 2**24, 2**26 * 17), 2**25, "the limit is 1,073,741,824"),
    "many.ply": (PLY.format(10**10, ""), None, POINTS),
    "faces.ply": (PLY.format(1, FACES) + "1 2 3\n", None, "cut off"),
    "many.las": (las_with(False, lambda _: 107, 2**31), None, POINTS),
    "records.las": (las_with(False, lambda _: 100, 2**31), None, "header is cut off or damaged"),
    "chunks.laz": (las_with(True, chunk_count, 2**32 - 1), None, "chunks is damaged"),
    "field_of_no_size.laz": (las_with(True, lambda data: points_start(data) - 4, 2 << 16), None, "data is damaged"),
}


@pytest.mark.parametrize("name", CLOUDS)
def test_a_cloud(refusal, name):
    contents, size, cause = CLOUDS[name]
    write(f"clouds/{name}", contents, size)
    message = refusal("init", "clouds", "--bin-columns", 4, "--device", "cpu")
    assert name in message and cause in message


@pytest.mark.parametrize(
    ("box", "labels", "predictions", "cause"),
    [
        (BOX, 400_000, 1, "labels/a.txt has more than 10,000 boxes"),
        (BOX, 1, 10_001, "found/a.txt has more than 10,000 boxes"),
        (KITTI_BOX, 1_001, 1, "labels/a.txt has more than 1,000 boxes"),
        (KITTI_BOX, 1, 400_000, "found/a.txt has more than 10,000 boxes"),
    ],
)
def test_boxes_in_a_frame(refusal, box, labels, predictions, cause):
    write("labels/a.txt", box * labels)
    write("found/a.txt", box * predictions)
    assert cause in refusal("evaluate", "--labels", "labels", "--predictions", "found")


def test_classes(refusal):
    write("labels/a.txt", "".join(BOX.replace("Car", f"kind{number}") for number in range(201)))
    assert "1 to 200 can be scored" in refusal("evaluate", "--labels", "labels", "--predictions", "labels")


def test_a_text_file(refusal):
    write("labels/a.txt", KITTI_BOX)
    write("ids.txt", size=2**40)
    message = refusal("evaluate", "--labels", "labels", "--predictions", "labels", "--split", "ids.txt")
    assert "ids.txt is longer than the limit of 30,000,000" in message


def test_a_calibration(refusal, tiny_root):
    write(shutil.copytree(tiny_root, Path("kitti")) / "training/calib/000000.txt", "\n" * 20_000_000)
    message = refusal("show", "000000", "--cfg", tiny_config_file("second"), "--data", "kitti")
    assert "000000.txt is longer than the limit of 200,000" in message


BASE = "base: [kitti/second]\n"
ALIASES = "k0: &k0 [a]\n" + "".join(f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]\n" for n in range(1, 15))
CONFIGS = {
    "limit of 200,000 characters": "#" * 200_001,
    "nest more than 20 deep": "a: " + "[" * 100_000,
    "more than 10,000 values": ALIASES,
    "precision is '111": BASE + "precision: " + "1" * 190_000 + "x",
    "at most 50 files": "base: [0.yaml]",
    "more than 50 files are included": "CLASS_NAMES: [Car]\nMODEL: {_BASE_CONFIG_: mine.yaml}",
    "The limit is 8192": BASE + "model: {voxels: {size: [0.0001, 0.05, 0.1]}}",
    "The limit is 512": BASE + "model: {voxels: {size: [0.05, 0.05, 0.0001]}}",
    "less than or equal to 16384": BASE + "model: {sparse: {out_width: 1000000000}}",
    "layers is 1000000000": BASE + "model: {bev: [{width: 8, stride: 1, up_stride: 1, layers: 1000000000}]}",
    "grid is 33": BASE + "model: {name: second_iou, roi: {grid: 33}}",
    "workers is 257": BASE + "workers: 257",
}


@pytest.mark.parametrize("cause", CONFIGS)
def test_a_config(refusal, cause):
    for number in range(60):
        write(f"{number}.yaml", f"base: [{number + 1}.yaml, {number + 1}.yaml]")
    message = refusal("train", "--cfg", write("mine.yaml", CONFIGS[cause]))
    assert ".yaml" in message and cause in message


@pytest.fixture(scope="module")
def waiting_run(tmp_path_factory):
    return start_waiting_run(tmp_path_factory.mktemp("limits"))


def zipped(path, name, contents, method=zipfile.ZIP_DEFLATED, declared_size=None):
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr(name, contents)
        archive.infolist()[0].file_size = declared_size or len(contents)
    return path


ZIPS = {
    "the limit for one import": ("00.txt", b"\n", zipfile.ZIP_DEFLATED, 2**31),
    "200 times its size": ("00.txt", b"\n" * 2**25),
    "another method than deflate": ("00.txt", b"\n", zipfile.ZIP_BZIP2),
    "limit of 10,000,000 characters": ("00.txt", b"\n" * 2**24),
    "at [0]: Input should be an object": ("label/00.json", b"[" + b"0," * 4_000_000 + b"0]"),
}


@pytest.mark.parametrize("cause", ZIPS)
def test_an_export(refusal, waiting_run, cause):
    message = refusal("import", waiting_run, zipped("labels.zip", *ZIPS[cause]))
    assert "labels.zip" in message and cause in message


CHECKPOINTS = {
    "holds more than 4 GiB": lambda path: zipped(path, "data", b"0", declared_size=2**33),
    "weights are more than 4 GiB": lambda path: torch.save({"model_state": {"a": torch.ones(1).expand(2**40)}}, path),
    "damaged or not a checkpoint": lambda path: zipped(path, "data", b"0", zipfile.ZIP_BZIP2),
}


@pytest.mark.parametrize("cause", CHECKPOINTS)
def test_a_checkpoint(refusal, waiting_run, cause):
    CHECKPOINTS[cause]("large.pth")
    message = refusal("test", "--cfg", waiting_run / "config.yaml", "--ckpt", "large.pth")
    assert "large.pth" in message and cause in message


def parquet_of(values):
    columns = ("key.frame_timestamp_micros", "key.segment_context_name")
    columns += ("[VehiclePoseComponent].world_from_vehicle.transform",)
    others = dict.fromkeys(columns[:2], np.zeros(len(values), np.int8))
    return pyarrow.table(others | {columns[2]: values})


def many_rows(path):
    pyarrow.parquet.write_table(parquet_of(np.zeros(1_000_001, np.int8)), write(path))


def one_long_row(path):
    values = pyarrow.ListArray.from_arrays([0, 2**24 + 1], np.zeros(2**24 + 1, bool))
    pyarrow.parquet.write_table(parquet_of(values), write(path))


def tfrecord_of(payload):
    tfrecord.write_record(file := io.BytesIO(), payload)
    return file.getvalue()


def long_record(path):
    length = struct.pack("<Q", 2**40)
    write(path, length + tfrecord_of(length)[-4:])


def large_image(path):
    identity = {"values": np.eye(4).flatten().tolist()}
    lasers = [{"name": 2, "first": {"image": zlib.compress(bytes(2**26 + 8), 1)}}]
    frame = new_message("Frame", context={"calibrations": [{"name": 2, "extrinsic": identity}]}, lasers=lasers)
    frame.pose.values.extend(identity["values"])
    write(path, tfrecord_of(frame.SerializeToString()))


SEGMENTS = {
    "limit of 256 MiB": ("a/a.pkl", lambda path: write(path, size=2**29)),
    "memo is damaged": ("a/a.pkl", lambda path: write(path, b"]" + pickle.LONG_BINPUT + b"\0\0\0\x10.")),
    "the limit is 1,000,000": ("vehicle_pose/a.parquet", many_rows),
    "a range image is over the limit of 64 MiB": ("vehicle_pose/a.parquet", one_long_row),
    "more than 100,000 records": ("a.tfrecord", lambda path: write(path, tfrecord_of(b"") * 100_001)),
    "byte 0 is over the limit of 256 MiB": ("a.tfrecord", long_record),
    "or over the limit of 64 MiB": ("a.tfrecord", large_image),
}


@pytest.mark.parametrize("cause", SEGMENTS)
def test_a_waymo_segment(refusal, waymo_cache, cause):
    name, make = SEGMENTS[cause]
    make(Path("waymo/validation", name))
    message = refusal("show", "--cfg", "waymo/second", "--data", "waymo")
    assert name in message and cause in message


def test_waymo_objects(refusal):
    write("large.bin", size=2**31)
    write_objects(Path("crowded.bin"), table(LABEL, 10_001, type=1, box=1, points=9), [FrameKey("a", 1)])
    for name, cause in ("large.bin", "limit of 2 GiB"), ("crowded.bin", "over 10,000 others"):
        message = refusal("evaluate", "--labels", name, "--predictions", name)
        assert name in message and cause in message
