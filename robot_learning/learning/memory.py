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
    """Return the latest episodes up to `number`, after the robot's probing one, and after logs.

    A sister's count only until the robot has any of its own.
    """
    excluded, episodes, logs, sisters = run.excluded, list[Episode](), list[int](), list[int]()
    while number and (seconds := sum(episode.seconds for episode in episodes)) < MEMORY:
        if number in excluded or (header := run.header(number)).get("demonstration"):
            pass
        elif header.get("source") and header.get("kin") != "same":
            (sisters if header.get("kin") else logs).insert(0, number)
        else:
            episodes.insert(0, run.episode(number))
        number -= 1
    logs, learned = logs if logs or episodes else sisters, map(run.version, lineage[1:])
    probing = 1 if run.header(1).get("kin") == "same" else next((v.fitted_after for v in learned if not v.probes), 0)
    first = [run.episode(probing)] if 0 < probing <= number and probing not in excluded else []
    return first + (_excerpts(run, logs, max(MEMORY - seconds, PROBING_MEMORY)) if logs else []) + episodes
