"""A car's quickest policy that keeps `constraints`, from logs alone.

Q is quadratic in the state and the motion, so its least is a motion that is linear in the state; the policy is the
nearest such that needs only what a taught policy sees.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.course import observe
from robot_learning.control.measures import as_means, from_zone
from robot_learning.control.road import BENDS, NEARNESS, OFFSET
from robot_learning.control.skill import inputs_of, new_skill
from robot_learning.learning.assessment import Assessor, interval, taught_driver
from robot_learning.learning.fqe import quadratic
from robot_learning.methods.offline.fqi import FittedIteration
from robot_learning.methods.offline.game import play

HORIZON, ITERATIONS = 10.0, 300
"""The discount's time [s]."""
ROUNDS, FIRST_PRICE, BOUND = 24, 0.3, 300.0
"""Of the game. At a price of 1, being at a limit costs as much as the driver's pace earns."""
AIM = 0.02
"""It aims this share inside each limit."""
CAUTION, FASTEST = 0.04, 0.995
"""The cost of a motion that differs from the car's own by as much as the logs' usually do; and no speed is above
this quantile of theirs."""
CLEARANCE = 0.06
"""It aims to pass a zone by this much [m]."""


def _convex(Q: Array, first: int, least: float) -> None:
    """Raise the curvature of Q in the entries from `first` on. A saddle there would lead far from any log."""
    curvatures, axes = np.linalg.eigh(Q[first:, first:])
    Q[first:, first:] = axes * np.maximum(curvatures, least) @ axes.T


class Responder:
    """The game's first player. Its costs are the lost pace, the caution, and each limit's measure over that limit."""

    def __init__(self, assessor: Assessor, costs: Array) -> None:
        e, most = assessor.experience, assessor.rig.pilot.most.copy()
        most[0] = min(most[0], np.quantile(e.actions[:, 0], FASTEST))
        self._typical, self._spread = e.actions.mean(axis=0), e.actions.std(axis=0)
        self.usual = np.abs(costs.mean(axis=0))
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
        """Caution keeps its share of the cost, however high the prices."""
        gains = self._iteration.best_response(np.r_[1, max(prices @ self.usual, 1), prices], self._greedy, ITERATIONS)
        linear, most = self._from_inputs @ gains * self._spread, self._blank["most"]
        return self._blank | {
            "direct": linear[None, :-1] / most,
            "last_bias": (linear[None, -1:] + self._typical) / most,
        }


def _towards_zone(assessor: Assessor) -> Array:
    """Return a cost that stands in for being inside, and that Q can express: the offset towards it, while near it."""
    e, zone = assessor.experience, assessor.rig.config.constraints.zone
    assert zone
    course, nearness = e.stretches[0].course, e.scenery[:, NEARNESS - BENDS.start]
    centre = np.r_[zone.centre[:2], np.zeros(6)][None]
    side = np.copysign(1, course.road(centre, np.array([from_zone(assessor.rig, course.states).argmin()]))[0, OFFSET])
    return side * e.situations[:, OFFSET] * nearness / zone.radius


def constrained_policies(assessor: Assessor) -> Iterator[tuple[Mapping[str, Array], dict[str, float]]]:
    """Yield each round's policy that the guard lets finish, with its time and the upper ends of its measures."""
    rig, e = assessor.rig, assessor.experience
    unnamed = {"error": rig.config.control.tube, "acceleration": float(np.sqrt(e.measures["acceleration"].mean()))}
    limits = as_means(unnamed | rig.config.constraints.limits)
    costs = [_towards_zone(assessor) if name == "zone" else e.measures[name] / own for name, own in limits.items()]
    respond = Responder(assessor, np.column_stack(costs))
    earlier = list[Array]()

    def evaluate(policy: dict[str, Array]) -> tuple[Array, dict[str, float]]:
        driver, tried = taught_driver(rig, policy), assessor.tryouts(assessor.version.with_skill(policy), True, None, 1)
        if not tried:  # The prices go back the way that they came; at first, by whether it is faster than the logs.
            faster = np.mean(e.answers(driver)[0][:, 0] - e.actions[:, 0])
            return -np.sign(earlier[-1]) if earlier else np.full(len(limits), np.sign(faster)), {}
        means, shortfall, clearance = tried[0]
        highs = {name: interval("model", name, means[name]).high for name in limits}
        if covered := not assessor.doubt(value := assessor.from_logs(driver, shortfall)):
            logs = {name: interval("logs", name, *own) for name, *own in zip(e.measures, *value[:2], strict=True)}
            highs |= {name: min(highs[name], logs[name].high) for name in limits if name != "zone"}
        excess = [
            (CLEARANCE - clearance) / rig.config.control.tube if name == "zone" else np.log(own / limits[name]) + AIM
            for name, own in as_means(highs).items()
        ]
        earlier.append(np.array(excess))
        return earlier[-1], highs | {"time": 1 / means["time"], "uncovered": not covered}

    return (own for own in play(respond, evaluate, FIRST_PRICE / respond.usual.clip(1), BOUND, ROUNDS) if own[1])
