"""Run one of `train`'s episodes on a simulated plant. It knows no learner, so a worker can run it."""

from collections.abc import Callable
from typing import NamedTuple

from robot_learning.arrays import Array
from robot_learning.control.envelope import Envelope
from robot_learning.control.rig import Rig
from robot_learning.control.task import Task
from robot_learning.control.teaching import check_teaching
from robot_learning.errors import RunError
from robot_learning.records.episode import Episode
from robot_learning.records.messages import Request
from robot_learning.records.plant import Plant
from robot_learning.records.version import Version
from robot_learning.workflows.rehearsal import Rehearsal
from robot_learning.workflows.robot_time import HOVER

SWITCH = 3
"""The steps that the nodes take to agree on a version."""


class Start(NamedTuple):
    """All that an episode depends on, besides the config and the plant."""

    request: Request
    version: Version
    rest: Array
    earlier: Version | None = None
    """The version on which a robot that cannot pause waits out the update before it."""


def check_trainable(rig: Rig) -> None:
    """Raise if the config asks for what `train` cannot give."""
    check_teaching(rig)
    section = rig.config.teaching
    if section.lessons and section.demonstrations and section.teacher == "person" and not rig.config.sim.operator:
        remedy = "Use `up --sim` with a pad, or set `sim.operator: true` for a scripted one."
        raise rig.setup.error("teaching.teacher", f"`train` has no person. {remedy}")


def start_after(rig: Rig, task: Task, before: Episode, request: Request, versions: Callable[[int], Version]) -> Start:
    """Return the start from where the episode before was to end."""
    last, envelope = before.streams, Envelope(rig.robot, rig.dt)
    end = rig.robot.braking(last["desired" if before.own[-1] else "state"][-1], rig.dt)[-1]
    rest = task.rest_after(end, last["state"][-1]).clip(envelope.lower, envelope.upper)
    if (last["fault"][-1] and rig.robot.objective) or task.refusal(rest):  # It is put back, as a person would.
        rest = task.start
    earlier = None if rig.robot.pauses else versions(int(last["version"][-1]))
    return Start(request, versions(request.version), rest, earlier)


def run_episode(rig: Rig, task: Task, plant: Plant, start: Start) -> Episode:
    """Return the episode, with its steps numbered from the beginning of the wait before it."""
    request, version, rest, earlier = start
    waiting, earlier = round(HOVER / rig.dt) if earlier else 0, earlier or version
    rehearsal = Rehearsal(rig, task, plant, earlier, rest, request.seed, request.episode, rig.config.sim.operator)
    recorder = rehearsal.recorder
    while not (recorder.steps and recorder.finished):
        if rehearsal.ticks == max(waiting - SWITCH, 0) and earlier.number != version.number:
            rehearsal.adopt(version)
        step = rehearsal.step()
        if rehearsal.ticks >= waiting:
            recorder.request(request)
        if recorder.refusal:
            raise RunError(f"Episode {request.episode} cannot begin: {recorder.refusal}.")
        if step.fault and not recorder.steps:
            recorder.steps.append(step)
            break
    return Episode.from_steps(request.episode, rig.origin, rig.dt, recorder.steps)
