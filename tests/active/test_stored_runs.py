"""Runs that each release wrote, which every later one must open and resume. Their data is simulated or invented."""

import shutil
from pathlib import Path

import pytest
import torch
import yaml

import pcdet
from pcdet.cli.main import main
from pcdet.engine.checkpoints import read_checkpoint
from pcdet.engine.optimising import Optimiser
from pcdet.registry import DATASETS
from pcdet.reports.comparison.gathering import gather
from pcdet.reports.comparison.grouping import obstacles
from pcdet.runs.rounds import TrainingSet
from tests.fixtures.configs import tiny_config_file
from tests.fixtures.people import export, picks, truth
from tests.fixtures.runs import every_file, read_csv, read_scalars
from tests.fixtures.stored.write import STUDY

STORED = Path(__file__).parents[1] / "fixtures/stored"
PLUGIN = """
from pcdet.config.data import KittiConfig
from pcdet.datasets.base import Dataset
from pcdet.datasets.kitti import Kitti

class Mine(Dataset):
    name = "mine"

    def __init__(self, config):
        super().__init__(config)
        kitti = Kitti(KittiConfig(name="kitti", root=config.root, classes=config.classes, range=config.range))
        self.scans, self.listed_ids, self.labels = kitti.scans, kitti.listed_ids, kitti.labels
        self.simulated = True

    listed_ids = labels = None
"""


@pytest.fixture(autouse=True, params=sorted(path.name for path in STORED.glob("*.zip")))
def unpacked(request, tmp_path, monkeypatch):
    shutil.unpack_archive(STORED / request.param, tmp_path)
    monkeypatch.chdir(tmp_path)


def resume(run, *flags, command="train-active"):
    return main([command, "--cfg", f"{run}/config.yaml", "--output", str(run), *flags])


def test_a_run_goes_on_from_its_last_epoch_with_its_data_moved(monkeypatch):
    run, trained, step = Path("midway"), [], Optimiser.step
    first, saved = every_file(run / "round_0"), read_checkpoint(run / "round_1/last_epoch.pth")

    def watched(optimiser, losses, rate, beta1):
        if rate:  # The forecast's trial steps have none.
            trained.append({name: tensor.clone() for name, tensor in optimiser.state().items()})
        return step(optimiser, losses, rate, beta1)

    monkeypatch.setattr(Optimiser, "step", watched)
    assert resume(run, "--data", str(Path("kitti").rename("moved"))) == 0

    assert len(trained) == 1 + 2 * 2  # The rest of round 1, and round 2.
    torch.testing.assert_close(trained[0], saved["optimiser"], rtol=0, atol=0)
    assert read_scalars(run / "round_1/tensorboard", "loss/total")[0] == (1, saved["epochs"][0]["loss/total"])
    assert first.items() <= every_file(run / "round_0").items()
    assert picks(run, 1) == ["000005"]
    rows = read_csv(run / "rounds.csv")
    assert [row["frames"] for row in rows] == ["2", "3", "4"]
    assert [row["boxes"] for row in rows[:2]] == ["24", "33"]


def test_a_waiting_run_knows_its_labels_its_prelabels_and_its_skipped_frame():
    run = Path("waiting")
    imports = every_file(run / "imports")
    assert pcdet.train_active(pcdet.load_config(run / "config.yaml"), run).waiting.ids == ["03", "01"]
    assert pcdet.import_labels(run, run / "round_1/for_text").folder is None
    assert pcdet.import_labels(run, export(Path("late"), ["03", "01"])).folder == run / "imports/0003"
    assert resume(run, "--set", "active.rounds=1") == 0

    labels = TrainingSet.read(run / "round_1/training_set.json").labels()
    assert {name: len(boxes) for name, boxes in labels.items()} == {"00": 1, "01": 2, "03": 1, "05": 3, "08": 3}
    assert labels["00"].geometry[0, 0] == truth("00")[0].x + 0.5
    assert imports.items() <= every_file(run / "imports").items()


def test_a_supervised_checkpoint_is_scored_again_and_not_trained_again():
    before = every_file(Path("supervised"))
    assert resume("supervised", command="train") == 0
    assert before["checkpoint.pth"] == Path("supervised/checkpoint.pth").read_bytes()


def test_all_are_reported_on():
    rows = read_csv(pcdet.report(["midway", "waiting", "supervised"], "report").with_name("results.csv"))
    assert len(rows) == 3
    assert {(row["strategy"], row["frames"], row["boxes"]) for row in rows} > {
        ("crb", "2", "24"),
        ("entropy", "3", "7"),
    }


def test_a_study_takes_on_another_strategy_and_shares_its_stored_round_0():
    if not Path("study").exists():
        pytest.skip("release 0.1.0 had no studies")
    first = every_file(Path("study/random/seed_0/round_0"))
    result = pcdet.study(tiny_config_file("pv_rcnn"), "study", ["random", "entropy", "all_labels"], overrides=STUDY)
    assert not result.failures
    assert every_file(Path("study/entropy/seed_0/round_0")) == every_file(Path("study/random/seed_0/round_0")) == first
    assert [row["strategy"] for row in read_csv(Path("study/results.csv"))] == 2 * ["random"] + 2 * ["entropy"] + [
        "all_labels"
    ]


def test_a_stored_run_knows_its_clouds_and_is_not_bound_to_wrong_ones():
    right = (cloud := Path("clouds/00.bin")).read_bytes()
    shutil.copy("clouds/02.bin", cloud)
    assert resume("waiting") == 2
    cloud.write_bytes(right)
    assert resume("waiting") == 0


def test_a_stored_run_on_a_plugins_data_set_resumes_and_is_compared_with_a_new_one(monkeypatch):
    monkeypatch.setattr(DATASETS, "_classes", {name: DATASETS[name] for name in DATASETS.names()})
    Path("mine.py").write_text(PLUGIN)
    config = yaml.safe_load((path := Path("midway/config.yaml")).read_text())
    if "waymo" not in config["data"]:
        pytest.skip("only format 1 had the keys of other data sets")
    path.write_text(yaml.safe_dump(config | {"plugins": ["mine.py"], "data": config["data"] | {"name": "mine"}}))
    shutil.copytree("midway", "untouched")
    assert resume("midway", "--set", "plugins=[mine.py]") == 0
    del DATASETS._classes["mine"]
    runs, _ = gather([Path("midway"), Path("untouched")])
    assert obstacles(*runs) == []
