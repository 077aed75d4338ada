"""Learn in simulation, without ROS, as fast as the CPU allows."""

from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache
from pathlib import Path

from robot_learning.control.rig import Rig
from robot_learning.control.task import Task
from robot_learning.learning.learner import Learner
from robot_learning.methods.build import build_learner
from robot_learning.methods.local_dpi import RobustDpi
from robot_learning.records.episode import Episode
from robot_learning.records.plant import Plant
from robot_learning.records.seeds import Stream, generator
from robot_learning.records.update import Update
from robot_learning.runs.writer import RunWriter
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.workflows.batches import Batches
from robot_learning.workflows.episodes import Start, check_trainable, run_episode, start_after
from robot_learning.workflows.pool.base import Pool


def _next_start(rig: Rig, task: Task, learner: Learner) -> tuple[Start, int]:
    """Return the next episode's start, and the steps counted so far. They depend on the run folder alone."""
    request = learner.request()
    if request.episode == 1 or (before := learner.run.episode(request.episode - 1)).source:
        return Start(request, learner.version, task.start), 0
    start = start_after(rig, task, before, request, learner.run.version)
    if learner.plant_of(request.episode) != learner.plant_of(before.number):  # Another robot waits at the start.
        start = start._replace(rest=task.start)
    return start, 0 if rig.robot.pauses else int(before.streams["number"][-1])


def train(
    rig: Rig,
    folder: Path,
    seed: int | None = None,
    episodes: int | None = None,
    gui: bool = False,
    learner_of: Callable[[RunWriter], Learner] = build_learner,
    plant_seed: int | None = None,
    pool: Pool | None = None,
) -> Generator[tuple[Episode, Update], None, None]:
    """Bring a run up to `episodes` in all, and yield each new episode with the decision after it.

    `plant_seed` draws the plant in place of `seed`; the run does not store it. `pool` runs robust DPI's episodes.
    """
    task, total = build_task(rig), episodes or rig.config.episodes
    check_trainable(rig)
    with closing(RunWriter(folder, rig, seed)) as run, ExitStack() as stack:
        learner, first = learner_of(run), run.seed if plant_seed is None else plant_seed
        seeds = [first, *(int(generator(first, Stream.PLANT, i).integers(2**62)) for i in range(1, learner.plants))]
        batches = pool and Batches(pool, rig, task, lambda number: seeds[learner.plant_of(number)])

        @cache
        def plant(i: int) -> Plant:
            return stack.enter_context(closing(build_plant(rig.setup, rig.robot, seeds[i], gui and not i)))

        while learner.pending or learner.last.done < total:
            if not learner.pending:
                (start, counted), episode = _next_start(rig, task, learner), None
                if batches and isinstance(learner, RobustDpi):
                    episode = batches.episode(start, learner.until_step()[: total - learner.last.done])
                episode = episode or run_episode(rig, task, plant(learner.plant_of(start.request.episode)), start)
                numbers = {"number": episode.streams["number"] + counted}
                run.add_episode(replace(episode, streams=episode.streams | numbers))
            update = learner.update()
            yield run.episode(update.episode), update
