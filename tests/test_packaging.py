"""What a user gets who installs a wheel, and has no clone."""

import graphlib
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import grimp
import pytest

import pcdet
from pcdet import extras
from pcdet.evaluation.waymo.official import PACKAGES

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for name in "pcdet", "cfgs", "tests", "tools":
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "setup.py", "README.md", "LICENSE":
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(source / f"dist/pcdet-{pcdet.__version__}-py3-none-any.whl") as archive:
        yield archive


def test_the_wheel_holds_every_file_of_the_package_and_the_configs_and_no_more(wheel):
    def files(folder):
        found = (path for path in (ROOT / folder).rglob("*") if path.is_file() and "__pycache__" not in path.parts)
        return {path.relative_to(ROOT).as_posix() for path in found}

    packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert packed == files("pcdet") | {f"pcdet/{name}" for name in files("cfgs")}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [("--version", f"pcdet {pcdet.__version__}"), ("study --cfg demo/second_crb --dry-run", "crb/seed_0")],
)
def test_the_wheel_runs_away_from_the_clone(wheel, tmp_path, arguments, expected):
    wheel.extractall(tmp_path)
    child = subprocess.run([sys.executable, "-m", "pcdet", *arguments.split()], cwd=tmp_path, capture_output=True)
    assert child.returncode == 0 and expected in child.stdout.decode(), child.stderr


def test_messages_name_the_extras_that_the_project_declares():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {name: packages for name, packages in declared.items() if name != "dev"} == extras.EXTRAS
    assert f"pip install {PACKAGES}\n" in (ROOT / "tools/scripts/install_waymo_scorer.sh").read_text()


@pytest.mark.parametrize("extra", extras.EXTRAS)
@pytest.mark.parametrize(("pip", "start"), [(True, "'/my env/py' -m pip install"), (None, "uv pip install --python")])
def test_an_install_command_needs_no_clone_and_targets_this_environment(monkeypatch, extra, pip, start):
    monkeypatch.setattr(sys, "executable", "/my env/py")
    monkeypatch.setattr(extras, "find_spec", lambda _: pip)
    command = extras.how_to_install(extra).splitlines()[-1].strip()
    words, packages = shlex.split(command), extras.EXTRAS[extra]
    assert command.startswith(start) and "/my env/py" in words and words[-len(packages) :] == packages


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("pcdet", cache_dir=None, exclude_type_checking_imports=True)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)
