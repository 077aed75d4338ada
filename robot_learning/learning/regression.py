"""Episodes as a regression problem: the error of the equations of motion, low-pass filtered.

Differenced velocities are mostly noise. So each equation is evaluated on the raw samples, and
then it and all of its derivatives pass through the same Gaussian filter. The true weights still
make the filtered error zero, while the noise, a sum of differences, cancels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse
from scipy.ndimage import gaussian_filter1d

from robot_learning.arrays import Array
from robot_learning.control.monitor import STILL
from robot_learning.control.perception import LONGEST_GAP
from robot_learning.control.rig import Rig
from robot_learning.learning.sensing import fit_sensing
from robot_learning.records.episode import Episode
from robot_learning.robots.delay import applied_commands, lagged_commands

SMOOTHING, SPACING = 0.03, 0.06
"""The filter's standard deviation, and the time between the rows that are kept [s]."""
SLOW = 0.025
"""With steps longer than this [s], differences are sound as they are, and too few to smooth away."""
SETTLING = 0.1
"""The start of an episode is skipped [s]: the commands then in force are not in its record."""
HELD_OUT, HELD_OUT_PERIOD = 0.25, 1.5
"""This much of each period [s] is never fitted, by any version, and judges them all."""
MEMORY = 60.0
"""Only this much of the latest data [s] is fitted, so that a refit does not slow as a run grows."""
PROBING_MEMORY = 15.0
"""So is this much [s] of an episode on version 0, however old: only its probing tells inertia from springs."""
DOUBT_WEIGHT = 10.0
UNSOUND = 0.75
"""A driver's own stop is taken to have begun this long [s] before the robot came to rest."""
LEAP = 6.0
"""A step's slip is a leap beyond this many times the ninth decile."""


@dataclass(frozen=True)
class _Piece:
    stamps: Array
    states: Array
    commands: Array
    sliding: Array
    first: int
    filter: scipy.sparse.csr_array  # (rows, steps from `first`)
    held_out: np.ndarray
    logged: bool


def hold_out_phase(times: Array, episode: int) -> Array:
    """Return where times lie in the period. It moves with the episode, so a repeated motion is fitted everywhere."""
    return (times + 0.4 * episode) % HELD_OUT_PERIOD


def less_offset(rows: Array) -> Array:
    """Return a log's rows, weighted for an offset of its own that is about as large as one row's error.

    Encoders and current sensors are zeroed anew at each power-up. On the robot the observer finds that.
    """
    return rows - (1 - (1 + len(rows)) ** -0.5) * rows.sum(axis=0) / max(len(rows), 1)


def _sound_until(rig: Rig, episode: Episode, stamps: Array) -> int:
    """Return how many steps are the robot's own answer to the commands."""
    if not episode.fault.noticed_late:
        return len(stamps)
    states = episode.streams["state"][: len(stamps)]
    away = np.abs(rig.tracked_errors(states, states[-1])).max(axis=1) > STILL * rig.config.control.tube
    return max(int(np.searchsorted(stamps, np.r_[0, stamps[away]][-1] - UNSOUND)), 1)


def breaks(rig: Rig, stamps: Array, states: Array) -> np.ndarray:
    """Return the steps across which nothing is learned: gaps, and leaps of the pose that its rates do not explain."""
    periods, n = np.diff(stamps), len(rig.robot.coordinates)
    slip = np.abs(rig.dynamics.difference(states[1:], rig.dynamics.drift(states[:-1], periods[:, None])[0])[0][:, :n])
    leaps = slip > np.maximum(LEAP * np.quantile(slip, 0.9, axis=0), STILL * rig.config.control.tube)
    return (periods > LONGEST_GAP * rig.dt) | leaps.any(axis=1)


def _motion(rig: Rig, episode: Episode) -> tuple[Array, Array, Array]:
    """Return the sound stamps and states, and how far a smoother may be off in the rates; at a break, any amount."""
    streams = episode.streams
    end = _sound_until(rig, episode, streams["stamp"] - streams["stamp"][0])
    stamps, states = streams["stamp"][:end], streams["state"][:end]
    deviations = streams.get("rate_deviation", np.zeros((end, len(rig.robot.coordinates))))[:end].copy()
    if end > 1:
        deviations[1:][breaks(rig, stamps, states)] = np.inf
    return stamps, states, deviations


def _piece(rig: Rig, episode: Episode, seconds: float) -> _Piece | None:
    stamps = episode.streams["stamp"] - episode.streams["stamp"][0]
    end = int(np.argmax(np.r_[np.diff(stamps) <= 0, True])) + 1  # Up to any jump back of the clock.
    stamps = stamps[: (end := _sound_until(rig, episode, stamps[:end]))]
    first = int(np.searchsorted(stamps, max(SETTLING, stamps[-1] - seconds)))
    if first >= end - 1:
        return None
    width, periods = max(SMOOTHING, 2 * episode.dt) if episode.dt <= SLOW else SMOOTHING, np.diff(stamps[first:])
    middles = stamps[first:-1] + periods / 2
    centres = np.arange(stamps[first] + 4 * width, stamps[-1] - 4 * width, SPACING)
    begins, ends = np.searchsorted(middles, centres - 4 * width), np.searchsorted(middles, centres + 4 * width)
    gaps = np.r_[0, np.cumsum(breaks(rig, stamps[first:], episode.streams["state"][first:end]))]
    whole = (gaps[np.minimum(ends + 1, len(periods))] == gaps[np.maximum(begins - 1, 0)]) & (ends > begins)
    if not whole.any():
        return None
    centres, begins, ends = centres[whole], begins[whole], ends[whole]
    columns = np.concatenate([np.arange(*span) for span in zip(begins, ends, strict=True)])
    rows = np.repeat(np.arange(len(centres)), ends - begins)
    taps = periods[columns] * np.exp(-(((middles[columns] - centres[rows]) / width) ** 2) / 2)
    taps /= np.bincount(rows, taps)[rows]
    matrix = scipy.sparse.csr_array((taps, (rows, columns)), shape=(len(centres), len(periods)))
    held_out = hold_out_phase(centres, episode.number) < HELD_OUT
    return _Piece(
        stamps,
        episode.streams["state"][first:end],
        episode.streams["sent"][:end],
        episode.streams["sliding"][:end],
        first,
        matrix,
        held_out,
        bool(episode.source) and episode.kin != "same",
    )


@dataclass(frozen=True)
class Rows:
    """The filtered equations at one set of weights. A row is one moment."""

    error: Array  # (rows, equations)
    slopes: Array  # (rows, nonzeros), with respect to the weights
    trust: Array  # (rows, equations): 1, or less where the equation may not hold
    inputs: Array  # (rows, inputs) of the residual


class Regression:
    """The latest episodes' commands, as sent, against the motion that followed."""

    def __init__(self, rig: Rig, episodes: Sequence[Episode], setbacks: int = 0) -> None:
        self._rig, self._pieces, seconds = rig, [], MEMORY
        self._kernel, (equations, weights) = rig.dynamics.regression
        self.equation_of, self.weight_of = np.array(equations), np.array(weights)
        """For each nonzero slope."""
        for episode in reversed(episodes):
            allowed = max(seconds, 0 if episode.streams["version"][-1] else PROBING_MEMORY)
            if allowed and (piece := _piece(rig, episode, allowed)):
                self._pieces.append(piece)
            seconds -= episode.seconds
        measured = [(piece.stamps[piece.first :], piece.states, piece.filter) for piece in self._pieces]
        self.sensing = fit_sensing(rig.dynamics, measured, rig.dt) if measured else None
        motions = [_motion(rig, episode) for episode in episodes]
        self.extremes = rig.robot.extremes(motions, self.sensing.rate_noise, setbacks) if self.sensing else {}
        """The blocks of weights that are measured, and not fitted."""
        self._lag = self.sensing.rate_lag if self.sensing else 0.0
        self._pieces = [
            replace(p, states=rig.dynamics.drift(p.states, np.array([-self._lag]))[0]) for p in self._pieces
        ]
        self.logged = all(piece.logged for piece in self._pieces)
        self.held_out = np.concatenate([np.zeros(0, bool)] + [piece.held_out for piece in self._pieces])

    def _motion(self, piece: _Piece, weights: Array, delay: float) -> tuple[Array, Array, Array]:
        """Return the states, the commands that acted between them, and the periods, for this delay and lag."""
        robot, times, states = self._rig.robot, piece.stamps[piece.first :], piece.states
        applied, periods = applied_commands(piece.stamps, piece.commands, times, delay + self._lag), np.diff(times)
        if robot.lags:
            lag, split = robot.parameters.named(weights)["lag"], robot.measured_size
            states = np.hstack([states[:, :split], lagged_commands(states[0, split:], applied, periods, lag)])
        return states, applied, periods

    def rows(self, weights: Array, delay: float) -> Rows:
        """Evaluate every row."""
        parts = []
        for piece in self._pieces:
            states, applied, periods = self._motion(piece, weights, delay)
            raw = self._kernel(states[:-1], states[1:], applied, periods[:, None], weights)
            error, slopes, *others = (piece.filter @ output for output in raw)
            parts.append([*map(less_offset, (error, slopes)), *others] if piece.logged else [error, slopes, *others])
        error, slopes, doubt, inputs = (np.vstack(part) for part in zip(*parts, strict=True))
        return Rows(error, slopes, 1 / np.hypot(1, DOUBT_WEIGHT * doubt), inputs)

    def _sliding(self, piece: _Piece, delay: float) -> Array:
        return applied_commands(piece.stamps, piece.sliding, piece.stamps[piece.first :], delay + self._lag)

    def forces(self, weights: Array, delay: float, width: float) -> Array:
        """Return the force that the model lacked at each step, smoothed over `width` seconds."""
        rig, forces = self._rig, []
        for piece in self._pieces:
            states, applied, periods = self._motion(piece, weights, delay)
            inputs = np.c_[applied, self._sliding(piece, delay)]
            own = rig.dynamics.balance(states[:-1], states[1:], inputs, periods[:, None], weights)[0]
            own = own[~breaks(rig, piece.stamps[piece.first :], states), : len(rig.robot.coordinates)]
            forces.append(gaussian_filter1d(own, width / rig.dt, axis=0))
        return np.vstack(forces)

    def misses(self, weights: Array, delay: float) -> Array:
        """Return each measured state ⊖ its prediction from the one before, in the newest episode."""
        rig, piece = self._rig, self._pieces[0]
        states, applied, periods = self._motion(piece, weights, delay)
        sliding = self._sliding(piece, delay)
        context = np.hstack([np.tile(rig.calm, (len(sliding), 1)), sliding])
        (predicted,) = rig.dynamics.step(states[:-1], applied, context, rig.timing, weights)
        regular = (np.abs(periods / rig.dt - 1) < 0.5) & ~breaks(rig, piece.stamps[piece.first :], states)
        return rig.dynamics.difference(states[1:], predicted)[0][regular]
