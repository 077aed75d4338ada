"""What a pass is judged by: its cost, its time, and what `constraints` can name. Each is a mean over steps."""

from collections.abc import Mapping

import numpy as np
from scipy.ndimage import gaussian_filter1d

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig

SMOOTHING = 0.05
"""Rates and commands are smoothed over this time [s], or sensors' noise would count as roughness."""
SQUARED = ("error", "acceleration", "effort")
"""Of these the mean square is taken, and its root reported."""


def smooth(rig: Rig, rows: Array) -> Array:
    return gaussian_filter1d(rows, SMOOTHING / rig.dt, axis=0, mode="nearest")


def from_zone(rig: Rig, states: Array) -> Array:
    """Return each state's distance outside `constraints.zone` [m]."""
    if not (zone := rig.config.constraints.zone):
        return np.full(len(states), np.inf)
    return np.linalg.norm(rig.places(states)[0] - zone.centre, axis=1) - zone.radius


def step_measures(rig: Rig, states: Array, desired: Array, commands: Array) -> dict[str, Array]:
    """Return each of consecutive steps' part in the measures that a constraint can name."""
    robot = rig.robot
    rates = smooth(rig, states[:, robot.pose_size :][:, robot.tracked])
    errors = robot.deviation(rig.dynamics.difference(states, desired)[0], desired)
    measures: dict[str, Array] = {
        "error": (errors**2).mean(axis=1),
        "acceleration": (np.gradient(rates, rig.dt, axis=0) ** 2).sum(axis=1),
        "effort": ((smooth(rig, commands) / robot.limits.input) ** 2).mean(axis=1),
    }
    if rig.config.constraints.zone:
        measures["zone"] = (from_zone(rig, states) < 0).astype(float)
    return measures


def reported(name: str, means: Array) -> Array:
    """Return means of steps in the measure's own unit. Those of `time` are the passes made in a second."""
    means = np.maximum(means, 0)
    return np.sqrt(means) if name in SQUARED else 1 / (means + 1e-9) if name == "time" else means


def as_means(limits: Mapping[str, float]) -> dict[str, float]:
    """Return limits as limits on the means of steps."""
    return {name: limit**2 if name in SQUARED else limit for name, limit in limits.items()}


def unit(rig: Rig, name: str) -> str:
    own = ", or ".join(sorted({rig.robot.units[i] for i in rig.robot.tracked}, reverse=True))
    return {"time": "s", "error": own, "acceleration": f"{own}/s²"}.get(name, "")
