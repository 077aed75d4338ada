"""LQR about the target, for any robot. From this folder: robot-learning evaluate RUN --controller my_controller:make"""

from collections.abc import Callable
from typing import Any

import numpy as np

import robot_learning as rl


def make(model: Any, target: Any) -> Callable[[float, np.ndarray], np.ndarray]:
    """Called before each pass, with the unlearned model and the target: `states`, one every `dt` from time zero."""
    robot, dt, start = model.robot, target.dt, target.states[0]
    limit, rest = robot.limits.input, np.zeros(robot.input_size)
    A, B = model.linearize(start, rest, dt)
    hold = np.linalg.lstsq(B, model.difference(start, model.step(start, rest, dt)), rcond=None)[0]
    weights = np.where(np.isin(np.arange(len(A)), robot.tracked), 100.0, 0.1)
    gains = rl.lqr(0.999 * A, B, np.diag(weights), np.diag(1 / limit**2)).gains

    def control(time: float, measured: np.ndarray) -> np.ndarray:
        """Called at every step. Time is negative while the robot settles at the start."""
        wanted = target.sample(time, 1)[0]
        state = np.r_[measured, wanted[len(measured) :]]  # No sensor gives the lagging inputs.
        return hold + gains @ model.difference(state, wanted)

    return control
