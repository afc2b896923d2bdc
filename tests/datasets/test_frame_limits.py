import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcdet import load_config
from pcdet.datasets.base import Dataset, open_dataset
from pcdet.errors import UserError
from tests.fixtures.configs import tiny_config

DATA = load_config("kitti/second").data


@given(st.integers(0, 300), st.integers(1, 400))
def test_the_frames_are_spread_evenly(size, limit):
    class Numbered(Dataset):
        labels = None

        def listed_ids(self, split):
            return list(map(str, range(size)))

    dataset = Numbered(DATA.model_copy(update={"train_frames": limit}))
    kept = list(map(int, dataset.ids("train")))
    assert len(kept) == min(size, limit) and len(dataset.ids("val")) == size
    gaps = {after - before for before, after in zip(kept, [*kept[1:], size], strict=False)}
    assert gaps <= {size // limit, -(-size // limit)} - {0}


def test_kitti_gives_every_seed_the_same_frames(tiny_root):
    whole = open_dataset(tiny_config("second", tiny_root).data)
    for seed in 0, 1:
        config = tiny_config("second", tiny_root, "data.train_frames=4", "data.val_frames=2", f"seed={seed}")
        part = open_dataset(config.data)
        assert (part.ids("train"), part.ids("val")) == (whole.ids("train")[::3], whole.ids("val")[::2])


def test_waymo_counts_frames_and_not_segments(open_waymo, waymo_root):
    assert open_waymo(waymo_root, "data.train_frames=3").ids("train") == ["a_000", "a_002", "b_001"]


def test_labels_that_people_made_are_never_set_aside():
    with pytest.raises(UserError, match=r"data\.val_frames would set aside labels"):
        load_config("kitti/second", ["data.name=custom", "data.val_frames=3"])
