"""AggreVaTe (Ross and Bagnell, 2014) and AggreVaTeD (Sun, Venkatraman, Gordon, Boots and Bagnell, 2017).

The policy rolls in, a motion is tried, and the teacher finishes. So the policy learns what the teacher's
mistakes cost, and not what the teacher does, and it can end better. All of it is imagined, in a drill.
AggreVaTe adds the best-looking motion to its labels. AggreVaTeD descends the cost to go directly.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from robot_learning.arrays import Array
from robot_learning.control.skill import Skill, inputs_of
from robot_learning.control.teachers import Teacher
from robot_learning.learning.drill import Drill
from robot_learning.learning.natural import natural_change, tensors
from robot_learning.methods.teaching.cloning import clone, unrolled
from robot_learning.methods.teaching.shown import Shown

ROLL_INS, DECISIONS, EVERY = 16, 60, 10
"""Of one iteration: the roll-ins, their length, and the decisions from one try to the next."""
TRIES, SPREAD, HELD, FINISH = 4, 0.08, 5, (3, 12)
"""Motions tried in a state, in mirrored pairs; their spread, as a share of the greatest motion; the decisions for
which one is held; and the teacher's finish, as the decisions for which each of how many motions is held."""
ITERATIONS, STEP, RATE = 8, 0.02, 2e-3
"""In a round; the natural step's RMS change of motion, as a share of the greatest; and the plain step's rate."""


def _cost_to_go(drill: Drill, teacher: Teacher) -> Array:
    if (values := teacher.values(drill.course, drill.states, drill.rows)) is not None:
        return values
    held, count = FINISH
    return np.sum(
        [drill.step(teacher.motions(drill.course, drill.states, drill.rows), held) for _ in range(count)], axis=0
    )


def _roll_in(
    weights: Mapping[str, Array], drill: Drill, teacher: Teacher, tries: int, rng: np.random.Generator
) -> tuple[Array, Array, Array, Array]:
    """Return observations and motions by decision; and by try, the nudges and their costs less the state's mean."""
    skill, most, seen, done, nudges, costs = Skill(weights), weights["most"], [], [], [], []
    drill.begin(ROLL_INS, rng)
    skill.begin(drill.pilot.motion(drill.states))
    for decision in range(DECISIONS):
        seen.append(drill.observe())
        done.append(skill.act(seen[-1], drill.time)[0])
        if decision % EVERY == EVERY - 1:
            half = rng.normal(0, SPREAD, (tries // 2, ROLL_INS, len(most)))
            nudges.append(np.concatenate([half, -half]))
            branch = drill.branch(np.tile(np.arange(ROLL_INS), tries))
            first = branch.step((done[-1] + most * nudges[-1]).reshape(-1, len(most)), HELD)
            costs.append((first + _cost_to_go(branch, teacher)).reshape(tries, ROLL_INS))
        drill.step(done[-1])
    advantages = np.nan_to_num(np.array(costs) - np.mean(costs, axis=1, keepdims=True))
    return np.array(seen), np.array(done), np.array(nudges), advantages


def aggrevate(
    weights: Mapping[str, Array],
    data: Sequence[Shown],
    drill: Drill,
    teacher: Teacher,
    rounds: int,
    rng: np.random.Generator,
) -> dict[str, Array]:
    """Cost-sensitive regression: each label is the mean of the tried motions, weighted softly towards the cheapest."""
    gathered, most = list[Shown](), weights["most"]
    for _ in range(rounds):
        for _ in range(ITERATIONS // 4):
            seen, done, nudges, advantages = _roll_in(weights, drill, teacher, 4 * TRIES, rng)
            odds = np.exp(-2 * advantages / (advantages.std(axis=1, keepdims=True) + 1e-12))[..., None]
            labels = np.full_like(done, np.nan)
            labels[EVERY - 1 :: EVERY] = done[EVERY - 1 :: EVERY] + most * (odds * nudges).sum(axis=1) / odds.sum(
                axis=1
            )
            gathered += [Shown(seen[:, i], labels[:, i], np.ones(DECISIONS, bool)) for i in range(ROLL_INS)]
        weights = clone([*data[:1], *gathered], most, "loop" in weights, rng, members=1)
    return dict(weights)


def aggrevated(
    weights: Mapping[str, Array], drill: Drill, teacher: Teacher, natural: bool, rng: np.random.Generator
) -> dict[str, Array]:
    """Take a round of gradient steps on the teacher's cost to go, through the whole roll-in if there is memory."""
    trained, weights = tensors(weights), dict(weights)
    optimiser = torch.optim.Adam(trained.values(), RATE)
    for iteration in range(ITERATIONS):
        seen, _, nudges, advantages = _roll_in(weights, drill, teacher, TRIES, rng)
        descent = -(advantages[..., None] * nudges).mean(axis=1).reshape(-1, nudges.shape[-1])
        # States far from the course have slopes so steep that they would leave no say to the rest.
        sizes = np.linalg.norm(descent, axis=1, keepdims=True) + 1e-30
        descent = descent / np.maximum(sizes, np.quantile(sizes, 0.7))
        inputs = torch.tensor(inputs_of(weights, seen)[:, None], dtype=torch.float32)
        answers = unrolled(trained, inputs)[EVERY - 1 :: EVERY, 0].reshape(descent.shape)
        fading = 1 - 0.7 * iteration / ITERATIONS
        if natural:
            metric = np.broadcast_to(np.eye(descent.shape[1]), (*descent.shape, descent.shape[1]))
            changes = natural_change(
                answers, list(trained.values()), descent, metric, (fading * STEP) ** 2 / 2, damping=0.03
            )
            with torch.no_grad():
                for own, change in zip(trained.values(), changes, strict=True):
                    own += torch.from_numpy(change)
        else:
            optimiser.param_groups[0]["lr"] = fading * RATE
            optimiser.zero_grad()
            answers.backward(torch.tensor(-descent, dtype=torch.float32))
            optimiser.step()
        weights |= {name: own.detach().double().numpy() for name, own in trained.items()}
    return weights
