import json
import re
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest
from conftest import ROOT, SMALL, TREE, write_config

from robot_learning.cli.main import main
from robot_learning.control.rig import Rig
from robot_learning.runs.writer import RunWriter


def command(*words, **options):
    return subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True, timeout=300, **options)


def test_evaluate_prints_only_json_and_changes_no_file(small_run):
    before = sorted(small_run.folder.rglob("*"))
    result = command("-m", "robot_learning", "evaluate", small_run.folder, "--json", check=True)
    figures = json.loads(result.stdout)
    assert (figures["robot_seconds"], figures["limit_violations"]) == (9, 0)
    assert list(figures["controllers"]) == ["pid", "nominal", "expert", "policy", "oracle"]
    assert all({"cost", "rms_error", "success_rate"} <= set(own) for own in figures["controllers"].values())
    assert figures["controllers"]["policy"]["cost"] < figures["controllers"]["pid"]["cost"]
    assert sorted(small_run.folder.rglob("*")) == before


def test_the_report_is_offline_and_users_text_stays_text(tmp_path, capsys):
    name = "<script>$x_[b]$"
    urdf = TREE.replace('name="elbow"', f'name="{name.replace("<", "&lt;")}"')
    config, run = (
        write_config(tmp_path, urdf, **{**SMALL, "robot": {"joints": ["shoulder", name]}}),
        tmp_path / "<i>run",
    )
    assert main(["train", str(config), "--run", str(run), "--episodes", "2"]) == 0
    assert "Episode 2" in capsys.readouterr().err
    assert main(["report", str(run)]) == 0
    assert capsys.readouterr().out.strip() == str(run / "report.html")
    page = (run / "report.html").read_text()
    assert page.count("<svg") == 4
    assert re.search(r"payload -?[\d.]+ kg, delay \d+ ms", page)
    assert page.count("&lt;script&gt;$x_[b]$") == 2
    assert not re.search(r"<script|<i>|(src|href)=\"[^#]", page)


def test_a_real_run_reports_what_was_measured(small_run, tmp_path, capsys):
    with closing(RunWriter(tmp_path, Rig(small_run.rig.setup, "real"))) as run:
        assert main(["report", str(tmp_path)]) == 0
        for episode in small_run.episodes:
            run.add_episode(replace(episode, origin="real"))
            run.add_version(replace(small_run.version(int(episode.streams["version"][-1])), origin="real"))
    capsys.readouterr()
    assert main(["evaluate", str(tmp_path), "--json"]) == 0
    errors = {name: own["rms_error"] for name, own in json.loads(capsys.readouterr().out)["controllers"].items()}
    first, _, last = map(small_run.rig.rms_error, small_run.episodes)
    assert errors == {"nominal": pytest.approx(first), "policy": pytest.approx(last)}
    assert main(["report", str(tmp_path)]) == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["evaluate", "nowhere"], "not a run folder"),
        (["check", "amr"], "a bundled config: arm"),
        (["up", "arm", "--run", "x", "--nodes", "sim"], "no node `sim`"),
        (["status", "--namespace", "a b"], "not a ROS name"),
    ],
)
def test_bad_input_exits_with_2(capsys, words, message):
    assert main(words) == 2
    assert message in capsys.readouterr().err


def test_the_robots_nodes_and_a_stored_policy_need_neither_torch_nor_pybullet(small_run):
    script = f"""
import sys
import robot_learning as rl
from robot_learning.ros import up
from robot_learning.ros.nodes import expert, guard, perception, policy
policy = rl.Run({str(small_run.folder)!r}).policy
print(policy([0.1] * policy.observation_size).shape, "torch" in sys.modules, "pybullet" in sys.modules)
"""
    assert command("-c", script, check=True).stdout == "(2,) False False\n"


def test_an_install_outside_the_checkout_finds_its_configs_and_worlds(tmp_path):
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "*.egg-info", "build"))
    command("-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", source, check=True)
    shutil.rmtree(source)
    script = "import robot_learning.config.loading as c; print(c.load_setup('arm').path)"
    assert command("-c", script, cwd=tmp_path / "site", check=True).stdout.strip() == str(
        tmp_path / "site/share/robot_learning/config/arm.yaml"
    )
    for name in ("share/robot_learning/launch/sim.launch.py", "robot_learning/workflows/report.html"):
        assert (tmp_path / "site" / name).exists()
