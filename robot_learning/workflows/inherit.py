"""Begin a run with an earlier one's episodes, and the model that they give."""

import hashlib
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from robot_learning.config.loading import Setup
from robot_learning.control.rig import Rig
from robot_learning.errors import InputError
from robot_learning.learning.memory import liveliness
from robot_learning.learning.smoothing import smoothed
from robot_learning.records.episode import Episode
from robot_learning.records.update import Update
from robot_learning.runs.run import Run
from robot_learning.runs.writer import RunWriter, changed_keys, check_resume
from robot_learning.tasks.build import build_task
from robot_learning.workflows.logs.importing import check_takes_logs, refit

OF_A_KIND = (
    "robot.kind",
    "robot.command",
    "robot.rate_hz",
    "robot.driver_adds_gravity",
    "robot.passive",
    "perception.",
)
OF_A_ROBOT = ("robot.", "perception.", "sim.", "URDF")
"""The keys that a sister shares with the earlier robot, and those that the same robot does."""


def _check(rig: Rig, earlier: Run, same: bool) -> None:
    keys = changed_keys(earlier.rig.setup, rig.setup)
    if other := [key for key in keys if key.lstrip("`").startswith(OF_A_ROBOT if same else OF_A_KIND)]:
        remedy = "For a sister robot, leave --same-robot out." if same else "Its episodes would mean something else."
        raise InputError(f"{earlier.folder}: has another {', '.join(other)}. {remedy}")
    if (theirs := earlier.rig.robot.coordinates) != rig.robot.coordinates:
        raise InputError(f"{earlier.folder}: has the joints {', '.join(theirs)}. Give the same, in that order.")
    if not earlier.last_update().version:
        raise InputError(f"{earlier.folder}: nothing is learned yet, so there is nothing to inherit.")


def _as_data(earlier: Run, episode: Episode, number: int, same: bool) -> Episode:
    """What was taught in it was for another task, and is left behind."""
    if episode.source:
        return replace(episode, number=number, kin=episode.kin if same else "sister")
    if earlier.rig.config.perception.sensors:
        episode = smoothed(earlier.rig, earlier.version(int(episode.streams["version"][-1])), episode)
    streams = {name: own for name, own in episode.streams.items() if name not in ("observation", "label")}
    digest = hashlib.sha256(streams["state"].tobytes()).hexdigest()[:12]
    source, lively = (
        f"{earlier.folder.resolve().name}, episode {episode.number} #{digest}",
        liveliness(earlier.rig, streams["state"]),
    )
    return Episode(number, episode.origin, episode.dt, streams, source, lively, kin="same" if same else "sister")


def inherit(setup: Setup, earlier: Run, folder: Path, same: bool, seed: int | None = None) -> Update:
    """Make a new run, and return the decision after the episodes that it inherits. `earlier` is only read."""
    rig, excluded = Rig(setup, earlier.origin), earlier.excluded
    check_takes_logs(rig)
    build_task(rig)
    rig.check_gravity()
    _check(rig, earlier, same)
    if same and seed not in (None, earlier.seed):
        raise InputError("--seed draws another simulated robot. Leave it out, or --same-robot.")
    seed = earlier.seed + (not same) if seed is None else seed
    check_resume(folder, rig, seed)
    headers = {n: earlier.header(n) for n in earlier.episode_numbers if n not in excluded}
    # The robot's own come first, so that its probing episode is the first of all.
    logs = {
        n: own.get("source") and own.get("kin") != "same" for n, own in headers.items() if not own.get("demonstration")
    }
    with closing(RunWriter(folder, rig, seed)) as run:
        if run.updates or run.driven():
            raise InputError(f"{folder}: has begun already. Choose a new or empty folder.")
        for number, old in enumerate(sorted(logs, key=lambda n: bool(logs[n])), 1):
            run.add_episode(_as_data(earlier, earlier.episode(old), number, same))
        return refit(run, setbacks=earlier.last_update().setbacks * same)
