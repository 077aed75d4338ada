"""Choose how much the estimator trusts the model: little while it is crude, more as it proves good."""

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.design import SURPRISES, kalman_gains
from robot_learning.control.rig import Rig
from robot_learning.robots.model import Sensing


def choose_gains(rig: Rig, sensing: Sensing, misses: Array) -> Array:
    """Return, for each coordinate, the Kalman gains that would have predicted it best.

    `misses` (steps, error_size) are measured states ⊖ one-step predictions from the measured state
    before, on an episode that the model had not seen. The filter's innovations are linear in them.
    """
    n, dt = len(rig.robot.coordinates), rig.dt
    gains = np.array([kalman_gains(rig, sensing, surprise) for surprise in SURPRISES])
    (K_qq, K_qv), (K_vq, K_vv), (K_aq, K_av) = gains[..., :n].transpose(1, 2, 0, 3)
    pose = rate = acceleration = total = np.zeros((len(gains), n))  # Measured less estimated; and the disturbance.
    for miss in misses:
        pose = miss[:n] + pose + dt * rate - dt**2 / 2 * acceleration
        rate = miss[n : 2 * n] + rate - dt * acceleration
        total = total + pose**2
        acceleration = acceleration + K_aq * pose + K_av * rate
        pose, rate = pose - K_qq * pose - K_qv * rate, rate - K_vq * pose - K_vv * rate
    best = np.zeros(rig.robot.rate_size, int)
    best[:n] = total.argmin(axis=0)
    return np.choose(best, gains)
