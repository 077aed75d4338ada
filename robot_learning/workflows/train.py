"""Learn in simulation, in one process, as fast as the CPU allows."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from robot_learning.control.envelope import Envelope
from robot_learning.control.recorder import Recorder
from robot_learning.control.rig import Rig
from robot_learning.control.task import Task
from robot_learning.learning.learner import Learner
from robot_learning.records.episode import Episode
from robot_learning.records.plant import Plant
from robot_learning.records.seeds import Stream, generator
from robot_learning.records.update import Update
from robot_learning.runs.writer import RunWriter
from robot_learning.simulation.plants import build_plant
from robot_learning.workflows.loop import Loop


def _run_episode(rig: Rig, task: Task, plant: Plant, learner: Learner) -> Episode:
    """Run the next episode, from where the last one was to end. It depends on the run folder alone."""
    request = learner.request()
    rest = task.start
    if request.episode > 1:
        rest = rig.robot.braking(learner.run.episode(request.episode - 1).streams["desired"][-1], rig.dt)[-1]
        envelope = Envelope(rig.robot, rig.dt)
        rest = rest.clip(envelope.lower, envelope.upper)
    plant.reset(rest, generator(request.seed, Stream.NOISE, request.episode))
    loop = Loop(rig, learner.version)
    loop.expert.stay(rest)
    recorder, tick = Recorder(rig, loop.expert, task), 0
    while not (recorder.steps and recorder.finished):
        step = loop.step(tick * rig.dt, plant.measure())
        plant.step(step.sent)
        recorder.hear(step)
        recorder.request(request)
        if step.fault and not recorder.steps:
            recorder.steps.append(step)
        tick += 1
    return Episode.from_steps(request.episode, rig.origin, rig.dt, recorder.steps)


def train(
    rig: Rig, folder: Path, seed: int | None = None, episodes: int | None = None, gui: bool = False
) -> Iterator[tuple[Episode, Update]]:
    """Bring a run up to `episodes` in all, and yield each new episode with the decision after it."""
    task = Task(rig)
    with (
        closing(RunWriter(folder, rig, seed)) as run,
        closing(build_plant(rig.setup, rig.robot, run.seed, gui)) as plant,
    ):
        learner = Learner(run)
        while learner.last.episode < (episodes or rig.config.learning.episodes):
            if not learner.pending:
                run.add_episode(_run_episode(rig, task, plant, learner))
            update = learner.update()
            yield run.episode(update.episode), update
