"""Imitation-projected policy gradient (Verma, Le, Yue and Chaudhuri, 2019), for a car on its own track.

A program is lifted by adding a network to its motions. An actor-critic improves that network, in imagined lessons. The
program that best imitates the sum then takes its place, and is lifted again.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.signal
import torch

from robot_learning.arrays import Array
from robot_learning.control.course import Course, observe
from robot_learning.control.program import BRANCHES, SPEED, STEERING, Program, terms
from robot_learning.control.rig import Rig
from robot_learning.control.road import AHEAD, OFFSET
from robot_learning.control.skill import inputs_of, network, new_skill
from robot_learning.control.task import LESSON_PACE, Task
from robot_learning.learning.drill import Drill
from robot_learning.learning.fqe import quadratic, whitening
from robot_learning.learning.natural import natural_change, tensors
from robot_learning.records.version import Version
from robot_learning.robots.car import BRAKING, unit_chord

LIFTS, ITERATIONS, CARS, STEPS, HELD = 10, 4, 96, 40, 3
"""A lift has so many natural-gradient steps, each on so many cars, for so many draws of noise of so many decisions."""
SPREAD, STEP, HORIZON, TRACE = np.array([0.25, 0.03]), 0.35, 2.0, 0.8
"""Of the noise [m/s, rad]; a step's RMS change over that; the discount's time [s]; and the critic's λ."""
GRIP, STOP, STEEP = 0.85, 0.7, 20.0
"""The cost rises steeply beyond this share of the pilot's grip, and of `control.abort_error` at the end of a stop."""
OFFSET_WEIGHT, STAY, DIGITS = 0.1, 0.003, 3
"""The cost of an offset of `constraints.error`, or a tube; a projection's pull to the old gains; what is printed."""
MOST = np.array([np.inf, 0, np.inf, -0.15, 0, -0.2])
"""Of a branch's gains. Whatever one track allows, a program is no faster in a sharper bend, and steers back."""
SHRUNK = 0.8
"""Half of the cars are on the track at this scale, so that a program has met bends tighter than its own."""
THRESHOLDS = (0.3, 0.45, 0.6, 0.75)
"""The quantiles of the sharpest bend at which a projection may switch."""


def first_program(drill: Drill, course: Course) -> dict[str, Array]:
    """Return a cautious one: a lesson's pace in bends and a fifth more elsewhere, with soft steering."""
    rig, steering, speeds = course.rig, [0.33, -0.3, -0.05, -0.4], np.hypot(*course.states[: course.last, 3:5].T)
    hardest = np.abs(speeds * course.states[: course.last, 5]).max()
    pace = speeds.min() * min(np.sqrt(LESSON_PACE * drill.pilot.grip / (hardest + 1e-9)), 1)
    size = observe(rig, course, course.states[:1], np.zeros(1, int)).shape[1]
    gains = np.array([[1.2 * pace, 0, *steering], [pace, 0, *steering]]).round(2)
    numbers = {"reach": 4, "threshold": 0.35, "period": drill.period, "size": size, "usual_doubt": np.inf}
    return {"gains": gains, "most": rig.pilot.most} | {name: np.array(own) for name, own in numbers.items()}


class Rollouts(NamedTuple):
    """By draw of the noise, then by car."""

    observations: Array
    integrals: Array
    motions: Array
    noise: Array
    costs: Array
    alive: np.ndarray


def _cost(rig: Rig, drill: Drill, seen: Array, progress: Array) -> Array:
    """Return the cost of a second: less the pace, and what would have the guard stop the car on another track."""
    config, states, speed = rig.config, drill.states, drill.pilot.motion(drill.states)[:, 0]
    distance, turn = speed**2 / (2 * BRAKING), states[:, 5] * speed / (2 * BRAKING)
    chord = (states[:, 3] + 1j * states[:, 4]) * speed / (2 * BRAKING) * unit_chord(turn)
    stopped = states + np.c_[chord.real, chord.imag, np.zeros((len(states), 6))]
    pace = np.linalg.norm(drill.course.rows(drill.rows)[:, 3:5], axis=1).clip(0.3)
    astray = rig.deviations(stopped, drill.course.rows(drill.rows + (distance / (pace * rig.dt)).astype(int)))[:, 0]
    shares = (
        np.abs(astray) / (STOP * config.control.abort_error),
        np.abs(speed * states[:, 5]) / (GRIP * drill.pilot.grip),
    )
    offset = np.abs(seen[:, OFFSET]) / (config.constraints.error or config.control.tube)
    excess = sum(STEEP * np.clip(share - 1, 0, 0.7) ** 2 for share in shares)
    return OFFSET_WEIGHT * offset.clip(max=3) ** 2 + excess - progress


def _roll(
    rig: Rig, drill: Drill, program: Program, residual: Mapping[str, Array], rng: np.random.Generator
) -> Rollouts:
    drill.begin(CARS, rng)
    program.begin(np.zeros((CARS, 2)))
    rows, seen = [], drill.observe()
    for noise in rng.standard_normal((STEPS, CARS, 2)):
        began, added = drill.rows, SPREAD * network(residual, inputs_of(residual, seen), None)[0][0]
        motions = program.act(seen, 0.0)[0] + added
        first = seen, program.integrals, motions
        for decision in range(HELD):
            drill.step((program.act(seen, 0.0)[0] + added if decision else motions) + SPREAD * noise)
            seen = drill.observe()
        cost = _cost(rig, drill, seen, (drill.rows - began) * rig.dt / (HELD * drill.period))
        rows.append((*first, noise, cost, drill.unfinished))
    return Rollouts(*map(np.array, zip(*rows, strict=True)))


def _advantages(rolls: Rollouts, discount: float) -> Array:
    """Return by how much each draw was cheaper than a critic expected, which is quadratic in the observation."""

    def to_come(rows: Array, fading: float) -> Array:
        return scipy.signal.lfilter([1], [1, -fading], rows[::-1], axis=0)[::-1]

    seen, alive = rolls.observations.reshape(STEPS * CARS, -1), rolls.alive.ravel()
    centred = seen - seen[alive].mean(axis=0)
    features = quadratic(centred @ whitening(centred[alive], 1e-2))
    costs = (rolls.costs - rolls.costs[rolls.alive].mean()) * rolls.alive
    gram = features[alive].T @ features[alive] + np.eye(features.shape[1])
    theta = np.linalg.solve(gram, features[alive].T @ to_come(costs, discount).ravel()[alive])
    values = (features @ theta).reshape(STEPS, CARS) * rolls.alive
    errors = costs + discount * np.vstack([values[1:], values[-1:]]) - values
    return -to_come(errors, discount * TRACE)


def _improved(residual: dict[str, Array], rolls: Rollouts, discount: float, size: float) -> dict[str, Array]:
    advantages = _advantages(rolls, discount)[rolls.alive]
    offsets = (advantages / advantages.std()).clip(-3, 3)[:, None] * rolls.noise[rolls.alive]
    weights = tensors(residual)
    inputs = torch.tensor(inputs_of(residual, rolls.observations[rolls.alive]), dtype=torch.float32)
    answers, metric = network(weights, inputs, None, torch.tanh)[0][0], np.tile(np.eye(2), (len(offsets), 1, 1))
    changes = natural_change(answers, list(weights.values()), 10 * offsets, metric, size**2 / 2, damping=0.05)
    return residual | {name: residual[name] + change for name, change in zip(weights, changes, strict=True)}


def _rounded(values: Array) -> Array:
    return np.vectorize(lambda value: float(f"{value:.{DIGITS}g}"))(values)


def project(old: Mapping[str, Array], observations: Array, integrals: Array, motions: Array) -> dict[str, Array]:
    """Return the program whose motions are nearest to these. It is rounded, so that it is what it prints as."""
    fits = []
    for reach in range(1, len(AHEAD)):
        own = terms(observations, integrals, reach)
        for threshold in _rounded(np.quantile(own[:, 1], THRESHOLDS)):
            gains, error = old["gains"].copy(), 0.0
            for branch in range(BRANCHES):
                rows = (own[:, 1] >= threshold) == branch
                for i, part in enumerate((SPEED, STEERING)):
                    x, y, stay = own[rows, part], motions[rows, i], STAY * len(own) * (own[:, part].var(axis=0) + 1e-4)
                    root = np.linalg.cholesky(x.T @ x + np.diag(stay))
                    aim = np.linalg.solve(root, x.T @ y + stay * gains[branch, part])
                    gains[branch, part] = scipy.optimize.lsq_linear(root.T, aim, (-np.inf, MOST[part]), "bvls").x
                    error += np.sum((y - x @ gains[branch, part]) ** 2) / SPREAD[i] ** 2
            fits.append((error, {"gains": _rounded(gains), "reach": np.array(reach), "threshold": np.array(threshold)}))
    return {**old, **min(fits, key=lambda fit: fit[0])[1]}


def programs(rig: Rig, task: Task, version: Version, rng: np.random.Generator) -> Iterator[dict[str, Array]]:
    """Yield the first program, and each projection."""
    course = task.course(rng, task.start, rig.model(version).weights)
    tighter = replace(course, states=course.states * [SHRUNK, SHRUNK, 1, SHRUNK, SHRUNK, 1, 1, 1])
    drill = Drill(rig, version, [course, tighter], np.array([course.states[0], tighter.states[0]]))
    yield (weights := first_program(drill, course))
    discount, rows = np.exp(-HELD * drill.period / HORIZON), np.arange(course.last)
    for lift in range(LIFTS):
        residual = new_skill(observe(rig, course, course.rows(rows), rows), SPREAD, 1, rng)
        for _ in range(ITERATIONS):
            rolls = _roll(rig, drill, Program(weights), residual, rng)
            residual = _improved(residual, rolls, discount, STEP * (1 - 0.6 * lift / LIFTS))
        rolls = _roll(rig, drill, Program(weights), residual, rng)
        yield (weights := project(weights, *(own[rolls.alive] for own in rolls[:3])))
