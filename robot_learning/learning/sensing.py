"""Learn how the measured pose and rates relate, from the slip between them: Δpose/dt − mean rate."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse

from robot_learning.arrays import Array
from robot_learning.config.schema import MAX_DELAY
from robot_learning.robots.dynamics import Dynamics
from robot_learning.robots.model import Sensing

NORMAL_MEDIAN = 1.4826
"""A normal variable's standard deviation, over the median of its size."""


def fit_sensing(
    dynamics: Dynamics, pieces: Sequence[tuple[Array, Array, scipy.sparse.csr_array]], dt: float
) -> Sensing:
    """Return the rates' lag and the sensors' noise, from (stamps, states, low-pass filter)."""
    n, raw, smooth, jitter = len(dynamics.robot.coordinates), [], [], []
    for stamps, states, low_pass in pieces:
        half = np.diff(stamps)[:, None] / 2
        (change,) = dynamics.difference(dynamics.drift(states[1:], -half)[0], dynamics.drift(states[:-1], half)[0])
        raw.append(change[half[:, 0] < 0.75 * dt, :n])
        jitter.append(np.diff(change[:, n : 2 * n], axis=0))
        smooth.append(low_pass @ (change / (2 * half)))
    # A lag τ makes the slip τ·acceleration.
    slip, acceleration = np.vstack(smooth)[:, :n], np.vstack(smooth)[:, n : 2 * n]
    lag = np.vdot(slip, acceleration) / (np.vdot(acceleration, acceleration) + 1e-12)
    # White noise of variances p on the pose and r/dt² on the rates gives each step's slip the
    # variance 2p + r/2, and the covariance r/4 − p with the next.
    steps = np.vstack(raw)
    variance, covariance = np.mean(steps**2, axis=0), np.mean(steps[1:] * steps[:-1], axis=0)
    pose, drift = np.maximum([(variance - 2 * covariance) / 4, variance + 2 * covariance], 0.05 * variance)
    # Beside a noisy pose the rates' noise is lost in that, but it shows in their own second differences.
    own = NORMAL_MEDIAN * np.median(np.abs(np.vstack(jitter)), axis=0) / np.sqrt(6)
    rates = np.where(np.sqrt(pose) > 3 * dt * own, own, np.sqrt(drift) / dt)
    return Sensing(float(np.clip(lag, 0, MAX_DELAY)), np.sqrt(pose), rates)
