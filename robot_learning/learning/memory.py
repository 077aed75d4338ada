"""Which steps a refit uses. There are never more than a fixed number, however long the run or its logs."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig
from robot_learning.learning.regression import MEMORY, PROBING_MEMORY
from robot_learning.records.episode import Episode
from robot_learning.runs.run import Run

EXCERPTS = 12
"""Of logs that are too long, this many pieces are fitted: the liveliest of each twelfth."""
T = TypeVar("T")


def liveliness(rig: Rig, states: Array) -> float:
    """Return a score of how long, and in how many coordinates, the rates vary."""
    return float(np.sqrt(states[:, rig.robot.pose_size : rig.robot.measured_size].std(axis=0)).sum() * len(states))


def _pieces(episode: Episode, seconds: float) -> list[Episode]:
    steps = round(seconds / episode.dt)
    return [episode.part(slice(k, k + steps)) for k in range(0, len(episode.streams["stamp"]), steps)]


def _liveliest(candidates: Sequence[T], score: Callable[[T], float]) -> list[T]:
    """Return the best of each of `EXCERPTS` stretches."""
    groups = np.array_split(np.arange(len(candidates)), min(EXCERPTS, len(candidates)))
    return [max((candidates[i] for i in group), key=score) for group in groups]


def _excerpts(run: Run, numbers: list[int], seconds: float) -> list[Episode]:
    """Return logs whole if they last for at most `seconds`, and else excerpts that together last that long."""
    logs = [run.episode(number) for number in _liveliest(numbers, lambda number: run.header(number)["liveliness"])]
    if sum(log.seconds for log in logs) <= seconds + 1:
        return [piece for log in logs for piece in _pieces(log, PROBING_MEMORY)]
    pieces = [piece for log in logs for piece in _pieces(log, seconds / EXCERPTS)]
    return _liveliest(pieces, lambda piece: liveliness(run.rig, piece.streams["state"]))


def recent_episodes(run: Run, number: int, lineage: Sequence[int]) -> list[Episode]:
    """Return the latest episodes up to `number`, after the one that gave the first learned version, and after logs."""
    excluded, episodes, logs = run.excluded, list[Episode](), list[int]()
    while number and (seconds := sum(episode.seconds for episode in episodes)) < MEMORY:
        if number in excluded or run.header(number).get("demonstration"):
            pass
        elif run.header(number).get("source"):
            logs.insert(0, number)
        else:
            episodes.insert(0, run.episode(number))
        number -= 1
    fitted = [run.version(own).fitted_after for own in lineage[1:2]]
    first = [run.episode(own) for own in fitted if own <= number and own not in excluded]
    return first + (_excerpts(run, logs, max(MEMORY - seconds, PROBING_MEMORY)) if logs else []) + episodes
