"""`train`, `test`, `evaluate`, `predict` and `show` on a raised, bright, partly labelled folder."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.image import imread

import pcdet
from pcdet.cli.main import main
from pcdet.datasets.custom_format.box_text import read_boxes
from pcdet.errors import UserError
from tests.fixtures.clouds import CLASSES, proposed_config, write_own_clouds
from tests.fixtures.configs import tiny_config


@pytest.fixture(scope="module")
def run(tiny_root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    root = write_own_clouds(folder / "clouds", tiny_root, labelled=10, lift=1.7, brightness=255)
    config = proposed_config(root, folder / "init", "model.min_score=0", classes=CLASSES, val_share=0.4)
    scores = pcdet.train(config, folder / "run")
    ids = sorted(path.stem for path in root.glob("*.npy"))
    return SimpleNamespace(root=root, ids=ids, config=config, scores=scores, checkpoint=folder / "run/checkpoint.pth")


def test_the_proposed_config_trains_and_is_scored_under_its_own_names(run):
    assert set(run.scores.class_ap) == set(CLASSES)
    assert all(re.fullmatch(r"(Car|Bus|traffic cone)_(3d|bev)/.+", key) for key in run.scores.metrics)
    assert "2 of the 6 validation frames have no labels" in run.scores.table()


def test_evaluate_agrees_with_test(run, tmp_path):
    loose = run.config.data.model_copy(update={"iou_thresholds": dict.fromkeys(CLASSES, 0.001)})
    scores = pcdet.test(run.config.model_copy(update={"data": loose}), run.checkpoint, tmp_path)
    assert len(list((tmp_path / "predictions").iterdir())) == 6
    assert pcdet.evaluate(run.root, tmp_path, iou=0.001).metrics == scores.metrics


def test_without_validation_frames_nothing_is_scored(run, tmp_path):
    config = proposed_config(run.root, tmp_path / "init", classes=CLASSES, val_share=0)
    for scores in pcdet.train(config, tmp_path / "run"), pcdet.test(config, run.checkpoint, tmp_path / "test"):
        assert scores.metrics == {} and "Not scored" in scores.table()


def test_training_needs_a_label(tiny_root, tmp_path):
    config = proposed_config(write_own_clouds(tmp_path / "clouds", tiny_root, labelled=0), tmp_path / "init")
    with pytest.raises(UserError, match="train-active"):
        pcdet.train(config, tmp_path / "run")


def test_predict_saves_the_unlabelled_or_the_named_clouds(run, tmp_path):
    detections = pcdet.predict(run.config, run.checkpoint, tmp_path / "all")
    assert sorted(detections) == sorted(path.stem for path in tmp_path.glob("all/predictions/*")) == run.ids[10:]
    last = run.ids[-1]
    flags = ["--cfg", run.checkpoint.with_name("config.yaml"), "--ckpt", run.checkpoint, "--output", tmp_path]
    assert main(["predict", *map(str, [run.root / f"{last}.npy", *flags])]) == 0
    saved = read_boxes(tmp_path / f"predictions/{last}.txt", scored=True)
    assert len(saved) > 0
    np.testing.assert_allclose(saved.geometry, detections[last].geometry, atol=1e-3)
    with pytest.raises(UserError, match="neither a folder nor a cloud"):
        pcdet.predict(run.config, run.checkpoint, clouds=["nowhere.pcd"])


def test_select_leaves_out_what_is_labelled_or_listed(run, tmp_path):
    config = proposed_config(run.root, tmp_path / "init", "active.strategy.name=random", val_share=0)
    (tmp_path / "sent.txt").write_text(run.ids[10])
    assert sorted(pcdet.select(config, None, 9, tmp_path, tmp_path / "sent.txt").ids) == run.ids[11:]


def orange_pixels(path):
    """Above the legend."""
    return (np.abs(imread(path)[:-60, :, :3] - (1, 0.54, 0.24)).max(axis=-1) < 0.1).sum()


def test_show_draws_a_frame_with_detections_and_one_without(run, tmp_path):
    labelled, bare = run.ids[0], run.ids[-1]
    (tmp_path / f"{labelled}.txt").write_text("10 0 1 4 2 2 0 Car 0.9\n20 0 1 4 2 2 0 Car 0.1")
    (tmp_path / f"{bare}.txt").touch()
    first, first_page, second, second_page = pcdet.show(run.config, tmp_path, [labelled, bare], predictions=tmp_path)
    assert orange_pixels(first) > 20 and orange_pixels(second) == 0
    assert "or more: 1<" in first_page.read_text() and "Not labelled" in second_page.read_text()
    assert not re.search(r"https?://|src=|href=", first_page.read_text().split('"points"')[0])
    assert orange_pixels(pcdet.show(run.config, tmp_path, bare, run.checkpoint, min_score=0)[0]) > 20
    with pytest.raises(UserError, match="has no frame"):
        pcdet.show(run.config, tmp_path, "nothing")


def test_show_reads_kittis_results(tiny_root, tmp_path):
    picture, _ = pcdet.show(tiny_config("second", tiny_root), tmp_path, predictions=tiny_root / "training/label_2")
    assert orange_pixels(picture) > 20


def test_names_stay_text_and_an_empty_cloud_is_drawn(run, tmp_path):
    name, root = "</script><b>$x^$", tmp_path / "clouds"
    root.mkdir()
    np.save(root / "a.npy", np.load(run.root / f"{run.ids[0]}.npy"))
    (root / "b.npy").touch()
    (root / "b.txt").write_text(f"10 0 1 4 2 2 0 {name}")
    picture, page = pcdet.show(proposed_config(root, tmp_path / "init"), tmp_path, "b")
    assert imread(picture).ndim == 3
    assert page.read_text().count("</script>") == 1 and "$x^$" in page.read_text()
