"""Forward adversarial imitation (Sun, Vemula, Boots and Bagnell, 2019): from states alone, one stage at a time.

With the earlier stages frozen, a stage's policy is chosen so that the observations at its end are distributed
as the demonstrations' are at that time. The discriminator is the best response within a kernel's unit ball,
so the distance is a maximum mean discrepancy; the kernel is minus the distance, which has no width to choose.
The paper acts uniformly and scores other policies on that batch by importance weights, which for seven joints
would all be nearly zero. This explores in mirrored pairs about the last stage's policy, and scores others by a
regression of the stage's end on the motion. Episodes are imagined.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig
from robot_learning.control.skill import inputs_of, new_skill
from robot_learning.learning.drill import Drill
from robot_learning.methods.teaching.shown import Hindsight
from robot_learning.records.version import Version

STAGE, MOST_STAGES = 8, 24
"""The decisions in a stage."""
PAIRS, GAMES = 48, 15
"""Of episodes for a stage, and the steps of the game on them."""
SPREAD, STEP, RIDGE = 0.1, 0.3, 0.5
"""Of the exploration, over that of the inputs; the first step, over that; and the pull on a step."""


def drill_of(rig: Rig, version: Version, told: Sequence[Hindsight]) -> Drill:
    """Return a drill that begins as the demonstrations did, for the two distributions must begin alike."""
    return Drill(rig, version, [one.course for one in told], np.array([one.start for one in told]))


def linear_skill(data: Sequence[Array], most: Array, stages: int, period: float) -> dict[str, Array]:
    """Return a policy that stands still, with a linear member for each stage."""
    weights = new_skill(np.vstack(data), most, stages, np.random.default_rng(0))
    weights |= {"centre": 0 * weights["centre"]}
    return weights | {"mixture": np.eye(stages), "stage_period": np.array(period - 1e-9)}


def play(weights: dict[str, Array], drill: Drill, gains: Array, nudges: Array | float = 0.0) -> None:
    """Run one stage of a linear policy."""
    for _ in range(STAGE // 2):
        drill.step(weights["most"] * (inputs_of(weights, drill.observe()) @ gains + nudges).clip(-1, 1), 2)


def natural_gains(inputs: Array, slopes: Array, size: float, ridge: float = RIDGE) -> Array:
    """Return the change of gains down these slopes of the motions, whose RMS change of motion is `size`."""
    gram = inputs.T @ inputs / len(inputs)
    change = -np.linalg.solve(gram + ridge * gram.trace() / len(gram) * np.eye(len(gram)), inputs.T @ slopes)
    return size * change / (np.sqrt(np.mean((inputs @ change) ** 2)) + 1e-30)


def _witness_slopes(ours: Array, theirs: Array) -> Array:
    """Return the slope, at each of ours, of the discriminator that best tells the two sets apart."""

    def away(others: Array) -> Array:
        nearness = np.nan_to_num(1 / np.where((distances := cdist(ours, others)) > 0, distances, np.nan)) / len(others)
        return nearness.sum(axis=1, keepdims=True) * ours - nearness @ others

    return away(theirs) - away(ours)


def fail(data: Sequence[Array], drill: Drill, rng: np.random.Generator, pairs: int = PAIRS) -> dict[str, Array]:
    """Return a policy whose observations go as those of the demonstrations did."""
    stages = min(max(map(len, data)) // STAGE + 1, MOST_STAGES)
    weights = linear_skill(data, drill.pilot.most, stages, STAGE * drill.period)
    gains = weights["direct"]
    for stage in range(stages):
        theirs = inputs_of(weights, np.array([one.take(STAGE * (stage + 1), axis=0, mode="clip") for one in data]))
        gains[stage] = gains[stage - 1]
        drill.begin(pairs, rng, anywhere=False)
        for earlier in gains[:stage]:
            play(weights, drill, earlier)
        inputs, branch = inputs_of(weights, drill.observe()), drill.branch(np.tile(np.arange(pairs), 2))
        size = SPREAD * np.sqrt(np.mean(inputs**2))
        nudges, drill.episodes = rng.normal(0, size, (pairs, gains.shape[2])), drill.episodes + pairs
        play(weights, branch, gains[stage], np.vstack([nudges, -nudges]))
        plus, minus = np.split(inputs_of(weights, branch.observe()), 2)
        ours, response = (plus + minus) / 2, np.linalg.lstsq(nudges, (plus - minus) / 2, rcond=None)[0]
        for game in range(GAMES):
            change = natural_gains(inputs, _witness_slopes(ours, theirs) @ response.T, STEP * size * (1 - game / GAMES))
            gains[stage], ours = gains[stage] + change, ours + inputs @ change @ response
    return weights
