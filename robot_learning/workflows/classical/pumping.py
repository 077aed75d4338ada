"""The classical swing-up: pump the free joints' energy up to the goal's, then catch them with LQR.

After Åström and Furuta (2000), in a form for any mechanism. It uses the given model.
"""

from dataclasses import replace

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.design import design_version
from robot_learning.control.rig import Rig
from robot_learning.records.reference import Reference
from robot_learning.robots.model import Model
from robot_learning.workflows.classical.base import Classical
from robot_learning.workflows.trials import Feedback


class Pumping(Classical):
    meaning = "energy pumping, then LQR"

    def __init__(self, rig: Rig, truth: Model) -> None:
        super().__init__(rig, truth)
        # Even where the learner is given no physics, this controller is.
        robot = rig.config.robot.model_copy(update={"physics": True})
        setup = replace(rig.setup, config=rig.config.model_copy(update={"robot": robot}))
        self._known = rig if rig.config.robot.physics else Rig(setup)
        self._model = Model(self._known.dynamics, self._known.robot.parameters.nominal, truth.delay)
        self._gains = design_version(self._known, self._model, 1).policy

    def starts(self) -> list[Array]:
        """The pump's gain and most; the energy aimed at; the driven joints' kp, kd; where LQR begins; its scale."""
        return [
            np.array([pump, most, energy, 6.0, 4.0, 0.6, 1.0])
            for pump in (3.0, 10.0)
            for most in (6.0, 12.0)
            for energy in (0.7, 1.0, 1.4)
        ]

    def controller(self, target: Reference, gains: Array) -> Feedback:
        rig, policy, goal = self._known, self._gains, target.states[-1]
        n, driven, limit = rig.robot.pose_size, list(rig.robot.direct), rig.robot.limits.input
        free, (pump, most, aimed, kp, kd, catch, scale) = [i for i in range(n) if i not in driven], gains
        balance, difference = rig.dynamics.balance.bind(self._model.weights), rig.dynamics.difference.bind()
        about = rig.at_rest(self._model.weights, goal)
        lqr = about.demand @ (
            policy["gain_bias"].reshape(n, -1) * np.outer(policy["acceleration_scale"], 1 / policy["error_scale"])
        )
        nothing, tiny = np.zeros(len(limit) + n), 1e-6

        def needed(pose: Array, rates: Array, accelerations: Array) -> Array:
            return balance(np.r_[pose, rates], np.r_[pose, rates + tiny * accelerations], nothing, tiny)[0].copy()

        def height(pose: Array) -> float:
            """The work of lifting the free joints from home to this pose, by Gauss's rule."""
            way, (nodes, weights) = (
                difference(np.r_[pose, 0 * pose], rig.robot.home)[0][:n].copy(),
                np.polynomial.legendre.leggauss(3),
            )
            way[driven] = 0
            loads = [needed(pose - (1 - node) / 2 * way, 0 * way, 0 * way) @ way for node in nodes]
            return float(weights @ loads / 2)

        top = height(goal[:n])

        def control(time: float, state: Array) -> Array:
            error, pose, rates = difference(state, goal)[0].copy(), state[:n], state[n:]
            if np.abs(error[free]).max() < catch:
                return (about.feedforward + scale * lqr @ error).clip(-limit, limit)
            bias = needed(pose, rates, 0 * rates)
            M = np.array([needed(pose, rates, unit) - bias for unit in np.eye(n)])
            own, coupling = M[np.ix_(free, free)], M[np.ix_(driven, free)]
            lack = aimed - (rates[free] @ own @ rates[free] / 2 + height(pose)) / top
            wanted = np.clip(-10 * pump * lack * np.sign(coupling @ rates[free]), -most, most)
            accelerations = np.zeros(n)
            accelerations[driven] = wanted - kp * error[driven] - kd * rates[driven]
            accelerations[free] = -np.linalg.solve(own, bias[free] + accelerations[driven] @ coupling)
            return (M @ accelerations + bias)[driven].clip(-limit, limit)

        return control
