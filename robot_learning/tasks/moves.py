"""Joint-space motions as states: a user's, checked against the limits, and the gentle move that joins two rests."""

import math
from contextlib import suppress

import numpy as np
from scipy.interpolate import BPoly, CubicHermiteSpline, CubicSpline, PPoly

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig, Tracking
from robot_learning.control.style import styled_move
from robot_learning.control.task import ramped
from robot_learning.errors import InputError
from robot_learning.records.reference import Waypoints
from robot_learning.robots.jointed import Jointed
from robot_learning.robots.pilots import ArmPilot
from robot_learning.tasks.files import check_waypoints, curve_through, read_motion

JOIN_SPEED, SHORTEST_JOIN = 0.75, 0.2
"""[rad/s, or m/s] and [s]."""
NEAR, BLEND = 0.2, 0.4
"""A motion that starts within this share of the tube from the robot is eased onto over this time [s]."""
RESUMING, BENDING_STEPS = 0.5, 4
"""The least time in which a motion is taken up from rest [s]; and the steps of inverse kinematics in a bend."""


class Moves:
    """Makes and checks motions for one robot."""

    def __init__(self, rig: Rig) -> None:
        assert isinstance(rig.robot, Jointed)
        self._rig, self._robot, self._n = rig, rig.robot, rig.robot.pose_size

    def sample(self, curve: BPoly | PPoly, duration: float) -> Array:
        """Return a curve's positions and velocities at each control step."""
        times = np.minimum(self._rig.dt * np.arange(math.ceil(duration / self._rig.dt - 1e-6) + 1), duration)
        return np.hstack([curve(times), curve.derivative()(times)])

    def slowed(self, states: Array, pace: float) -> Array:
        """Return the same path at this share of its speed."""
        times, n = self._rig.dt / pace * np.arange(len(states)), self._n
        return self.sample(CubicHermiteSpline(times, states[:, :n], pace * states[:, n:]), times[-1])

    def join(self, rest: Array, goal: Array, style: Array | None = None) -> Array:
        """Return a move between two rests, the short way round: in a style, or else gently and with the least jerk."""
        n, dt, limits = self._n, self._rig.dt, self._robot.limits
        offset = self._rig.dynamics.difference(rest, goal)[0][:n] * np.isin(np.arange(n), self._robot.tracked)
        if np.abs(offset).max() <= 0.02 * self._rig.config.control.tube:
            return goal[None]
        if style is not None:
            left = styled_move(
                style, offset, dt, np.minimum(0.6 * limits.upper[n:], 2 * JOIN_SPEED), 0.7 * limits.acceleration
            )
            return np.hstack([goal[:n] + left, np.pad(np.gradient(left, dt, axis=0)[1:-1], ((1, 1), (0, 0)))])
        by_speed = 1.875 * np.abs(offset) / np.minimum(limits.upper[n:] / 3, JOIN_SPEED)
        by_acceleration = np.sqrt(5.78 * np.abs(offset) / (limits.acceleration / 3))
        duration = dt * math.ceil(max(by_speed.max(), by_acceleration.max(), SHORTEST_JOIN) / dt)
        ends = [[pose, np.zeros(n), np.zeros(n)] for pose in (goal[:n] + offset, goal[:n])]
        return self.sample(BPoly.from_derivatives([0, duration], ends), duration)

    def resumed(self, states: Array) -> Array:
        """Return the same path from rest."""
        n, dt = self._n, self._rig.dt
        states = np.vstack([states, states[-1:]])
        ramp = max(RESUMING, float((3 * np.abs(states[0, n:]) / self._robot.limits.acceleration).max()))
        rows, places = np.arange(len(states)), ramped(len(states), ramp / dt)
        poses = CubicHermiteSpline(rows, states[:, :n], dt * states[:, n:])(places)
        return np.hstack([poses, np.pad(np.gradient(poses, dt, axis=0)[1:-1], ((1, 1), (0, 0)))])

    def bent(self, states: Array, offsets: Array) -> Array:
        """Return the motion with the tool moved, and turned as little as can be; slower, if it must be."""
        rig, n, pilot = self._rig, self._n, self._rig.pilot
        assert isinstance(pilot, ArmPilot) and self._robot.clearance
        moved, aims = states.copy(), rig.places(states)[0] + offsets
        for _ in range(BENDING_STEPS):
            moved[:, :n] += pilot.resolve(moved, np.hstack([aims - rig.places(moved)[0], 0 * aims]))
        moved[1:-1, n:] += np.gradient(moved[:, :n] - states[:, :n], rig.dt, axis=0)[1:-1]
        if problem := self._robot.clearance.blocked(moved):
            raise InputError(problem)
        for pace in (1.0, 0.8, 0.6):
            with suppress(InputError):
                return self._checked(moved[:0], self.slowed(moved, pace), self._robot.limits.acceleration)
        return self._checked(moved[:0], self.slowed(moved, 0.4), self._robot.limits.acceleration)

    def overloaded(self, states: Array, share: float) -> str:
        """Return a joint whose effort, by the URDF, exceeds this share of its limit."""
        rig, robot = self._rig, self._robot
        if robot.objective or robot.servo:  # The effort is for the governor to find, or the vendor's servo.
            return ""
        arguments = states[:-1], states[:-1], states[1:], rig.calm, rig.timing, robot.parameters.nominal
        load = np.abs(Tracking(*rig.dynamics.feedforward(*arguments)).feedforward).max(axis=0) / robot.limits.input
        return robot.inputs[load.argmax()] if load.max() > share else ""

    def _whole(self, moved: Array, joints: list[int], others: Array) -> Array:
        """Return the states in which some joints move so, and the others rest in the pose of `others`."""
        states = np.tile(np.r_[others[: self._n], np.zeros(self._n)], (len(moved), 1))
        states[:, [*joints, *(self._n + i for i in joints)]] = moved
        return states

    def _run_up(self, first: Array) -> Array:
        mirror = np.repeat([1, -1], self._n)
        return self._robot.decelerating(first * mirror, self._rig.dt)[:0:-1] * mirror

    def _checked(self, lead: Array, states: Array, accelerations: Array | None = None) -> Array:
        """Return a motion after its lead and with a run-out, or raise if that breaks a limit."""
        rig, robot, n, limits = self._rig, self._robot, self._n, self._robot.limits
        states = np.vstack([lead, states, robot.decelerating(states[-1], rig.dt)[1:]])
        for row, column in np.argwhere((states < limits.lower) | (states > limits.upper))[:1]:
            what, joint = "speed" if column >= n else "position", robot.coordinates[column % n]
            found = f"the {what} of `{joint}` is {states[row, column]:.4g} at {(row - len(lead)) * rig.dt:.2f} s"
            allowed = f"[{limits.lower[column]:g}, {limits.upper[column]:g}]"
            raise InputError(f"{found}, outside {allowed}. Shrink or slow the move; angles are in radians.")
        bounds = limits.acceleration if robot.servo else rig.setup.per_joint("limits.acceleration", robot.coordinates)
        peaks = np.abs(np.diff(states[:, n:], axis=0)).max(axis=0) / rig.dt
        for joint, peak, limit in zip(
            robot.coordinates, peaks, bounds if accelerations is None else accelerations, strict=True
        ):
            if limit and peak > 1.001 * limit:
                raise InputError(f"`{joint}` accelerates at {peak:.4g}, over its limit of {limit:g}. Slow the move.")
        if joint := self.overloaded(states, 1.0):
            raise InputError(f"`{joint}` needs more than its effort limit. Slow or smooth the move.")
        row, problem = robot.clearance.outside(states) if robot.clearance else (0, "")
        if problem:
            raise InputError(f"at {(row - len(lead)) * rig.dt:.2f} s, {problem}. Move the motion inside it.")
        return states

    def read(self) -> Array:
        """Return the states of `task.reference`. A file that starts or ends in motion gets a run-up and a run-out."""
        robot = self._robot
        curve = read_motion(self._rig.setup, robot.deviations, robot.wraps[robot.tracked])
        states = self._whole(self.sample(curve, curve.x[-1]), robot.tracked, robot.home)
        try:
            return self._checked(self._run_up(states[0]), states)
        except InputError as error:
            raise InputError(f"{self._rig.setup.reference_name}: {error}") from None

    def _curve(self, given: Waypoints, joints: list[int], origin: Array) -> PPoly:
        """As in ros2_control, a first point that lies ahead is reached from the present state."""
        times, poses, velocities, wraps = *given[1:], self._robot.wraps[joints]
        here, speed = origin[joints], origin[self._n :][joints]
        poses = poses - math.tau * wraps * np.round((poses[0] - here) / math.tau)
        if times[0] > self._rig.dt / 2:
            times, poses = np.r_[0, times], np.vstack([here, poses])
            if velocities is None:
                return CubicSpline(times, poses, bc_type=((1, speed), (1, 0 * speed)))
            velocities = np.vstack([speed, velocities])
        if len(times) == 1:
            return CubicSpline([0, self._rig.dt], poses[[0, 0]])
        if velocities is None:
            return curve_through(times, poses, wraps)
        return CubicHermiteSpline(times, np.where(wraps, np.unwrap(poses, axis=0), poses), velocities)

    def following(self, given: Waypoints, origin: Array, style: Array | None) -> Array:
        """Return the states of a message's motion, from `origin`. Joints that it does not name come to rest."""
        rig, robot, n = self._rig, self._robot, self._n
        check_waypoints(given)
        if not given.names:
            raise InputError("it names no joint")
        joints, stop = [robot.coordinates.index(name) for name in given.names], robot.braking(origin, rig.dt)
        curve = self._curve(given, joints, origin)
        states = self._whole(self.sample(curve, curve.x[-1]), joints, stop[-1])
        pose, speed = ((origin - states[0]) * np.tile(np.isin(np.arange(n), robot.tracked), 2)).reshape(2, n)
        if max(np.abs(pose).max(), BLEND / 4 * np.abs(speed).max()) <= NEAR * rig.config.control.tube:
            zero = np.zeros(n)
            blend = self.sample(BPoly.from_derivatives([0, BLEND], [[pose, speed, zero], [zero] * 3]), BLEND)
            states = np.vstack([states, robot.decelerating(states[-1], rig.dt)[1:]])
            states = states.take(np.arange(max(len(states), len(blend))), axis=0, mode="clip")
            states[: len(blend)] += blend
            return self._checked(states[:0], states)
        run_up = self._run_up(states[0])
        join = self.join(stop[-1], run_up[0], style)
        if robot.clearance and (problem := robot.clearance.blocked(join)):
            raise InputError(f"on the way to its first point, {problem}. Begin it where the robot is.")
        return self._checked(np.vstack([stop[:-1], join[:-1], run_up]), states)
