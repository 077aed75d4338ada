"""Forward adversarial imitation (Sun, Vemula, Boots and Bagnell, 2019): from states alone, one stage at a time.

With the earlier stages frozen, a stage's policy is chosen so that the observations at its end are distributed
as the demonstrations' are at that time. The discriminator is the best response within a kernel's unit ball,
so the distance is a maximum mean discrepancy; the kernel is minus the distance, which has no width to choose.
The paper acts uniformly and weights by importance, which for seven joints would never draw a good motion.
This explores in mirrored pairs about the policy so far, which begins as the last stage's. Episodes are imagined.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from robot_learning.arrays import Array
from robot_learning.control.skill import inputs_of, new_skill
from robot_learning.methods.teaching.drill import Drill
from robot_learning.methods.teaching.shown import Hindsight
from robot_learning.control.rig import Rig
from robot_learning.records.version import Version

STAGE, MOST_STAGES = 8, 24
"""The decisions in a stage."""
PAIRS, GAMES, SPREAD, STEP, RIDGE = 64, 6, 0.1, 1.0, 0.02
"""Of tries in a step of the game, and its steps in a stage; their spread over the inputs', and the step over that."""


def drill_of(rig: Rig, version: Version, told: Sequence[Hindsight]) -> Drill:
    """Return a drill that begins as the demonstrations did, for the two distributions must begin alike."""
    return Drill(rig, version, [one.course for one in told], np.array([one.start for one in told]))


def linear_skill(data: Sequence[Array], most: Array, stages: int, period: float) -> dict[str, Array]:
    """Return a policy that stands still, with a linear member for each stage."""
    weights = new_skill(np.vstack(data), most, stages, np.random.default_rng(0))
    weights |= {"centre": 0 * weights["centre"]}
    return weights | {"mixture": np.eye(stages), "stage_period": np.array(period - 1e-9)}


def scaled(weights: dict[str, Array], observations: Array) -> Array:
    return inputs_of(weights, observations, np.zeros((len(observations), 0, 0)))


def play(weights: dict[str, Array], drill: Drill, gains: Array, nudges: Array | float = 0.0) -> None:
    """Run one stage of a linear policy."""
    for _ in range(STAGE // 2):
        drill.step(weights["most"] * (scaled(weights, drill.observe()) @ gains + nudges).clip(-1, 1), 2)


def natural_gains(inputs: Array, slopes: Array, size: float) -> Array:
    """Return the change of gains down these slopes of the motions, whose RMS change of motion is `size`."""
    gram = inputs.T @ inputs / len(inputs)
    change = -np.linalg.solve(gram + RIDGE * gram.trace() / len(gram) * np.eye(len(gram)), inputs.T @ slopes)
    return size * change / (np.sqrt(np.mean((inputs @ change) ** 2)) + 1e-30)


def fail(data: Sequence[Array], drill: Drill, rng: np.random.Generator, pairs: int = PAIRS) -> dict[str, Array]:
    """Return a policy whose observations go as those of the demonstrations did."""
    stages = min(max(len(one) for one in data) // STAGE + 1, MOST_STAGES)
    weights = linear_skill(data, drill.pilot.most, stages, STAGE * drill.period)
    gains, twice = weights["direct"], np.tile(np.arange(pairs), 2)
    for stage in range(stages):
        theirs = scaled(
            weights, np.array([one.take(STAGE * (stage + 1), axis=0, mode="clip") for one in data])
        )
        gains[stage] = gains[stage - 1]
        for game in range(GAMES):
            drill.begin(pairs, rng, anywhere=False)
            for earlier in gains[:stage]:
                play(weights, drill, earlier)
            inputs, branch = scaled(weights, drill.observe()), drill.branch(twice)
            size = SPREAD * np.sqrt(np.mean(inputs**2))
            nudges = rng.normal(0, size, (pairs, gains.shape[2]))
            drill.episodes += pairs
            play(weights, branch, gains[stage], np.vstack([nudges, -nudges]))
            ours = scaled(weights, branch.observe())
            others = cdist(ours, ours) * (twice[:, None] != twice)
            witness = cdist(ours, theirs).mean(axis=1) - others.mean(axis=1)
            slopes = (witness[:pairs] - witness[pairs:])[:, None] * nudges
            gains[stage] += natural_gains(inputs, slopes, STEP * size * (1 - game / GAMES))
    return weights
