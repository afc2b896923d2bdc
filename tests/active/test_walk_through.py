"""Runs the commands of docs/your-own-data.md on the real KITTI scans, with KITTI's labels as the returns."""

import re
import shlex
import shutil
from pathlib import Path

from pcdet import load_config
from pcdet.annotation.exchange import read_export
from pcdet.annotation.tool import rounded
from pcdet.cli.main import main
from pcdet.datasets.base import open_dataset
from pcdet.datasets.custom_format.boxes import NamedBoxes, unpacked
from tests.fixtures.people import export
from tests.fixtures.runs import read_csv

PAGE = Path(__file__).parents[2] / "docs/your-own-data.md"


def commands():
    blocks = re.findall(r"```sh\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    return [shlex.split(line) for line in "".join(blocks).replace("\\\n", "").splitlines()]


def label_latest_package(run, kitti, destination):
    """As CVAT would export it. Returns the number of pre-labels that it held."""
    _, frames = read_export(max(run.glob("round_*/for_cvat/upload.zip")))
    cars = {frame.id: list(map(rounded, unpacked(NamedBoxes.of(kitti.labels(frame.id), ["Car"])))) for frame in frames}
    folder = export(destination.with_suffix(""), cars, "cvat", ["Car"])
    (folder / "upload.zip").rename(destination)
    return sum(len(frame.boxes) for frame in frames)


def test_three_rounds_with_ap_rising(kitti_sample, tmp_path, monkeypatch):
    data = load_config("kitti/second", ["data.classes=[Car]"]).data
    kitti = open_dataset(data.model_copy(update={"root": kitti_sample}))
    shutil.copytree(kitti_sample / "training/velodyne", tmp_path / "scans")
    monkeypatch.chdir(tmp_path)

    prelabels = []
    for program, *arguments in commands():
        if arguments[0] == "import":
            prelabels.append(label_latest_package(Path(arguments[1]), kitti, Path(arguments[2])))
        assert (program, main(arguments)) == ("pcdet", 0)

    # Three of the scans go all the way round, which must not widen the range of the others.
    assert load_config("project/config.yaml").data.range[0] == 0
    first, second, third = (float(row["map"]) for row in read_csv(Path("run/rounds.csv")))
    assert first + 10 < second < third
    assert third > 30
    assert prelabels[0] == 0 < prelabels[2]
    assert Path("found/predictions/000010.txt").read_text()
