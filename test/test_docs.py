import json
import re
import runpy
import shutil
import subprocess
import sys

from conftest import ROOT

from robot_learning.cli.main import main


def test_the_config_page_is_current():
    assert (ROOT / "docs/config.md").read_text() == runpy.run_path(str(ROOT / "docs/config_page.py"))["page"]()


def test_the_python_examples_run(arm_run, tmp_path, monkeypatch):
    shutil.copytree(arm_run.folder, tmp_path / "runs/arm")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)), names)
    assert names["plan"].converged
    assert (names["states"].shape, names["command"].shape) == ((101, 14), (7,))


def test_the_example_robot_learns_and_the_example_controller_is_scored(tmp_path, monkeypatch, capsys):
    shutil.copy(ROOT / "docs/my_controller.py", tmp_path)
    command = [sys.executable, "-m", "robot_learning", "train", "docs/crane.yaml", "--run", tmp_path / "crane"]
    subprocess.run(command, cwd=ROOT, check=True, timeout=300)
    monkeypatch.chdir(tmp_path)
    assert main(["evaluate", "crane", "--json", "--controller", "my_controller:make"]) == 0
    figures = json.loads(capsys.readouterr().out)
    errors = {name: own["rms_error"] for name, own in figures["controllers"].items()}
    assert errors["policy"] < min(errors["nominal"], errors["pid"]) / 2
    assert errors["policy"] < errors["my_controller:make"] < 0.05
    assert figures["limit_violations"] == 0
    lengths = [len((ROOT / "docs" / name).read_text().splitlines()) for name in ("crane.py", "my_controller.py")]
    assert lengths[0] < 60
    assert lengths[1] <= 30
