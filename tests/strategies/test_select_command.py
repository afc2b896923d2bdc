import shutil

import pytest

from pcdet import load_config, select
from pcdet.errors import UserError
from tests.fixtures.configs import tiny_config


@pytest.fixture
def config(tiny_root):
    return tiny_config("second_iou", tiny_root)


def test_random_needs_no_checkpoint_and_skips_the_labelled_frames(config, tmp_path, caplog):
    (tmp_path / "ids.txt").write_bytes(b"\xef\xbb\xbf000003\r\n\r\n000001\r\n")
    selection = select(config, None, 50, tmp_path / "out", tmp_path / "ids.txt")
    assert sorted(selection.ids) == [f"{number:06d}" for number in range(12) if number not in (1, 3)]
    assert "only 10 frames" in caplog.text
    lines = (tmp_path / "out/selection.csv").read_text().splitlines()
    assert [line.split(",")[0] for line in lines] == ["frame_id", *selection.ids]


@pytest.mark.parametrize(
    ("text", "message"),
    [("3\n", r"not in the training split: 3\."), ("\n".join(f"{number:06d}" for number in range(12)), "none is left")],
)
def test_a_faulty_list_of_labelled_frames_is_named(config, tmp_path, text, message):
    (tmp_path / "ids.txt").write_text(text)
    with pytest.raises(UserError, match=f"ids.txt.*{message}"):
        select(config, None, 2, tmp_path, tmp_path / "ids.txt")


def test_other_strategies_ask_for_a_checkpoint(tiny_root, tmp_path):
    with pytest.raises(UserError, match="--ckpt"):
        select(tiny_config("second_iou", tiny_root, "active.strategy.name=crb"), None, 2, tmp_path)


def test_an_openpcdet_checkpoint_selects_without_the_pools_labels(shared_data, kitti_sample, tmp_path):
    ids = (kitti_sample / "ImageSets/train.txt").read_text().split()[:80:10]
    for folder, suffix, frames in ("velodyne", "bin", ids), ("calib", "txt", ids), ("label_2", "txt", ids[:3]):
        (target := tmp_path / "training" / folder).mkdir(parents=True)
        for frame_id in frames:
            shutil.copy(kitti_sample / "training" / folder / f"{frame_id}.{suffix}", target)
    (tmp_path / "ImageSets").mkdir()
    for name, frames in ("train", ids[:-1]), ("val", ids[-1:]), ("labelled", ids[:3]):
        (tmp_path / f"ImageSets/{name}.txt").write_text("\n".join(frames))
    folder = shared_data / "openpcdet/second_iou"
    config = load_config(folder / "config.yaml", [f"data.root={tmp_path}", "active.strategy.name=stone"])
    selection = select(config, folder / "checkpoint.pth", 2, tmp_path / "out", tmp_path / "ImageSets/labelled.txt")
    assert len(set(selection.ids) & set(ids[3:-1])) == 2
    assert all(frame.score > 0 and sum(frame.predicted) for frame in selection.frames)
    assert sorted(path.name for path in (tmp_path / "out").glob("[!.]*")) == ["selection.csv", "stages.csv"]
