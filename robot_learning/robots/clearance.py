"""How far an arm is from itself, the floor and the walls of its workspace.

Meshes are never read. Each moving link is a capsule about the line from its joint to the next, and
the tool one to its tip. That is coarse, so it steers our own motions, and a user's are held only to
the workspace that the user gave.
"""

import itertools
from functools import cached_property

import casadi as ca
import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.loading import Setup
from robot_learning.kernels.kernel import BoundKernel, Kernel
from robot_learning.robots.mechanism import Mechanism
from robot_learning.robots.rigid_body import Tree

RADIUS_SHARE = 0.05
KEPT = 0.8
"""What is nearer than its clearance even at home must keep this share of the distance that it has there."""
CANDIDATES = 2000
"""Poses that are tried for a home."""


def _apart(a: ca.SX, b: ca.SX, c: ca.SX, d: ca.SX) -> ca.SX:
    """Return the distance between the segments ab and cd (Ericson, Real-Time Collision Detection, 5.1.9)."""
    u, v, w = b - a, d - c, a - c
    uu, uv, vv, uw, vw = ca.dot(u, u) + 1e-12, ca.dot(u, v), ca.dot(v, v) + 1e-12, ca.dot(u, w), ca.dot(v, w)

    def unit(value: ca.SX) -> ca.SX:
        return ca.fmin(ca.fmax(value, 0), 1)

    t = unit((uv * unit((uv * vw - uw * vv) / (uu * vv - uv**2 + 1e-12)) + vw) / vv)
    return ca.sqrt(ca.sumsqr(w + unit((uv * t - uw) / uu) * u - t * v))


class Clearance:
    """Gaps [m] are those of each point to the six walls, and then those between links that are not neighbours."""

    def __init__(self, setup: Setup, tree: Tree, mechanism: Mechanism, tip: Array, span: Array) -> None:
        self._setup, self._span, limits = setup, span, setup.config.limits
        self._q = q = ca.SX.sym("q", span.shape[1])
        turn, tool = tree.frame(q, mechanism.tool)
        self._names = [*(joint.child for joint in tree.joints), mechanism.tool]
        self._points = [*(tree.frame(q, link)[1] for link in self._names[:-1]), tool + turn @ tip]
        self._parents = [*(mount.body for mount in tree.mounts), tree.links[mechanism.tool].body]
        poses = np.random.default_rng(0).uniform(span[0], span[1], (8, len(span[0])))
        places = ca.Function("places", [q], [ca.horzcat(*self._points)])
        samples = np.array([places(pose).full().T for pose in poses])
        self._moves = np.ptp(samples, axis=0) > 1e-6  # The base cannot be moved out of the floor.
        self._lengths = np.linalg.norm(samples - samples[:, self._parents], axis=2).max(axis=0)
        self._lengths[np.array(self._parents) < 0] = 0
        self.length = float(self._lengths.sum())
        self.radius = RADIUS_SHARE * self.length if limits.clearance is None else limits.clearance
        self._box = np.array([limits.workspace.get(axis, (-np.inf, np.inf)) for axis in ("x", "y", "z")])
        self._walls = self._moves[..., None] & np.isfinite(self._box)
        self._walled = bool(self._walls.any())
        """Which of (points, axes, sides) the user's workspace bounds."""
        self._box[2, 0] = self._box[2, 0] if "z" in limits.workspace else 0.0
        self._home = span.mean(axis=0)

    @cached_property
    def _pairs(self) -> list[tuple[int, int]]:
        """Segments, by their far ends, with enough of the chain between them not to touch at the joints."""

        def chain(point: int) -> set[int]:
            return {point} | chain(self._parents[point]) if point >= 0 else set()

        return [
            (i, j)
            for i, j in itertools.combinations(np.flatnonzero(self._lengths > 1e-6).tolist(), 2)
            if self._lengths[list((chain(i) ^ chain(j)) - {i, j})].sum() > 3 * self.radius + 1e-6
        ]

    @cached_property
    def _kernel(self) -> Kernel:
        points, box = self._points, self._box.clip(-1e3, 1e3)
        walls = [side * (box[axis, k] - p[axis]) for p in points for axis in range(3) for k, side in enumerate((-1, 1))]
        ends = [(points[self._parents[i]], points[i], points[self._parents[j]], points[j]) for i, j in self._pairs]
        return Kernel([self._q], [], [ca.vertcat(*walls, *(_apart(*four) for four in ends))])

    @cached_property
    def _wanted(self) -> Array:
        walls = np.where(np.repeat(self._moves.ravel(), 2), self.radius, -np.inf)
        return np.r_[walls, np.full(len(self._pairs), 2 * self.radius)]

    @cached_property
    def _given(self) -> np.ndarray:
        return np.r_[self._walls.ravel(), np.zeros(len(self._pairs), bool)]

    def _gaps(self, states: Array) -> Array:
        return self._kernel(np.atleast_2d(states)[:, : len(self._home)])[0]

    def _explain(self, gap: int) -> str:
        if gap >= self._walls.size:
            first, second = (self._names[self._parents[i]] for i in self._pairs[gap - self._walls.size])
            return f"`{second}` comes too near `{first}`"
        point, axis, side = np.unravel_index(gap, self._walls.shape)
        wall = f"{'xyz'[axis]} = {self._box[axis, side]:g} of `limits.workspace`" if self._given[gap] else "the floor"
        return f"`{self._names[point]}` comes within {self.radius:.2g} m of {wall}"

    def clearest(self) -> Array:
        """Return a pose near the middle of the limits from which the arm has the most room to move."""
        middle, rng = self._span.mean(axis=0), np.random.default_rng(0)
        half = np.minimum(np.diff(self._span, axis=0)[0] / 2, np.pi)
        shares = rng.uniform(-0.7, 0.7, (CANDIDATES, len(middle))) * rng.uniform(0, 1, (CANDIDATES, 1)) ** 0.5
        shares[0] = 0
        poses, moves = (
            (middle + half * shares).round(2),
            np.minimum(half / 3, 0.7) * rng.uniform(-1, 1, (16, len(half))),
        )
        wanted = np.where(self._given | (self._gaps(middle)[0] >= -self.radius), self._wanted, -np.inf)
        clear = (self._gaps(poses) >= wanted).all(axis=1)
        room = np.mean([(self._gaps(poses + move) >= wanted).all(axis=1) for move in moves], axis=0)
        return poses[np.argmax(2 * clear + room - 0.3 * np.linalg.norm(shares, axis=1))]

    def default_home(self) -> Array:
        return self.clearest() if self._walled else self._span.mean(axis=0)

    def settle(self, home: Array) -> None:
        """Take the pose that is known to be free."""
        self._home = home[: len(self._home)]
        if problem := self.outside(home)[1]:
            remedy = "The whole arm must fit: widen it, lower `limits.clearance`, or choose another `task.home`."
            raise self._setup.error("limits.workspace", f"at home, {problem}. {remedy}")

    def _first(self, gaps: Array, needed: Array) -> tuple[int, str]:
        for row in np.flatnonzero((gaps < needed).any(axis=1))[:1]:
            return int(row), self._explain(int(np.argmax(needed - gaps[row])))
        return 0, ""

    def outside(self, states: Array) -> tuple[int, str]:
        """Return the first state that leaves the user's workspace and how; or no words."""
        if not self._walled:
            return 0, ""
        return self._first(self._gaps(states), np.where(self._given, self._wanted, -np.inf))

    def _needed(self, known: Array) -> Array:
        """Return the least gaps, given some that are known to be free."""
        # An arm that hangs below its root has no floor there.
        relaxed = np.where(known < -self.radius, -np.inf, known - (1 - KEPT) * np.abs(known) - 1e-9)
        return np.minimum(self._wanted, np.where(self._given, known - 1e-9, relaxed))

    def blocked(self, states: Array) -> str:
        """Return what a motion comes too near, unless it is no worse than at home and at the motion's two ends."""
        gaps = self._gaps(states)
        return self._first(gaps, self._needed(np.minimum(self._gaps(self._home)[0], gaps[[0, -1]].min(axis=0))))[1]

    @cached_property
    def _usual(self) -> Array:
        return self._needed(self._gaps(self._home)[0])

    def way(self, poses: Array, aims: Array) -> Array:
        """Return the share of the way from each pose to its aim that is free, to first order. A way out always is."""
        now, then = np.split(self._gaps(np.vstack([poses, aims])), 2)
        return (
            (np.maximum(now - self._usual, 0) / np.maximum(now - then, 1e-12) + (then >= now)).min(axis=1).clip(max=1)
        )

    @cached_property
    def _bound(self) -> BoundKernel:
        return self._kernel.bind()

    def escaped(self, state: Array) -> bool:
        """Return whether a joint or the tool's tip is itself outside the workspace."""
        return bool(self._walled and self._bound(state[: len(self._home)])[0][self._given].min() < 0)
