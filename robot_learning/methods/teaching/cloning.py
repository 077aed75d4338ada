"""Regression of a taught policy on labels. Cloning, DAgger, HG-DAgger, AggreVaTe and SIMILE differ in the labels."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from robot_learning.arrays import Array
from robot_learning.control.skill import UNITS, Skill, inputs_of, network, new_skill
from robot_learning.learning.natural import tensors
from robot_learning.methods.teaching.shown import Shown

MEMBERS, STEPS, BATCH, RATE, DECAY = 4, 400, 128, 3e-3, 0.02
FOLDS, STRETCH, CHECK_EVERY, RIDGES = 5, 40, 25, (1e-4, 1e-3, 1e-2, 0.1, 1.0)
"""One stretch of so many decisions in `FOLDS` is held out, and scored after every so many steps."""
WINDOW, WARM_UP = 20, 5
"""A recurrent policy is fitted on this many decisions at a time, of which the first are not scored."""
CORRECTIONS = 0.5
"""The share of each batch that is of a person's corrections, however few those are."""


def unrolled(weights: Mapping[str, torch.Tensor], inputs: torch.Tensor) -> torch.Tensor:
    """Return the answers to inputs of (time, members or 1, rows, size), from an empty memory."""
    if "loop" not in weights:
        return network(weights, inputs, None, torch.tanh)[0]
    hidden, answers = torch.zeros(len(weights["loop"]), inputs.shape[2], UNITS), []
    for own in inputs:
        answer, hidden = network(weights, own, hidden, torch.tanh)
        answers.append(answer)
    return torch.stack(answers)


def _linear(inputs: Array, targets: Array, chances: Array, held_out: Array) -> Array:
    """Return the ridge regression, with its bias as the last row, that does best on the rows held out."""
    rows = np.c_[inputs, np.ones(len(inputs))]
    values, vectors = np.linalg.eigh(rows.T * chances @ rows)
    moments = vectors.T @ (rows.T * chances @ targets)
    tries = np.array([vectors @ (moments / (values[:, None] + ridge)) for ridge in RIDGES])
    return tries[(held_out @ (rows @ tries - targets) ** 2).argmin(axis=0), :, np.arange(targets.shape[1])].T


def fit(
    weights: Mapping[str, Array],
    inputs: Array,
    targets: Array,
    chances: Array,
    rng: np.random.Generator,
    essential: np.ndarray | bool = False,
) -> dict[str, Array]:
    """Return untrained weights fitted to consecutive rows, each drawn by its chance.

    Each member holds out other stretches, though none that is `essential`. It begins as the best linear policy, and
    ends at the step that did best on those stretches, so that an unsteady hand is not learned by heart.
    """
    members, known = len(weights["first"]), np.isfinite(targets.sum(axis=1))
    (span, first), y = (WINDOW, WARM_UP) if "loop" in weights else (1, 0), np.nan_to_num(targets)
    folds = np.arange(len(y)) // min(STRETCH, len(y) // FOLDS + 1) % FOLDS == np.arange(members)[:, None] % FOLDS
    drawn, tested = (chances * (rows | essential) + 1e-9 * known for rows in (~folds, folds))
    drawn, tested = (own / own.sum(axis=1, keepdims=True) for own in (drawn, tested))
    linear = np.array([_linear(inputs, y, *pair) for pair in zip(drawn, tested, strict=True)])
    trained = tensors({**weights, "direct": linear[:, :-1], "last_bias": linear[:, -1:]})
    # An error counts by how much its motion varies, so that a steady speed does not drown a steering that matters.
    scale = known[:, None] / np.maximum(y[known].std(axis=0), 0.05)
    x, wanted, scales = (torch.tensor(own, dtype=torch.float32) for own in (inputs, y, scale))

    def losses(ends: np.ndarray) -> torch.Tensor:
        rows = torch.from_numpy((ends + np.arange(1 - span, 1)[:, None, None]).clip(0))
        errors = ((unrolled(trained, x[rows]) - wanted[rows]) * scales[rows])[first:]
        return torch.nn.functional.huber_loss(errors, 0 * errors.detach(), "none", delta=0.5).mean(dim=(0, 2, 3))

    batch = BATCH // round(span**0.5)
    batches = np.stack([rng.choice(len(y), (STEPS + 1, batch), p=own) for own in drawn], axis=1)
    tests = np.array([rng.choice(len(y), 4 * batch, p=own) for own in tested])
    best, least = {name: own.detach().clone() for name, own in trained.items()}, torch.full((members,), torch.inf)
    optimiser = torch.optim.AdamW(trained.values(), RATE, weight_decay=DECAY, fused=True)
    for step, ends in enumerate(batches):
        if not step % CHECK_EVERY:
            with torch.no_grad():
                better, least = (now := losses(tests)) < least, torch.minimum(now, least)
                for name, own in trained.items():
                    best[name][better] = own[better]
        optimiser.param_groups[0]["lr"] = RATE * min(2 - 2 * step / STEPS, 1)
        optimiser.zero_grad()
        losses(ends).sum().backward()
        optimiser.step()
    return {**weights, **{name: own.double().numpy() for name, own in best.items()}}


def _usual_doubt(weights: Mapping[str, Array], data: Sequence[Shown]) -> float:
    """Return HG-DAgger's threshold: the mean doubt at the last quarter of takeovers; before any, the data's 99%."""
    skill, doubts, at_takeovers = Skill(weights), [], []
    for one in data:
        skill.begin(np.zeros((len(one.labels), len(weights["most"]))))
        doubts.append(skill.act(one.observations, 0.0)[1])
        at_takeovers += list(doubts[-1][np.diff(one.corrected.astype(int), prepend=0) > 0])
    recent = at_takeovers[-(len(at_takeovers) // 4 + 1) :]
    return max(float(np.mean(recent) if recent else np.quantile(np.concatenate(doubts), 0.99)), 1e-6)


def clone(
    data: Sequence[Shown], most: Array, recurrent: bool, rng: np.random.Generator, members: int = MEMBERS
) -> dict[str, Array]:
    """Return a policy that does as it was shown; nothing if it was shown nothing."""
    if not any(np.isfinite(one.labels).any() for one in data):
        return {}
    observations, labels, corrected = map(np.concatenate, zip(*data, strict=True))
    known = np.isfinite(labels.sum(axis=1))
    weights, chances = new_skill(observations, most, members, rng, recurrent), known / known.sum()
    if (corrected := corrected & known).any():
        chances = (1 - CORRECTIONS) * chances + CORRECTIONS * corrected / corrected.sum()
    inputs = inputs_of(weights, observations)
    weights = fit(weights, inputs, (labels / most).clip(-1, 1), chances, rng, corrected)
    return weights | {"usual_doubt": np.array(_usual_doubt(weights, data) if members > 1 else np.inf)}
