"""From a line on the floor to a car's states along it, as fast as a share of its grip allows."""

import numpy as np
from numba import njit
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from robot_learning.arrays import Array, travelled
from robot_learning.errors import InputError
from robot_learning.robots.car import BRAKING, Car
from robot_learning.robots.mechanism import GRAVITY
from robot_learning.robots.pilots import CarPilot
from robot_learning.tasks.track import SHORTEST_ROUTE, SPACING, Line, Route

ROLL_SHIFT, WHEEL_GRIP = 0.21, 0.68
"""The load that leaves an inner wheel per unit of sideways force, with a margin; and the share of its grip to use."""
GENTLE = 0.4
"""On the centre line, the car starts and stops with this share of the grip in use."""
MOST_DRIVE = 0.5
"""The share of the drive's limit that a lap may plan to use."""
CREEP = 0.3
"""The least speed on a line that was changed [m/s]."""


@njit(cache=True)
def _speeds(most: Array, curvatures: Array, step: float, grip: float, push: float, geometry: Array) -> Array:
    """Return the fastest speeds, within `most`, at which neither axle needs more than `grip` times its load.

    Both axles drive and brake alike. `geometry` is the distance to each from the centre of gravity, its
    height, and then `ROLL_SHIFT` and `WHEEL_GRIP`.
    """
    front, rear, height, roll_shift, wheel_grip = geometry
    speeds, last = np.minimum(most, np.sqrt(grip * GRAVITY / np.maximum(np.abs(curvatures), 1e-9))), len(most) - 1
    for backward in (False, True):
        # The axle that is unloaded limits: the front when speeding up, the rear when slowing.
        share, shift = (front if backward else rear) / (front + rear), height / (front + rear)
        for k in range(last):
            i, following = (last - k, last - k - 1) if backward else (k, k + 1)
            # (a/2)² + (share·sideways)² = grip²·(share·g − shift·a)², solved for a.
            A, B = 0.25 - (grip * shift) ** 2, grip**2 * share * shift * GRAVITY
            C = max(share**2 * ((grip * GRAVITY) ** 2 - (speeds[i] ** 2 * curvatures[i]) ** 2), 0.0)
            # The inner wheel has a quarter of the force and the least load, and once it spins it does not steer.
            inner = share * GRAVITY / 2 - roll_shift * speeds[i] ** 2 * abs(curvatures[i])
            wheel = wheel_grip * grip * max(inner, 0.0) / (0.25 + wheel_grip * grip * shift / 2)
            acceleration = min(C / (B + np.sqrt(max(B * B + A * C, 0.0))), wheel, push)
            speeds[following] = min(speeds[following], np.sqrt(speeds[i] ** 2 + 2 * acceleration * step))
    return speeds


class Pacing:
    """Unless it is `racing`, the car starts and stops gently."""

    wheels = ROLL_SHIFT, WHEEL_GRIP

    def __init__(self, robot: Car, dt: float, racing: bool) -> None:
        self._robot, self._dt, self._racing = robot, dt, racing

    def check_bends(self, line: Line, name: str, remedy: str) -> None:
        tightest = np.abs(line.curvatures).argmax()
        least = self._robot.wheelbase / np.tan(0.85 * self._robot.limits.input[1])
        if (radius := 1 / (abs(line.curvatures[tightest]) + 1e-12)) < least:
            found = f"bends at a radius of {radius:.2f} m near {line.points[tightest].round(1).tolist()}"
            raise InputError(f"{name}: {found}, and the car steers {least:.2f} m. {remedy}")

    def profile(
        self, line: Line, first: float, laps: float, grip: float, speed: float, initial: float = 0.0
    ) -> tuple[Array, Array]:
        """Return distances along the line and the speeds there, from at most `initial` to rest."""
        distances = np.linspace(first, first + laps * line.length, round(laps * len(line.points)) + 1)
        curvatures = np.interp(distances, line.distances, line.curvatures, period=line.length)
        p, most = self._robot.parameters.named(self._robot.parameters.nominal), np.full(len(distances), speed)
        most[[0, -1]], push = (initial, 0), MOST_DRIVE * self._robot.most_push
        push = push if self._racing else min(push, GENTLE * grip * GRAVITY)
        geometry = np.r_[p["axles"], p["height"], self.wheels]
        return distances, _speeds(most, curvatures, distances[1] - distances[0], grip, push, geometry)

    def states(self, line: Line, distances: Array, speeds: Array, smoothing: float) -> Array:
        dt, curve = self._dt, line.curve
        durations = 2 * np.diff(distances) / (speeds[1:] + speeds[:-1])
        times = np.r_[0, np.cumsum(durations)]
        padded = np.arange(-5 * smoothing - dt, times[-1] + 5 * smoothing + 2 * dt, dt)
        padded -= padded[np.abs(padded).argmin()] * bool(speeds[0])
        steps = padded.clip(0, times[-1])
        k = np.minimum(np.searchsorted(times, steps, side="right") - 1, len(durations) - 1)
        along = distances[k] + (steps - times[k]) * (speeds[k] + np.interp(steps, times, speeds)) / 2
        along = gaussian_filter1d(along + speeds[0] * padded.clip(max=0), smoothing / dt, mode="nearest")
        along = along[padded > -dt / 2] if speeds[0] else along
        tangents, curvatures = curve(along, 1), np.interp(along, line.distances, line.curvatures, period=line.length)
        headings = np.unwrap(np.arctan2(tangents[:, 1], tangents[:, 0]))
        return self._robot.driving(curve(along), headings, curvatures, np.gradient(along, dt), dt)

    def evenly(self, states: Array, offsets: Array | float = 0.0) -> tuple[Array, Array]:
        """Return points along a motion, `SPACING` apart, and the speeds there."""
        points, speeds = states[:, :2] + offsets, np.hypot(states[:, 3], states[:, 4])
        lengths = travelled(points)
        rows = np.unique(lengths // (SPACING / 2), return_index=True)[1]
        if lengths[-1] < SHORTEST_ROUTE:
            return points[:0], speeds[:0]
        even = np.linspace(0, lengths[-1], round(lengths[-1] / SPACING) + 1)
        return CubicSpline(lengths[rows], points[rows])(even), np.interp(even, lengths, speeds)

    def redriven(self, points: Array, speeds: Array, initial: float, grip: float) -> Array:
        """Return the states along a changed line, nowhere faster than they were."""
        route = Route.through(points)
        self.check_bends(route, "the way", "")
        distances, feasible = self.profile(route, 0.0, 1.0, grip, max(speeds.max(), initial), initial)
        if feasible[0] < initial - 0.05:
            raise InputError("the car is too fast for the way back")
        were = np.interp(distances, route.distances, speeds)
        were = np.maximum(were, np.sqrt(np.maximum(initial**2 - 2 * BRAKING * distances, CREEP**2)))
        if initial:  # It takes over at the speed that the car has, and gathers more gently.
            were = np.minimum(were, np.sqrt(initial**2 + 2 * CarPilot.PUSH * (distances - 0.3 * initial).clip(0)))
        return self.states(route, distances, np.minimum(feasible, were), 0.1)
