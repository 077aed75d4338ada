"""An error-state extended Kalman filter on the current model, for a robot whose state no one sensor gives.

Beside the robot's state it holds an acceleration that the model lacks, and each IMU's biases. It steps
when the first sensor reads. A late reading is put in at the step that it belongs to, and the steps
since are run again. Derivatives are differences over nudged states, which the kernels take all at once.
"""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import casadi as ca
import numpy as np
from scipy.special import chdtri

from robot_learning.arrays import Array
from robot_learning.config.wiring import Quantity
from robot_learning.control.perception import Perception
from robot_learning.control.psim import PredictiveFilter
from robot_learning.control.rig import Rig
from robot_learning.control.sensors import ReadingLayout, SensorModel
from robot_learning.kernels.kernel import Kernel
from robot_learning.records.messages import Reading
from robot_learning.robots.dynamics import control_timing
from robot_learning.robots.vehicle import Vehicle

LATEST = 0.25
"""A reading that is older than this [s] is dropped."""
NUDGE = 1e-6
JOLT, DRIFT, LEARNED_SHARE = 0.3, 10.0, 0.3
"""The acceleration that a given model misses, white [1/s²/√Hz] and wandering [1/s²/√s]; a learned one's share."""
BIASES: dict[Quantity, tuple[float, float]] = {"angular_velocity": (0.02, 1e-4), "acceleration": (0.2, 2e-3)}
"""An IMU's, at first and as they wander in a second."""
FALSE_ALARMS = 1e-5
"""The chance that a sound reading is taken for an outlier."""
PATIENCE: dict[Quantity, float] = {"position": 0.3, "orientation": 0.3, "angular_velocity": 0.04, "acceleration": 0.04}
"""If no reading of a quantity has fitted for this long [s], it is the filter that is wrong."""
DOUBT, RARE = 3.0, 0.15
"""A first misfit of a mostly sound sensor may be a skid, so the filter widens its own deviations by this factor."""
LOST = 0.75
"""The share of the tube beyond which the pose's standard deviation is of no use."""
PACING, UNPACED = {"position", "velocity", "speed", "acceleration"}, 0.1
"""A car is lost once nothing has told of these for so long [s], and for three of their usual gaps. A gyro alone leads
its estimated speed astray, and the filter's deviation does not show that."""
FINE = 0.003
"""A vehicle's pose with at most this noise [m] tells its speed too."""
HINT_MEMORY = 0.2
"""The errors of what a learned filter tells last for about this long [s], so they do not average out sooner."""


class Belief(NamedTuple):
    state: Array
    extra: Array
    covariance: Array


@dataclass
class _Entry:
    reading: Reading
    noise: dict[Quantity, Array | float]
    verdicts: dict[Quantity, str] = field(default_factory=dict)
    """`used`, `rejected`, `doubted` or `forced`; decided once, and kept when the step is run again."""


@dataclass
class _Tick:
    stamp: float
    period: float
    command: Array | None
    """With the signs of the rates. None while something else holds the robot."""
    prior: Belief
    entries: list[_Entry] = field(default_factory=list)


@dataclass
class Health:
    """How one sensor is doing."""

    stamp: float = -math.inf
    """Of its last reading that was not too late."""
    gap: float = LATEST
    """Of a sensor without stamps: about the longest of its recent gaps [s]. Its last values hold for little longer."""
    rejected: float = 0.0
    """The share of outliers, over about the last fifty."""
    dropped: int = 0
    """Readings whose stamps were too far from the first sensor's."""


class Fusion:
    """Predicts with the version and the commands that `perception` has.

    `doubt` scales the model's assumed error in place of the version, and `guess` is a first state.
    """

    def __init__(
        self, rig: Rig, perception: Perception, doubt: float | None = None, guess: Array | None = None
    ) -> None:
        self._doubt, self._guess, self._layout = doubt, rig.robot.home if guess is None else guess, ReadingLayout(rig)
        self.readings, self._arriving = np.full((2, self._layout.size), np.nan)
        """What came for the last step, as `ReadingLayout` has it."""
        self._rig, self._perception, sensors = rig, perception, rig.config.perception.sensors
        self.models, self._n = check_sensors(rig), len(rig.robot.coordinates)
        self._ne = rig.robot.error_size
        biased = [
            (i, q) for i, sensor in enumerate(sensors) for q in sensor.used if sensor.type == "imu" and q in BIASES
        ]
        self._bias = {key: self._n + 3 * k for k, key in enumerate(biased)}
        first, wander = np.repeat(np.reshape([BIASES[q] for _, q in biased], (-1, 2)), 3, axis=0).T
        lags = np.full(self._ne - 2 * self._n, 1e-3)
        self._diffuse = np.r_[np.full(self._n, 30.0), np.full(self._n, 3.0), lags, np.full(self._n, 10.0), first] ** 2
        self._wander = np.r_[np.zeros(self._ne + self._n), wander] ** 2
        self._nudges = NUDGE * np.eye(1 + self._ne + self._n, self._ne + self._n, k=-1)
        self._arrays = {i: np.full(s.size, np.nan) for i, s in enumerate(sensors) if s.size}
        x = ca.SX.sym("x", rig.robot.state_size)
        self._unsound = Kernel([x], [], [rig.robot.doubt(x)]).bind()  # As while the wheels skid.
        self._feels = any("acceleration" in sensor.used for sensor in sensors)
        self._drives = isinstance(rig.robot, Vehicle) and rig.robot.pauses and not doubt
        self._filters: dict[int, PredictiveFilter] = {}
        self._restart()
        self._predict(self._belief, rig.dt, np.zeros(rig.robot.input_size + rig.robot.rate_size))  # Compiles.
        self._predict(self._belief, rig.dt, None)

    def _restart(self) -> None:
        self._ticks: deque[_Tick] = deque(maxlen=math.ceil(LATEST / self._rig.dt) + 1)
        self._waiting: deque[Reading] = deque(maxlen=1000)
        self._belief = Belief(self._guess, np.zeros(len(self._diffuse) - self._ne), np.diag(self._diffuse))
        self._misfit_since: dict[Quantity, float] = {}
        self._paced_at, self._pacing_gap, self._unpaced = math.inf, math.nan, False
        self.health = [Health() for _ in self.models]

    @property
    def last_step(self) -> tuple[Belief, Belief, Array]:
        """The latest prediction, its correction, and the prediction's slope in the belief before."""
        return self._ticks[-1].prior, self._belief, self._slope

    @property
    def deviation(self) -> float:
        """The greatest standard deviation of a tracked coordinate."""
        return math.sqrt(self._belief.covariance.diagonal()[self._rig.robot.tracked].max())

    @property
    def lost(self) -> bool:
        return self._unpaced or (bool(self._ticks) and not self.deviation <= LOST * self._rig.config.control.tube)

    def hear(self, reading: Reading) -> Array | None:
        """Take a reading. If it is the first sensor's next, return the state at its stamp."""
        stamp, dt = reading.stamp, self._rig.dt
        if reading.sensor in self._arrays:
            self._arrays[reading.sensor] = reading.values["array"]
            health, now = self.health[reading.sensor], self._ticks[-1].stamp if self._ticks else -math.inf
            health.gap, health.stamp = max(0.9 * health.gap, min(LATEST, now - health.stamp)), now
            return None
        period = stamp - self._ticks[-1].stamp if self._ticks else dt
        if not reading.sensor and not -LATEST < period < 1:
            self._restart()
            period = dt
        self._waiting.append(reading)
        self._layout.write(self._arriving, reading)
        if reading.sensor or period < dt / 2:
            return None
        self.readings, self._arriving = self._arriving, np.full(self._layout.size, np.nan)
        command = self._perception.acting(stamp - period, stamp)
        self._ticks.append(_Tick(stamp, period, command, self._predict(self._belief, period, command)))
        known = [len(tick.entries) for tick in self._ticks]
        first = self._sort()
        self._infer(self._ticks[-1])
        if self._drives:
            self._note_pacing(
                [own for tick, count in zip(self._ticks, known, strict=True) for own in tick.entries[count:]]
            )
        for index in range(first, len(self._ticks)):
            tick = self._ticks[index]
            if index > first:
                tick.prior = self._predict(self._belief, tick.period, tick.command)
            self._belief = self._correct(tick.prior, tick)
        if not (np.isfinite(self._belief.state).all() and np.isfinite(self._belief.covariance).all()):
            self._restart()
            return None
        return self._belief.state

    def _note_pacing(self, new: list[_Entry]) -> None:
        """Once such a reading is overdue a car goes by its model alone, so that its stop is the feed-forward's."""
        tick = self._ticks[-1]
        gap = tick.stamp - self._paced_at
        if any(PACING & entry.noise.keys() for entry in new):
            if gap > 0 and not self._unpaced:
                self._pacing_gap = gap if math.isnan(self._pacing_gap) else 0.9 * self._pacing_gap + 0.1 * gap
            self._paced_at, self._unpaced = tick.stamp, False
        elif gap > 1.5 * self._pacing_gap:
            self._unpaced, tick.entries = gap > max(UNPACED, 3 * self._pacing_gap), []

    def _sort(self) -> int:
        """Give each waiting reading to its step, and return the earliest step that got one."""
        stamps, first, half = np.array([tick.stamp for tick in self._ticks]), len(self._ticks) - 1, self._rig.dt / 2
        for reading in [self._waiting.popleft() for _ in range(len(self._waiting))]:
            sensor, health = self.models[reading.sensor].sensor, self.health[reading.sensor]
            if not stamps[0] - half <= reading.stamp < stamps[-1] + LATEST:
                health.dropped += 1
            elif reading.stamp > stamps[-1] + half:
                self._waiting.append(reading)
            else:
                index, health.stamp = int(np.abs(stamps - reading.stamp).argmin()), max(health.stamp, reading.stamp)
                self._ticks[index].entries.append(_Entry(reading, {q: sensor.deviation(q) for q in sensor.used}))
                first = min(first, index)
        return first

    def _infer(self, tick: _Tick) -> None:
        """Let each learned filter tell what it can of the state."""
        control = self._perception.version.control
        for i, values in self._arrays.items():
            if tick.stamp - self.health[i].stamp > min(1.5 * (self.health[i].gap + self._rig.dt), LATEST):
                values = self._arrays[i] = np.full(len(values), np.nan)
            self._layout.write(self.readings, Reading(i, self.health[i].stamp, {"array": values}))
            if f"psim{i}_filter" not in control or tick.command is None or not np.isfinite(values).all():
                continue
            if i not in self._filters or self._filters[i].weights["filter"] is not control[f"psim{i}_filter"]:
                own = {name.partition("_")[2]: array for name, array in control.items() if name.startswith(f"psim{i}_")}
                self._filters[i], self._warm_at = PredictiveFilter(own), tick.stamp + 2 * HINT_MEMORY
            told, used = self._filters[i].update(values), self.models[i].sensor.used
            errors = self._filters[i].weights["error"] * math.sqrt(max(HINT_MEMORY / self._rig.dt, 1))
            if not self._filters[i].familiar:
                self._warm_at = tick.stamp + HINT_MEMORY
            if tick.stamp >= self._warm_at:
                parts = {q: slice(k * self._n, (k + 1) * self._n) for k, q in enumerate(used)}
                reading = Reading(i, tick.stamp, {q: told[part] for q, part in parts.items()})
                tick.entries.append(_Entry(reading, {q: errors[part] for q, part in parts.items()}))

    def _moved(self, states: Array, period: float, command: Array | None) -> Array:
        rig, m = self._rig, self._rig.robot.input_size
        if command is None:
            return rig.dynamics.drift(states, np.array([period]))[0]
        context = np.concatenate([rig.calm, command[m:]])
        return rig.dynamics.step(states, command[:m], context, control_timing(period), self._perception.weights)[0]

    def _predict(self, belief: Belief, period: float, command: Array | None) -> Belief:
        dynamics, n, ne = self._rig.dynamics, self._n, self._ne
        (nudged,) = dynamics.retract(belief.state, self._nudges[: ne + 1, :ne])
        moved, unsound = self._moved(nudged, period, command), self._unsound(belief.state)[0] * (command is not None)
        if self._doubt and unsound.min() > 1 and not self._feels:  # The model would claim more grip than there is.
            measured = self._rig.robot.measured_size
            moved[:, :measured] = self._moved(nudged, period, None)[:, :measured]
        F, push = np.eye(len(self._diffuse)), np.zeros((len(self._diffuse), n))
        push[:n], push[n : 2 * n] = period**2 / 2 * np.eye(n), period * np.eye(n)
        F[:ne, :ne], F[:ne, ne : ne + n] = dynamics.difference(moved[1:], moved[0])[0].T / NUDGE, push[:ne]
        share = 1.0 if self._perception.version.probes and command is not None else LEARNED_SHARE
        share, self._slope = self._doubt or share, F
        # An accelerometer sees what the model misses. Without one, that is as good as white.
        jolts, drifts = JOLT * (share + unsound * (not self._feels)), DRIFT * (share + unsound * self._feels)
        noise = push * jolts**2 / period @ push.T + period * np.diag(self._wander)
        noise[ne : ne + n, ne : ne + n] += period * np.diag(drifts**2)
        (state,) = dynamics.retract(moved[0], push[:ne] @ belief.extra[:n])
        return Belief(state, belief.extra, F @ belief.covariance @ F.T + noise)

    def _correct(self, belief: Belief, tick: _Tick) -> Belief:
        for entry in tick.entries:
            for _ in range(20):
                corrected = self._take(belief, entry, tick)
                (moved,) = self._rig.dynamics.difference(corrected.state, belief.state)
                if not np.abs(moved[: self._n]).max() > 0.2:
                    break
                belief = belief._replace(state=corrected.state)  # Too far for one linearisation, as at the start.
            belief = corrected
        return belief

    def _expect(self, belief: Belief, model: SensorModel, tick: _Tick, stamp: float) -> dict[Quantity, Array]:
        rig, n, ne = self._rig, self._n, self._ne
        (states,) = rig.dynamics.retract(belief.state, self._nudges[:, :ne])
        accelerations = belief.extra[:n] + self._nudges[:, ne:]
        if "acceleration" in model.sensor.used and tick.command is not None:
            (change,) = rig.dynamics.difference(self._moved(states, rig.dt, tick.command), states)
            accelerations += change[:, n : 2 * n] / rig.dt
        return model.expect(states, accelerations, stamp - tick.stamp)

    def _take(self, belief: Belief, entry: _Entry, tick: _Tick) -> Belief:
        """Return the belief after one reading, each of whose quantities may be an outlier."""
        (sensor, stamp, values), ne, P = entry.reading, self._ne, belief.covariance
        model, change = self.models[sensor], np.zeros(len(P))
        for quantity, expected in self._expect(belief, model, tick, stamp).items():
            residual, changes = model.compare(quantity, values[quantity], expected)
            H = np.zeros((len(residual), len(P)))
            H[:, : len(changes)] = changes.T / NUDGE
            # A flat model says nothing of height or tilt, and a message may leave entries out.
            rows = np.isfinite(residual) & (np.abs(H).max(axis=1) > 1e-6)
            if (bias := self._bias.get((sensor, quantity))) is not None:
                residual, H[:, ne + bias : ne + bias + 3] = residual - belief.extra[bias : bias + 3], np.eye(3)
            if not rows.any():
                continue
            H, R = H[rows], np.diag(np.broadcast_to(entry.noise[quantity], rows.shape)[rows] ** 2)
            residual = residual[rows] - H @ change
            if quantity not in entry.verdicts:
                distance = residual @ np.linalg.solve(H @ P @ H.T + R, residual)
                entry.verdicts[quantity] = self._judge(
                    entry.reading, quantity, distance <= chdtri(len(R), FALSE_ALARMS)
                )
            if entry.verdicts[quantity] == "doubted":
                widths = np.where(np.arange(len(P)) < ne + self._n, DOUBT, 1)
                P = P * np.outer(widths, widths)
            if entry.verdicts[quantity] in ("rejected", "doubted"):
                continue
            if entry.verdicts[quantity] == "forced":
                places = np.arange(len(P))
                first = {"acceleration": ne, "angular_velocity": self._n}.get(quantity, 0)
                doubted = (first <= places) & (places < ne + self._n) & (np.abs(H).max(axis=0) > 0.1 if first else True)
                P = P + np.diag(self._diffuse * doubted)
            gain = np.linalg.solve(H @ P @ H.T + R, H @ P).T
            kept = np.eye(len(P)) - gain @ H
            change, P = change + gain @ residual, kept @ P @ kept.T + gain @ R @ gain.T
        (state,) = self._rig.dynamics.retract(belief.state, change[:ne])
        return Belief(state, belief.extra + change[ne:], P)

    def _judge(self, reading: Reading, quantity: Quantity, fits: bool) -> str:
        health, learned = self.health[reading.sensor], reading.sensor in self._arrays
        health.rejected += ((not fits) - health.rejected) / 50
        if learned:
            return "used" if fits else "rejected"
        # The clock runs from the first misfit, so that a slow sensor's single outlier is never forced in.
        waited = 0.0 if fits else reading.stamp - self._misfit_since.setdefault(quantity, reading.stamp)
        if not fits and waited < PATIENCE.get(quantity, math.inf):
            return "doubted" if quantity == "position" and not waited and health.rejected < RARE else "rejected"
        self._misfit_since.pop(quantity, None)
        return "used" if fits else "forced"


def build_fusion(rig: Rig, perception: Perception) -> Fusion | None:
    """Return the filter, if the config lists sensors."""
    return Fusion(rig, perception) if rig.config.perception.sensors else None


def check_sensors(rig: Rig) -> list[SensorModel]:
    """Return the model of each of the config's sensors, or raise if they cannot tell this robot's state."""
    sensors = rig.config.perception.sensors
    if sensors and (sensors[0].size or not any("position" in own.used and not own.size for own in sensors)):
        raise rig.setup.error("perception.sensors", "the first must be stamped, and a stamped one give `position`.")
    used = [(quantity, own.deviation(quantity)) for own in sensors if not own.size for quantity in own.used]
    paced = any(q in ("velocity", "speed", "acceleration") or (q == "position" and noise <= FINE) for q, noise in used)
    if sensors and isinstance(rig.robot, Vehicle) and not paced:
        problem = f"a pose with over {1e3 * FINE:g} mm of noise gives too rough a speed to control a vehicle by."
        raise rig.setup.error("perception.sensors", f"{problem} Add a speed or an accelerometer, or give its `noise`.")
    return [SensorModel(rig, sensor) for sensor in sensors]
