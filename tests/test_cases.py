"""Inputs that break other toolboxes, each taken through a whole command."""

import math
import re
import shutil

import numpy as np
import pytest

import pcdet
from pcdet.cli.main import main
from tests.fixtures.configs import tiny_config_file
from tests.fixtures.runs import every_file, read_scalars


@pytest.fixture
def root(tiny_root, tmp_path):
    return shutil.copytree(tiny_root, tmp_path / "data")


def run(command, root, *overrides):
    flags = ["--cfg", tiny_config_file("second"), "--data", root, "--output", root.with_name("run")]
    return main(list(map(str, [command, *flags, "--set", "active.rounds=0", *overrides])))


@pytest.mark.parametrize(
    ("line", "options", "key", "perfect"),
    [
        ("-49.3915 17.5002 0.3 6.41644 2.78625 1.9 3.13511 Car", {"iou": 1}, "Car_3d/all", 100),
        # One object reaches one of the eleven recall steps.
        ("Car 0 0 0 9 9 90 90 1.9 2.78625 6.41644 -49.3915 1 17.5002 3.13511", {}, "Car_3d/moderate_R11", 100 / 11),
    ],
)
def test_a_far_box_matches_itself_in_evaluate(tmp_path, line, options, key, perfect):
    (tmp_path / "a.txt").write_text(line)
    assert pcdet.evaluate(tmp_path, tmp_path, **options).metrics[key] == pytest.approx(perfect)


@pytest.mark.parametrize("command", ["train", "train-active"])
def test_boxes_that_all_lie_outside_the_range_stop_a_run_at_once(root, capsys, command):
    assert run(command, root, "data.range=[-25.6,-12.8,-3,0,12.8,1]") == 2
    assert re.search(r"all \d+ boxes .* lie outside data\.range .* Set data\.range to cover", capsys.readouterr().err)
    assert not every_file(root.with_name("run"))


def test_a_download_without_optional_folders_trains_past_its_bad_values(root, capsys):
    for optional in "planes", "image_2":
        shutil.rmtree(root / "training" / optional)
    (root / "training/label_2/000000.txt").write_text("")
    with (root / "training/label_2/000001.txt").open("a") as labels:
        labels.writelines(f"Car 0 0 0 10 10 90 90 {size} 1.6 4 1 1.6 10 0\n" for size in ("0", "1e-60"))
    points = np.fromfile(scan := root / "training/velodyne/000002.bin", "<f4").reshape(-1, 4)
    points[::2, 3] = np.nan
    points.tofile(scan)

    assert run("train", root) == 0
    said = capsys.readouterr().err
    assert "assuming the image size" in said and "assuming no road plane" in said
    assert said.count("000001.txt, line") == 2 and "000002.bin: left out" in said and "000000.txt" not in said
    ((_, loss),) = read_scalars(root.with_name("run") / "tensorboard", "loss/total")
    assert math.isfinite(loss)


def test_a_key_given_twice_is_named(tmp_path, capsys):
    (tmp_path / "a.yaml").write_text("base: [kitti/second]\ntrain:\n  epochs: 3\n  epochs: 4\n")
    assert main(["train", "--cfg", str(tmp_path / "a.yaml")]) == 2
    assert "a.yaml, line 4: 'train.epochs' is given twice, first on line 3" in capsys.readouterr().err
