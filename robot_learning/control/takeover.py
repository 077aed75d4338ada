"""The guard's part in a takeover or a lesson: whose motion the pilot gets, and when the expert has the robot back.

It needs no other node to begin, so a person has the robot at the first step after the pad's word.
"""

import math

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig
from robot_learning.records.messages import Controller, Estimate, Fault, Hand, Law, Proposal, Wish
from robot_learning.records.reference import Reference
from robot_learning.records.version import Version
from robot_learning.robots.pilots import ArmPilot
from robot_learning.robots.vehicle import Vehicle

SILENCE = 0.3
"""A pad, or its node, that says nothing for this long [s] is gone."""
COASTING = 0.15
"""A robot that a plan can take over in motion goes on as it was for this long [s], and only then brakes."""
KEPT_ROWS = 4
"""Of the pilot's states: two past ones, the present and the next."""


def needs_enable(rig: Rig) -> bool:
    """Return whether the robot moves by itself only while the enable button is held."""
    asked = rig.config.teleop.needs_enable
    return isinstance(rig.robot, Vehicle) and (rig.origin == "real" if asked is None else asked)


class Takeover:
    """Call `steer` on each step that the guard is running, and `record` on every step."""

    def __init__(self, rig: Rig, version: Version) -> None:
        self._rig, self._needs_enable = rig, needs_enable(rig)
        self._wish, self._heard_at = Wish(), -math.inf
        self.adopt(version)
        self._rest = np.zeros(len(self._pilot.names) if self._pilot else 0)
        self._nothing, self._last, self._doubt = self._rest * np.nan, self._rest, 0.0
        self.reset()
        if self._pilot:  # A rehearsal, so that nothing compiles once the robot is moving.
            self._advance(Estimate(0.0, 0, rig.robot.home, rig.calm), self._pilot.most, 1)
            self.reset()

    def adopt(self, version: Version) -> None:
        self._pilot, self._delay = self._rig.pilot_of(version) if self._rig.steerable else None, version.delay

    def reset(self, stamp: float = 0.0) -> None:
        """Begin anew, as at `start`."""
        self._memory: Array | None = None
        self._released, self._kept = math.inf, False
        self._wish = self.wish(stamp)
        self.course = np.array([self._rig.robot.home] * 2)
        """The last two states of the reference that the law followed, so that a takeover goes on from its curve."""

    def resume(self) -> None:
        """Let the robot go on after a twist."""
        self._kept = False

    def hear(self, stamp: float, wish: Wish) -> None:
        self._wish, self._heard_at = wish, stamp

    def wish(self, stamp: float) -> Wish:
        """Return the last wish, or none if that is stale."""
        return self._wish if abs(stamp - self._heard_at) <= SILENCE else Wish()

    def fault(self, stamp: float) -> Fault:
        """Return why the pad stops the robot, if it does. Where nobody can steer, taking over is stopping."""
        last, now = self._wish, self.wish(stamp)
        if now is not last and (last.hand or (last.enabled and self._needs_enable)):
            return Fault.PAD_SILENT
        return Fault.STOP_BUTTON if now.hand and not self._pilot else Fault.NONE

    def _persons(self, wish: Wish, state: Array) -> Array:
        if isinstance(self._pilot, ArmPilot) and len(wish.twist):
            return self._pilot.resolve(state, wish.twist)
        return wish.motion

    def _halting(self, state: Array) -> Array:
        """As in a stop, a car keeps to the arc that it is on."""
        assert self._pilot
        return self._pilot.kept * (self._pilot.motion(state[None])[0] if self._memory is None else self._last)

    def _choose(self, estimate: Estimate, law: Law, proposal: Proposal) -> tuple[Controller, Array] | None:
        wish, stamp = self.wish(estimate.stamp), estimate.stamp
        self._kept |= wish.hand == Hand.TWIST
        released, self._released = self._released, math.inf
        if wish.hand:
            return Controller.PERSON, self._persons(wish, estimate.state)
        if self._kept or (self._needs_enable and not wish.enabled):
            return Controller.PAUSED, self._halting(estimate.state)
        if law.lesson >= 0:
            return (Controller.TEACHER, law.motion) if len(law.motion) else (Controller.TAUGHT, proposal.motion)
        if self._memory is None or law.since >= released:
            return None
        self._released = min(released, stamp)
        coasting = self._pilot and self._pilot.rolls and stamp - self._released < COASTING
        return Controller.RETURNING, self._last if coasting else self._halting(estimate.state)

    def _advance(self, estimate: Estimate, motion: Array, steps: int) -> Reference:
        pilot, dt, state = self._pilot, self._rig.dt, estimate.state[None]
        assert pilot
        if self._memory is None:
            self._memory, steps = pilot.seize(state, np.diff(self.course, axis=0) / dt), 1
            now, back = pilot.states(self._memory), np.linspace([(2 - KEPT_ROWS) * dt], [0], KEPT_ROWS - 1)
            self._rows = self._rig.dynamics.drift(now[0], back)[0]
        for _ in range(steps):
            anchored = pilot.anchored(self._memory, state)
            now = self._rows[-1:] if anchored is self._memory else pilot.states(anchored)
            self._memory = pilot.advance(anchored, motion[None], dt)
            self._rows = np.vstack([self._rows[1 - KEPT_ROWS : -1], now, pilot.states(self._memory)])
        return Reference(self._rows, dt, estimate.stamp + self._delay - (KEPT_ROWS - 2) * dt)

    def steer(
        self, estimate: Estimate, elapsed: float, law: Law, proposal: Proposal
    ) -> tuple[Controller, Reference] | None:
        """Return who has the pilot, and its states about the estimate; or None if the law is to be followed."""
        self._doubt = proposal.doubt
        if not (self._pilot and (chosen := self._choose(estimate, law, proposal))):
            self._memory = None
            return None
        controller, motion = chosen
        self._last = motion if motion.shape == self._rest.shape and np.isfinite(motion).all() else self._rest
        return controller, self._advance(estimate, self._last, max(int(elapsed / self._rig.dt + 0.4), 1))

    def record(self, running: bool) -> tuple[Array, float]:
        """Return this step's motion, and the taught policy's doubt."""
        return (self._last, self._doubt) if running and self._memory is not None else (self._nothing, 0.0)
