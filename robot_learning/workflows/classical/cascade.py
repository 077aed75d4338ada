"""A helicopter's cascade: position to acceleration, that to attitude and collective, then to rates, then to inputs.

Every stage has its feed-forward, and integrators act in the world's frame, the body's, and on the rates.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from robot_learning.arrays import Array
from robot_learning.records.reference import Reference
from robot_learning.robots.mechanism import GRAVITY
from robot_learning.workflows.classical.base import Classical
from robot_learning.workflows.trials import Feedback


def _matrix(quaternion: Array) -> Array:
    x, y, z, w = quaternion
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + 2 * (w * cross + cross @ cross)


class Cascade(Classical):
    meaning = "cascaded PID"

    def starts(self) -> list[Array]:
        """Level kp, kd; vertical kp, kd; ki in the body and the world; attitude; rates' kp, ki; the lead."""
        return [np.array([w**2, 1.8 * w, 25, 8, w**3 / 3, w**3 / 10, 3 * w, 6 * w, 10, 0.06]) for w in (1.5, 2.5, 3.2)]

    def controller(self, target: Reference, gains: Array) -> Feedback:
        p, dt, limit, states = self.given, self.rig.dt, self.rig.robot.limits.input, target.states
        level_p, level_d, up_p, up_d, body_i, world_i, attitude_p, rate_p, rate_i, lead = gains
        kp, kd = np.array([level_p, level_p, up_p]), np.array([level_d, level_d, up_d])
        frames, early = Rotation.from_quat(states[:, 3:7]).as_matrix(), target.sample(lead, len(states))
        forces = np.gradient(states[:, 7:10], dt, axis=0) + np.array([0, 0, GRAVITY])
        spin_ups, integrals = np.gradient(early[:, 10:13], dt, axis=0), np.zeros((3, 3))

        def control(time: float, state: Array) -> Array:
            k, frame = max(round(time / dt), 0), _matrix(state[3:7])
            miss, aerodynamic = states[k, :3] - state[:3], p["force_bias"] - p["drag"] * (state[7:10] @ frame)
            integrals[:2] += dt * np.array([body_i * kp / level_p * (miss @ frame), world_i * miss])
            force = forces[k] + kp * miss + kd * (states[k, 7:10] - state[7:10]) + integrals[1]
            force = force @ frame + integrals[0] - aerodynamic
            heading = frames[k, :, 0] @ frame
            angles = np.array([-force[1], force[0], 0]) / np.linalg.norm(force)
            angles[2] = np.arctan2(heading[1], heading[0])
            rates = states[k, 10:13] + attitude_p * angles
            integrals[2] += dt * rate_i * (rates - state[10:13])
            turning = spin_ups[k] + rate_p * (rates - state[10:13]) + integrals[2] + p["damping"] * rates
            command = np.append((turning - p["torque_bias"]) / p["gain"], force[2] / p["thrust"])
            return np.nan_to_num(command).clip(-limit, limit)

        return control
