"""The checks between a fit and the robot. A badly fitted model is more dangerous than the nominal one."""

import math

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig
from robot_learning.learning.fit import Fit
from robot_learning.learning.imagination import Practice, imagine
from robot_learning.learning.regression import SPACING, Regression
from robot_learning.records.episode import Episode
from robot_learning.records.messages import Controller
from robot_learning.records.version import Version
from robot_learning.robots.model import Model

LEAST_DATA = 1.0
"""[s] to fit, besides some to hold out."""
DRAWS, SCENES, SCENE_DURATION = 16, 8, 0.4
LEAST_SUCCESS = 0.95
WORSE = 2.0
"""An episode's error is worse beyond this factor: references differ, and errors with them."""
MOST_FILTERED = 0.05


def enough(data: Regression) -> bool:
    """Return whether there is enough to fit a model and to judge it."""
    return bool((~data.held_out).sum() * SPACING >= LEAST_DATA and data.held_out.sum() >= 4)


def held_out_error(data: Regression, model: Model) -> Array:
    """Return each equation's RMS error on the rows that no model is fitted to."""
    rows = data.rows(model.weights, model.delay)
    return np.sqrt(np.mean((rows.trust * rows.error)[data.held_out] ** 2, axis=0))


def held_out_ratio(data: Regression, candidate: Model, incumbent: Model) -> float:
    """Return the candidate's error over the incumbent's on rows that neither was fitted to.

    It is a geometric mean over the equations, so a light joint counts as much as a heavy one.
    """
    errors = [held_out_error(data, model) + 1e-12 for model in (candidate, incumbent)]
    return float(np.exp(np.mean(np.log(errors[0] / errors[1]))))


def success_rate(rig: Rig, practice: Practice, fit: Fit, version: Version, rng: np.random.Generator) -> float:
    """Return the share of imagined episodes, on robots drawn from the posterior, that stay in the tube."""
    successes, steps = [], math.ceil(SCENE_DURATION / rig.dt)
    for _ in range(DRAWS):
        scenes = practice.scenes(SCENES, steps, rng)
        errors = imagine(rig, fit.model.weights, fit.draw(rng), version.policy, scenes).tracking.error
        successes.append((np.abs(errors[..., rig.robot.tracked]) <= rig.config.control.tube).all(axis=(0, 2)))
    return float(np.mean(successes))


def gain_error(rig: Rig, fit: Fit, rng: np.random.Generator) -> float:
    """Return the posterior's relative uncertainty in what a change of command does, for the filter's margin."""
    believed, drawn = rig.at_rest(fit.model.weights), [rig.at_rest(fit.draw(rng)) for _ in range(DRAWS)]
    errors = [np.abs(np.linalg.eigvals(believed.demand @ one.response) - 1).max() for one in drawn]
    return float(np.clip(2 * np.mean(errors), 0.05, 0.9))


def paced_error(rig: Rig, episode: Episode) -> float:
    """Return an episode's error as it would be at the full pace."""
    return rig.rms_error(episode) / rig.pace(float(episode.streams["trust"].max())) ** 2


def did_worse(rig: Rig, episode: Episode, earlier_error: float | None) -> str:
    """Return how the version in control did worse on the robot than the one before it, if it did."""
    if episode.fault.blames_controller:
        return f"the guard stopped the robot: {episode.fault}"
    filtered = np.mean((episode.streams["filtered"] > 0) & (episode.streams["controller"] == Controller.POLICY))
    if filtered > MOST_FILTERED:
        return f"the filter had to correct {filtered:.0%} of the steps"
    error = paced_error(rig, episode)
    if earlier_error and not episode.fault and error > WORSE * earlier_error:
        return f"its error was {error / earlier_error:.1f} times the previous version's"
    return ""
