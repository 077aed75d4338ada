"""A config's case: learn on a drawn plant, and then score the policy there. Only these cases import torch."""

import sys
import tempfile
from pathlib import Path

from robot_learning.runs.run import Run
from robot_learning.workflows.campaign.frozen import case_seed, try_policy
from robot_learning.workflows.pool.worker import unpack_rig
from robot_learning.workflows.summary import episode_line
from robot_learning.workflows.train import train


def run_case(packed: bytes, plant: int, repeat: int, aloud: bool) -> str:
    """A worker's job: return the figures as JSON. With `aloud`, tell of each episode."""
    rig, seed, violations, aborts = unpack_rig(packed), case_seed(plant, repeat), 0, 0
    with tempfile.TemporaryDirectory() as folder:
        for episode, update in train(rig, Path(folder), seed, plant_seed=plant):
            if aloud:
                print(episode_line(rig, episode, update), file=sys.stderr)
            violations += int(rig.robot.limits.violated(episode.streams["state"]).sum())
            aborts += bool(episode.fault)
        figures = try_policy(rig, Run(folder).version(), plant, seed, True)
    return figures.model_copy(update={"training_violations": violations, "training_aborts": aborts}).model_dump_json()
