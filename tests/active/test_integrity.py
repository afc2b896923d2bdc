"""A run's results stay true to its settings, clouds and labels, whatever happens to the files around it."""

import json
import shlex
import shutil
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

import pcdet
from pcdet.active.loop import Loop
from pcdet.cli.main import main
from pcdet.datasets.base import open_dataset
from pcdet.datasets.custom_format.boxes import Box
from pcdet.errors import UserError
from pcdet.registry import STRATEGIES
from pcdet.runs.rounds import TrainingSet
from tests.fixtures.configs import tiny_config, tiny_config_file
from tests.fixtures.people import add_clouds, export, imported, people_config, picks, truth
from tests.fixtures.runs import every_file, interrupt, read_csv

VALIDATION = ["18", "19"]
CHECKPOINT = "run/round_0/checkpoint.pth"
PLUGIN = """
from pathlib import Path
from typing import Annotated
from pcdet.config.section import Role
from pcdet.strategies import RankingStrategy

Path(__file__).with_suffix(".ran").touch()

class Sure(RankingStrategy):
    name = "sure"
    power: int = 1
    remark: Annotated[str, Role.SETUP] = ""

    def score(self, view):
        return view.confidence.mean(1) ** self.power
"""


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    """Round 0 is done on imported labels, and round 1 is pending."""
    folder = tmp_path_factory.mktemp("campaign")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        add_clouds(Path("clouds"), range(20))
        config = people_config(Path("clouds"), validation=VALIDATION)
        pcdet.import_labels("run", export(Path("first"), pcdet.train_active(config, "run").waiting.ids))
        pcdet.train_active(config, "run")
    return folder


@pytest.fixture
def run(campaign, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(campaign, tmp_path / "copy"))
    return Path("run")


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    monkeypatch.setattr(STRATEGIES, "_classes", dict(STRATEGIES._classes))
    (path := tmp_path / "sure.py").write_text(PLUGIN)
    return path


def saved(*overrides):
    return pcdet.load_config("run/config.yaml", overrides)


def resume(*overrides):
    return pcdet.train_active(saved(*overrides), "run")


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def export_one_frame_later(folder):
    for number in range(20):
        shutil.copy(f"clouds/{(number + 1) % 20:02}.bin", Path(folder, f"{number:02}.bin"))


@pytest.mark.parametrize(("old", "new"), [("seed: 0", "seed: 1"), ("name: entropy", "name: random")])
def test_an_edited_config_neither_resumes_nor_renames_the_rounds(run, old, new):
    edit("run/config.yaml", old, new)
    with pytest.raises(UserError, match=f"other settings:\n.*{old.split()[1]} -> {new.split()[1]}"):
        resume()
    (row,) = read_csv(pcdet.report(run, "report").with_name("results.csv"))
    assert (row["strategy"], row["seed"]) == ("entropy", "0")


COMMANDS = {
    "test": (lambda output: pcdet.test(saved(), CHECKPOINT, output), "metrics.json"),
    "predict": (lambda output: pcdet.predict(saved(), CHECKPOINT, output, ["clouds/18.bin"]), "predictions/18.txt"),
    "select": (lambda output: pcdet.select(saved(), CHECKPOINT, 2, output), "selection.csv"),
    "show": (lambda output: pcdet.show(saved(), output), "18.png"),
    "evaluate": (lambda output: pcdet.evaluate("run", "first/labels", output=output), "metrics.json"),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_replaces_only_its_own_files(run, name):
    command, written = COMMANDS[name]
    before = every_file(run)
    for inside in run, run / "round_0", run / "imports/0001/labels":
        with pytest.raises(UserError, match="belongs to the run"):
            command(inside)
    assert every_file(run) == before

    (notes := Path("out/predictions/NOTES.txt")).parent.mkdir(parents=True)
    notes.write_text("mine")
    command("out")
    command("out")
    Path("out", written).write_text("edited")
    with pytest.raises(UserError, match=f"{written} was not written by `pcdet {name}`"):
        command("out")
    assert (notes.read_text(), Path("out", written).read_text()) == ("mine", "edited")


def cut_short(path):
    path.write_text("".join(path.read_text().splitlines(True)[:-1]))


@pytest.mark.parametrize(
    ("lost", "damage"),
    [("imports/0001", shutil.rmtree), ("imports/0001/labels/19.txt", cut_short), ("round_0", shutil.rmtree)],
)
def test_what_a_run_has_lost_is_named(run, lost, damage):
    damage(run / lost)
    with pytest.raises(UserError, match=f"run/{lost} (is missing|has been cut short)"):
        resume()


def test_a_copy_without_the_hidden_files_is_still_guarded(run):
    (run / ".labels.json").unlink()
    whole = (labels := run / "imports/0001/labels/19.txt").read_text()
    cut_short(labels)
    with pytest.raises(UserError, match="has been cut short"):
        resume()
    labels.write_text(whole)
    shutil.copy("clouds/00.bin", "clouds/19.bin")
    with pytest.raises(UserError, match="holds other points"):
        resume()


def test_labels_do_not_pass_to_other_clouds_of_the_same_names(run):
    Path("later").mkdir()
    export_one_frame_later("later")
    pcdet.train_active(people_config(Path("later"), validation=VALIDATION), "other")
    for source in run, run / "round_1/for_text", shutil.copytree(run / "round_1/for_text", "returned"):
        with pytest.raises(UserError, match=r"holds other points than the cloud that the (run|package)"):
            pcdet.import_labels("other", source, accept_unchanged=True)
    assert imported(Path("other")) == {}
    assert saved("data.root=later").data.imports is None

    shutil.copytree("later", "clouds", dirs_exist_ok=True)
    late = export(Path("late"), picks(run, 1))
    for command in resume, lambda: pcdet.train(saved(), "all"), lambda: pcdet.import_labels(run, late):
        with pytest.raises(UserError, match="holds other points"):
            command()


def test_clouds_that_have_moved_or_changed_their_format_keep_their_labels(run):
    Path("moved").mkdir()
    for path in Path("clouds").iterdir():
        np.save(Path("moved", path.stem), np.fromfile(path, "<f4").reshape(-1, 4))
    shutil.rmtree("clouds")
    scores = pcdet.test(saved("data.root=moved"), CHECKPOINT, "tested")
    assert scores.metrics == json.loads((run / "round_0/metrics.json").read_text()) != {}
    assert pcdet.evaluate(run, "tested", data="moved").metrics == scores.metrics
    receipt = pcdet.import_labels(run, export(Path("late"), picks(run, 1)), data="moved")
    assert main(shlex.split(receipt.resume)[1:]) == 0
    assert read_csv(run / "rounds.csv")[-1]["frames"] == "9"


def test_copies_of_known_clouds_are_neither_trained_on_nor_chosen(run):
    package = shutil.copytree(run / "round_0/for_text", "clouds/returned")
    shutil.copytree("first/labels", Path(package, "labels"), dirs_exist_ok=True)
    for number in range(8):
        shutil.copy("clouds/18.bin", f"clouds/again_{number}.bin")
    pcdet.import_labels(run, export(Path("late"), picks(run, 1)))
    summary = resume()
    assert summary.last.frames == 9
    assert len(picks(run, 2)) == 5 and all(name.isdecimal() for name in picks(run, 2))
    pcdet.train(saved(), "all")
    assert len(json.loads(Path("all/result.json").read_text())["purchase"]["ids"]) == 9


def test_a_run_is_scored_on_the_validation_frames_that_it_began_with(run):
    recorded = json.loads((run / "round_0/metrics.json").read_text())
    changed = people_config(Path("clouds"), "data.imports=run/imports", validation=picks(run, 0))
    for number, config in enumerate([saved(), changed]):
        assert pcdet.test(config, CHECKPOINT, f"tested{number}").metrics == recorded
        assert sorted(path.stem for path in Path(f"tested{number}/predictions").iterdir()) == VALIDATION
    pcdet.predict(saved(), CHECKPOINT, "everywhere", ["clouds"])
    export(Path("everywhere/predictions"), picks(run, 0))
    assert pcdet.evaluate(run, "everywhere").metrics == recorded
    assert resume().waiting.ids == picks(run, 1)

    Path("other.txt").write_text(f"18\n{picks(run, 0)[0]}")
    assert "trained on 1 of these 2 frames" in pcdet.test(saved("data.val_ids=other.txt"), CHECKPOINT, "out").table()


def test_select_leaves_out_the_pending_frames(run):
    chosen = pcdet.select(saved(), CHECKPOINT, 20, "chosen").ids
    assert len(chosen) == 18 - 4 - 5 and not set(chosen) & {*picks(run, 0), *picks(run, 1)}


def test_no_curve_mixes_two_validation_sets(run, monkeypatch):
    pcdet.import_labels(run, export(Path("late"), picks(run, 1)))
    resume()
    pcdet.import_labels(run, export(Path("corrected"), {"18": truth("17")}), replace=True)
    interrupt(monkeypatch, Loop, "_evaluate", call=2)
    with pytest.raises(KeyboardInterrupt):
        resume()
    page = pcdet.report(run, "report")
    assert [bool(row["map"]) for row in read_csv(page.with_name("results.csv"))] == [True, False]
    assert "some rounds are not scored on them yet" in page.read_text("utf-8")
    assert all(one.mean_ap is not None for one in resume().rounds)


def test_labels_keep_their_tracks_and_their_labelled_region(run):
    first, second = picks(run, 1)[:2]
    (folder := Path("late")).mkdir()
    (folder / f"{first}.txt").write_text("6 0 -1 4 2 1.5 0 Car track=7 vx=1.5 vy=0\n8 0 0 10 10 5 0 any ROLE=Region\n")
    (folder / f"{second}.txt").write_text("6 0 -1 4 2 1.5 0 Car\n15 3 -1 4 2 1.5 0 Car role=ignored\n")
    pcdet.import_labels(run, folder)
    labels = open_dataset(saved().data).labels(first)
    assert (labels.tracks.tolist(), labels.velocities.tolist()) == (["7"], [[1.5, 0]])
    assert resume().last.boxes == int(read_csv(run / "rounds.csv")[0]["boxes"]) + 2
    kept = TrainingSet.read(run / "round_1/training_set.json").labels()
    assert kept[first].coverage.regions.tolist() == [[8, 0, 0, 10, 10, 5, 0]]
    assert kept[second].coverage.ignored[:, 0].tolist() == [15]


@pytest.mark.parametrize("named", ["../sure.py", "run.inside"])
@pytest.mark.parametrize("through", ["plugins: [NAME]", "base: [../beside.yaml]"])
def test_a_saved_config_imports_nothing_by_itself(run, named, through, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    for path in "sure.py", "run/inside.py":
        Path(path).write_text(PLUGIN)
    Path("beside.yaml").write_text(f"plugins: [{named.removeprefix('../')}]")
    edit("run/config.yaml", "plugins: []", through.replace("NAME", named))
    Path("mine.yaml").write_text("base: [run/config.yaml]")
    for source in "run/config.yaml", "mine.yaml":
        with pytest.raises(UserError, match="came with a run and names plugins"):
            pcdet.load_config(source)
    assert saved("plugins=[]").plugins == ()
    pcdet.report(run, "report")
    assert not list(Path().rglob("*.ran"))


def test_the_printed_command_resumes_a_run_with_its_plugin(plugin, monkeypatch):
    monkeypatch.chdir(plugin.parent)
    add_clouds(Path("clouds"), range(6))
    config = people_config(Path("clouds"), "plugins=[sure.py]", "active.strategy.name=sure")
    command = str(pcdet.train_active(config, "run").waiting).rpartition("3. pcdet ")[2]
    assert main(shlex.split(command)) == 0


def test_a_plugin_counts_by_its_source_and_its_options_by_their_roles(tiny_root, tmp_path, plugin):
    def configure(*overrides):
        return tiny_config("second", tiny_root, f"plugins=[{plugin}]", "active.strategy.name=sure", *overrides)

    runs = tmp_path / "runs"
    pcdet.train_active(configure("active.rounds=0"), runs / "a")
    plugin.write_text(PLUGIN + "\ndef mended_before_any_selection():\n    import helper\n")
    (helper := tmp_path / "helper.py").write_text("SIGN = 1")
    pcdet.train_active(configure("active.rounds=1", "active.strategy.remark=one"), runs / "a")
    pcdet.train_active(configure("active.rounds=1", "seed=1", "active.strategy.remark=two"), runs / "b")
    with pytest.raises(UserError, match=r"active\.strategy\.power: unset -> 2"):
        pcdet.train_active(configure("active.strategy.power=2"), runs / "a")
    for edited in helper, plugin:
        before = edited.read_text()
        edited.write_text(f"{before}\nSIGN = -1")
        with pytest.raises(UserError, match=r"active\.strategy\.plugin_digest"):
            pcdet.train_active(configure(), runs / "a")
        edited.write_text(before)

    del STRATEGIES._classes["sure"]
    rows = read_csv(pcdet.report(runs, tmp_path / "report").with_name("results.csv"))
    assert {(row["strategy"], row["seed"]) for row in rows} == {("sure", "0"), ("sure", "1")}


def test_a_pretrained_checkpoint_counts_by_its_contents(run, tiny_root):
    def train(path, rounds):
        config = tiny_config("second", tiny_root, f"train.pretrained={path}", f"active.rounds={rounds}")
        return pcdet.train_active(config, "tuned")

    train(shutil.copy(CHECKPOINT, "start.pth"), 0)
    assert len(train(Path("start.pth").rename("moved.pth"), 1).rounds) == 2
    shutil.copy("tuned/round_0/checkpoint.pth", "moved.pth")
    with pytest.raises(UserError, match=r"train\.pretrained: \w+ -> \w+"):
        train("moved.pth", 2)


def test_a_study_refuses_labels_that_changed_between_its_runs(tiny_root, tmp_path):
    root = shutil.copytree(tiny_root, tmp_path / "data")
    overrides, output = [f"data.root={root}", "active.rounds=0"], tmp_path / "study"
    pcdet.study(tiny_config_file("second"), output, ["random"], [0], overrides)
    cut_short(root / f"training/label_2/{picks(output / 'random/seed_0', 0)[0]}.txt")
    (root / f"training/label_2/{picks(output / 'random/seed_0', 0)[1]}.txt").write_text("")
    with pytest.raises(UserError, match="have changed since they were bought"):
        pcdet.study(tiny_config_file("second"), output, ["entropy"], [1], overrides)


@pytest.mark.parametrize(
    ("override", "named"),
    [
        ("model.voxels.size=[0.1, 0.1, 0.1]", "model.voxels.size"),
        ("data.range=[0, -12.8, -2, 25.6, 12.8, 2]", "the heights of data.range"),
        ("data.point_columns=3", "data.point_columns"),
    ],
)
def test_a_checkpoint_knows_the_input_that_it_was_trained_on(run, override, named):
    with pytest.raises(UserError, match=f"trained with other settings:\n  {named}"):
        pcdet.predict(saved(override), CHECKPOINT)


def test_clouds_of_another_intensity_scale_are_refused(tiny_root, tmp_path):
    config = tiny_config("second", tiny_root)
    pcdet.train(config, tmp_path / "run")
    points = np.fromfile(tiny_root / "training/velodyne/000000.bin", "<f4").reshape(-1, 4)
    for scale in 1, 255, 1 / 255, 0:
        np.save(cloud := tmp_path / "cloud.npy", points * np.float32([1, 1, 1, scale]))
        with (
            nullcontext()
            if scale == 1
            else pytest.raises(UserError, match=r"intensities (in .*cloud.npy|of frame 'cloud') reach")
        ):
            pcdet.predict(config, tmp_path / "run/checkpoint.pth", clouds=[cloud])
    np.save(cloud, points * np.float32([1, 1, 1, 255]))
    scaled = tiny_config("second", tiny_root, "data.intensity_scale=255")
    assert list(pcdet.predict(scaled, tmp_path / "run/checkpoint.pth", clouds=[cloud])) == ["cloud"]
    with pytest.raises(UserError, match=r"Set data\.intensity_scale to 1\."):
        pcdet.train(scaled, tmp_path / "again")
    with pytest.raises(UserError, match=r"data\.bin_columns would do nothing"):
        pcdet.train(tiny_config("second", tiny_root, "data.bin_columns=5"), tmp_path / "again")


def test_equal_scores_are_reported_and_entropy_has_none_with_one_class(tiny_root, tmp_path):
    for name, is_flat in ("entropy", False), ("crb", True):
        settings = "data.classes=[Car]", "model.min_score=0", "active.rounds=1", f"active.strategy.name={name}"
        pcdet.train_active(tiny_config("second", tiny_root, *settings), run := tmp_path / name)
        scores = {row["score"] for row in read_csv(run / "round_1/selection.csv")}
        assert (len(scores) == 1) == is_flat
        for page in run / "report.html", pcdet.report(run, tmp_path / f"{name}_report"):
            assert ("gave all its picks the same score" in page.read_text("utf-8")) == is_flat


def test_the_range_grows_to_cover_the_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add_clouds(Path("clouds"), range(10))
    pcdet.init("clouds", "project", ["Car"], bin_columns=4, device="cpu")
    config = pcdet.load_config("project/config.yaml", ["train.steps=1"])
    asked = pcdet.train_active(config, "run").waiting.ids
    far = [Box(90, -30, -0.9, 4, 1.75, 1.5, 0, "Car"), Box(5000, 0, -0.9, 4, 1.75, 1.5, 0, "Car")]
    pcdet.import_labels("run", export(Path("first"), {name: truth(name) + far for name in asked}))
    widened = saved().data.range
    assert config.data.range[3] < 90 < widened[3] < 100 and widened[1] < -30

    for each in config, saved(), config:
        summary = pcdet.train_active(each, "run")
        assert summary.config.data.range == widened
    assert "labels lie outside data.range" in Path("run/report.html").read_text("utf-8")

    export(Path("clouds"), {name: truth(name) + far for name in asked})
    assert 90 < pcdet.init("clouds", "again", ["Car"], bin_columns=4, device="cpu").grid.range[3] < 100
