"""What a robot that needs a governor tells the expert."""

from dataclasses import dataclass

import numpy as np

from robot_learning.arrays import Array


@dataclass(frozen=True)
class Objective:
    """How a robot with fewer motors than coordinates is to follow a target, which it cannot follow exactly.

    Weights are on squares, and those on errors are (error_size,).
    """

    errors: Array
    """On what the task asks for. With `change`, this is the cost that is reported."""
    steadiness: Array
    """On the rest, which only the expert weighs."""
    holding: Array
    """On errors, in place of those two, while the robot holds still."""
    inputs: Array
    """On each command's departure from the feed-forward; where inputs lag, from the value reached."""
    horizon: float
    """How far ahead the expert plans [s]."""
    cruise: Array
    """A state that is typical of the task."""
    probing: Array
    probing_period: float
    """Until a model is learned, each command gets noise of up to this size, drawn anew this often [s]."""
    change: float = 0.0
    """On a command's change from one step to the next."""
    reserve: float = 0.1
    """The share of each input's limit that plans leave to feedback."""
    leeway: Array | float = np.inf
    """How far a policy's command may be from the expert's, for dangers that the model has no term for."""
    adrift: np.ndarray | bool = False
    """The entries of the state that the task leaves free. Plans take them from the robot, or would part from it."""
    thrift: float = 1.0
    """The share of `inputs` that plans weigh. Where the input that a target needs is unknown, more would bias them."""
    goal: Array | None = None
    """A state to reach by any motion, in place of a motion to follow."""
