"""An episode's states from all its readings, the later ones too (Rauch, Tung and Striebel, 1965).

A filter's estimate trails whatever its model misses, so a model that was fitted to it would learn that lag.
"""

from dataclasses import replace

import numpy as np

from robot_learning.control.fusion import Belief, Fusion
from robot_learning.control.perception import Perception
from robot_learning.control.rig import Rig
from robot_learning.control.sensors import ReadingLayout
from robot_learning.records.episode import Episode
from robot_learning.records.version import Version

DOUBT = 1.5
"""The model's assumed error, over that of a given model in the filter: the readings are to decide."""


def smoothed(rig: Rig, version: Version, episode: Episode) -> Episode:
    """Return the episode with smoothed states, if it has readings and its clock ran evenly."""
    streams, layout, dynamics = episode.streams, ReadingLayout(rig), rig.dynamics
    if not np.size(streams.get("readings", ())) or not (np.diff(streams["stamp"]) >= rig.dt / 2).all():
        return episode
    perception = Perception(rig, version)
    fusion, ne = Fusion(rig, perception, DOUBT, streams["state"][0]), rig.robot.error_size
    readings = [reading for row in streams["readings"] for reading in layout.stamped(row)]
    readings.sort(key=lambda reading: reading.stamp + rig.dt / 2 * (not reading.sensor))
    steps: list[tuple[Belief, Belief, np.ndarray]] = []
    for reading in readings:
        if fusion.hear(reading) is not None:
            perception.record(reading.stamp, streams["sent"][len(steps)], streams["sliding"][len(steps)])
            steps.append(fusion.last_step)
    if len(steps) < len(streams["stamp"]) - 1:  # The step that closes an episode for lack of states has none.
        return episode
    streams = episode.part(slice(len(steps))).streams | {"fault": streams["fault"][-len(steps) :]}
    states, best, n = streams["state"].copy(), steps[-1][1], len(rig.robot.coordinates)
    deviations = np.tile(np.sqrt(best.covariance.diagonal()[n : 2 * n]), (len(steps), 1))
    for k in reversed(range(len(steps) - 1)):
        (_, own, _), (prior, _, F) = steps[k : k + 2]
        gain = np.linalg.solve(prior.covariance + 1e-14 * np.eye(len(F)), F @ own.covariance).T
        change = gain @ np.r_[dynamics.difference(best.state, prior.state)[0], best.extra - prior.extra]
        covariance = own.covariance + gain @ (best.covariance - prior.covariance) @ gain.T
        best = Belief(dynamics.retract(own.state, change[:ne])[0], own.extra + change[ne:], covariance)
        states[k, : rig.robot.measured_size] = best.state[: rig.robot.measured_size]
        deviations[k] = np.sqrt(np.abs(covariance.diagonal()[n : 2 * n]))
    return replace(episode, streams=streams | {"state": states, "rate_deviation": deviations})
