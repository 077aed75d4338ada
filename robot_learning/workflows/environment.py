"""Any config's task as a Gymnasium environment, with the plant of `train` and the cost of `evaluate`."""

from pathlib import Path
from typing import Any

import casadi as ca
import gymnasium
import numpy as np

from robot_learning.arrays import Array, checked
from robot_learning.config.loading import load_setup
from robot_learning.control.design import nominal_version
from robot_learning.control.loop import Loop
from robot_learning.control.perception import Perception
from robot_learning.control.rig import Rig
from robot_learning.control.scoring import step_costs
from robot_learning.kernels.kernel import Kernel
from robot_learning.records.messages import Estimate, Proposal
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.workflows.oracle import oracle_model

PREVIEW = 0.2
"""How far ahead the observation shows the target [s]."""
LARGEST = 1e4
"""Observations are clipped to this."""


class TaskEnvironment(gymnasium.Env[Any, Any]):
    """An episode is one pass of the task, and the reward is minus each step's cost, on the true state.

    An action is the command over the input limits. An observation is [the estimate ⊖ the target, the
    target a little later ⊖ the target, the estimate's features, the target's features]. An episode
    ends early at a broken limit or past `control.abort_error`, and its remaining steps are then charged.

    Args:
        plant_seed: Draws how the robot differs from its model, as `train --seed` does.
        guard: Whether actions pass the guard's filter and limits, on the unlearned model.
    """

    def __init__(self, config: str | Path = "arm", plant_seed: int = 0, guard: bool = True) -> None:
        self.rig = rig = Rig(load_setup(config))
        self._task, self._version, self._guarded = build_task(rig), nominal_version(rig), guard
        self._plant, robot = build_plant(rig.setup, rig.robot, plant_seed), rig.robot
        self._pace = (oracle_model(rig, self._plant) or rig.model(self._version)).weights
        x, now, later = (ca.SX.sym(name, robot.state_size) for name in ("x", "now", "later"))
        seen = ca.vertcat(
            robot.difference(x, now), robot.difference(later, now), robot.features(x), robot.features(now)
        )
        self._observe, self._difference = Kernel([x, now, later], [], [seen]).bind(), rig.dynamics.difference.bind()
        self.observation_space = gymnasium.spaces.Box(-LARGEST, LARGEST, (seen.numel(),), np.float32)
        self.action_space = gymnasium.spaces.Box(-1, 1, (robot.input_size,), np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        rig, (draws, noise) = self.rig, self.np_random.spawn(2)
        self._target = self._task.unseen(draws, self._pace, self._pace)
        self._plant.reset(self._target.states[0], noise)
        self._tick, self._sent = 0, None
        self._loop = Loop(rig, self._version) if self._guarded else None
        self._perception = self._loop.perception if self._loop else Perception(rig, self._version)
        if self._loop:
            self._loop.engage(self._target, 1.0)
        return self._sense(), {}

    def _sense(self) -> Array:
        time, measured = self._tick * self.rig.dt, self._plant.measure()
        self._estimate: Estimate = (self._loop.sense if self._loop else self._perception.update)(time, measured)
        now, later = (self._target.sample(time + self._version.delay + ahead, 1)[0] for ahead in (0, PREVIEW))
        return (
            np.nan_to_num(self._observe(self._estimate.state, now, later)[0]).clip(-LARGEST, LARGEST).astype(np.float32)
        )

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        rig, robot, stamp, stopped = self.rig, self.rig.robot, self._estimate.stamp, False
        sent = asked = checked("action", action, (robot.input_size,)).clip(-1, 1) * robot.limits.input
        if self._loop:
            step = self._loop.act(Proposal(stamp, self._version.number, asked))
            sent, stopped = step.sent, bool(step.fault)
        else:
            self._perception.record(stamp, sent, np.zeros(robot.rate_size))
        self._plant.step(sent)
        self._tick, change, self._sent = self._tick + 1, sent - (sent if self._sent is None else self._sent), sent
        state, left = self._plant.true_state(), len(self._target.states) - 1 - self._tick
        (error,) = self._difference(state, self._target.sample(self._tick * rig.dt, 1)[0])
        lost = rig.goal is None and not np.abs(error[robot.tracked]).max() <= rig.config.control.abort_error
        ended, cost = bool(stopped or lost or robot.limits.violated(state)), float(step_costs(rig, error, change))
        information = {"cost": cost, "command": sent.copy(), "filtered": bool((sent != asked).any())}
        return self._sense(), -cost * (1 + max(left, 0) * ended), ended, left <= 0 and not ended, information

    def close(self) -> None:
        self._plant.close()
