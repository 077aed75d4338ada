"""A run's case: take a frozen version to a drawn plant, and score its policy there on unseen passes."""

from contextlib import closing
from dataclasses import replace

from robot_learning.control.rig import Rig
from robot_learning.records.seeds import Stream, generator
from robot_learning.records.version import Version
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.workflows.campaign.figures import Figures
from robot_learning.workflows.evaluate import score, unseen_passes
from robot_learning.workflows.oracle import oracle_model
from robot_learning.workflows.pool.worker import unpack_rig
from robot_learning.workflows.trials import run_guarded


def case_seed(plant: int, repeat: int) -> int:
    """A plant's first repeat is `train --seed PLANT`. No two plants share a seed, so that they are independent."""
    return int(generator(plant, Stream.CAMPAIGN, repeat).integers(2**62)) if repeat else plant


def try_policy(rig: Rig, version: Version, plant: int, seed: int, learned_here: bool) -> Figures:
    """Return the policy's figures. On the plant that it was learned on, they are those of `evaluate`.

    On any other, the version sets the pace by what it believes, as it would on the robot.
    """
    with closing(build_plant(rig.setup, rig.robot, plant)) as drawn:
        learned, truth = rig.model(version), oracle_model(rig, drawn) if learned_here else None
        passes = unseen_passes(build_task(rig), seed, learned, truth or learned)
        trials = [run_guarded(rig, drawn, version, 1.0, one) for one in passes]
    scores = score(rig, trials)
    return Figures(
        **{name: scores[name] for name in ("rms_error", "max_error", "cost", "filtered_share")},
        passes=len(trials),
        failed_passes=round(len(trials) * (1 - scores["success_rate"])),
        stopped_passes=sum(trial.stopped for trial in trials),
        passes_beyond_limits=sum(trial.broke_limits for trial in trials),
        training_violations=0,
        training_aborts=0,
        version=version.number,
    )


def run_case(packed: bytes, plant: int, repeat: int, stored: bytes) -> str:
    """A worker's job: return the figures of a stored version, which may be a real robot's, as JSON."""
    version = replace(Version.from_bytes(stored), origin="simulated")
    return try_policy(unpack_rig(packed), version, plant, case_seed(plant, repeat), False).model_dump_json()
