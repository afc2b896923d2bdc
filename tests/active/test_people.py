import json
import shutil

import numpy as np
import pytest

from pcdet import import_labels, load_config, train, train_active
from pcdet.active.people import spread_out
from pcdet.annotation.exchange import read_export
from pcdet.cli.main import main
from pcdet.datasets.base import open_dataset
from pcdet.engine import self_training, training
from pcdet.errors import UserError
from tests.fixtures.people import add_clouds, export, people_config, picks, truth
from tests.fixtures.runs import every_file, interrupt, read_csv, results

VALIDATION = ["27", "28", "29"]


@pytest.fixture
def root(tmp_path):
    add_clouds(tmp_path / "clouds", range(30))
    return tmp_path / "clouds"


@pytest.fixture
def run(tmp_path):
    return tmp_path / "a run"


@pytest.fixture
def send(run, tmp_path_factory):
    return lambda frames, **flags: import_labels(run, export(tmp_path_factory.mktemp("export"), frames), **flags)


@pytest.fixture
def trained_on(monkeypatch):
    """The labels of each training, as it starts."""
    seen, original = [], self_training.train_detector
    monkeypatch.setattr(self_training, "train_detector", lambda *args: seen.append(dict(args[2])) or original(*args))
    return seen


def label_ten(root):
    export(root, ids := [f"{number:02}" for number in range(10)])
    return ids


def totals(run):
    return [(int(row["frames"]), int(row["boxes"])) for row in read_csv(run / "rounds.csv")]


def boxes_in(ids):
    return sum(len(truth(frame_id)) for frame_id in ids)


def test_thirty_clouds_ten_labelled_five_selected_four_returned(root, run, send, trained_on):
    own, config = label_ten(root), people_config(root)
    before = every_file(root)
    waiting = train_active(config, run).waiting
    assert picks(run, 0) == own
    *returned, late = first = picks(run, 1)
    assert waiting.ids == first

    assert send(returned).pending == (late,)
    waiting = train_active(config, run).waiting
    second = picks(run, 2)
    assert len({*own, *first, *second}) == 20
    assert waiting.ids == [late, *second]
    assert [set(labels) for labels in trained_on] == [set(own), {*own, *returned}]
    assert totals(run) == [(10, boxes_in(own)), (14, boxes_in(own + returned))]
    assert every_file(root) == before


def test_with_no_labels_it_asks_and_asks_the_same_again(root, run, tmp_path, capsys):
    waiting = train_active(people_config(root, validation=VALIDATION), run).waiting
    (package,) = waiting.packages
    assert (list(package.training), list(package.validation)) == (picks(run, 0), VALIDATION)
    assert len(set(package.training) - set(VALIDATION)) == 4
    assert sorted(path.stem for path in package.folder.rglob("*.pcd")) == sorted(waiting.ids)

    (package.folder / f"labels/{waiting.ids[0]}.txt").write_text("half a line, being typed")
    before = every_file(run)
    assert main(["train-active", "--cfg", str(run / "config.yaml"), "--output", str(run)]) == 0
    assert f"pcdet import '{run}' EXPORT" in capsys.readouterr().out
    assert every_file(run) == before


def test_validation_labels_are_never_trained_on_and_late_ones_score_every_round(root, run, send, trained_on):
    config = people_config(root, "active.rounds=1", validation=VALIDATION)
    train_active(config, run)
    send(picks(run, 0))
    summary = train_active(config, run)
    assert summary.last.mean_ap is None
    assert read_csv(run / "rounds.csv")[0]["map"] == ""
    assert "No round is scored" in (run / "report.html").read_text(encoding="utf-8")
    assert summary.waiting.ids == VALIDATION + picks(run, 1)

    send(VALIDATION + picks(run, 1))
    summary = train_active(config, run)
    assert (summary.waiting, summary.val_frames) == (None, 3)
    assert all("Car_3d/all" in json.loads((run / f"round_{k}/metrics.json").read_text()) for k in (0, 1))
    assert [set(labels) for labels in trained_on] == [set(picks(run, 0)), {*picks(run, 0), *picks(run, 1)}]


def test_late_returns_corrections_and_skips_count_from_the_next_training(root, run, send, trained_on):
    own, config = label_ten(root), people_config(root, "active.rounds=2")
    train_active(config, run)
    corrected, dropped, kept, late, given_up = picks(run, 1)
    send([corrected, dropped, kept])
    train_active(config, run)
    finished = results(run / "round_1"), totals(run)

    send({late: truth(late), corrected: [truth(corrected)[0]._replace(name="Cyclist")]}, replace=True)
    import_labels(run, skip=[dropped, given_up])
    assert train_active(config, run).waiting.ids == picks(run, 2)
    assert len(trained_on) == 2

    send(picks(run, 2))
    assert train_active(config, run).waiting is None
    assert set(trained_on[-1]) == {*own, corrected, kept, late, *picks(run, 2)}
    assert trained_on[-1][corrected].classes.tolist() == [1]
    assert totals(run)[2] == (18, boxes_in([*own, kept, late, *picks(run, 2)]) + 1)
    assert (results(run / "round_1"), totals(run)[:2]) == finished


def test_labels_that_come_after_the_last_round_get_a_round_of_their_own(root, run, send):
    label_ten(root)
    config = people_config(root, "active.rounds=1")
    train_active(config, run)
    for part in picks(run, 1)[:4], picks(run, 1)[4:]:
        send(part)
        train_active(config, run)
    summary = train_active(config, run)
    assert ([one.frames for one in summary.rounds], summary.waiting, picks(run, 2)) == ([10, 14, 15], None, [])


def test_a_training_that_has_begun_keeps_its_labels(root, run, send, tmp_path, monkeypatch):
    own, config = label_ten(root), people_config(root, "active.rounds=0", "train.epochs=2")
    train_active(config, tmp_path / "unbroken")
    interrupt(monkeypatch, training, "one_cycle", call=4)
    with pytest.raises(KeyboardInterrupt):
        train_active(config, run)
    send({own[0]: truth(own[1]), "20": truth("20")})
    assert [one.frames for one in train_active(config, run).rounds] == [10, 11]
    assert results(run / "round_0") == results(tmp_path / "unbroken/round_0")


def test_new_clouds_join_the_pool_and_lost_ones_are_named(tmp_path, run, send):
    root = tmp_path / "clouds"
    add_clouds(root, range(12))
    label_ten(root)
    config = people_config(root)
    train_active(config, run)
    send(picks(run, 1))
    assert "the pool is empty" in train_active(config, run).table()

    added = add_clouds(root, range(40, 43))
    assert sorted(train_active(config, run).waiting.ids) == added
    (root / "40.bin").unlink()
    with pytest.raises(UserError, match=r"have no cloud .* \(40\).*--skip"):
        train_active(config, run)
    import_labels(run, skip=["40"])
    assert sorted(train_active(config, run).waiting.ids) == added[1:]


def test_a_box_budget_stops_the_asking(root, run, send):
    label_ten(root)
    config = people_config(root, "active.box_budget=3")
    train_active(config, run)
    assert len(picks(run, 1)) == 2  # Of five, at 1.9 boxes a frame.
    send(dict.fromkeys(picks(run, 1), truth("01")))
    summary = train_active(config, run)
    assert (len(summary.rounds), summary.waiting) == (2, None)
    assert summary.overshoot(summary.last) == 1


def test_another_tool_gets_the_same_prelabels_in_a_package_of_its_own(root, run):
    label_ten(root)
    train_active(people_config(root), run)
    text = every_file(run / "round_1/for_text")
    (package,) = train_active(people_config(root, "active.tool=cvat"), run).waiting.packages
    assert every_file(run / "round_1/for_text") == text
    sent = [{f.id: len(f.boxes) for f in read_export(path)[1]} for path in (package.folder, run / "round_1/for_text")]
    assert sent[0] == sent[1]
    assert sorted(sent[0]) == sorted(picks(run, 1))


def test_prelabels_copied_into_the_users_folder_are_not_peoples_work(root, run, caplog):
    caplog.set_level("INFO", "pcdet")
    label_ten(root)
    waiting = train_active(people_config(root), run).waiting
    shutil.copytree(run / "round_1/for_text/labels", root / "labels", dirs_exist_ok=True)
    assert train_active(people_config(root), run).waiting == waiting
    assert "our own pre-labels unchanged" in caplog.text

    train(load_config(run / "config.yaml"), run.with_name("supervised"))
    assert "Training second on 10 frames" in caplog.text


def test_settings_may_change_until_training_starts(root, run, send):
    train_active(people_config(root), run)
    with pytest.raises(UserError, match=r"active\.initial: 4 -> 6"):
        train_active(people_config(root, "active.initial=6"), run)
    send({frame_id: [box._replace(x=-9) for box in truth(frame_id)] for frame_id in picks(run, 0)})
    with pytest.raises(UserError, match=r"lie outside data\.range"):
        train_active(people_config(root), run)
    wider = "data.range=[-12.8, -12.8, -3, 25.6, 12.8, 1]"
    assert train_active(people_config(root, wider), run).last.frames == 4
    with pytest.raises(UserError, match="other settings"):
        train_active(people_config(root), run)


def test_an_organised_pcd_with_nan_rows_is_exported_finite(tmp_path, run):
    (root := tmp_path / "clouds").mkdir()
    header = "VERSION .7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 3\nHEIGHT 2\nPOINTS 6\nDATA ascii\n"
    (root / "a.pcd").write_text(header + "nan nan nan\n5 1 -1\n6 2 -1\nnan nan nan\n7 3 -1\n8 4 -1\n")
    train_active(people_config(root), run)
    header, _, body = (run / "round_0/for_text/points/a.pcd").read_bytes().partition(b"DATA binary\n")
    assert {"WIDTH 4", "HEIGHT 1", "POINTS 4"} < set(header.decode().splitlines())
    assert np.frombuffer(body, "<f4").reshape(-1, 4).tolist() == [[5 + n, 1 + n, -1, 0] for n in range(4)]


def test_the_first_batch_counts_a_long_stop_once_and_leaves_blank_scans(tmp_path):
    ids = add_clouds(root := tmp_path / "clouds", range(20))
    for frame_id in ids[1:14]:
        shutil.copy(root / "00.bin", root / f"{frame_id}.bin")
    (root / "19.bin").write_bytes(b"")
    config = people_config(root, "active.initial=6")
    stop, *others = spread_out(ids, open_dataset(config.data).scans, config)
    assert stop in ids[:14]
    assert others == ids[14:19]
