"""Run robust DPI's batches, one for each plant, on a pool's workers.

They run ahead of the learner, on the guess that the version will last until the next step. An episode is
used only if it had the very start that the learner then asks for. So a run is the same as without workers.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import groupby
from typing import Any

import numpy as np

from robot_learning.control.rig import Rig
from robot_learning.control.task import Task
from robot_learning.errors import RunError
from robot_learning.records.episode import Episode
from robot_learning.records.messages import Request
from robot_learning.records.version import Version
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.workflows.episodes import Start, run_episode, start_after
from robot_learning.workflows.pool.base import Pool
from robot_learning.workflows.pool.worker import Failure, pack_rig, unpack_rig

Key = tuple[tuple[Any, ...], tuple[float, ...], int | None]
"""A start as plain data, with versions by their numbers."""


def _key(start: Start) -> Key:
    return tuple(start.request), tuple(start.rest.tolist()), start.earlier.number if start.earlier else None


def run_batch(packed: bytes, seed: int, stored: Sequence[bytes], first: Key, count: int) -> dict[Key, bytes]:
    """A worker's job: return `count` episodes in a row on the plant of `seed`, up to any that cannot begin."""
    rig, versions = unpack_rig(packed), {own.number: own for own in map(Version.from_bytes, stored)}
    task, request, episodes = build_task(rig), Request(*first[0]), {}
    start = Start(
        request, versions[request.version], np.array(first[1]), None if first[2] is None else versions[first[2]]
    )
    with closing(build_plant(rig.setup, rig.robot, seed)) as plant, suppress(RunError):
        for _ in range(count):
            episode = run_episode(rig, task, plant, start)
            episodes[_key(start)] = episode.to_bytes()
            start = start_after(rig, task, episode, request._replace(episode=episode.number + 1), versions.__getitem__)
    return episodes


class Batches:
    """`seed_of` gives the seed of the plant that an episode is on."""

    def __init__(self, pool: Pool, rig: Rig, task: Task, seed_of: Callable[[int], int]) -> None:
        self._pool, self._rig, self._task, self._seed_of = pool, rig, task, seed_of
        self._packed, self._ready = pack_rig(rig), dict[Key, bytes]()

    def _calls(self, start: Start, numbers: range) -> Iterator[tuple[Any, ...]]:
        stored = [own.to_bytes() for own in (start.version, start.earlier) if own]
        guess = start._replace(rest=self._task.start, earlier=None if self._rig.robot.pauses else start.version)
        for seed, own in groupby(numbers, self._seed_of):
            first, *others = own
            begun = start if first == numbers[0] else guess._replace(request=start.request._replace(episode=first))
            if (key := _key(begun)) not in self._ready:
                yield self._packed, seed, stored, key, 1 + len(others)

    def episode(self, start: Start, numbers: range) -> Episode | None:
        """Return the episode of a start, which is the first of `numbers`; None if it cannot begin."""
        self._ready = {key: own for key, own in self._ready.items() if Request(*key[0]).episode in numbers}
        if (key := _key(start)) not in self._ready:
            for _, result in self._pool.run(f"{__name__}:{run_batch.__name__}", self._calls(start, numbers)):
                if isinstance(result, Failure):
                    raise RunError(f"A batch of episodes failed: {result.reason}. The same command resumes.")
                self._ready |= result
        return Episode.from_bytes(self._ready[key]) if key in self._ready else None
