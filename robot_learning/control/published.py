"""The robot's side of each `learning.method`: the version that it starts on, and the policy that runs it."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.clf import ClfPolicy
from robot_learning.control.design import SURPRISES, Noise, kalman_gains, nominal_version
from robot_learning.control.policy import HIDDEN_UNITS, Policy
from robot_learning.control.rig import Rig
from robot_learning.control.teaching import check_teaching
from robot_learning.records.version import Version
from robot_learning.robots.jointed import Jointed
from robot_learning.robots.model import Sensing

GAUSSIAN_SHARE = 0.3
"""The standard deviation of a Gaussian policy, over the size of the probing noise."""
POSE_TO_RATE_NOISE = 0.5
"""What the estimator assumes where nothing is fitted [s]."""
CLF_NOISE = 0.2


def probing_noise(rig: Rig) -> Noise:
    """Return noise that excites the robot without troubling it: a tenth of an arm's acceleration limits."""
    if objective := rig.robot.objective:
        return Noise(objective.probing, objective.probing_period)
    robot = rig.robot
    return Noise(0.1 * robot.limits.acceleration / rig.at_rest(robot.parameters.nominal).response.diagonal(), 0.05)


def clf_noise(rig: Rig, share: float) -> Noise:
    """Return this share of DaCLyF's exploration."""
    return Noise(np.zeros(rig.robot.input_size), 0.02, relative=share * CLF_NOISE)


def _gaussian(rig: Rig, version: Version) -> Version:
    task, robot, n = rig.config.task, rig.robot, len(rig.robot.coordinates)
    random = rig.setup.reference is None and rig.config.robot.kind not in ("helicopter", "car", "segway")
    lapping = task.kind in ("line", "race") or (task.kind == "funnel" and rig.setup.reference is None)
    if random or (lapping and task.laps % 1):
        problem = "needs the same motion in every episode. Give `task.reference`, or a whole number of `task.laps`."
        raise rig.setup.error("learning.method", problem)
    offsets: dict[str, Array] = {
        "offset_weights": np.zeros((HIDDEN_UNITS, robot.rate_size)),
        "offset_bias": np.zeros(robot.rate_size),
    }
    # Regression on raw measurements would take their noise for a decay of the error.
    gains = kalman_gains(rig, Sensing(0.0, np.full(n, POSE_TO_RATE_NOISE), np.ones(n)), SURPRISES[1])
    version = replace(version, policy=version.policy | offsets, control=version.control | {"estimator_gains": gains})
    return Noise(GAUSSIAN_SHARE * probing_noise(rig).size, rig.dt, normal=True).added_to(version)


@lru_cache(maxsize=1)
def first_version(rig: Rig) -> Version:
    """Return version 0, or raise if the method does not suit the robot and its task."""
    check_teaching(rig)
    method, version, robot = rig.config.learning.method, nominal_version(rig), rig.robot
    if method in ("local_dpi", "robust_dpi"):
        return _gaussian(rig, version)
    if method != "daclyf":
        return version
    if not isinstance(robot, Jointed) or len(robot.tracked) != robot.input_size or rig.goal is not None:
        raise rig.setup.error(
            "learning.method", "`daclyf` needs a motion to follow, with one motor for each joint in it."
        )
    return clf_noise(rig, 1.0).added_to(replace(version, policy={"clf_trust": np.zeros(1)}))


def build_policy(rig: Rig, version: Version) -> Policy:
    """Return the policy that a version's weights are of."""
    return (ClfPolicy if "clf_trust" in version.policy else Policy)(rig, version)
