"""Regression of a taught policy on labels. Cloning, DAgger, HG-DAgger, AggreVaTe and SIMILE differ in the labels."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from robot_learning.arrays import Array
from robot_learning.control.skill import NETWORK, UNITS, Skill, inputs_of, network, new_skill
from robot_learning.methods.teaching.shown import Shown

MEMBERS, STEPS, BATCH, RATE, DECAY = 4, 400, 128, 3e-3, 0.02
WINDOW, WARM_UP = 20, 5
"""A recurrent policy is fitted on this many decisions at a time, of which the first are not scored."""
CORRECTIONS = 0.5
"""The share of each batch that is of a person's corrections, however few those are."""


def tensors(weights: Mapping[str, Array]) -> dict[str, torch.Tensor]:
    """Return the network's weights, to be trained."""
    return {
        name: torch.tensor(weights[name], dtype=torch.float32, requires_grad=True)
        for name in NETWORK
        if name in weights
    }


def unrolled(weights: Mapping[str, torch.Tensor], inputs: torch.Tensor) -> torch.Tensor:
    """Return the answers to inputs of (time, members or 1, rows, size), from an empty memory."""
    if "loop" not in weights:
        return network(weights, inputs, None, torch.tanh)[0]
    hidden, answers = torch.zeros(len(weights["loop"]), inputs.shape[2], UNITS), []
    for own in inputs:
        answer, hidden = network(weights, own, hidden, torch.tanh)
        answers.append(answer)
    return torch.stack(answers)


def fit(
    weights: Mapping[str, Array], inputs: Array, targets: Array, chances: Array, rng: np.random.Generator
) -> dict[str, Array]:
    """Return the weights fitted to consecutive rows. Each is drawn by its chance, and each member has its own draws."""
    trained, members = tensors(weights), len(weights["first"])
    span, first = (WINDOW, WARM_UP) if "loop" in weights else (1, 0)
    known = np.isfinite(targets.sum(axis=1))
    # An error counts by how much its motion varies, so that a steady speed does not drown a steering that matters.
    scale = known[:, None] / np.maximum(targets[known].std(axis=0), 0.05)
    x, y, scales = (torch.tensor(np.nan_to_num(own), dtype=torch.float32) for own in (inputs, targets, scale))
    ends = rng.choice(len(x), (STEPS, members, BATCH // round(span**0.5)), p=chances / chances.sum())
    optimiser = torch.optim.AdamW(trained.values(), RATE, weight_decay=DECAY, fused=True)
    for step, own in enumerate(ends):
        optimiser.param_groups[0]["lr"] = RATE * min(2 - 2 * step / STEPS, 1)
        rows = torch.from_numpy((own + np.arange(1 - span, 1)[:, None, None]).clip(0))
        errors = ((unrolled(trained, x[rows]) - y[rows]) * scales[rows])[first:]
        optimiser.zero_grad()
        torch.nn.functional.smooth_l1_loss(errors, torch.zeros_like(errors), beta=0.3).backward()
        optimiser.step()
    return {**weights, **{name: own.detach().double().numpy() for name, own in trained.items()}}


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
    inputs = inputs_of(weights, observations, np.zeros((len(labels), 0, len(most))))
    weights = fit(weights, inputs, (labels / most).clip(-1, 1), chances, rng)
    return weights | {"usual_doubt": np.array(_usual_doubt(weights, data) if members > 1 else np.inf)}
