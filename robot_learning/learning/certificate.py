"""Projection-to-state stability (Taylor, Dorobantu, Krishnamoorthy, Le, Yue and Ames, 2019), from data.

Of all that a model gets wrong, only the error in the change of V matters. The model says that V
falls to a share ρ over a window. If on the robot it ends at most δ above that,

    V(t + window) ≤ ρ·V(t) + δ,   then V comes within δ / (1 − ρ) and stays there.

δ is the most seen in one episode that the version had not been fitted to. The paper extends δ from
its samples by Lipschitz constants, which nobody knows of a real robot; this counts instead how often
later episodes kept the bound. It is a window and not a step, as a step's δ is mostly sensor noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from robot_learning.control.design import regulate
from robot_learning.control.rig import Rig
from robot_learning.records.episode import Episode
from robot_learning.records.version import Version
from robot_learning.runs.run import Run

DECAY, LONGEST_WINDOW = 0.5, 2.0
"""ρ; and the time [s] within which the model must promise it."""


@dataclass(frozen=True)
class Certificate:
    """A bound on the tracking error, what it rests on, and how it fared."""

    episode: int
    window: float
    shortfall: float
    """δ."""
    bound: float
    speeds: list[float]
    """Where it holds: the target's greatest speed along each coordinate in that episode."""
    steps: int
    kept: float
    worst_error: float
    """Those three are of the later episodes."""


def halving_steps(rig: Rig, version: Version) -> int | None:
    """Return the steps in which, by the model, V halves from any error of the tracked coordinates and their rates."""
    robot = rig.robot
    lqr = regulate(rig, rig.model(version), version.control, robot.objective.cruise if robot.objective else robot.home)
    errors = starts = np.eye(robot.error_size)[
        :, [*robot.tracked, *(len(robot.coordinates) + i for i in robot.tracked)]
    ]
    adrift = robot.objective.adrift if robot.objective else False  # The reference takes these from the robot.
    for steps in range(1, round(LONGEST_WINDOW / rig.dt) + 1):
        errors = np.where(np.reshape(adrift, (-1, 1)), 0, lqr.closed @ errors)
        if scipy.linalg.eigvalsh(errors.T @ lqr.value @ errors, starts.T @ lqr.value @ starts)[-1] <= DECAY:
            return steps
    return None


def certify(run: Run, episodes: Sequence[Episode]) -> Certificate | None:
    """Certify from the first episode that a learned policy had alone, or the nearest before it that has a later one."""
    rig, n = run.rig, len(run.rig.robot.coordinates)
    episodes = [episode for episode in episodes if not episode.lesson]
    usable = [e for e in episodes[:-1] if e.streams["version"].min() and not e.fault and e.own.all()]
    if not usable or rig.goal is not None:
        return None
    episode = next((e for e in usable if e.streams["trust"].max() == 1), usable[-1])
    streams, values = episode.streams, episode.streams["lyapunov"]
    steps = halving_steps(rig, run.version(int(streams["version"][-1])))
    if not steps or len(values) < 4 * steps:
        return None
    shortfall, tube = max(float((values[steps:] - DECAY * values[:-steps]).max()), 0.0), rig.config.control.tube

    def errors(episode: Episode) -> np.ndarray:
        return np.abs(rig.deviations(episode.streams["state"], episode.streams["desired"])).max(axis=1)[episode.own]

    # V is of the estimate and the reference. The error is of the measurement and the target, which adds to it.
    beyond = max(float((errors(episode) - tube * np.sqrt(values)).max()), 0.0)
    bound = tube * float(np.sqrt(shortfall / (1 - DECAY))) + beyond
    later = np.concatenate([errors(e) for e in episodes if e.number > episode.number])
    speeds = np.abs(rig.dynamics.difference(streams["desired"][1:], streams["desired"][:-1])[0][:, :n]).max(axis=0)
    return Certificate(
        episode=episode.number,
        window=steps * rig.dt,
        shortfall=shortfall,
        bound=bound,
        speeds=(speeds / rig.dt).tolist(),
        steps=len(later),
        kept=float(np.mean(later <= bound)),
        worst_error=float(later.max()),
    )
