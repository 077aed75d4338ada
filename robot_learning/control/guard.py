"""The only source of robot commands: the policy, else the expert, else a stop.

The guard estimates the state itself as well, so it can stop the robot with every other node dead.
Stopping is braking, then holding on cautious gains with that estimate's disturbance. A stop is
latched until `start`.
"""

from dataclasses import dataclass

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.envelope import Envelope, toward
from robot_learning.control.lyapunov import allowed_share
from robot_learning.control.perception import Perception
from robot_learning.control.rig import Rig, Tracking
from robot_learning.records.messages import Controller, Estimate, Fault, Law, Proposal, Step
from robot_learning.records.reference import Reference
from robot_learning.records.version import Version

SILENCE = 0.1
"""A control node that says nothing usable for this long [s] latches a stop."""
AT_REST = 0.1
"""The robot may start if it could stop within this share of the tube."""


@dataclass(frozen=True)
class _Choice:
    controller: Controller
    target: Reference
    asked: Array
    command: Array
    context: Array
    trust: float = 0.0
    lyapunov: float = 0.0
    filtered: float = 0.0


class Guard:
    """For each measurement call `observe`, pass on what is heard, then `decide`."""

    def __init__(self, rig: Rig, version: Version) -> None:
        self._rig, self._limits = rig, rig.robot.limits
        self._own, self._envelope = Perception(rig, version), Envelope(rig.robot, rig.dt)
        self._no_command, self._largest_change = np.zeros(rig.robot.input_size), self._limits.input_rate * rig.dt
        self._leeway = np.minimum(self._largest_change, rig.robot.objective.leeway if rig.robot.objective else np.inf)
        self._difference = rig.dynamics.difference.bind()
        self.engaged = self.running = False
        """Whether it sends commands at all, and whether they are the expert's and the policy's."""
        self.fault = Fault.NONE
        self._pending: Version | None = None
        self._law: Law | None = None
        self._heard: dict[type, Estimate | Law | Proposal] = {}
        self._hold: Reference | None = None
        self._sent: Array | None = None
        self._steps, self._stamp, self._period, self._state = 0, -np.inf, rig.dt, rig.robot.home
        self._estimate = Estimate(self._stamp, version.number, self._state, rig.calm)
        self._use(version)
        zero = np.zeros(rig.robot.error_size)
        allowed_share(np.diag(zero), 0.0, zero, zero, zero, 0.5)  # Compiles.
        self._bounded(self._no_command)
        Reference(self._state[None], rig.dt).sample(0.0, 1)

    def _use(self, version: Version) -> None:
        shared = self._rig.timing, self._rig.model(version).weights
        self.version = version
        self._track = self._rig.dynamics.feedforward.bind(*shared)
        self._step = self._rig.dynamics.narrow_step.bind(*shared)

    def offer(self, version: Version) -> None:
        """Switch to `version` once perception, the expert and the policy all have."""
        self._rig.model(version)
        self._pending = version

    def hear(self, message: Estimate | Law | Proposal) -> None:
        """Take another node's latest word."""
        self._heard[type(message)] = message
        if isinstance(message, Law) and message.version == self.version.number:
            self._law = message

    def observe(self, stamp: float, state: Array) -> None:
        """Take a raw measurement, which must be finite."""
        if self._pending and [heard.version for heard in self._heard.values()] == [self._pending.number] * 3:
            self._own.adopt(self._pending)
            self._use(self._pending)
            self._pending = None
            self.hear(self._heard[Law])
        self._period = stamp - self._stamp
        self._stamp, self._estimate = stamp, self._own.update(stamp, state)
        self._state = self._rig.completed(state, self._own.state[self._rig.robot.measured_size :])
        if not 0 < self._period < SILENCE + self._rig.dt:
            self.stop(Fault.STATE_STALE if self._period > 0 else Fault.CLOCK_JUMPED)
            self._hold, self._law = None, None
            self._heard.clear()

    @property
    def waiting(self) -> bool:
        """Whether the policy's answer to this measurement is wanted and yet to come."""
        proposal = self._heard.get(Proposal)
        return self.running and bool(self._law and self._law.trust) and not (proposal and proposal.stamp >= self._stamp)

    def _silent(self) -> Fault:
        for message, fault in (
            (self._heard.get(Estimate), Fault.PERCEPTION_SILENT),
            (self._law, Fault.EXPERT_SILENT),
            (self._heard.get(Proposal), Fault.POLICY_SILENT),
        ):
            if message is None or not abs(self._stamp - message.stamp) <= SILENCE + self._rig.dt:
                return fault
        return Fault.NONE

    @property
    def at_rest(self) -> bool:
        """Whether the last measured state is all but still."""
        rig, still = self._rig, self._state.copy()
        still[rig.robot.pose_size : rig.robot.measured_size] = 0
        (way,) = rig.dynamics.difference(*(rig.robot.braking(state, rig.dt)[-1] for state in (self._state, still)))
        return bool(np.abs(way[: len(rig.robot.coordinates)]).max() <= AT_REST * rig.config.control.tube)

    def refusal(self) -> str:
        """Return why the robot may not start, or nothing."""
        if fault := self._silent():
            return f"{fault}; check that this node runs, with the same config"
        if self._limits.violated(self._state):
            return "the robot is outside its limits; move it inside them"
        return "" if self.at_rest else "the robot is still moving"

    def start(self) -> str:
        """Hand control to the expert and the policy, or return the refusal."""
        if not (refusal := self.refusal()):
            self.engaged, self.running, self.fault = True, True, Fault.NONE
        return refusal

    def stop(self, fault: Fault) -> None:
        """Brake and hold until `start`."""
        if self.running:
            self.running, self.fault, self._hold = False, fault, None

    def decide(self) -> Step | None:
        """Return the command for the last measurement, as `sent`; None before the first `start`."""
        if not self.engaged:
            return None
        if self.running and (fault := Fault.LIMIT_BROKEN if self._limits.violated(self._state) else self._silent()):
            self.stop(fault)
        # The first command ever sent is the holding one.
        choice = (
            self._follow(self._law) if self.running and self._law and self._sent is not None else None
        ) or self._brake()
        sent = self._bounded(self._within_envelope(choice.command, choice.context))
        if not np.isfinite(sent).all():
            self.stop(Fault.COMMAND_NOT_FINITE)
            sent = np.zeros_like(sent) if self._sent is None else self._sent
        sliding = choice.context[-self._rig.robot.rate_size :]
        self._own.record(self._stamp, sent, sliding)
        self._sent, self._steps = sent, self._steps + 1
        return Step(
            number=self._steps,
            stamp=self._stamp,
            version=self.version.number,
            controller=int(choice.controller),
            fault=int(self.fault),
            trust=choice.trust,
            lyapunov=choice.lyapunov,
            filtered=choice.filtered,
            state=self._state,
            desired=choice.target.sample(self._stamp, 1)[0],
            asked=choice.asked,
            sent=sent,
            sliding=sliding,
        )

    def blind(self, silence: float) -> Array | None:
        """Return the command while no state has come for `silence` seconds: the holding one, without feedback."""
        if silence >= SILENCE:
            self.stop(Fault.STATE_STALE)
        if self._sent is None:
            return None
        rig, estimate = self._rig, self._estimate
        stop = Reference(rig.robot.braking(estimate.state, rig.dt), rig.dt)
        # A vehicle does not stop unless it is braked; an arm on a wrong model is safer if only held.
        now, following = stop.sample(silence if rig.robot.lags else stop.duration, 2)
        command = self._bounded(self._track(now, now, following, estimate.disturbance)[0])
        if np.isfinite(command).all():
            self._sent = command
        return self._sent

    def _bounded(self, command: Array, feedforward: Array | None = None) -> Array:
        """Return the command, with its feedback and then its change scaled down to the effort and rate limits."""
        limits = self._limits
        base = command if feedforward is None else feedforward
        command = toward(base, command, self._no_command, limits.input)
        return command if self._sent is None else toward(self._sent, command, self._sent, self._largest_change)

    def _within_envelope(self, command: Array, context: Array) -> Array:
        """Return the command with the acceleration taken out that would lead past a position or speed limit."""
        state = self._estimate.state
        excess = self._envelope.excess(state, self._step(state, command, context)[0])
        if not excess.any():
            return command
        return (
            command
            - Tracking(*self._track(state, state, state, self._estimate.disturbance)).demand @ excess / self._rig.dt
        )

    def _slip(self, now: Array, following: Array) -> Array:
        """Return by how much the model misses the next of two states, under its feed-forward."""
        along = Tracking(*self._track(now, now, following, self._estimate.disturbance))
        return self._difference(self._step(now, along.feedforward, along.context)[0], following)[0]

    def _brake(self) -> _Choice:
        rig, estimate, time = self._rig, self._estimate, self._stamp + self.version.delay
        if self._hold and rig.robot.objective:  # After a skid or a tumble, going back would be no way to stop.
            (error,) = self._difference(estimate.state, self._hold.sample(time, 1)[0])
            self._hold = self._hold if np.abs(error[rig.robot.tracked]).max() <= rig.config.control.tube else None
        self._hold = self._hold or Reference(rig.robot.braking(estimate.state, rig.dt), rig.dt, time)
        now, following, control = *self._hold.sample(time, 2), self.version.control
        # Without a motor for each coordinate no feed-forward is exact, so lean against what it leaves: all along a
        # vehicle's stop, which is long and smooth, and otherwise only at its end.
        stretch = (now, following) if rig.robot.lags else (self._hold.states[-1],) * 2
        trim = control["hold_trim"] @ self._slip(*stretch) if "hold_trim" in control else 0.0
        tracking = Tracking(*self._track(estimate.state, now, following, estimate.disturbance))
        asked = tracking.feedforward + trim + tracking.demand @ (control["hold_gains"] @ tracking.error)
        return _Choice(
            Controller.HOLD, self._hold, asked, self._bounded(asked, tracking.feedforward), tracking.context.copy()
        )

    def _fresh(self, kind: type) -> Estimate | Law | Proposal | None:
        message = self._heard.get(kind)
        return message if message and (message.stamp, message.version) == (self._stamp, self.version.number) else None

    def _too_far(self, state: Array, error: Array, target: Reference, time: float) -> bool:
        """Return whether the robot has left its reference, or a governor has led it away from a motion to follow."""
        rig, tracked = self._rig, self._rig.robot.tracked
        worst = np.abs(error[tracked]).max()
        if rig.robot.objective and rig.goal is None:
            worst = max(worst, np.abs(self._difference(state, target.sample(time, 1)[0])[0][tracked]).max())
        return bool(worst > rig.config.control.abort_error)

    def _follow(self, law: Law) -> _Choice | None:
        """Return the expert's command, blended with the policy's behind the filter; None after stopping."""
        rig, heard, proposal = self._rig, self._fresh(Estimate), self._fresh(Proposal)
        estimate = heard if isinstance(heard, Estimate) else self._estimate
        time, target = self._stamp + self.version.delay, Reference(law.target, rig.dt, law.target_start)
        now, following = Reference(law.reference, rig.dt, law.reference_start).sample(time, 2)
        tracking = Tracking(*self._track(estimate.state, now, following, estimate.disturbance))
        error, context = tracking.error, tracking.context.copy()
        knot = min(max(round((self._stamp - law.stamp) / rig.dt), 0), len(law.gains) - 1)
        asked = tracking.feedforward + law.offsets[knot] + law.gains[knot] @ error
        if not np.isfinite(asked).all():
            self.stop(Fault.COMMAND_NOT_FINITE)
        elif self._too_far(estimate.state, error, target, time):
            self.stop(Fault.ERROR_TOO_LARGE)
        if not self.running:
            return None
        self._hold, expert, value = None, self._bounded(asked, tracking.feedforward), float(error @ law.value @ error)

        def explored(command: Array) -> Array:
            return command + [1, np.linalg.norm(command)] @ law.noise[knot] if len(law.noise) else command

        if not (law.trust and isinstance(proposal, Proposal) and np.isfinite(proposal.command).all()):
            if len(law.noise):
                expert = self._bounded(asked := explored(asked), tracking.feedforward)
            return _Choice(Controller.EXPERT, target, asked, expert, context, lyapunov=value)

        def next_error(command: Array) -> Array:
            return self._difference(self._step(estimate.state, command, context)[0], following)[0].copy()

        wish, asked = asked, explored(law.trust * proposal.command + (1 - law.trust) * asked)
        # V falls under the expert's command only if the rate limit lets the guard return to it at once.
        near = toward(wish, asked, wish, self._leeway)
        reach = 1.0 if (near == asked).all() else float(np.abs(near - wish).max() / np.abs(asked - wish).max())
        command, version = self._bounded(near, tracking.feedforward), self.version
        ends = next_error(expert), next_error(command)
        share = allowed_share(law.value, value, *ends, version.control["step_error"], version.gain_error)
        if share < 1:
            command = expert + share * (command - expert)
        return _Choice(Controller.POLICY, target, asked, command, context, law.trust, value, 1 - reach * share)
