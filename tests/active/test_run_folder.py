import shutil
import subprocess
import sys

import pytest

from pcdet import load_config
from pcdet.active.claiming import claim_run
from pcdet.datasets.base import open_dataset
from pcdet.errors import UserError
from tests.fixtures.configs import tiny_config
from tests.fixtures.runs import every_file


@pytest.fixture
def root(tiny_root, tmp_path):
    return shutil.copytree(tiny_root, tmp_path / "data")


@pytest.fixture
def run(tmp_path):
    return tmp_path / "output/run"


def enter(run, root, *overrides, command="train-active"):
    config = tiny_config("second", root, *overrides)
    with claim_run(run, command, config, open_dataset(config.data)):
        return config


def test_harmless_changes_are_accepted_and_recorded(run, root, tiny_root):
    enter(run, tiny_root)
    config = enter(run, root, "device=cuda", "workers=3", "inference_batch_size=7", "active.rounds=30")
    assert load_config(run / "config.yaml") == config


def test_supervised_training_ignores_the_loops_settings_but_not_its_folder(run, root):
    enter(run, root, command="train")
    enter(run, root, "active.initial=7", command="train")
    with pytest.raises(UserError, match="holds a run of `pcdet train`"):
        enter(run, root)


@pytest.mark.parametrize(("split", "named"), [("train", "training split: were 12 ids"), ("val", "validation split")])
def test_a_split_may_be_reordered_but_not_changed(run, root, split, named):
    enter(run, root)
    path = root / f"ImageSets/{split}.txt"
    ids = path.read_text().split()
    path.write_text("\n".join(reversed(ids)))
    enter(run, root)
    path.write_text("\n".join(ids[1:]))
    with pytest.raises(UserError, match=named):
        enter(run, root)


def test_a_foreign_folder_or_a_file_is_left_alone(run, root):
    run.mkdir(parents=True)
    (run / "config.yaml").write_text("mine")
    with pytest.raises(UserError, match=r"is not empty \(it holds 'config\.yaml'\)"):
        enter(run, root)
    with pytest.raises(UserError, match="cannot be a run folder"):
        enter(run / "config.yaml", root)
    assert [(path.name, path.read_text()) for path in run.iterdir()] == [("config.yaml", "mine")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("run.json", '{"format_version": 3}', "format 3"),
        ("run.json", '{"format_v', r"run\.json is damaged"),
    ],
)
def test_a_newer_or_damaged_run_is_refused(run, root, name, text, message):
    enter(run, root)
    (run / name).write_text(text)
    before = every_file(run)
    with pytest.raises(UserError, match=message):
        enter(run, root)
    assert every_file(run) == before


def test_a_second_process_is_refused_until_the_first_dies(run, root):
    enter(run, root)
    hold = "import sys, filelock; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold, run / ".lock"], **pipes) as first:
        first.stdout.readline()
        with pytest.raises(UserError, match="in use by another pcdet process"):
            enter(run, root)
        first.kill()
    enter(run, root)


@pytest.mark.parametrize(
    ("command", "override", "done"),
    [
        ("train", "train.batch_size=1", "last_epoch.pth"),
        ("train-active", "train.batch_size=1", "round_0/last_epoch.pth"),
        ("train-active", "active.memory_cap_gib=0.5", "round_0/purchase.json round_1/purchase.json"),
    ],
)
def test_a_setting_that_saves_memory_may_change_until_it_has_been_used(run, root, command, override, done):
    enter(run, root, command=command)
    enter(run, root, override, command=command)
    for path in done.split():
        (run / path).parent.mkdir(exist_ok=True)
        (run / path).touch()
    with pytest.raises(UserError, match=override.partition("=")[0]):
        enter(run, root, command=command)
