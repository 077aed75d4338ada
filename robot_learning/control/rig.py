"""One configured robot, as every node holds it."""

import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.constraints import ConstraintsSection
from robot_learning.config.loading import Setup
from robot_learning.control.quick import largest
from robot_learning.errors import InputError
from robot_learning.kernels.kernel import Kernel
from robot_learning.records.episode import Episode, Origin
from robot_learning.records.version import Version
from robot_learning.robots.dynamics import Dynamics, control_timing, tangent_jacobian
from robot_learning.robots.model import Model, build_robot
from robot_learning.robots.pilots import Pilot, build_pilot


class Rig:
    """The config, the robot and its compiled equations, and whether the robot is simulated or real."""

    def __init__(self, setup: Setup, origin: Origin = "simulated") -> None:
        self.setup, self.config, self.origin, self.dt = setup, setup.config, origin, setup.dt
        self.robot = build_robot(setup)
        self.dynamics = Dynamics(self.robot)
        self.timing = control_timing(self.dt)
        self.digest = setup.digest + self.robot.fingerprint
        self.calm = np.zeros(2 * self.robot.rate_size)
        """No disturbance."""
        self._tracked = np.array(self.robot.tracked, np.int64)

    def check_gravity(self) -> None:
        """Raise if this is a real arm whose efforts could mean two things."""
        real_efforts = self.origin == "real" and self.setup.urdf and not self.robot.servo
        if real_efforts and self.config.robot.driver_adds_gravity is None:
            problem = "has no default on hardware, where a wrong guess drops or lifts the arm. Set it to true or false."
            raise self.setup.error("robot.driver_adds_gravity", problem)

    def _with(self, sections: dict[str, Any], reference: bytes | None) -> "Rig":
        other = copy.copy(self)
        other.config = self.config.model_copy(update=sections)
        other.setup = replace(self.setup, config=other.config, reference=reference)
        return other

    def following(self, path: Path, reference: bytes) -> "Rig":
        """Return the same robot with another `task.reference`."""
        return self._with({"task": self.config.task.model_copy(update={"reference": path.absolute()})}, reference)

    def constrained(self, constraints: ConstraintsSection) -> "Rig":
        """Return the same robot with other `constraints`."""
        return self._with({"constraints": constraints}, self.setup.reference)

    def model(self, version: Version) -> Model:
        """Return a version's model, if it is one for this robot."""
        if version.digest != self.digest:
            raise InputError(f"Version {version.number} is of another robot. Give every node the same config.")
        if version.origin != self.origin:
            raise InputError(
                f"Version {version.number} was learned on a {version.origin} robot and this one is {self.origin}. "
                "Use a run folder of its own for each."
            )
        return Model(self.dynamics, self.robot.parameters.join(version.model), version.delay)

    @cached_property
    def steerable(self) -> bool:
        """Whether a person, or a taught policy, can command this robot's motion."""
        return self._pilot is not None

    @cached_property
    def _pilot(self) -> Pilot | None:
        return build_pilot(self.robot, max(self.config.task.speed, self.config.teleop.speed))

    @property
    def pilot(self) -> Pilot:
        """What turns motions into states, for a robot that is steerable."""
        assert self._pilot
        return self._pilot

    def pilot_of(self, version: Version) -> Pilot:
        """Return a pilot that knows what this version has learned."""
        pilot = copy.copy(self.pilot)
        pilot.adopt(None if version.probes else version.model)
        return pilot

    @cached_property
    def places(self) -> Kernel:
        """From states to the place of the tool or the vehicle [m], and its slopes along the coordinates."""
        x = ca.SX.sym("x", self.robot.state_size)
        place = self.robot.point(x, None)
        slopes = tangent_jacobian(self.robot, place, x)[:, : len(self.robot.coordinates)]
        return Kernel([x], [], [place, slopes], matrices=[1])

    @property
    def goal(self) -> Array | None:
        """The state to reach by any motion, if the task is of that sort."""
        return self.robot.objective.goal if self.robot.objective else None

    def at_rest(self, weights: Array, state: Array | None = None) -> "Tracking":
        """Return what it takes to stay in a state, by default at home, or in each of rows of them."""
        state = self.robot.home if state is None else state
        return Tracking(*self.dynamics.feedforward(state, state, state, self.calm, self.timing, weights))

    def pace(self, trust: float) -> float:
        """Return the share of the task's speed or size for an episode. A real robot earns it as the policy does."""
        return (1 + trust) / 2 if self.origin == "real" else 1.0

    def tracked_errors(self, states: Array, desired: Array) -> Array:
        """Return the part of states ⊖ desired that the tube bounds."""
        return self.dynamics.difference(states, desired)[0][..., self.robot.tracked]

    def worst(self, error: Array) -> float:
        """Return the largest of one error's tracked entries."""
        return largest(error, self._tracked)

    def deviations(self, states: Array, desired: Array) -> Array:
        """Return a pass's tracking errors; on the way to a goal, only those of its last second."""
        deviations = self.robot.deviation(self.dynamics.difference(states, desired)[0], desired)
        return deviations if self.goal is None else deviations[-round(1 / self.dt) :]

    def rms_error(self, episode: Episode) -> float:
        """Return an episode's measured tracking error, over all coordinates and all steps but a takeover's."""
        own = episode.own
        if episode.lesson and not np.ptp(episode.streams["desired"], axis=0).any():  # Of a reach, only its end counts.
            own = np.arange(len(own)) >= len(own) - round(0.2 / self.dt)
        return float(np.sqrt(np.mean(self.deviations(*(episode.streams[n][own] for n in ("state", "desired"))) ** 2)))

    def completed(self, measured: Array, lagged: Array) -> Array:
        """Return a measurement as a state, with the values that the inputs have reached, which no sensor gives."""
        return np.concatenate([measured[: self.robot.measured_size], lagged]) if self.robot.lags else measured


class Tracking(NamedTuple):
    """The outputs of `Dynamics.feedforward`, with or without a first axis of rows."""

    feedforward: Array
    context: Array
    error: Array
    features: Array
    demand: Array  # (m, rate_size): input per unit of acceleration
    response: Array  # (rate_size, m): acceleration per unit of input
