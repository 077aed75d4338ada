import gc
import json
import os
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest
import yaml

from robot_learning.config.loading import load_setup
from robot_learning.control.rig import Rig
from robot_learning.runs.run import Run
from robot_learning.workflows import tuning
from robot_learning.workflows.evaluate import evaluate
from robot_learning.workflows.train import train

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"] = str(20 + os.getpid() % 80)

ROOT = Path(__file__).parents[1]
TREE = (ROOT / "test/data/tree.urdf").read_text()
SMALL = {"robot": {"joints": ["shoulder", "elbow"]}, "task": {"duration": 3}, "learning": {"episodes": 3}}
LONGEST = ("robots", "teaching", "methods", "offline", "drivers", "hardware", "logs", "learning", "campaign", "docs")


def pytest_collection_modifyitems(items):
    """The longest files go first, so that the workers end together."""
    order = {f"test_{name}": i for i, name in enumerate(LONGEST)}
    items.sort(key=lambda item: order.get(item.path.stem, len(order)))


def write_config(folder, urdf=TREE, **sections):
    """Write a config and its URDF, and return the config's path."""
    (folder / "robot.urdf").write_text(urdf)
    sections["robot"] = {"kind": "arm", "urdf": "robot.urdf", **sections.get("robot", {})}
    path = folder / "robot.yaml"
    path.write_text(yaml.safe_dump(sections))
    return path


def make_rig(folder, urdf=TREE, origin="simulated", **sections):
    return Rig(load_setup(write_config(folder, urdf, **sections)), origin)


def write_bundled(folder, name, **sections):
    """Write a bundled config with some keys changed, and return its path."""
    config = yaml.safe_load((ROOT / f"config/{name}.yaml").read_text())
    if "urdf" in config["robot"]:
        config["robot"]["urdf"] = str(ROOT / "config" / config["robot"]["urdf"])
    path = folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump({key: config.get(key, {}) | sections.get(key, {}) for key in config | sections}))
    return path


def bundled_rig(folder, name, **sections):
    return Rig(load_setup(write_bundled(folder, name, **sections)))


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file() and p.name != ".lock"}


@pytest.fixture(autouse=True)
def stored_tunings(monkeypatch):
    """Tuning the baselines of the larger robots takes minutes, so the gains that it found for these runs are stored.

    Any other run is tuned. After changing a simulator or a baseline, delete its entry in data/tunings.json.
    """
    tune, stored = tuning.tunings, json.loads((ROOT / "test/data/tunings.json").read_text())

    def tunings(run, truth, oracle, passes, *others):
        key = (
            f"{run.rig.config.robot.kind} {run.rig.digest[:16]}, seed {run.seed}, {len(passes[0].target.states)} steps"
        )
        return stored.get(key) or tune(run, truth, oracle, passes, *others)

    monkeypatch.setattr(tuning, "tunings", tunings)


@pytest.fixture(scope="session")
def bundled_run(tmp_path_factory):
    """A function that gives a bundled robot's run after all its episodes. Copy it before changing it."""

    @cache
    def run(name):
        folder = tmp_path_factory.mktemp(name) / "run"
        list(train(Rig(load_setup(name)), folder, seed=2))
        return Run(folder)

    return run


@pytest.fixture(scope="session")
def evaluated():
    """`evaluate`, once for each shared run."""
    return cache(evaluate)


@pytest.fixture(scope="session")
def servo_run(tmp_path_factory):
    """A function that gives the two joints' run under position or velocity commands."""

    @cache
    def run(command):
        folder = tmp_path_factory.mktemp(command)
        list(train(make_rig(folder, **{**SMALL, "robot": {**SMALL["robot"], "command": command}}), folder / "run", 1))
        return Run(folder / "run")

    return run


@pytest.fixture(scope="session")
def small_config(tmp_path_factory):
    return write_config(tmp_path_factory.mktemp("config"), **SMALL)


@pytest.fixture(scope="session")
def small_run(small_config, tmp_path_factory):
    """Two joints after three short episodes. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("small") / "run"
    list(train(Rig(load_setup(small_config)), folder, seed=1))
    return Run(folder)


@pytest.fixture(scope="session")
def arm_run(tmp_path_factory):
    """The bundled arm after its six episodes."""
    folder = tmp_path_factory.mktemp("arm") / "run"
    list(train(Rig(load_setup("arm")), folder, seed=4))
    return Run(folder)


@pytest.fixture
def graph():
    from graph import Graph

    gc.disable()  # This process plays a driver, and a collection here takes long enough to make its state stale.
    with closing(Graph()) as made:
        yield made
    gc.enable()
