"""Train a predictive state inference machine by dataset aggregation.

The filter is run along the data, each of its inputs is paired with what really came next, and it is
fitted again to all pairs so far. So it learns on the states that it will itself produce.
"""

from collections.abc import Sequence

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.psim import advance, regressors
from robot_learning.control.rig import Rig
from robot_learning.control.sensors import ReadingLayout, SensorModel
from robot_learning.records.episode import Episode

WINDOW, ROUNDS = 5, 20
"""How many observations the state predicts, and how often the filter is fitted."""
STRETCH, WARM_UP = 200, 30
"""The data are cut into stretches of this many steps, which are run side by side; their first steps are not scored."""
WAVES, RIDGE = (0, 64), 1e-5


def _train(weights: dict[str, Array], observations: Array, targets: Array, checks: np.ndarray) -> dict[str, Array]:
    """Return the round's weights that did best on the stretches `checks`, which none was fitted to."""
    size = regressors(weights, targets[0, 0], observations[0, 0]).size
    gram, moments = np.zeros((size, size)), np.zeros((size, targets.shape[-1]))
    weights, best = weights | {"filter": moments.copy()}, dict[str, Array]()
    for _ in range(ROUNDS + 1):
        states = np.zeros((len(targets) + 1, *targets.shape[1:]))
        for t, observation in enumerate(observations):
            states[t + 1] = advance(weights, states[t], observation)
        error = np.sqrt(np.mean((states[1:] - targets)[WARM_UP:, checks] ** 2, axis=(0, 1)))
        if not best or error @ error < best["error"] @ best["error"]:
            best = weights | {"error": error}
        features = regressors(weights, states[:-1, ~checks], observations[:, ~checks]).reshape(-1, size)
        gram += features.T @ features
        moments += features.T @ targets[:, ~checks].reshape(len(features), -1)
        weights = weights | {"filter": np.linalg.solve(gram + RIDGE * gram.trace() / size * np.eye(size), moments)}
    return best


def learn_filter(runs: Sequence[tuple[Array, Array]], rng: np.random.Generator) -> dict[str, Array] | None:
    """Return weights for runs of (observations, hints), with each target's held-out `error`; None if too few."""
    stretches = []
    for observations, hints in runs:
        for first in range(0, len(observations) - STRETCH - WINDOW + 1, STRETCH):
            coming = [observations[first + k : first + k + STRETCH] for k in range(WINDOW + 1)]
            stretches.append((coming[0], np.hstack([hints[first : first + STRETCH], *coming[1:]])))
    stretches = [pair for pair in stretches if np.isfinite(np.hstack(pair)).all()]
    if len(stretches) < 3:
        return None
    observations, targets = (np.stack(part, axis=1) for part in zip(*stretches, strict=True))
    scales = {"centre": observations.mean(axis=(0, 1)), "scale": observations.std(axis=(0, 1)) + 1e-9}
    scales |= {"target_centre": targets.mean(axis=(0, 1)), "target_scale": targets.std(axis=(0, 1)) + 1e-9}
    least, most = observations.min(axis=(0, 1)), observations.max(axis=(0, 1))
    scales |= {"middle": (most + least) / 2, "reach": (most - least) / 2}
    targets = (targets - scales["target_centre"]) / scales["target_scale"]
    checks, inputs, tries = np.arange(len(stretches)) % 4 == 1, targets.shape[-1] + observations.shape[-1], []
    for count in WAVES:
        waves = {
            "frequencies": rng.normal(0, inputs**-0.5, (inputs, count)),
            "phases": rng.uniform(0, 2 * np.pi, count),
        }
        tries.append(_train(scales | waves, observations, targets, checks))
    best = min(tries, key=lambda weights: weights["error"] @ weights["error"])
    return best | {"error": best["error"] * scales["target_scale"]}


def learn_sensors(rig: Rig, episodes: Sequence[Episode], rng: np.random.Generator) -> dict[str, Array]:
    """Return a version's entries for each sensor without a model, of which the episodes have enough."""
    entries, layout, still = dict[str, Array](), ReadingLayout(rig), np.zeros(len(rig.robot.coordinates))
    recorded = [episode.streams for episode in episodes if np.size(episode.streams.get("readings", ()))]
    for i, sensor in enumerate(rig.config.perception.sensors):
        if not sensor.size:
            continue
        model, own = SensorModel(rig, sensor), layout.places[i]["array"]
        runs = [(s["readings"][:, own], np.hstack([*model.expect(s["state"], still).values()])) for s in recorded]
        entries |= {f"psim{i}_{name}": array for name, array in (learn_filter(runs, rng) or {}).items()}
    return entries
