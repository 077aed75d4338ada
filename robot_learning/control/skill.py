"""The taught policy, without torch: from an observation to a motion, as a person would command it.

Every method of teaching makes this one type. It has members, each a small network with a linear path beside
it, and a mixture of them for each stage of a lesson. A member may be recurrent, and may blend its answer
with a linear prediction from the last motions. How much the members differ is the policy's doubt.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.program import Program

UNITS, LARGEST_INPUT = 64, 10.0
NETWORK = ("first", "first_bias", "second", "second_bias", "last", "last_bias", "direct", "loop")
"""The weights that are trained. These, `carry` and `blend` have a first axis of members."""


class Memory(NamedTuple):
    hidden: Any  # (members, rows, UNITS)
    past: Any  # (rows, lags, motion size): the last motions, in shares of the greatest, newest first


def new_skill(
    observations: Array, most: Array, members: int, rng: np.random.Generator, recurrent: bool = False, lags: int = 0
) -> dict[str, Array]:
    """Return untrained weights for observations such as these."""
    inputs, m = observations.shape[1], len(most)
    weights = {
        "first": rng.normal(0, 0.5 * inputs**-0.5, (members, inputs, UNITS)),
        "second": rng.normal(0, UNITS**-0.5, (members, UNITS, UNITS)),
        "last": np.zeros((members, UNITS, m)),
        "direct": np.zeros((members, inputs, m)),
        "first_bias": np.zeros((members, 1, UNITS)),
        "second_bias": np.zeros((members, 1, UNITS)),
        "last_bias": np.zeros((members, 1, m)),
        "carry": np.zeros((members, lags)),
        "blend": np.zeros((members, 1, 1)),
        "mixture": np.full((1, members), 1 / members),
        "stage_period": np.array(np.inf),
        "centre": observations.mean(axis=0),
        "scale": np.maximum(observations.std(axis=0), 0.1),
        "most": most,
        "usual_doubt": np.array(np.inf),
    }
    return weights | ({"loop": rng.normal(0, 0.5 * UNITS**-0.5, (members, UNITS, UNITS))} if recurrent else {})


def inputs_of(weights: Mapping[str, Array], observations: Array) -> Array:
    return ((observations - weights["centre"]) / weights["scale"]).clip(-LARGEST_INPUT, LARGEST_INPUT)


def network(
    weights: Mapping[str, Any], inputs: Any, hidden: Any, tanh: Callable[..., Any] = np.tanh
) -> tuple[Any, Any]:
    """Return each member's answer and its hidden state, for NumPy arrays or, with its `tanh`, for torch tensors."""
    first = inputs @ weights["first"] + weights["first_bias"]
    hidden = tanh(first + hidden @ weights["loop"] if "loop" in weights else first)
    second = tanh(hidden @ weights["second"] + weights["second_bias"])
    return second @ weights["last"] + weights["last_bias"] + inputs @ weights["direct"], hidden


def carried(weights: Mapping[str, Array], past: Array) -> Array:
    """Return each member's linear prediction of the next motion."""
    return np.einsum("el,rlm->erm", weights["carry"], past)


class Skill:
    """Call `begin` before each lesson, and `act` at each decision. Both take rows."""

    def __init__(self, weights: Mapping[str, Array]) -> None:
        self.weights, self.size = weights, len(weights["centre"])
        self.forgetful = not ("loop" in weights or weights["carry"].size or len(weights["mixture"]) > 1)
        """Whether its answer depends on the observation alone."""
        self.begin(np.zeros((1, len(weights["most"]))))

    def begin(self, motions: Array) -> None:
        """Forget the past, and take these as the motions so far."""
        members, lags = self.weights["carry"].shape
        past = (motions / self.weights["most"])[:, None].repeat(lags, axis=1)
        self.memory = Memory(np.zeros((members, len(motions), UNITS)), past)

    def act(self, observations: Array, time: float) -> tuple[Array, Array]:
        """Return the motions `time` seconds into a lesson, and the doubt of each."""
        w, (hidden, past) = self.weights, self.memory
        answers, hidden = network(w, inputs_of(w, observations), hidden)
        answers = answers + w["blend"] * (carried(w, past) - answers)
        mixture = w["mixture"][min(int(time / w["stage_period"]), len(w["mixture"]) - 1)]
        mean = np.einsum("e,erm->rm", mixture, answers)
        doubts = np.sqrt(mixture @ ((answers - mean) ** 2).sum(axis=2))
        self.memory = Memory(hidden, np.concatenate([mean.clip(-1, 1)[:, None], past], axis=1)[:, :-1])
        return mean.clip(-1, 1) * w["most"], doubts


def build_skill(weights: Mapping[str, Array]) -> Skill | Program:
    """Return the taught policy that these weights are of."""
    return Program(weights) if "gains" in weights else Skill(weights)
