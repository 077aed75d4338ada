"""Add logs to a run as episodes, and change which episodes count. Either is followed by a refit."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from robot_learning.config.loading import Setup
from robot_learning.control.published import first_version
from robot_learning.control.rig import Rig
from robot_learning.errors import InputError
from robot_learning.learning.memory import liveliness
from robot_learning.learning.smoothing import smoothed
from robot_learning.records.episode import Episode
from robot_learning.records.update import Update
from robot_learning.runs.run import Run
from robot_learning.runs.writer import RunWriter, check_resume
from robot_learning.tasks.build import build_task
from robot_learning.workflows.logs.log import SHORTEST, Log, checked, episodes
from robot_learning.workflows.logs.storage import Bag


def _read(rig: Rig, path: Path, commands: bool) -> Log:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    if path.is_dir() or path.name == "metadata.yaml" or Bag.is_storage(path):
        from robot_learning.workflows.logs.bags import read_bag

        return checked(rig, read_bag(rig, path, commands))
    from robot_learning.workflows.logs.tables import read_csv

    return checked(rig, read_csv(rig, path, commands))


def _with_states(rig: Rig, log: Log, episode: Episode) -> Episode:
    if log.readings is None:
        return episode
    if (fused := smoothed(rig, first_version(rig), episode)) is episode:
        raise InputError(f"{log.path}: its sensors cannot be fused. Check their `noise` and mounting in the config.")
    return replace(fused, liveliness=liveliness(rig, fused.streams["state"]))


def check_takes_logs(rig: Rig) -> None:
    if rig.config.learning.method in ("local_dpi", "robust_dpi", "daclyf"):
        raise rig.setup.error("learning.method", "fits no model of ours, so it has no use for logs. Use `dpi`.")


def refit(run: RunWriter, again: bool = False, setbacks: int = 0) -> Update:
    """Learn from the pending episodes, or with none the last `again`. `setbacks` are rollbacks in an earlier run."""
    from robot_learning.methods.build import build_learner

    learner = build_learner(run)
    learner.last = replace(learner.last, setbacks=learner.last.setbacks + setbacks)
    update = learner.reconsider() if again and not learner.pending else learner.last
    while learner.pending:
        update = learner.update()
    return update


def import_logs(
    setup: Setup, paths: Sequence[Path], folder: Path, say: Callable[[str], None], demonstration: bool = False
) -> Update:
    """Return the decision after the logs. All are read and checked before the run is touched."""
    rig = Rig(setup, Run(folder).origin if (folder / "run.json").exists() else "real")
    check_takes_logs(rig)
    build_task(rig)
    check_resume(folder, rig, None)
    if demonstration and rig.config.teaching.sensors:
        raise setup.error("teaching.sees", "scans and images are not read from logs. Demonstrate with the pad instead.")
    if demonstration and rig.config.perception.sensors:
        raise setup.error(
            "perception.sensors", "cannot be fused without commands. Import the log without --demonstration."
        )
    logs = [_read(rig, path, not demonstration) for path in paths]
    logs = [replace(log, origin=rig.origin) for log in logs] if demonstration else logs  # It tells nothing of dynamics.
    for log in logs:
        if log.origin != logs[0].origin:
            raise InputError(f"{log.path}: is of a {log.origin} robot, and {logs[0].path} is not. Keep them apart.")
        if not next(episodes(rig, replace(log, notes=[])), None):
            raise InputError(f"{log.path}: has no {SHORTEST:g} s of rising stamps without a pause. Give a longer log.")
    rig = rig if rig.origin == logs[0].origin else Rig(setup, logs[0].origin)
    rig.check_gravity()
    with closing(RunWriter(folder, rig)) as run:
        numbers = run.episode_numbers
        known, number = {run.header(own).get("source", "").rpartition("#")[2] for own in numbers}, len(numbers)
        while logs:
            log, first, seconds = logs.pop(0), number + 1, 0.0
            for episode in episodes(rig, log):
                if (digest := episode.source.rpartition("#")[2]) not in known:
                    number, seconds = number + 1, seconds + episode.seconds
                    known.add(digest)
                    run.add_episode(
                        _with_states(rig, log, replace(episode, number=number, demonstration=demonstration))
                    )
            added = f"{seconds:.1f} s as episode {first}" + f" to {number}" * (number > first)
            say("; ".join([f"{log.path}: {added if seconds else 'already in the run'}", *log.notes]) + ".")
        del log
        return refit(run)


def select_episodes(
    folder: Path,
    exclude: Sequence[int] = (),
    include: Sequence[int] = (),
    good: Sequence[int] = (),
    bad: Sequence[int] = (),
    prefer: Sequence[Sequence[int]] = (),
    unmark: Sequence[int] = (),
) -> Update:
    """Leave episodes out of every fit, take them back, or judge them; return the last decision, as made again."""
    stored, pairs = Run(folder), [(better, worse) for better, worse in prefer]
    numbers = stored.episode_numbers
    for number in sorted({*exclude, *include, *good, *bad, *unmark, *itertools.chain(*pairs)} - set(numbers)):
        raise InputError(f"{folder}: has no episode {number}; it has {len(numbers)}. Nothing was changed.")
    for both, words in (
        (set(exclude) & set(include), "both to be excluded and included"),
        (set(good) & set(bad), "both good and bad"),
        ({pair[0] for pair in pairs if pair[::-1] in pairs}, "both better and worse"),
    ):
        if both:
            raise InputError(f"Episode {min(both)} is {words}. Choose one.")
    with closing(RunWriter(folder, stored.rig)) as run:
        run.exclude((run.excluded | set(exclude)) - set(include))
        if good or bad or pairs or unmark:
            run.set_opinions(run.opinions.changed(good, bad, pairs, unmark))
        return refit(run, again=True)
