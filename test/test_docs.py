import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT, SMALL, write_config
from test_logs import LOG, messages, write_bag

from robot_learning.cli.main import build_parser, main

PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/*.md"))]


def commands(page):
    """Return the arguments of each `robot-learning` command in a page's shell blocks."""
    blocks = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    return [shlex.split(line, comments=True) for line in re.findall(r"(?<!`)robot-learning ([^&\n]*)", blocks)]


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_commands_parse_and_its_links_lead_somewhere(page):
    for words in commands(page):
        assert build_parser().parse_args(words).command == words[0]
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings]


def test_the_readmes_commands_run(bundled_run, tmp_path, monkeypatch, capsys):
    """The Segway stands in for the slower helicopter, and `train` finds its episodes done."""
    shutil.copytree(bundled_run("segway").folder, tmp_path / "runs/heli")
    shutil.copy(ROOT / "sim/ur5e.urdf", tmp_path / "my_arm.urdf")
    monkeypatch.chdir(tmp_path)
    assert [main([own.replace("helicopter", "segway") for own in words]) for words in commands("README.md")] == [0] * 4
    assert "the policy's error is" in capsys.readouterr().out
    assert {"report.html", "my_arm.yaml"} <= {path.name for path in tmp_path.rglob("*")}


def test_the_commands_for_logs_run(small_run, tmp_path, monkeypatch):
    config = write_config(tmp_path, **{**SMALL, "robot": {**SMALL["robot"], "driver_adds_gravity": False}}, log=LOG)
    config.rename(tmp_path / "arm.yaml")
    *bags, table = ([own.streams[name] for name in ("stamp", "state", "sent")] for own in small_run.episodes)
    for name, motion in zip("ab", bags, strict=True):
        write_bag(tmp_path / f"rosbag2_{name}", messages(motion))
    np.savetxt(tmp_path / "run3.csv", np.column_stack(table), delimiter=",", header="t,q1,q2,v1,v2,u1,u2", comments="")
    monkeypatch.chdir(tmp_path)
    assert {main(words) for words in commands("docs/logs.md")} == {0}
    assert {"identified.urdf", "episodes_bag", "move.csv"} <= {path.name for path in tmp_path.iterdir()}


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
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    monkeypatch.chdir(tmp_path)
    (training,), (evaluation,) = commands("docs/robots.md"), commands("docs/python.md")
    subprocess.run([sys.executable, "-m", "robot_learning", *training], check=True, timeout=300)
    assert main([*(word.replace("RUN", training[-1]) for word in evaluation), "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    errors = {name: own["rms_error"] for name, own in figures["controllers"].items()}
    assert errors["policy"] < min(errors["nominal"], errors["pid"]) / 2
    assert errors["policy"] < errors["my_controller:make"] < 0.05
    assert figures["limit_violations"] == 0
    lengths = [len((ROOT / "docs" / name).read_text().splitlines()) for name in ("crane.py", "my_controller.py")]
    assert lengths[0] < 60
    assert lengths[1] <= 30
