import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcdet.datasets.simulator.segments import write_segment
from pcdet.datasets.waymo_format import preparing
from pcdet.datasets.waymo_format.packing import REACH, pack, unpack
from pcdet.datasets.waymo_format.tfrecord import TfRecordSegment
from pcdet.errors import UserError
from tests.fixtures.waymo import segment_path


@pytest.fixture
def decoded(monkeypatch):
    """Lists the frames that get decoded."""
    log, frames = [], TfRecordSegment.frames

    def watched(segment, numbers):
        for frame in frames(segment, numbers):
            log.append(f"{segment.name}_{frame.number:03d}")
            yield frame

    monkeypatch.setattr(TfRecordSegment, "frames", watched)
    return log


def all_points(dataset):
    return np.concatenate([dataset.scans.points(frame_id) for frame_id in dataset.ids("train")])


@given(st.lists(st.tuples(*3 * [st.floats(-REACH, REACH)], st.floats(0, 1), st.floats(0, 3.99), st.booleans())))
def test_packing_keeps_an_eighth_of_a_millimetre(rows):
    rows = np.array(rows, np.float32).reshape(-1, 6)
    packed = pack(rows[:, :5].copy(), rows[:, 5] > 0)
    values, in_zone = unpack(packed)
    assert packed.nbytes == 12 * len(rows)
    assert (np.abs(values - rows[:, :5]) <= [1.23e-4] * 3 + [8e-6, 3.1e-5]).all()
    np.testing.assert_array_equal(in_zone, rows[:, 5] > 0)


def test_the_interval_strides_all_segments_and_decodes_only_its_frames(open_waymo, waymo_root, decoded, tmp_path):
    assert open_waymo(waymo_root, "data.waymo.train_interval=2").ids("train") == ["a_000", "a_002", "b_001", "b_003"]
    assert sorted(decoded) == ["a_000", "a_002", "b_001", "b_003"]
    topped_up = open_waymo(waymo_root)
    assert topped_up.ids("train") == sorted(decoded)
    fresh = open_waymo(waymo_root, f"data.waymo.cache={tmp_path / 'fresh'}")
    np.testing.assert_array_equal(all_points(topped_up), all_points(fresh))
    for frame_id in fresh.ids("train"):
        np.testing.assert_array_equal(topped_up.objects(frame_id), fresh.objects(frame_id))


def test_a_changed_file_is_decoded_again_and_no_other(open_waymo, waymo_root, waymo_frames, waymo_cache, decoded):
    before = sorted(waymo_root.rglob("*"))
    open_waymo(waymo_root).ids("train")
    decoded.clear()
    write_segment(segment_path(waymo_root, "training", "b"), waymo_frames[:2])
    dataset = open_waymo(waymo_root)
    assert dataset.ids("train")[3:] == decoded == ["b_000", "b_001"]
    np.testing.assert_array_equal(dataset.scans.points("b_001"), dataset.scans.points("a_001"))
    assert len(list(waymo_cache.glob("*/*/points.bin"))) == 2
    assert sorted(waymo_root.rglob("*")) == before


def test_memory_is_flat_from_two_segments_to_twenty(open_waymo, waymo_frames, tmp_path, monkeypatch):
    monkeypatch.setattr(preparing, "MAX_THREADS", 1)
    peaks = []
    for count in (1, 2, 20):  # The first loads the kernels.
        for name in range(count):
            write_segment(segment_path(tmp_path / str(count), "training", name), waymo_frames)
        dataset = open_waymo(tmp_path / str(count))
        tracemalloc.start()
        assert len(dataset.ids("train")) == 5 * count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_after_an_interruption_finished_segments_are_skipped(open_waymo, waymo_root, decoded, monkeypatch, tmp_path):
    frames = TfRecordSegment.frames

    def interrupted(segment, numbers):
        for frame in frames(segment, numbers):
            if (segment.name, frame.number) == ("b", 2):
                raise KeyboardInterrupt
            yield frame

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(preparing, "MAX_THREADS", 1)
        patch.setattr(TfRecordSegment, "frames", interrupted)
        open_waymo(waymo_root).ids("train")
    decoded.clear()
    resumed = all_points(open_waymo(waymo_root))
    assert decoded == ["b_000", "b_001", "b_002", "b_003"]
    np.testing.assert_array_equal(resumed, all_points(open_waymo(waymo_root, f"data.waymo.cache={tmp_path / 'new'}")))


@pytest.mark.parametrize("file", ["points.bin", "index.json"])
def test_a_cut_off_cache_is_made_again(open_waymo, waymo_root, waymo_cache, file):
    whole = all_points(open_waymo(waymo_root))
    for path in waymo_cache.glob(f"*/*/{file}"):
        path.write_bytes(path.read_bytes()[:-9])
    np.testing.assert_array_equal(all_points(open_waymo(waymo_root)), whole)


def test_openers_at_once_share_the_work(open_waymo, waymo_root, decoded):
    datasets = [open_waymo(waymo_root) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(all_points, datasets)
    assert sorted(decoded) == datasets[0].ids("train")
    assert all(np.array_equal(first, other) for other in others)


def test_another_process_holding_a_segment_is_waited_for(open_waymo, waymo_root):
    dataset = open_waymo(waymo_root)
    lock = dataset.segments.segment("a").locked().lock_file
    hold = f"import filelock\nwith filelock.FileLock({lock!r}): print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ThreadPoolExecutor(1) as pool, subprocess.Popen([sys.executable, "-c", hold], **pipes) as holder:
        holder.stdout.readline()
        opening = pool.submit(dataset.ids, "train")
        with pytest.raises(TimeoutError):
            opening.result(0.3)
        holder.communicate(b"\n")
        assert len(opening.result()) == 7


def test_scans_need_none_of_the_cached_labels(open_waymo, waymo_root, waymo_cache):
    whole = all_points(open_waymo(waymo_root))
    for path in waymo_cache.glob("*/*/labels.npy"):
        path.write_bytes(b"scrambled")
    dataset = open_waymo(waymo_root)
    np.testing.assert_array_equal(all_points(dataset), whole)
    with pytest.raises(UserError, match=r"labels\.npy is damaged"):
        dataset.labels("a_000")


@pytest.mark.parametrize("name", ["index.json", "points.bin", "labels.npy"])
def test_a_full_disk_leaves_a_cache_that_can_be_finished(open_waymo, waymo_root, tmp_path, monkeypatch, name):
    def open_on_a_full_disk(path, mode="r", *args, **options):
        is_full = name in path.name and mode[0] in "wa"
        return original(Path("/dev/full") if is_full else path, mode, *args, **options)

    original = Path.open
    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"cache in .*: [A-Z0-9].* Make room"):
        patch.setattr(Path, "open", open_on_a_full_disk)
        open_waymo(waymo_root).ids("train")
    finished, fresh = open_waymo(waymo_root), open_waymo(waymo_root, f"data.waymo.cache={tmp_path / 'new'}")
    np.testing.assert_array_equal(all_points(finished), all_points(fresh))
    np.testing.assert_array_equal(finished.objects("b_001"), fresh.objects("b_001"))


def test_a_cache_that_cannot_be_written_names_its_key(open_waymo, waymo_root, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=r"set data\.waymo\.cache"):
        open_waymo(waymo_root, f"data.waymo.cache={tmp_path / 'file'}").ids("train")
