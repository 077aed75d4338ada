"""The only source of robot commands: a person, else the policy, else the expert, else a stop.

The guard estimates the state itself as well, so it can stop the robot with every other node dead.
A stop is latched until `start`.
"""

import math

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.envelope import toward
from robot_learning.control.fusion import build_fusion
from robot_learning.control.lyapunov import allowed_share
from robot_learning.control.monitor import Multiplexer, StallMonitor
from robot_learning.control.output import Choice, build_output
from robot_learning.control.perception import Perception
from robot_learning.control.quick import finite
from robot_learning.control.rig import Rig
from robot_learning.control.takeover import Takeover
from robot_learning.records.messages import Controller, Estimate, Fault, Law, Proposal, Step, Wish
from robot_learning.records.reference import Reference
from robot_learning.records.version import Version

SILENCE = 0.1
"""A control node that says nothing usable for this long [s] latches a stop."""
MOST_MISSED, MISSED_TIME = 0.5, 0.15
"""If more than this share of the control steps goes unanswered for about this long [s], the loop is not sound."""
AT_REST = 0.1
"""The robot may start if it could stop within this share of the tube."""


class Guard:
    """For each measurement call `observe`, pass on what is heard, then `decide`."""

    def __init__(self, rig: Rig, version: Version) -> None:
        self._rig, self._limits, self.version = rig, rig.robot.limits, version
        self._own, self._output = Perception(rig, version), build_output(rig, version)
        self.fusion = build_fusion(rig, self._own)
        self._monitor, self._multiplexer = StallMonitor(rig), Multiplexer(rig)
        self._takeover = Takeover(rig, version)
        self.engaged = self.running = False
        """Whether it sends commands at all, and whether they are the expert's and the policy's."""
        self.fault = Fault.NONE
        self._pending: Version | None = None
        self._law: Law | None = None
        self._heard: dict[type, Estimate | Law | Proposal] = {}
        self._ignored = self._stalled = False
        """Whether the driver says that it ignores us, and whether the robot has shown that since it last moved."""
        self._trusted: Array | None = None
        """The disturbance from before that."""
        self._steps, self._stamp, self.state = 0, -np.inf, rig.robot.home
        self._answered, self._period, self._missed = -np.inf, rig.dt, 0.0
        self._estimate, self._blind_for = Estimate(self._stamp, version.number, self.state, rig.calm), 0.0
        zero = np.zeros(rig.robot.error_size)
        allowed_share(np.diag(zero), 0.0, zero, zero, zero, 0.5)  # Compiles.
        Reference(self.state[None], rig.dt).sample(0.0, 1)
        self._outside()

    def offer(self, version: Version) -> None:
        """Switch to `version` once perception, the expert and the policy all have."""
        self._rig.model(version)
        self._pending = version

    def hear(self, message: Estimate | Law | Proposal) -> None:
        """Take another node's latest word."""
        self._heard[type(message)] = message
        if isinstance(message, Law) and message.version == self.version.number:
            self._law = message

    def hear_wish(self, wish: Wish) -> None:
        """Take the pad's latest word. It acts on the next step."""
        self._takeover.hear(self._stamp, wish)
        if wish.fault:
            self.stop(Fault(wish.fault))

    @property
    def wish(self) -> Wish:
        """That word, unless it is stale."""
        return self._takeover.wish(self._stamp)

    def hear_applied(self, command: Array) -> None:
        """Take the command that a multiplexer downstream has passed on."""
        self._multiplexer.hear(self._stamp, command)

    def hear_driver(self, listening: bool) -> None:
        """Take the driver's own word on whether it acts on our commands."""
        self._ignored = not listening
        if self._ignored:
            self._lose_driver(self._monitor.earlier)

    def _lose_driver(self, disturbance: Array) -> None:
        self.stop(Fault.DRIVER_STOPPED)
        self._trusted = disturbance if self._trusted is None else self._trusted

    def observe(self, stamp: float, state: Array) -> None:
        """Take a measurement, which must be finite."""
        if self._pending and [heard.version for heard in self._heard.values()] == [self._pending.number] * 3:
            self.version, self._pending = self._pending, None
            self._own.adopt(self.version)
            self._output.use(self.version)
            self._takeover.adopt(self.version)
            self._monitor.rebase()
            self.hear(self._heard[Law])
        gap, self._blind_for = stamp - self._stamp, 0.0
        if self._ignored or self._stalled:
            self._own.reset(self._trusted)
        self._stamp, self._estimate = stamp, self._own.update(stamp, state)
        self.state = self._rig.completed(state, self._own.state[self._rig.robot.measured_size :])
        if self._monitor.moved(stamp, self.state):
            self._stalled = False
        if not 0 < gap < SILENCE + self._rig.dt:
            self.stop(Fault.STATE_STALE if gap > 0 else Fault.CLOCK_JUMPED)
            self._law = None
            self._heard.clear()
            self._output.release()
        elif self._own.jumped:
            self.stop(Fault.STATE_JUMPED)
            self._output.release()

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

    def _outside(self) -> bool:
        clearance = self._rig.robot.clearance
        return bool(self._limits.violated(self.state) or (clearance and clearance.escaped(self.state)))

    @property
    def at_rest(self) -> bool:
        """Whether the last measured state is all but still."""
        rig, still = self._rig, self.state.copy()
        still[rig.robot.pose_size : rig.robot.measured_size] = 0
        (way,) = rig.dynamics.difference(*(rig.robot.braking(state, rig.dt)[-1] for state in (self.state, still)))
        return bool(np.abs(way[: len(rig.robot.coordinates)]).max() <= AT_REST * rig.config.control.tube)

    def refusal(self) -> str:
        """Return why the robot may not start, or nothing."""
        if self.fusion and self.fusion.lost:
            return "the sensors do not tell where the robot is; see `robot-learning status`"
        if fault := self._silent():
            return f"{fault}; check that this node runs, with the same config"
        if self._multiplexer.override(self._stamp) is not None:
            return "another source is overriding our commands; let go of the pad"
        if self.wish.fault:
            return f"the pad is still asking for a stop ({Fault(self.wish.fault)})"
        if self._outside():
            return "the robot is outside its limits; move it inside them"
        return "" if self.at_rest else "the robot is still moving"

    def start(self) -> str:
        """Hand control to the expert and the policy, or return the refusal."""
        if not (refusal := self.refusal()):
            self._takeover.reset(self._stamp)
            self.engaged, self.running, self.fault = True, True, Fault.NONE
            self._ignored, self._stalled, self._trusted = False, False, None
        return refusal

    def resume(self) -> None:
        """Let a running robot go on after a twist has had it."""
        self._takeover.resume()

    def stop(self, fault: Fault) -> None:
        """Brake and hold until `start`."""
        if self.running:
            self.running, self.fault = False, fault
            self._output.release()

    def _lagging(self) -> bool:
        period = min(max(self._period, self._rig.dt), SILENCE)
        self._missed += -math.expm1(-period / MISSED_TIME) * (1 - self._rig.dt / period - self._missed)
        self._output.keep_up(1 - self._missed)
        return self._missed > MOST_MISSED

    def decide(self) -> Step | None:
        """Return the step for the last measurement; None before the first `start`. `command` is then what to send."""
        self._period, self._answered = self._stamp - self._answered, self._stamp
        if not self.engaged:
            return None
        if self._lagging():
            self.stop(Fault.TOO_SLOW)
        rig, stamp, theirs = self._rig, self._stamp, self._multiplexer.override(self._stamp)
        if theirs is not None:
            self.stop(Fault.OVERRIDDEN)
        elif self.fusion and self.fusion.lost:
            self.stop(Fault.PERCEPTION_LOST)
        elif self.running and (
            fault := Fault.LIMIT_BROKEN if self._outside() else self._takeover.fault(stamp) or self._silent()
        ):
            self.stop(fault)
        # The first command ever sent is the holding one.
        choice = self._choose(self._law) if self.running and self._law and self._output.sent is not None else None
        motion, doubt = self._takeover.record(bool(choice))
        unheeded = self._ignored or self._stalled or theirs is not None
        choice = choice or self._output.brake(self._estimate, self._period, unheeded)
        sliding, desired = choice.context[-rig.robot.rate_size :], choice.target.sample(stamp, 1)[0]
        applied = choice.command if theirs is None else theirs
        self._multiplexer.record(choice.command)
        self._own.record(stamp, applied, sliding)
        self._steps += 1
        if rig.goal is None and not (unheeded or (self._output.limiting and self.running)):
            earlier = self._monitor.stalled(stamp, self.state, desired, self._estimate.disturbance)
            if earlier is not None:
                self._stalled = True
                self._lose_driver(earlier)
        return Step(
            number=self._steps,
            stamp=stamp,
            version=self.version.number,
            controller=int(choice.controller if theirs is None else Controller.PERSON),
            fault=int(self.fault),
            trust=choice.trust,
            lyapunov=choice.lyapunov,
            filtered=choice.filtered,
            state=self.state,
            desired=desired,
            asked=choice.asked,
            sent=applied,
            sliding=sliding,
            readings=self.fusion.readings if self.fusion else np.zeros(0),
            motion=motion,
            doubt=doubt,
        )

    @property
    def command(self) -> Array | None:
        """Our own last command. A step's `sent` is another's while a multiplexer overrides us."""
        return self._output.sent

    def blind(self, silence: float) -> Array | None:
        """Return the command while no state has come for `silence` seconds: the holding one, without feedback."""
        if silence >= SILENCE:
            self.stop(Fault.STATE_STALE)
        if self._output.sent is None:
            return None
        elapsed, self._blind_for = silence - self._blind_for if self._blind_for else 0.0, silence
        self._multiplexer.record(command := self._output.blind(self._estimate, silence, elapsed))
        return command

    def closing(self, last: Step) -> Step | None:
        """Return a step that tells the others of a stop for lack of states, which no measurement will."""
        if self.running or last.controller == Controller.HOLD:
            return None
        self._steps += 1
        fault, stamp = int(self.fault), last.stamp + self._rig.dt
        return last._replace(number=self._steps, stamp=stamp, controller=int(Controller.HOLD), fault=fault)

    def _fresh(self, kind: type) -> Estimate | Law | Proposal | None:
        message = self._heard.get(kind)
        return message if message and (message.stamp, message.version) == (self._stamp, self.version.number) else None

    def _too_far(self, state: Array, error: Array, target: Reference, time: float) -> bool:
        """Return whether the robot has left its reference, or a governor has led it away from a motion to follow."""
        rig, worst = self._rig, self._rig.worst(error)
        if rig.robot.objective and rig.goal is None:
            worst = max(worst, rig.worst(self._output.difference(state, target.sample(time, 1)[0])[0]))
        return bool(worst > rig.config.control.abort_error)

    def _choose(self, law: Law) -> Choice | None:
        """Return the pilot's step if it has the robot, and else the law's; None after stopping."""
        proposal, estimate = self._heard[Proposal], self._estimate
        assert isinstance(proposal, Proposal)
        if not (steered := self._takeover.steer(estimate, self._period, law, proposal)):
            return self._follow(law)
        controller, motion = steered
        (error,) = self._output.difference(estimate.state, motion.states[-2])
        if not self._rig.worst(error) <= self._rig.config.control.abort_error:
            self.stop(Fault.ERROR_TOO_LARGE)
            return None
        return self._output.steer(motion, estimate, controller, self._period)

    def _follow(self, law: Law) -> Choice | None:
        """Return the expert's command, blended with the policy's behind the filter; None after stopping."""
        rig, output, heard, proposal = self._rig, self._output, self._fresh(Estimate), self._fresh(Proposal)
        estimate = heard if isinstance(heard, Estimate) else self._estimate
        time, target = self._stamp + self.version.delay, Reference(law.target, rig.dt, law.target_start)
        reference, self._takeover.course, tracking, knot, asked = output.lawful(law, estimate)
        following, error, context = self._takeover.course[1], tracking.error, tracking.context.copy()
        if not finite(asked):
            self.stop(Fault.COMMAND_NOT_FINITE)
        elif self._too_far(estimate.state, error, target, time):
            self.stop(Fault.ERROR_TOO_LARGE)
        if not self.running:
            return None
        expert, value = output.bounded(asked, tracking.feedforward), float(error @ law.value @ error)

        def explored(command: Array) -> Array:
            return command + [1, np.linalg.norm(command)] @ law.noise[knot] if len(law.noise) else command

        def next_error(command: Array) -> Array:
            return output.difference(output.step(estimate.state, command, context)[0], following)[0].copy()

        if law.trust and isinstance(proposal, Proposal) and finite(proposal.command):
            wish, asked = asked, explored(law.trust * proposal.command + (1 - law.trust) * asked)
            # V falls under the expert's command only if the rate limit lets the guard return to it at once.
            near = toward(wish, asked, wish, output.leeway)
            reach = (
                1.0
                if near.tolist() == asked.tolist()
                else float(np.abs(near - wish).max() / np.abs(asked - wish).max())
            )
            command, version = output.bounded(near, tracking.feedforward), self.version
            ends = next_error(expert), next_error(command)
            share = allowed_share(law.value, value, *ends, version.control["step_error"], version.gain_error)
            command = command if share == 1 else expert + share * (command - expert)
            choice = Choice(Controller.POLICY, target, asked, command, context, law.trust, value, 1 - reach * share)
        else:
            if len(law.noise):
                expert = output.bounded(asked := explored(asked), tracking.feedforward)
            choice = Choice(Controller.EXPERT, target, asked, expert, context, lyapunov=value)
        if not finite(choice.command):
            self.stop(Fault.COMMAND_NOT_FINITE)
            return None
        return output.follow(choice, self._estimate, reference, self._period)
