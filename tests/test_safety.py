"""Files and names from other people do no harm, and no command uses the network."""

import json
import os
import pickle
import shutil
import socket
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import pcdet
from pcdet.cli.main import main
from pcdet.config.loading import dump_config
from pcdet.errors import UserError
from tests.fixtures.configs import tiny_config_file, write_narrow
from tests.fixtures.people import add_clouds, export, start_waiting_run, truth
from tests.fixtures.runs import read_csv

PROJECT = Path(__file__).parents[1]
CLASS, FRAME = '=1+1,"a" </script><b>', '=1+1,"a" <b>'
RUN_COMMANDS = """
import json, sys
from pcdet.cli.main import main
for arguments in json.load(sys.stdin):
    assert main(arguments) == 0, arguments
"""


def guarded(folder, program, given=None):
    """Run Python in `folder`. What its processes did comes back by kind."""
    log, paths = folder.with_name("guard.log"), [PROJECT / "tests/fixtures/guard", PROJECT]
    settings = {"PYTHONPATH": os.pathsep.join(map(str, paths)), "GUARD_LOG": str(log)}
    done = subprocess.run(
        [sys.executable, "-B", "-c", program],
        input=json.dumps(given),
        cwd=folder,
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    events = defaultdict(set)
    for kind, what in map(json.loads, log.read_text().splitlines()):
        events[kind].add(what)
    return done, events


def test_the_guard_blocks_and_records_a_connection(tmp_path):
    (folder := tmp_path / "work").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as server:
        done, events = guarded(folder, f"import socket; socket.socket().connect({server.getsockname()})")
    assert "socket.connect is blocked" in done.stderr
    assert events["network"] == {"socket.connect"}


def kitti_commands(folder, tiny_root):
    data = shutil.copytree(tiny_root, folder / "jeu de données")
    for path in list(data.glob("training/*/000000.*")):
        path.rename(path.with_stem(FRAME))
    (listed := data / "ImageSets/train.txt").write_text(listed.read_text().replace("000000", FRAME))
    (config := folder / "réglages 1.yaml").write_text(f"base: [{json.dumps(str(tiny_config_file('second')))}]")
    common = ["--cfg", config, "--data", data, "--set", "active.rounds=1", "active.per_round=8"]
    weights = ["--ckpt", folder / "train/checkpoint.pth"]
    return [
        ["simulate", "--frames", 2],
        ["list", "--cfg", config],
        ["check", *common],
        ["train", *common, "--output", folder / "train"],
        ["test", *common, *weights, "--output", folder / "test"],
        ["evaluate", "--labels", data, "--predictions", folder / "test", "--split", data / "ImageSets/val.txt"],
        ["select", *common, *weights, "--strategy", "crb", "--count", 12, "--output", folder / "select"],
        ["predict", data / "training/velodyne/000001.bin", *common, *weights],
        ["show", FRAME, *common, *weights, "--output", folder / "show"],
        ["study", *common, "active.rounds=0", "--strategies", "random", "--seeds", 0, "--output", folder / "étude"],
    ]


def own_cloud_commands(folder):
    clouds, run, ids = folder / "mes nuages", folder / "run", [f"{number:02}" for number in range(9)]
    add_clouds(clouds, range(9))
    boxes = {one: [box._replace(name=CLASS) for box in truth(one)] for one in ids}
    export(clouds, {one: boxes[one] for one in ids[:4]})
    returned = shutil.make_archive(folder / "renvoyé 1", "zip", export(folder / "returned", boxes, "cvat", [CLASS]))
    write_narrow(folder / "narrow.yaml", "init/config.yaml")
    quick = ["train.epochs=1", "precision=fp32", "active.rounds=1", "active.tool=cvat", "active.strategy.name=random"]
    return [
        ["init", clouds, "--bin-columns", 4, "--device", "cpu", "--output", folder / "init"],
        ["train-active", "--cfg", folder / "narrow.yaml", "--device", "cpu", "--output", run, "--set", *quick],
        ["import", run, returned],
        ["train-active", "--cfg", run / "config.yaml", "--output", run],
        ["show", "--cfg", run / "config.yaml", "--output", folder / "show"],
        ["report", run, "--output", folder / "report"],
    ]


@pytest.fixture(scope="module")
def tour(tmp_path_factory, tiny_root):
    """The commands under the guard, in a folder with an awkward name, on frames and classes with worse ones."""
    (folder := tmp_path_factory.mktemp("tour").resolve() / "Zoë's scans [1] 100% 点云 🚗").mkdir()
    commands = kitti_commands(folder, tiny_root) + own_cloud_commands(folder)
    done, events = guarded(folder, RUN_COMMANDS, [list(map(str, command)) for command in commands])
    assert done.returncode == 0, done.stderr[-3000:]
    return SimpleNamespace(folder=folder, events=events)


def test_no_command_uses_the_network_or_starts_a_program_that_might(tour):
    assert not tour.events["network"]
    # Libraries ask these about the fonts, the processor and other libraries.
    harmless = {Path(sys.executable).name, "fc-list", "ldconfig", "lscpu", "uname"}
    assert {Path(program).name for program in tour.events["program"]} <= harmless


def test_commands_write_nothing_but_their_output_and_libraries_caches(tour):
    elsewhere = {path for path in map(Path, tour.events["write"]) if not path.is_relative_to(tour.folder)}
    caches = {"__pycache__", "matplotlib", "numba"}
    assert not {path for path in elsewhere if path.is_file() and caches.isdisjoint(path.parts)}
    assert str(tour.folder / "étude/random/seed_0/.rounds.csv.partial") in tour.events["write"]


def test_names_stay_text_in_tables(tour):
    assert f"'{FRAME}" in [row["frame_id"] for row in read_csv(tour.folder / "select/selection.csv")]
    assert f"predicted_{CLASS}" in read_csv(tour.folder / "run/round_1/selection.csv")[0]
    assert int(read_csv(tour.folder / "run/rounds.csv")[0][f"boxes_{CLASS}"]) > 0
    for path in tour.folder.rglob("*.csv"):
        cells = [cell for row in read_csv(path) for pair in row.items() for cell in pair]
        assert not [cell for cell in cells if cell.startswith(("=", "@"))], path


def test_names_stay_text_in_pages_and_packages(tour):
    pages = list(tour.folder.rglob("*.html"))
    assert len(pages) > 3 and any("&lt;b&gt;" in page.read_text() for page in pages)
    assert not [page for page in pages if '"a" <' in page.read_text() or "</script><b>" in page.read_text()]
    package = tour.folder / "run/round_1/for_cvat"
    (label,) = json.loads((package / "annotations/default.json").read_text())["categories"]["label"]["labels"]
    assert label["name"] == CLASS
    assert f"\n\n    {CLASS}\n" in (package / "README.md").read_text()  # Indented, which Markdown shows as it is.


@pytest.fixture(scope="module")
def _original(tmp_path_factory):
    return start_waiting_run(tmp_path_factory.mktemp("received"))


@pytest.fixture
def run(_original, tmp_path):
    """A run that is waiting for its first labels."""
    return shutil.copytree(_original, tmp_path / "run")


@pytest.fixture
def canary(tmp_path):
    """A file that nothing may create."""
    yield (path := tmp_path / "canary")
    assert not path.exists()


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def cli(*arguments):
    return main(list(map(str, arguments)))


def name_plugin(run, plugin):
    config = pcdet.load_config(run / "config.yaml").model_copy(update={"plugins": (str(plugin),)})
    (run / "config.yaml").write_text(dump_config(config))


@pytest.mark.parametrize("relative", [True, False])
def test_code_that_comes_with_a_run_is_not_imported(run, canary, capsys, relative):
    (plugin := run / "round_0/extra.py").write_text(f"open({str(canary)!r}, 'w')")
    name_plugin(run, plugin.relative_to(run) if relative else plugin)
    assert cli("train-active", "--cfg", run / "config.yaml", "--output", run) == 2
    assert cli("train-active", "--cfg", run / "config.yaml", "--output", run, "--set", f"plugins=[{plugin}]") == 2
    assert "pcdet puts no code in a run" in capsys.readouterr().err
    assert cli("check", "--cfg", run / "config.yaml", "--set", "plugins=[]") == 0


def test_commands_that_take_a_run_folder_import_no_plugin(tour, tmp_path, canary):
    run = shutil.copytree(tour.folder / "run", tmp_path / "run")
    (plugin := tmp_path / "extra.py").write_text(f"open({str(canary)!r}, 'w')")
    name_plugin(run, plugin)
    assert cli("import", run, "--skip", "08") == 0
    assert cli("report", run, "--output", tmp_path / "report") == 0
    assert cli("evaluate", "--labels", run, "--predictions", run / "imports/0001/labels", "--output", tmp_path) == 0


@pytest.mark.parametrize("module", ["this", "pcdet.__main__"])
def test_a_config_alone_cannot_start_a_program(module):
    with pytest.raises(UserError, match="is a part of Python or a program"):
        pcdet.load_config("kitti/second", [f"plugins=[{module}]"])


@pytest.mark.parametrize("key", ["seed", "CLASS_NAMES"])
def test_yaml_builds_no_object(tmp_path, canary, key):
    (tmp_path / "a.yaml").write_text(f"{key}: !!python/object/apply:builtins.open [{json.dumps(str(canary))}, w]")
    assert cli("train", "--cfg", tmp_path / "a.yaml") == 2


@pytest.mark.parametrize("save", [torch.save, lambda contents, path: path.write_bytes(pickle.dumps(contents))])
def test_no_way_of_loading_a_checkpoint_runs_code(tiny_root, tmp_path, canary, capsys, save):
    save({"model_state": Touch(canary)}, path := tmp_path / "code.pth")
    common = ["--cfg", tiny_config_file("second"), "--data", tiny_root, "--output", tmp_path / "run"]
    for command in ["test", "--ckpt", path], ["train", "--set", f"train.pretrained={json.dumps(str(path))}"]:
        assert cli(*command, *common) == 2
        assert "code.pth is damaged, or holds more than tensors" in capsys.readouterr().err


def test_an_array_runs_no_code(tmp_path, canary):
    (clouds := tmp_path / "clouds").mkdir()
    np.save(clouds / "a.npy", np.array([Touch(canary)]))
    assert cli("init", clouds, "--device", "cpu", "--output", tmp_path / "init") == 2


def test_a_frame_id_cannot_lead_out_of_the_run(run, tmp_path, capsys):
    returned = export(tmp_path / "export", {"../../../../00": truth("00")}, "cvat")
    before = set(tmp_path.rglob("*"))
    assert cli("import", run, returned) == 0
    assert {path.relative_to(run).parts[0] for path in set(tmp_path.rglob("*")) - before} == {"imports"}
    (run / ".labels.json").unlink()  # In someone else's run, it would agree with the index.
    index = run / "imports/0001/import.json"
    index.write_text(index.read_text().replace('"00"', '"../../../../private"'))
    assert cli("import", run, "--skip", "01") == 2
    assert "is a path and no frame id" in capsys.readouterr().err


def test_a_link_in_a_run_is_replaced_and_not_written_through(run, canary):
    (run / ".config.yaml.partial").symlink_to(canary)
    assert cli("train-active", "--cfg", run / "config.yaml", "--output", run) == 0
