"""Choose how much the estimator trusts the model: little while it is crude, more as it proves good."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.design import SURPRISES, kalman_gains, observer_gains, surprises
from robot_learning.control.perception import Perception
from robot_learning.control.rig import Rig
from robot_learning.records.episode import Episode
from robot_learning.records.version import Version
from robot_learning.robots.model import Sensing

REPLAYED, SETTLING = 1000, 0.1
"""The most steps that are replayed, and the share of them in which the filter may settle."""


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


def replay(rig: Rig, version: Version, streams: Mapping[str, Array]) -> tuple[Array, Array]:
    """Run perception over recorded steps; return what it expected of each measurement, and each estimate."""
    perception, expected, estimates = Perception(rig, version), [], []
    for stamp, state, sent, sliding in zip(*(streams[n] for n in ("stamp", "state", "sent", "sliding")), strict=True):
        estimates.append(perception.update(stamp, state).state)
        expected.append(perception.expected)
        perception.record(stamp, sent, sliding)
    return np.array(expected), np.array(estimates)


def likeliest_gains(rig: Rig, version: Version, sensing: Sensing, episode: Episode) -> Array:
    """Return the gains under which an episode's measurements are likeliest, by replaying perception on it.

    This is for a robot whose coordinates drive one another, so that none can be judged alone.
    """
    streams = {name: stream[-REPLAYED:] for name, stream in episode.streams.items()}

    def surprise(gains: Array) -> float:
        expected, _ = replay(rig, replace(version, control=version.control | {"estimator_gains": gains}), streams)
        (innovations,) = rig.dynamics.difference(streams["state"], expected)
        settled = innovations[round(SETTLING * len(expected)) :, : 2 * len(rig.robot.coordinates)]
        return float(np.nan_to_num(np.log(np.mean(settled**2, axis=0) + 1e-30).sum(), nan=np.inf))

    # A model that has seen only the probing will be more surprised by the task than it was by that. And the
    # likeliest gains of all would chase commands that came late, which leaves the loop no margin.
    least = 0 if episode.streams["version"][-1] else SURPRISES[0]
    levels = [level for level in surprises(rig) if least <= level <= SURPRISES[-2]]
    return min([*(kalman_gains(rig, sensing, level) for level in levels), observer_gains(rig, 0.1)], key=surprise)


def step_error(rig: Rig, gains: Array, misses: Array) -> Array:
    """Return how far, as an RMS, such misses move the estimate from the model's prediction in one step."""
    n, errors = len(rig.robot.coordinates), np.zeros(rig.robot.error_size)
    moved = np.einsum("ijn,tjn->tin", gains[:2, :, :n], misses[:, : 2 * n].reshape(-1, 2, n))
    errors[: 2 * n] = np.sqrt(np.mean(moved**2, axis=0)).ravel()
    return errors
