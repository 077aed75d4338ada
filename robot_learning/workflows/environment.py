"""Any config's task as a Gymnasium environment, with the plant of `train` and the cost of `evaluate`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import casadi as ca
import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from robot_learning.arrays import Array, checked
from robot_learning.config.loading import load_setup
from robot_learning.control.design import nominal_version
from robot_learning.control.expert import Expert
from robot_learning.control.loop import Loop
from robot_learning.control.output import Choice, build_output
from robot_learning.control.perception import Perception
from robot_learning.control.rig import Rig
from robot_learning.control.scoring import step_costs
from robot_learning.errors import InputError
from robot_learning.kernels.kernel import Kernel
from robot_learning.records.messages import Controller, Estimate, Law, Proposal
from robot_learning.records.reference import Reference
from robot_learning.records.version import Version
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.workflows.oracle import oracle_model
from robot_learning.workflows.trials import Feedback

PREVIEW = 0.2
"""How far ahead the observation shows the target [s]."""
LARGEST = 1e4
"""Observations are clipped to this."""


class Sent(NamedTuple):
    command: Array
    filtered: bool = False
    stopped: bool = False


class Unguarded:
    """One pass, in which commands go straight to the robot; a residual is added to what the guard would send."""

    def __init__(self, rig: Rig, version: Version, target: Reference, residual: bool) -> None:
        self._rig, self._perception = rig, Perception(rig, version)
        self._expert, self._output = Expert(rig, version) if residual else None, build_output(rig, version)
        self._law: Law | None = None
        if self._expert:
            self._expert.follow(target, 0.0)

    def sense(self, stamp: float, state: Array) -> Estimate:
        estimate = self._perception.update(stamp, state)
        self._law = (self._expert and self._expert.plan(estimate)) or self._law
        return estimate

    def send(self, estimate: Estimate, command: Array) -> Sent:
        rig, law, sliding = self._rig, self._law, np.zeros(self._rig.robot.rate_size)
        if law:
            reference, _, tracking, _, asked = self._output.lawful(law, estimate)
            target, own = (
                Reference(law.target, rig.dt, law.target_start),
                self._output.bounded(asked, tracking.feedforward),
            )
            choice = Choice(Controller.EXPERT, target, asked, own, tracking.context.copy())
            choice = self._output.follow(choice, estimate, reference, rig.dt)
            command = (choice.command + command).clip(-rig.robot.limits.input, rig.robot.limits.input)
            sliding = choice.context[-len(sliding) :]
        self._perception.record(estimate.stamp, command, sliding)
        return Sent(command)


class Guarded(Loop):
    """One pass, in which commands are proposed as a policy's are."""

    def __init__(self, rig: Rig, version: Version, target: Reference, residual: bool, start: float) -> None:
        super().__init__(rig, version)
        self._version, self._output = version, build_output(rig, version) if residual else None
        if start >= target.start:  # The first command is always the guard's own, and must come before the pass.
            self.step(start - rig.dt, target.states[0])
        self.expert.follow(target, float(not residual))  # Under a residual, it plans as if it were alone.

    def send(self, estimate: Estimate, command: Array) -> Sent:
        if self._output and self._law:
            self.guard.hear(self._law._replace(trust=1.0))
            _, _, tracking, _, asked = self._output.lawful(self._law, estimate)
            command = command + self._output.bounded(asked, tracking.feedforward)
        step = self.act(Proposal(estimate.stamp, self._version.number, command))
        return Sent(step.sent, bool((step.sent != command).any()), bool(step.fault))


class TaskEnvironment(gymnasium.Env[Any, Any]):
    """An episode is one pass of the task, and the reward is minus each step's cost, on the true state.

    An action is the command over the input limits. An observation is [the estimate ⊖ the target, the
    target a little later ⊖ the target, the estimate's features, the target's features]. An episode
    ends early at a broken limit or past `control.abort_error`, and its remaining steps are then charged.

    Args:
        plant_seed: Draws how the robot differs from its model, as `train --seed` does.
        guard: Whether actions pass the guard's filter and limits.
        residual: If given, actions are added to the expert's command, and 1 is this share of each input's limit.
        version: The model and gains of the estimator, the expert and the guard. By default they are unlearned.
    """

    def __init__(
        self,
        config: str | Path = "arm",
        plant_seed: int = 0,
        guard: bool = True,
        residual: ArrayLike | None = None,
        version: Version | None = None,
    ) -> None:
        self.rig = rig = Rig(load_setup(config))
        self._task, self._version, self._guarded = build_task(rig), version or nominal_version(rig), guard
        robot, self._residual = rig.robot, residual is not None
        share = checked("residual", 1.0 if residual is None else residual, (), (robot.input_size,))
        if (share < 0).any() or not share.any():
            raise InputError("residual is a share of the input limits, and must be positive. Leave it out for none.")
        self._scale, self._plant = share * robot.limits.input, build_plant(rig.setup, robot, plant_seed)
        self._pace = (oracle_model(rig, self._plant) or rig.model(self._version)).weights
        x, now, later = (ca.SX.sym(name, robot.state_size) for name in ("x", "now", "later"))
        seen = ca.vertcat(
            robot.difference(x, now), robot.difference(later, now), robot.features(x), robot.features(now)
        )
        self._see, self._difference = Kernel([x, now, later], [], [seen]).bind(), rig.dynamics.difference.bind()
        lost = rig.config.control.abort_error * np.eye(robot.error_size)[robot.tracked]
        self.crash_cost = float(step_costs(rig, lost, np.zeros(robot.input_size)).max())
        """The least that each step after a crash is charged; or breaking a speed limit at once would pay."""
        self.observation_space = gymnasium.spaces.Box(-LARGEST, LARGEST, (seen.numel(),), np.float32)
        self.action_space = gymnasium.spaces.Box(-1, 1, (robot.input_size,), np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        draws, noise = self.np_random.spawn(2)
        self._target = self._task.unseen(draws, self._pace, self._pace)
        self._plant.reset(self._target.states[0], noise)
        self._tick, self._nodes = 0, self._begin(self._target, 0.0)
        self._last: Array | None = None
        return self._sense(), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        sent, filtered, stopped = self._nodes.send(self._estimate, self._scaled(action))
        self._plant.step(sent)
        self._tick, change, self._last = self._tick + 1, sent - (sent if self._last is None else self._last), sent
        state, left = self._plant.true_state(), len(self._target.states) - 1 - self._tick
        desired = self._target.sample(self._tick * self.rig.dt, 1)[0]
        ended = stopped or self.crashed(state, desired)
        cost = float(step_costs(self.rig, self._difference(state, desired)[0], change))
        charge = max(left, 0) * max(cost, self.crash_cost) if ended else 0.0
        information = {"cost": cost, "command": sent.copy(), "filtered": filtered}
        return self._sense(), -cost - charge, ended, left <= 0 and not ended, information

    def close(self) -> None:
        self._plant.close()

    def crashed(self, state: Array, desired: Array) -> bool:
        """Return whether a true state ends an episode."""
        rig, (error,) = self.rig, self._difference(state, desired)
        lost = rig.goal is None and not rig.worst(error) <= rig.config.control.abort_error
        return bool(lost or rig.robot.limits.violated(state))

    def controller(self, agent: Callable[[Array], Array], target: Reference) -> Feedback:
        """Return a function from observations to actions as a controller for one pass, which `evaluate` can run."""
        nodes: Guarded | Unguarded | None = None

        def control(time: float, state: Array) -> Array:
            nonlocal nodes
            nodes = nodes or self._begin(target, time)
            estimate = nodes.sense(time, state)
            return nodes.send(estimate, self._scaled(agent(self._observe(estimate, target)))).command

        return control

    def _begin(self, target: Reference, time: float) -> Guarded | Unguarded:
        if self._guarded:
            return Guarded(self.rig, self._version, target, self._residual, time)
        return Unguarded(self.rig, self._version, target, self._residual)

    def _sense(self) -> Array:
        self._estimate = self._nodes.sense(self._tick * self.rig.dt, self._plant.measure())
        return self._observe(self._estimate, self._target)

    def _observe(self, estimate: Estimate, target: Reference) -> Array:
        now, later = (target.sample(estimate.stamp + self._version.delay + ahead, 1)[0] for ahead in (0, PREVIEW))
        (seen,) = self._see(estimate.state, now, later)
        if not np.abs(seen).max() <= LARGEST:
            seen = np.nan_to_num(seen).clip(-LARGEST, LARGEST)
        return seen.astype(np.float32)

    def _scaled(self, action: Array) -> Array:
        return checked("action", action, self._scale.shape).clip(-1, 1) * self._scale
