"""The cost and the test of success by which every controller is judged, ours or not."""

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.design import cost_weights, full_bandwidth
from robot_learning.control.rig import Rig

GOAL_WIDTH, GOAL_TOLERANCE = {"m": 1.0, "rad": 3.0}, {"m": 0.1, "rad": np.radians(10)}
"""MC-PILCO's: the width of its saturating cost, and how near counts as reached."""


def step_costs(rig: Rig, errors: Array, changes: Array) -> Array:
    """Return the cost of each state ⊖ target, with the change of command in that step."""
    robot = rig.robot
    if not robot.objective:
        return errors**2 @ cost_weights(rig, full_bandwidth(rig, rig.dt))["error_weights"]
    if rig.goal is None:
        return errors**2 @ robot.objective.errors + robot.objective.change * (changes**2).sum(axis=-1)
    widths = [GOAL_WIDTH[unit] for unit in robot.units]
    return 1 - np.exp(-((errors[..., : len(widths)] / widths) ** 2).sum(axis=-1))


def succeeded(rig: Rig, states: Array, desired: Array) -> bool:
    """Return whether a pass kept to the tube, or spent its last second at the goal."""
    allowed = rig.config.control.tube if rig.goal is None else [GOAL_TOLERANCE[unit] for unit in rig.robot.units]
    return bool((np.abs(rig.deviations(states, desired)) <= allowed).all())
