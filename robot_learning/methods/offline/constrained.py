"""A car's quickest policy that keeps `constraints`, from logs alone.

Q is quadratic in the state and the motion, so its least is a motion that is linear in the state; the policy is the
nearest such that needs only what a taught policy sees.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.course import observe
from robot_learning.control.measures import as_means, from_zone
from robot_learning.control.skill import inputs_of, new_skill
from robot_learning.learning.assessment import Assessor, interval, taught_driver
from robot_learning.learning.fqe import quadratic
from robot_learning.methods.offline.fqi import FittedIteration
from robot_learning.methods.offline.game import play

HORIZON, ITERATIONS = 3.0, 200
"""The discount's time [s]."""
ROUNDS, FIRST_PRICE, BOUND = 24, 0.3, 300.0
"""Of the game. At a price of 1, being at a limit costs as much as the driver's pace earns."""
AIM = 0.01
"""It aims this share inside each limit."""
CAUTION, FASTEST = 0.02, 0.995
"""The cost of a motion that differs from the car's own by as much as the logs' usually do; and no speed is above
this quantile of theirs."""
ZONE_MARGIN, ZONE_SHARE = 0.12, 0.004
"""The game counts a zone as this much wider [m], and allows this share of the time in that."""


def _convex(Q: Array, first: int, least: float) -> None:
    """Raise the curvature of Q in the entries from `first` on. A saddle there would lead far from any log."""
    curvatures, axes = np.linalg.eigh(Q[first:, first:])
    Q[first:, first:] = axes * np.maximum(curvatures, least) @ axes.T


class Responder:
    """The game's first player. Its costs are the lost pace, the caution, and each limit's measure over that limit."""

    def __init__(self, assessor: Assessor, costs: Array) -> None:
        e, most = assessor.experience, assessor.rig.pilot.most.copy()
        most[0] = min(most[0], np.quantile(e.actions[:, 0], FASTEST))
        own = np.c_[e.situations, e.actions]
        self._typical, self._spread = own.mean(axis=0)[-2:], own.std(axis=0)[-2:]
        now, then = (
            np.c_[scenery, (situations - e.situations.mean(axis=0)) / e.situations.std(axis=0)]
            for scenery, situations in zip(assessor.scenery, (e.situations, e.following), strict=True)
        )
        seen, _ = e.paired([observe(assessor.rig, one.course, one.states, one.rows) for one in e.stretches])
        changes, pace = e.actions - seen[:, -2:], e.measures["time"]
        costs = np.c_[-pace / pace.mean(), CAUTION * ((changes / changes.std(axis=0)) ** 2).sum(axis=1), costs]
        features = quadratic(np.c_[now, (e.actions - self._typical) / self._spread])
        self._iteration = FittedIteration(features, np.exp(-e.period / HORIZON) * quadratic(then), costs)
        self._size, self._steered = now.shape[1] + 1, assessor.scenery[0].shape[1] + 1
        self._blank, whole = new_skill(seen, most, 1, np.random.default_rng(0)), np.c_[np.ones(len(now)), now]
        self._unseen = np.linalg.lstsq(whole[:, :-1], whole, rcond=None)[0]
        inputs = np.c_[inputs_of(self._blank, seen), np.ones(len(now))]
        self._from_inputs = np.linalg.lstsq(inputs, whole[:, :-1], rcond=1e-4)[0]

    def _greedy(self, theta: Array) -> tuple[Array, Array]:
        """The policy does not see the state's last entry, the car's acceleration."""
        n, Q = self._size, np.zeros((self._size + 2,) * 2)
        Q[np.triu_indices(n + 2)] = theta
        Q = (Q + Q.T) / 2
        _convex(Q, self._steered, 0.0)
        _convex(Q, n, CAUTION)
        gains = -self._unseen @ Q[:n, n:] @ np.linalg.inv(Q[n:, n:])
        lift = np.c_[np.eye(n), np.vstack([gains, np.zeros(2)])]
        V = lift @ Q @ lift.T
        return gains, (2 * V - np.diag(V.diagonal()))[np.triu_indices(n)]

    def __call__(self, prices: Array) -> dict[str, Array]:
        gains = self._iteration.best_response(np.r_[1, 1, prices], self._greedy, ITERATIONS)
        linear, most = self._from_inputs @ gains * self._spread, self._blank["most"]
        return self._blank | {
            "direct": linear[None, :-1] / most,
            "last_bias": (linear[None, -1:] + self._typical) / most,
        }


def constrained_policies(assessor: Assessor) -> Iterator[tuple[Mapping[str, Array], dict[str, float]]]:
    """Yield each round's policy that the logs cover, with the upper ends of its measures and its time."""
    rig, e, tube = assessor.rig, assessor.experience, assessor.rig.config.control.tube
    limits, measures = as_means({"error": tube} | rig.config.constraints.limits), dict(e.measures)
    if "zone" in limits:
        outside = np.concatenate([from_zone(rig, one.states[:-1]) for one in e.stretches])
        measures["zone"], limits["zone"] = (1 - outside / ZONE_MARGIN).clip(0), limits["zone"] + ZONE_SHARE
    respond = Responder(assessor, np.column_stack([measures[name] / limit for name, limit in limits.items()]))

    def evaluate(policy: dict[str, Array]) -> tuple[Array, dict[str, float]]:
        tried = assessor.tryouts(assessor.version.with_skill(policy), True, None, 1)
        value = assessor.from_logs(taught_driver(rig, policy), tried[0].shortfall if tried else np.zeros(2), measures)
        covered = not assessor.doubt(value)
        logs = {name: interval("logs", name, *own) for name, *own in zip(measures, *value[:2], strict=True)}
        highs = {name: logs[name].high if covered or name == "zone" else np.inf for name in limits}
        if tried:
            highs |= {n: min(highs[n], interval("model", n, tried[0].means[n]).high) for n in limits if n != "zone"}
        excess = np.log([max(own, 1e-9) / limits[name] for name, own in as_means(highs).items()]) + AIM
        if not (covered and tried):  # With no number, all that is known is which way it has left the logs.
            way = np.sign(np.mean(e.answers(taught_driver(rig, policy))[0][:, 0] - e.actions[:, 0]))
            return np.where(np.isfinite(excess), excess, way), {}
        return excess, highs | {"time": logs["time"].value, "zone": tried[0].means.get("zone", 0.0)}

    return (own for own in play(respond, evaluate, np.full(len(limits), FIRST_PRICE), BOUND, ROUNDS) if own[1])
