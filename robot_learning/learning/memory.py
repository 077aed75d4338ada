"""Which steps a refit uses. There are never more than a fixed number, however long the run or its logs."""

from collections.abc import Sequence

import numpy as np

from robot_learning.learning.regression import MEMORY, PROBING_MEMORY
from robot_learning.records.episode import Episode
from robot_learning.runs.run import Run

EXCERPTS = 12
"""Of logs that are too long, this many pieces are fitted: the liveliest of each twelfth."""


def _liveliest(run: Run, numbers: Sequence[int], steps: int) -> Episode:
    best, most = None, -1.0
    for episode in map(run.episode, numbers):
        rates = episode.streams["state"][:, run.rig.robot.pose_size : run.rig.robot.measured_size]
        for first in range(0, max(len(rates) - steps, 0) + 1, steps // 2):
            own = rates[first : first + steps]
            if (liveliness := float(np.sqrt(own.std(axis=0)).sum() * len(own))) > most:
                best, most = episode.part(slice(first, first + steps)), liveliness
    assert best
    return best


def _excerpts(run: Run, numbers: list[int], seconds: float) -> list[Episode]:
    """Return logs whole if they last for at most `seconds`, and else excerpts that together last that long."""
    whole, steps = list[Episode](), round(PROBING_MEMORY / run.rig.dt)
    for episode in map(run.episode, numbers):
        whole += [episode.part(slice(k, k + steps)) for k in range(0, len(episode.streams["stamp"]), steps)]
        if sum(own.seconds for own in whole) > seconds:
            groups = np.array_split(numbers, min(EXCERPTS, len(numbers)))
            steps = min(round(seconds / len(groups) / run.rig.dt), steps)
            return [_liveliest(run, group.tolist(), steps) for group in groups]
    return whole


def recent_episodes(run: Run, number: int, lineage: Sequence[int]) -> list[Episode]:
    """Return the latest episodes up to `number`, after the one that gave the first learned version, and after logs."""
    excluded, episodes, logs = run.excluded, list[Episode](), list[int]()
    while number and (seconds := sum(episode.seconds for episode in episodes)) < MEMORY:
        if number in excluded:
            pass
        elif (episode := run.episode(number)).source:
            logs.insert(0, number)
        else:
            episodes.insert(0, episode)
        number -= 1
    first = [run.episode(own) for own in lineage[1:2] if own <= number and own not in excluded]
    return first + (_excerpts(run, logs, max(MEMORY - seconds, PROBING_MEMORY)) if logs else []) + episodes
