"""The guard's last stage: keep a command within the limits, and stop the robot. Both depend on the driver."""

import math
from typing import NamedTuple

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.envelope import Envelope, toward
from robot_learning.control.perception import LONGEST_GAP
from robot_learning.control.quick import finite
from robot_learning.control.rig import Rig, Tracking
from robot_learning.control.stream import Stream
from robot_learning.records.messages import Controller, Estimate, Law
from robot_learning.records.reference import Reference
from robot_learning.records.version import Version
from robot_learning.robots.jointed import Jointed


class Choice(NamedTuple):
    """A command, and how it came about."""

    controller: Controller
    target: Reference
    asked: Array
    command: Array
    context: Array
    trust: float = 0.0
    lyapunov: float = 0.0
    filtered: float = 0.0


class Output:
    """For efforts, and a vehicle's inputs. A stop is braking, then holding on cautious gains with the disturbance."""

    def __init__(self, rig: Rig, version: Version) -> None:
        robot, self._rig, self._limits = rig.robot, rig, rig.robot.limits
        self._envelope, self.difference = Envelope(robot, rig.dt), rig.dynamics.difference.bind()
        self._no_command, self._largest_change = np.zeros(robot.input_size), self._limits.input_rate * rig.dt
        self.leeway = np.minimum(self._largest_change, robot.objective.leeway if robot.objective else np.inf)
        """How far a policy's command may be from the expert's."""
        self.sent: Array | None = None
        self.limiting = False
        """Whether the last command was kept from a limit of the state."""
        self._hold: Reference | None = None
        self._firmness: Array | float = 1.0
        self.use(version)
        self.bounded(self._no_command)  # Compiles.

    def use(self, version: Version) -> None:
        """Switch models."""
        shared = self._rig.timing, self._rig.model(version).weights
        self._version = version
        self.track = self._rig.dynamics.feedforward.bind(*shared)
        self.step = self._rig.dynamics.narrow_step.bind(*shared)

    def keep_up(self, share: float) -> None:
        """Take the share of the control steps that are answered. With few, an arm is held softly, or would ring."""
        robot = self._rig.robot
        firmness = 1.0 if robot.objective else min(2 * share, 1.0)
        self._firmness = 1.0 if firmness == 1 else np.repeat([firmness**2, firmness], robot.rate_size)

    def release(self) -> None:
        """Let the next stop begin from wherever the robot then is."""
        self._hold = None

    def bounded(self, command: Array, feedforward: Array | None = None) -> Array:
        """Return the command, with its feedback and then its change scaled down to the effort and rate limits."""
        base = command if feedforward is None else feedforward
        command = toward(base, command, self._no_command, self._limits.input)
        return command if self.sent is None else toward(self.sent, command, self.sent, self._largest_change)

    def lawful(self, law: Law, estimate: Estimate) -> tuple[Reference, Array, Tracking, int, Array]:
        """Return a law's reference, its next two states, what tracking those needs, the law's knot and its command."""
        reference = Reference(law.reference, self._rig.dt, law.reference_start)
        ahead = reference.sample(estimate.stamp + self._version.delay, 2)
        tracking = Tracking(*self.track(estimate.state, ahead[0], ahead[1], estimate.disturbance))
        knot = min(max(round((estimate.stamp - law.stamp) / self._rig.dt), 0), len(law.gains) - 1)
        return (
            reference,
            ahead,
            tracking,
            knot,
            tracking.feedforward + law.offsets[knot] + law.gains[knot] @ tracking.error,
        )

    def _emit(self, command: Array) -> Array:
        """Return what is sent. It is the last command again if this one is not finite."""
        if finite(command):
            self.sent = np.maximum(command, self._limits.least_input)
        elif self.sent is None:
            self.sent = np.maximum(self._no_command, self._limits.least_input)
        return self.sent

    def _send(self, choice: Choice, estimate: Estimate, desired: Array | None = None) -> Choice:
        """Take out the acceleration that would lead past a position or speed limit."""
        rig, state, command = self._rig, estimate.state, choice.command
        excess = self._envelope.excess(state, self.step(state, command, choice.context)[0], desired)
        self.limiting = any(excess.tolist())
        if self.limiting:
            command = (
                command - Tracking(*self.track(state, state, state, estimate.disturbance)).demand @ excess / rig.dt
            )
        if rig.robot.holds_itself and self._resting(choice.target, estimate.stamp):
            return choice._replace(asked=(parked := self._emit(rig.robot.parked(command))), command=parked)
        command = rig.robot.tamed(
            command, state, estimate.disturbance, self._version.model if self._version.number else None
        )
        return choice._replace(command=self._emit(self.bounded(command)))

    def _resting(self, target: Reference, stamp: float) -> bool:
        robot = self._rig.robot
        return not target.sample(stamp + self._version.delay, 2)[:, robot.pose_size : robot.measured_size].any()

    def follow(self, choice: Choice, estimate: Estimate, reference: Reference, elapsed: float) -> Choice:
        """Return the choice with the command that is sent, `elapsed` seconds after the last."""
        self._hold = None
        wary = self._version.probes and not self._rig.robot.objective
        return self._send(choice, estimate, reference.sample(estimate.stamp, 1)[0] if wary else None)

    def _slip(self, now: Array, following: Array, disturbance: Array) -> Array:
        """Return by how much the model misses the next of two states, under its feed-forward."""
        along = Tracking(*self.track(now, now, following, disturbance))
        return self.difference(self.step(now, along.feedforward, along.context)[0], following)[0]

    def brake(self, estimate: Estimate, elapsed: float, ignored: bool) -> Choice:
        """Return the next step of a stop. While the driver has `ignored` us, it is a stop wherever the robot is."""
        rig, time = self._rig, estimate.stamp + self._version.delay
        if self._hold and rig.robot.objective:  # After a skid or a tumble, going back would be no way to stop.
            (error,) = self.difference(estimate.state, self._hold.sample(time, 1)[0])
            self._hold = self._hold if rig.worst(error) <= rig.config.control.tube else None
        if ignored or not self._hold:
            self._hold = Reference(rig.robot.braking(estimate.state, rig.dt), rig.dt, time)
        return self._send(self._keep_to(self._hold, estimate, Controller.HOLD), estimate)

    def _keep_to(self, motion: Reference, estimate: Estimate, controller: Controller) -> Choice:
        """Return the command that follows a motion of the guard's own, on the cautious gains."""
        (now, following), control = motion.sample(estimate.stamp + self._version.delay, 2), self._version.control
        # Without a motor for each coordinate no feed-forward is exact, so lean against what it leaves: all along a
        # vehicle's motion, which is long and smooth, and otherwise only at its end.
        first, second = (now, following) if self._rig.robot.lags else (motion.states[-1],) * 2
        trim = control["hold_trim"] @ self._slip(first, second, estimate.disturbance) if "hold_trim" in control else 0.0
        tracking = Tracking(*self.track(estimate.state, now, following, estimate.disturbance))
        asked = (
            tracking.feedforward + trim + tracking.demand @ (control["hold_gains"] @ (self._firmness * tracking.error))
        )
        return Choice(controller, motion, asked, self.bounded(asked, tracking.feedforward), tracking.context.copy())

    def steer(self, motion: Reference, estimate: Estimate, controller: Controller, elapsed: float) -> Choice:
        """Return the next step of a pilot's motion."""
        return self.follow(self._keep_to(motion, estimate, controller), estimate, motion, elapsed)

    def blind(self, estimate: Estimate, silence: float, elapsed: float) -> Array:
        """Return the stop's command without feedback, `silence` seconds after the last estimate."""
        rig = self._rig
        stop = Reference(rig.robot.braking(estimate.state, rig.dt), rig.dt, estimate.stamp)
        if rig.robot.holds_itself and self._resting(stop, estimate.stamp + silence):
            return self._emit(rig.robot.parked(self._no_command))
        # A vehicle does not stop unless it is braked; an arm on a wrong model is safer if only held.
        now, following = stop.sample(stop.start + (silence if rig.robot.lags else stop.duration), 2)
        return self._emit(self.bounded(self.track(now, now, following, estimate.disturbance)[0]))


class ServoOutput(Output):
    """For positions and velocities. A stop ramps the set point's speed to zero, and leaves the rest to the servo."""

    def __init__(self, rig: Rig, version: Version) -> None:
        super().__init__(rig, version)
        assert isinstance(rig.robot, Jointed)
        self._stream, self._n, self._turns = Stream(rig.robot, rig.dt), rig.robot.pose_size, math.tau * rig.robot.wraps
        self._by_position = rig.robot.servo == "position"
        self.leeway = rig.robot.input_scale(rig.config.control.tube, 50.0) / 4
        self._most_jerk = np.asarray(self._limits.jerk) / 5
        self._differences = np.array([[0, 0, 1], [0, -1, 1], [1, -2, 1]]) / rig.dt ** np.arange(3)[:, None]

    def use(self, version: Version) -> None:
        super().use(version)
        self._lag = version.model["servo_lag"]

    def _move(self, target: Array, by_position: bool, estimate: Estimate, elapsed: float) -> Array:
        """Advance the stream; return what its limits held back, in the command's unit."""
        motion, n, dt = self._stream.motion, self._n, self._rig.dt
        if self.sent is None or not self._by_position:  # Speeds are kept from the limits by where the robot is.
            motion[0] = estimate.state[:n] + self._lag * estimate.state[n:] * (not self._by_position)
        if by_position:  # Continuous joints take the short way.
            target[0] -= self._turns * np.round((target[0] - motion[0]) / math.tau)
        steps = max(int(elapsed / dt + 0.4), 1)
        withheld = self._stream.follow(target, by_position, steps)
        self.limiting, self.sent = bool(withheld.any()), motion[int(not self._by_position)].copy()
        return withheld * (dt if self._by_position else 1)

    def _since(self, elapsed: float) -> float:
        """Catching up after a long gap would add a jump to the standstill that the driver has already had."""
        return elapsed if 0 < elapsed <= LONGEST_GAP * self._rig.dt else 0.0

    def follow(self, choice: Choice, estimate: Estimate, reference: Reference, elapsed: float) -> Choice:
        """What was asked counts as smoothed too, so that it differs only by the filter and the limits."""
        self._hold, n = None, self._n
        rows = reference.sample(estimate.stamp + self._version.delay - 1.5 * self._rig.dt, 3)
        # The feed-forward's own rate and acceleration, as far as the reference's jerk.
        _, acceleration, jerk = self._differences @ rows[:, n:]
        jerk = np.minimum(np.maximum(jerk, -self._most_jerk), self._most_jerk)
        if self._by_position:
            target = self._differences @ (rows[:, :n] + self._lag * rows[:, n:])
            target[0], target[1] = choice.command, target[1] + self._version.model["servo_inertia"] * jerk
        else:
            target = np.array([choice.command, choice.command, acceleration + self._lag * jerk])
        withheld = self._move(target, self._by_position, estimate, self._since(elapsed))
        assert self.sent is not None
        return choice._replace(asked=self.sent + (choice.asked - choice.command) + withheld, command=self.sent)

    def brake(self, estimate: Estimate, elapsed: float, ignored: bool) -> Choice:
        """A set point that was left behind would make the robot jump when its driver listens again."""
        rig, n, target = self._rig, self._n, np.zeros((3, self._n))
        target[0] = estimate.state[:n]
        self._move(target, ignored and self._by_position, estimate, self._since(elapsed))
        moving = self._settle()
        if moving or ignored or not (self._hold and self._by_position):
            self._hold = Reference(np.r_[estimate.state[:n], np.zeros(n)][None], rig.dt)
            self._stopped_at = estimate.stamp
        elif estimate.stamp - self._stopped_at < 5 * self._lag.max():  # The robot is still catching up.
            self._hold.states[0, :n] = estimate.state[:n]
        assert self.sent is not None
        return Choice(Controller.HOLD, self._hold, self.sent, self.sent, np.zeros(3 * n))

    def _settle(self) -> bool:
        """Make a speed that has all but died exactly zero; return whether it has yet to."""
        motion, dt = self._stream.motion, self._rig.dt
        small = np.abs(motion[1]) / dt**2 + np.abs(motion[2]) / dt < 0.01 * np.asarray(self._limits.jerk)
        if small.all():
            motion[1:] = 0
        return not small.all()

    def blind(self, estimate: Estimate, silence: float, elapsed: float) -> Array:
        self._move(np.zeros((3, self._n)), False, estimate, elapsed)
        self._settle()
        assert self.sent is not None
        return self.sent


def build_output(rig: Rig, version: Version) -> Output:
    """Return the last stage for this robot's driver."""
    return (ServoOutput if rig.robot.servo else Output)(rig, version)
