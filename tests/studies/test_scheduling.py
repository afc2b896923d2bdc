"""The order of work, and the causes of failures. Short programs stand in for the runs."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

import pcdet
from pcdet.runs.status import Status, StepReporter
from pcdet.studies.jobs import Job
from pcdet.studies.slots import Machine, Slot

PRETEND = """
import json, os, sys
from pathlib import Path
run = Path(sys.argv[sys.argv.index("--output") + 1])
print(json.dumps([os.environ["CUDA_VISIBLE_DEVICES"], sys.argv[-2:], (run / "round_0").exists()]))
if run.match("random/seed_1"):
    sys.exit(3)
(run / "round_0").mkdir(exist_ok=True)
(run / "round_0/checkpoint.pth").touch()
purchase = {"ids": [], "frames": 4, "boxes": [1], "frames_with": [1], "label_digest": ""}
(run / "round_0/purchase.json").write_text(json.dumps(purchase))
(run / "outcome").write_text('{"mean_ap": 1, "class_ap": {}, "notes": [], "validation_digest": ""}')
(run / "outcome").replace(run / "round_0/outcome.json")
"""


@pytest.fixture
def instead(monkeypatch):
    def instead(program):
        def start(command, **options):
            return real([sys.executable, "-S", "-c", program, *command[1:]], **options)

        real = subprocess.Popen
        monkeypatch.setattr(subprocess, "Popen", start)

    return instead


def test_runs_are_spread_over_mocked_gpus(instead, write_study, tiny_root, tmp_path, monkeypatch):
    monkeypatch.setattr(Machine, "here", lambda _: Machine(2, 64, ["4", "6"]))
    monkeypatch.setattr(pcdet, "report", lambda *_: None, raising=False)
    instead(PRETEND)
    config = write_study("study: {strategies: [random, crb, stone], seeds: [0, 1]}")
    result = pcdet.study(config, tmp_path / "out", overrides=[f"data.root={tiny_root}"])
    seen = {run.name: json.loads(run.log.read_text().splitlines()[-1]) for run in result.runs}
    assert [seen[f"random/seed_{seed}"][:2] for seed in (0, 1)] == [[gpu, ["--device", "cuda"]] for gpu in "46"]
    # When the run that was to make round 0 fails, the next one makes it.
    assert {name for name, (*_, shared) in seen.items() if shared} == {"crb/seed_0", "stone/seed_0", "stone/seed_1"}
    assert result.failures == {"random/seed_1": "exited with status 3."}
    assert [run.name for run in result.runs if not run.is_finished()] == ["random/seed_1"]


@pytest.fixture
def job_of(instead, plan):
    def job_of(program):
        (run,) = plan().values()
        run.folder.mkdir(parents=True)
        run.log.write_text("pcdet: error: that of an earlier attempt.\n")
        instead(program)
        (job := Job(run, Slot(1))).close()
        return job

    return job_of


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("pass", None),
        ("import sys; sys.exit('bar\\rpcdet: error: One line.\\nAnd another.')", "One line.\nAnd another."),
        ("try: {}[1]\nexcept KeyError: raise ValueError('no good')", "crashed with ValueError: no good"),
        ("import os; os.kill(os.getpid(), 9)", "ended by signal 9"),
    ],
)
def test_a_failure_has_its_cause(job_of, program, cause):
    failure = job_of(program).failure()
    assert failure is None if cause is None else failure.startswith(cause)


def test_a_trainings_pace_is_read_from_its_status(job_of, monkeypatch):
    job = job_of("pass")
    report, clock = StepReporter(job.run.folder, 2), iter([100, 102, 107])
    monkeypatch.setattr("pcdet.runs.status.time", SimpleNamespace(monotonic=lambda: next(clock)))
    report(9)
    report(8)
    assert job.training() is None
    report(7)
    assert job.training() == Status(stage="train", round=2, steps=2, steps_left=7, seconds=7)
