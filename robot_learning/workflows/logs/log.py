"""A log's motion, whatever it was read from; its checks; and its cutting into episodes."""

import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig
from robot_learning.errors import InputError
from robot_learning.learning.memory import liveliness
from robot_learning.learning.regression import breaks
from robot_learning.records.episode import Episode, Origin
from robot_learning.records.messages import Controller
from robot_learning.robots.arm import Arm
from robot_learning.robots.delay import applied_commands, lagged_commands
from robot_learning.robots.jointed import Jointed

MOST_NUMBERS = 400_000_000
"""Of one import: ten hours of seven joints at 500 Hz."""
EPISODE, SHORTEST, LONGEST_PAUSE = 60.0, 0.5, 0.5
"""A log is cut into episodes of at most the first [s], at any pause over the last; shorter pieces are dropped."""
RATE_TOLERANCE, BEYOND_LIMITS = 0.15, 0.3


@dataclass(frozen=True)
class Log:
    """Rows of the measured state, with the command that was in force from each on."""

    path: Path
    stamps: Array
    states: Array
    commands: Array
    origin: Origin = "real"
    notes: list[str] = field(default_factory=list)
    readings: Array | None = None
    """With `perception.sensors`; the states are then yet to be found."""

    def rows(self, chosen: slice | np.ndarray) -> "Log":
        parts: dict[str, Any] = {
            name: value[chosen] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **parts)


def differenced(rig: Rig, stamps: Array, positions: Array) -> Array:
    """Return joints' velocities as the nodes estimate them when a driver gives none."""
    assert isinstance(rig.robot, Jointed)
    moved = np.diff(positions, axis=0, prepend=positions[:1])
    moved -= 2 * np.pi * rig.robot.wraps * np.round(moved / (2 * np.pi))
    periods = np.diff(stamps, prepend=-np.inf)[:, None]
    return moved / np.where(periods > 0, periods, np.inf)


def _at_the_rate(rig: Rig, log: Log) -> Log:
    """A log at a multiple of the config's rate is thinned to it."""
    period = float(np.median(np.diff(log.stamps)))
    every = round(rig.dt / period) if period > 0 else 0
    if not abs(every * period / rig.dt - 1) <= RATE_TOLERANCE:
        found = f"its rows are {period:.3g} s apart, and `robot.rate_hz` is {1 / rig.dt:g}"
        raise InputError(f"{log.path}: {found}. Set that to the log's rate; times are in seconds, and must rise.")
    if every == 1:
        return log
    thinned, indices = log.rows(slice(0, -every, every)), np.arange(len(log.stamps), dtype=float)
    return replace(thinned, commands=applied_commands(indices, log.commands, indices[::every].copy(), 0.0))


def _check_units(rig: Rig, log: Log) -> None:
    robot, n, sample = (
        rig.robot,
        len(rig.robot.coordinates),
        log.rows(slice(len(log.stamps) // 2 // 20_000 * 20_000, None)),
    )
    for i, joint in enumerate(robot.mechanism.coordinates if isinstance(robot, Arm) else ()):
        least, most = log.states[:, i].min(), log.states[:, i].max()
        if (
            joint.lower < joint.upper
            and not joint.lower - BEYOND_LIMITS <= least <= most <= joint.upper + BEYOND_LIMITS
        ):
            found = f"`{joint.name}` goes from {least:.3g} to {most:.3g}, far outside the URDF's limits"
            raise InputError(f"{log.path}: {found}. Angles are in radians, in the order of `robot.joints`.")
    every = max(round(0.02 / rig.dt), 1)
    sample = sample.rows(slice(0, 20_000, every))
    states, periods = _completed(rig, sample), np.diff(sample.stamps)[:, None]
    usable = (periods[:, 0] > 0) & (periods[:, 0] < 2 * every * rig.dt)
    moved, meant = (
        rig.dynamics.difference(later, states[:-1])[0][usable, :n]
        for later in (states[1:], rig.dynamics.drift(states[:-1], periods)[0])
    )
    for name, found, expected in zip(robot.coordinates, moved.T, meant.T, strict=True):
        smooth = len(found) > 50 and found[1:] @ found[:-1] > 0.9 * found @ found > 0
        if smooth and not 0.5 * found @ found < found @ expected < 2 * found @ found:
            problem = f"the velocity of `{name}` is not the rate of its position"
            raise InputError(f"{log.path}: {problem}. Check their order, units and frames.")


def checked(rig: Rig, log: Log) -> Log:
    """Return the log without repeated stamps and at the config's rate, or raise if it is not this robot's motion."""
    if not (fresh := np.diff(log.stamps, prepend=-np.inf) != 0).all():
        log = log.rows(fresh)
    if len(log.stamps) < 3:
        raise InputError(
            f"{log.path}: has {len(log.stamps)} usable rows. {' '.join(f'{n}.' for n in log.notes)}".strip()
        )
    log = _at_the_rate(rig, log)
    if log.readings is not None:  # The filter takes no two steps within half a period.
        return log.rows(np.abs(np.diff(log.stamps, prepend=-np.inf)) >= rig.dt / 2)
    _check_units(rig, log)
    return log


def _completed(rig: Rig, log: Log) -> Array:
    """Return the states with the values that lagging inputs had reached, by the given model."""
    if not rig.robot.lags:
        return log.states
    lag, commands = rig.robot.parameters.named(rig.robot.parameters.nominal)["lag"], np.ascontiguousarray(log.commands)
    return np.hstack([log.states, lagged_commands(commands[0], commands[:-1], np.abs(np.diff(log.stamps)), lag)])


def episodes(rig: Rig, log: Log) -> Iterator[Episode]:
    """Yield the log's pieces as episodes without numbers. Nobody of ours was in control, and nothing was desired."""
    periods = np.diff(log.stamps)
    cuts = np.r_[0, np.flatnonzero((periods < 0) | (periods > LONGEST_PAUSE)) + 1, len(log.stamps)]
    long, gaps = np.diff(cuts) * rig.dt >= SHORTEST, 0
    for begin, end in zip(cuts[:-1][long].tolist(), cuts[1:][long].tolist(), strict=True):
        edges = np.linspace(begin, end, -((begin - end) // round(EPISODE / rig.dt)) + 1).astype(int).tolist()
        for piece in (log.rows(slice(*pair)) for pair in itertools.pairwise(edges)):
            states, sent = np.ascontiguousarray(_completed(rig, piece)), np.ascontiguousarray(piece.commands)
            count, gaps = len(states), gaps + int(breaks(rig, piece.stamps, states).sum())
            streams: dict[str, np.ndarray] = {name: np.zeros(count, int) for name in ("version", "fault")}
            streams |= {name: np.zeros(count) for name in ("trust", "lyapunov", "filtered")}
            streams |= {"number": np.arange(count), "stamp": piece.stamps.copy(), "state": states, "desired": states}
            streams |= {"controller": np.full(count, int(Controller.PERSON)), "asked": sent, "sent": sent}
            streams["sliding"] = np.sign(states[:, rig.robot.pose_size :])
            streams["readings"] = np.zeros((count, 0)) if piece.readings is None else piece.readings
            digest = hashlib.sha256(piece.stamps.tobytes() + sent.tobytes() + states.tobytes()).hexdigest()[:12]
            yield Episode(0, log.origin, rig.dt, streams, f"{log.path.name} #{digest}", liveliness(rig, states))
    if gaps:
        log.notes.append(f"nothing is learned across its {gaps} gaps and jumps")
    if not long.all():
        log.notes.append(f"{np.diff(cuts)[~long].sum()} rows in pieces of under {SHORTEST:g} s are left out")
