"""Learn in simulation, in one process, as fast as the CPU allows."""

from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from pathlib import Path

from robot_learning.control.envelope import Envelope
from robot_learning.control.rig import Rig
from robot_learning.control.task import Task
from robot_learning.control.teaching import check_teaching
from robot_learning.errors import RunError
from robot_learning.learning.learner import Learner
from robot_learning.methods.build import build_learner
from robot_learning.records.episode import Episode
from robot_learning.records.plant import Plant
from robot_learning.records.seeds import Stream, generator
from robot_learning.records.update import Update
from robot_learning.runs.writer import RunWriter
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.workflows.rehearsal import Rehearsal
from robot_learning.workflows.robot_time import HOVER

SWITCH = 3
"""The steps that the nodes take to agree on a version."""


def _run_episode(rig: Rig, task: Task, plant: Plant, learner: Learner) -> Episode:
    """Run the next episode, from where the last one was to end. It depends on the run folder alone."""
    request, rest, earlier, waiting, counted = learner.request(), task.start, learner.version, 0, 0
    if request.episode > 1 and not (before := learner.run.episode(request.episode - 1)).source:
        last, envelope = before.streams, Envelope(rig.robot, rig.dt)
        end = rig.robot.braking(last["desired" if before.own[-1] else "state"][-1], rig.dt)[-1]
        rest = task.rest_after(end, last["state"][-1]).clip(envelope.lower, envelope.upper)
        if (last["fault"][-1] and rig.robot.objective) or task.refusal(rest):  # It is put back, as a person would.
            rest = task.start
        if not rig.robot.pauses:
            waiting, earlier = round(HOVER / rig.dt), learner.run.version(int(last["version"][-1]))
            counted = int(last["number"][-1])
    rehearsal = Rehearsal(rig, task, plant, earlier, rest, request.seed, request.episode, rig.config.sim.operator)
    recorder = rehearsal.recorder
    while not (recorder.steps and recorder.finished):
        if rehearsal.ticks == max(waiting - SWITCH, 0) and earlier.number != learner.version.number:
            rehearsal.adopt(learner.version)
        step = rehearsal.step()
        if rehearsal.ticks >= waiting:
            recorder.request(request)
        if recorder.refusal:
            raise RunError(f"Episode {request.episode} cannot begin: {recorder.refusal}.")
        if step.fault and not recorder.steps:
            recorder.steps.append(step)
            break
    steps = [step._replace(number=step.number + counted) for step in recorder.steps]
    return Episode.from_steps(request.episode, rig.origin, rig.dt, steps)


def train(
    rig: Rig,
    folder: Path,
    seed: int | None = None,
    episodes: int | None = None,
    gui: bool = False,
    learner_of: Callable[[RunWriter], Learner] = build_learner,
) -> Generator[tuple[Episode, Update], None, None]:
    """Bring a run up to `episodes` in all, and yield each new episode with the decision after it."""
    task, section = build_task(rig), rig.config.teaching
    check_teaching(rig)
    if section.lessons and section.demonstrations and section.teacher == "person" and not rig.config.sim.operator:
        remedy = "Use `up --sim` with a pad, or set `sim.operator: true` for a scripted one."
        raise rig.setup.error("teaching.teacher", f"`train` has no person. {remedy}")
    with closing(RunWriter(folder, rig, seed)) as run, ExitStack() as stack:
        learner, plants = learner_of(run), list[Plant]()
        for i in range(learner.plants):
            drawn = int(generator(run.seed, Stream.PLANT, i).integers(2**62)) if i else run.seed
            plants.append(stack.enter_context(closing(build_plant(rig.setup, rig.robot, drawn, gui and not i))))
        while learner.pending or learner.last.done < (episodes or rig.config.episodes):
            if not learner.pending:
                run.add_episode(_run_episode(rig, task, plants[learner.plant_of(learner.last.episode + 1)], learner))
            update = learner.update()
            yield run.episode(update.episode), update
