"""A user's own controller, on the same passes as ours."""

from collections.abc import Callable

import numpy as np

from robot_learning.arrays import Array, checked
from robot_learning.control.design import nominal_version
from robot_learning.control.rig import Rig
from robot_learning.errors import InputError
from robot_learning.records.plant import Plant
from robot_learning.records.reference import Reference
from robot_learning.robots.model import Model
from robot_learning.workflows.trials import Feedback, Pass, Trial, run_trial

Factory = Callable[[Model, Reference], Feedback]
"""From the given, unlearned model and a pass's target to the controller for that pass."""


def run_outside(rig: Rig, plant: Plant, factory: Factory, one: Pass) -> Trial:
    """Run it as the classical controllers are run: with no guard, and only the input limits."""
    model, limit = rig.model(nominal_version(rig)), rig.robot.limits.input
    controller = factory(model, one.target._replace(states=one.target.states.copy()))
    if not callable(controller):
        raise InputError("The controller's factory must return a function of (time, state). See docs/python.md.")

    def control(time: float, state: Array) -> Array:
        return np.clip(checked("The controller's command", controller(time, state), limit.shape), -limit, limit)

    return run_trial(rig, plant, control, one)
