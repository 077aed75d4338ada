"""Online policy evaluation by no-regret learning (Sun and Bagnell, 2015).

The cost to come is the discounted mean of the tracking error's length. A linear prediction of it takes an online
Newton step on each squared Bellman error. That assumes nothing of the robot, and it changes slowly enough that the
robot's doing worse shows as a difference between what was predicted and what came.
"""

import math
from collections import deque

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.course import decision_steps
from robot_learning.control.rig import Rig
from robot_learning.records.messages import Step

HORIZON, WAIT = 0.3, 2
"""The discount's time [s]; and a prediction is judged after so many of those."""
MEMORY, WARM_UP, WARNING = 60.0, 3.0, 5.0
"""What is learned fades over the first; nothing is judged in the second; a warning stands for the third [s]."""
WORSE, SIGMAS, NEGLIGIBLE = 2.0, 4.0, 0.01
"""It warns at this many times the prediction, plus this many of its usual misses, plus this share of the tube."""
RIDGE = 0.01


class OnlineValue:
    """Predicts (1 − γ)·Σ γᵏ cost from features, the first of which is 1."""

    def __init__(self, size: int, discount: float, fading: float = 1.0) -> None:
        self._discount, self._fading = discount, fading
        self.weights, self._curvature = np.zeros(size), np.zeros((size, size))
        self._ridge = RIDGE * np.eye(size)

    def learn(self, features: Array, cost: float, following: Array) -> None:
        slope = (features - self._discount * following) / (1 - self._discount)
        self._curvature = self._fading * self._curvature + np.outer(slope, slope)
        self.weights += np.linalg.solve(self._curvature + self._ridge, slope) * (cost - slope @ self.weights)


class Forecast:
    """Hears every step. Another version, or another in control of the motion, is another policy."""

    def __init__(self, rig: Rig) -> None:
        self._rig, self._every, self._difference = rig, decision_steps(rig), rig.dynamics.difference.bind()
        self._period, self._policy = self._every * rig.dt, (0, False)
        self._discount, wait = math.exp(-self._period / HORIZON), max(round(WAIT * HORIZON / self._period), 1)
        self._shares = self._discount ** np.arange(wait) * (1 - self._discount) / (1 - self._discount**wait)
        self._waiting = deque[tuple[Array, float, float]](maxlen=wait)
        self._begin()

    def _begin(self) -> None:
        self._value = OnlineValue(2, self._discount, math.exp(-self._period / MEMORY))
        self._waiting.clear()
        self._judged, self._miss, self._quiet, self._last = 0, 0.0, 0.0, ""
        self.predicted = math.nan
        """The mean error to come [rad, or m]."""

    @property
    def warning(self) -> str:
        return self._last if self._quiet < WARNING else ""

    def hear(self, step: Step, desired: Array | None = None) -> None:
        """Take a step; with `desired`, one of a taught policy on its course."""
        if step.number % self._every:
            return
        self._quiet += self._period
        if not (step.driven or desired is not None) or self._rig.goal is not None:
            self._waiting.clear()
            return
        if (policy := (step.version, desired is not None)) != self._policy:
            self._policy = policy
            self._begin()
        robot, desired = self._rig.robot, step.desired if desired is None else desired
        cost = float(np.sqrt(np.mean(robot.deviation(self._difference(step.state, desired)[0], desired) ** 2)))
        features = np.array([1, np.linalg.norm(desired[robot.pose_size :][robot.tracked])])
        if self._waiting:
            self._value.learn(self._waiting[-1][0], self._waiting[-1][1], features)
        self.predicted = max(float(features @ self._value.weights), 0.0)
        self._waiting.append((features, cost, self.predicted))
        if len(self._waiting) == len(self._shares):
            self._judge(self._waiting[0][2], float(self._shares @ [own[1] for own in self._waiting]))

    def _judge(self, predicted: float, came: float) -> None:
        rig, self._judged = self._rig, self._judged + 1
        allowed = WORSE * predicted + SIGMAS * math.sqrt(self._miss) + NEGLIGIBLE * rig.config.control.tube
        if self._judged * self._period > WARM_UP and came > allowed:
            self._quiet = 0.0
            self._last = f"the error was {1e3 * came:.3g} {rig.robot.error_unit}, against {1e3 * predicted:.3g}"
        else:
            self._miss += max(1 / self._judged, self._period / MEMORY) * ((came - predicted) ** 2 - self._miss)
