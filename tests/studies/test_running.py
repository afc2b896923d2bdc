"""Real studies, with the tiny detector. Each process costs seconds, so the tests share one study."""

import json
import os
import shutil
import signal
import sys
import time
from types import SimpleNamespace

import pytest
from filelock import FileLock

import pcdet
from pcdet.cli.main import main
from pcdet.errors import UserError
from pcdet.runs.migration import read_manifest
from tests.fixtures.configs import tiny_config_file
from tests.fixtures.processes import PATIENCE, ROOT, started, wait_for
from tests.fixtures.runs import every_file, read_csv, results

PLUGIN = '''
import os
import signal
import time
from pathlib import Path

from pcdet.strategies import Picks, Strategy


class Stalls(Strategy):
    """Waits in its selection for as long as the file `stall` is there."""

    name = "stalls"
    first: int = 0

    def select(self, pool, labelled, count, rng):
        Path(__file__).with_name("selecting").touch()
        while Path(__file__).with_name("stall").exists():
            time.sleep(0.05)
        return Picks(range(self.first, self.first + count))


class Killed(Strategy):
    name = "killed"

    def select(self, pool, labelled, count, rng):
        os.kill(os.getpid(), signal.SIGKILL)
'''


@pytest.fixture(scope="module")
def first(tmp_path_factory, tiny_root):
    """A script's study that was killed while its first run selected, and was then run again with more strategies."""
    home = tmp_path_factory.mktemp("my study")
    (home / "plugin.py").write_text(PLUGIN)
    (home / "stall").touch()
    config, output = home / "study.yaml", home / "the runs"
    settings = {
        "base": [str(tiny_config_file("second_iou"))],
        "plugins": ["plugin.py"],
        "data": {"root": str(tiny_root), "train_frames": 7, "val_frames": 2},
        "active": {"rounds": 1},
        "study": {"strategies": ["killed", "stalls"], "options": {"first": 1}},
    }
    config.write_text(json.dumps(settings))
    command = [ROOT / "tools/scripts/kitti_second.sh", "--cfg", config, "--output", output]
    with started([*command, "--strategies", "stalls"], home / "killed.log", PYTHON=sys.executable) as process:
        wait_for(home / "selecting", process)
        with pytest.raises(UserError, match="the runs is in use"):
            pcdet.study(config, output)
        process.kill()
        with FileLock(output / "stalls/seed_0/.lock", timeout=PATIENCE):  # The run ends with its study.
            (home / "stall").unlink()
    with started(command, home / "resumed.log", PYTHON=sys.executable) as process:
        status = process.wait(PATIENCE)
    return SimpleNamespace(config=config, output=output, status=status, said=(home / "resumed.log").read_text())


@pytest.fixture
def copy(first, tmp_path):
    return shutil.copytree(first.output, tmp_path / "copy")


def test_it_goes_on_past_a_failed_run(first):
    assert first.status == 2
    assert "killed/seed_0 failed" in first.said and "ended by signal 9" in first.said
    assert "1 of 2 runs failed" in first.said
    assert "stalls/seed_0: round 1 of 1, 6 frames" in first.said
    assert "stalls/seed_0  finished at round 1 of 1, 6 frames" in first.said
    assert "The study has about" in first.said
    rows = [(row["strategy"], row["round"]) for row in read_csv(first.output / "results.csv")]
    assert sorted(rows) == [("killed", "0"), ("stalls", "0"), ("stalls", "1")]
    assert "stalls" in (first.output / "report.html").read_text("utf-8")


def test_round_0_is_trained_once(first):
    logs = "".join(log.read_text("utf-8") for log in first.output.glob("*/seed_0.log"))
    assert logs.count("Round 0: training") == 1
    assert "killed/seed_0: started on 1 thread(s), with round 0 from stalls/seed_0" in first.said


def test_a_run_that_joins_later_equals_one_on_its_own(first, copy, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    caplog.set_level("INFO", "pcdet")
    shutil.rmtree(copy / "killed")
    (copy / "crb/seed_0/.round_0.1.partial").mkdir(parents=True)  # As a kill in the middle of copying leaves it.
    result = pcdet.study(first.config, copy, ["crb"])
    assert not result.failures and "with round 0 from stalls/seed_0" in caplog.text
    assert {row["strategy"] for row in read_csv(copy / "results.csv")} == {"stalls", "crb"}

    alone = tmp_path / "alone"
    flags = ["--cfg", first.config, "--output", alone, "--set", "active.strategy.name=crb"]
    with started([sys.executable, "-m", "pcdet", "train-active", *flags], tmp_path / "log") as process:
        assert process.wait(PATIENCE) == 0
    assert results(copy / "crb/seed_0") == results(alone)
    assert (copy / "crb/seed_0/config.yaml").read_bytes() == (alone / "config.yaml").read_bytes()
    assert not list(copy.rglob("*.partial"))


def test_a_finished_run_is_not_started_again_even_if_its_data_has_moved(first, copy, tiny_root, tmp_path):
    moved, before = shutil.copytree(tiny_root, tmp_path / "moved"), (copy / "stalls/seed_0.log").read_bytes()
    assert main(["study", f"--cfg={first.config}", f"--output={copy}", f"--data={moved}", "--strategies=stalls"]) == 0
    assert (copy / "stalls/seed_0.log").read_bytes() == before
    assert read_manifest(copy / "stalls/seed_0").config.data.root == moved


@pytest.mark.parametrize(
    ("strategy", "seed", "override", "message"),
    [
        ("stalls", 0, "train.epochs=2", "train.epochs: 1 -> 2"),
        ("random", 0, "active.per_round=1", "active.per_round: 2 -> 1"),
        ("stalls", 1, "active.strategy.first=0", "active.strategy.first: 1 -> 0"),
        ("stalls", 0, "active.rounds=0", "active.rounds: 1 -> 0"),
    ],
)
def test_changed_settings_are_refused(first, copy, strategy, seed, override, message):
    with pytest.raises(UserError, match=message):
        pcdet.study(first.config, copy, [strategy], [seed], [override])
    assert every_file(copy) == every_file(first.output)


def test_other_frames_are_refused(first, copy, tiny_root, tmp_path):
    split = shutil.copytree(tiny_root, tmp_path / "other") / "ImageSets/train.txt"
    split.write_text("\n".join(split.read_text().split()[1:]))
    with pytest.raises(UserError, match="frames of the training split"):
        pcdet.study(first.config, copy, ["random"], overrides=[f"data.root={tmp_path / 'other'}"])


def test_a_folder_of_other_things_is_refused(first):
    with pytest.raises(UserError, match="is not a pcdet study"):
        pcdet.study(first.config, first.output / "stalls/seed_0")


def test_missing_data_shows_before_anything_is_written(first, tmp_path):
    with pytest.raises(UserError, match="No KITTI data"):
        pcdet.study(first.config, tmp_path / "out", overrides=["data.root=nowhere"])
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_runs(first, tmp_path, number):
    program = (
        "import signal, runpy; signal.signal(2, signal.default_int_handler); runpy.run_module('pcdet', {}, '__main__')"
    )
    command = [sys.executable, "-c", program, "study", "--cfg", first.config, "--output", tmp_path / "out"]
    with started([*command, "--seeds", "0", "1", "--jobs", "2"], tmp_path / "log") as process:
        while "killed/seed_1: started" not in (tmp_path / "log").read_text():
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(number)
        assert process.wait(PATIENCE) == 128 + number
        with pytest.raises(ProcessLookupError):
            os.killpg(process.pid, 0)
    assert "Run the same command to resume" in (tmp_path / "log").read_text()
