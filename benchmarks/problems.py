"""The optimal control problems that every solver is given, and the robots of other sizes."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pybullet_data

import robot_learning as rl
from robot_learning.arrays import Array
from robot_learning.config.loading import load_setup
from robot_learning.robots.dynamics import control_timing
from robot_learning.robots.model import Model

HORIZONS = (20, 100, 500)
IIWA_START, IIWA_GOAL = np.array([0, 0.3, 0, -0.8, 0, 0.5, 0]), np.array([0.8, 0.8, -0.5, -1.4, 0.6, 1, -0.4])
IIWA_LIMITS = np.array([25.0, 60, 15, 25, 3, 3, 1])


class Problem(NamedTuple):
    """`rl.QuadraticCost` with diagonal weights, from a first guess of the input that holds the start."""

    name: str
    model: Model
    urdf: str
    dt: float
    start: Array
    goal: Array
    Q: Array
    R: Array
    Qf: Array
    limits: Array
    horizon: int = 50

    @property
    def limited(self) -> bool:
        return bool(np.isfinite(self.limits).any())

    @property
    def guess(self) -> Array:
        dynamics, rest = self.model.dynamics, np.zeros(2 * self.model.robot.rate_size)
        held = dynamics.feedforward(*[self.start] * 3, rest, control_timing(self.dt), self.model.weights)[0]
        return np.tile(held if self.urdf else self.start[-len(held) :], (self.horizon, 1))


def doubled(urdf: str) -> str:
    """Return two copies of an arm on its base."""
    base = re.search(r'<parent link="(.*?)"', urdf)[1]
    body = re.search(r"<joint.*</link>", urdf, re.DOTALL)[0]
    twin = re.sub(rf'((?:<joint name|<link name|link)=")(?!{base}")', r"\1twin_", body)
    return urdf.replace(body, body + twin)


def _model(folder: Path, urdf: str = "", kind: str = "arm", more: str = "") -> Model:
    (folder / "robot.urdf").write_text(urdf)
    (folder / "robot.yaml").write_text(f"robot: {{kind: {kind}, {'urdf: robot.urdf, ' * bool(urdf)}{more}}}")
    return rl.load_model(folder / "robot.yaml")


def _arm(folder: Path, name: str, urdf: str, joints: list[int], goal: Array) -> Problem:
    n = len(joints)
    ends = np.r_[IIWA_START[joints], np.zeros(n)], np.r_[goal, np.zeros(n)]
    weights = np.repeat([100.0, 1.0], n), np.full(n, 0.01), np.repeat([1000.0, 10.0], n)
    return Problem(name, _model(folder, urdf), urdf, 0.01, *ends, *weights, IIWA_LIMITS[joints])


def _robots(folder: Path, rng: np.random.Generator) -> Iterator[Problem]:
    iiwa, cartpole = (
        re.sub(r"<dynamics[^>]*>", "", urdf)
        for urdf in (
            (Path(pybullet_data.getDataPath()) / "kuka_iiwa/model.urdf").read_text(),
            load_setup("cartpole").urdf,
        )
    )
    yield _arm(folder, "Arm of 7, the design's reach", iiwa, [*range(7)], IIWA_GOAL)
    two = re.sub(r'(joint_[13567]" type=)"revolute"', r'\1"fixed"', iiwa)
    for urdf, joints in ((two, [1, 3]), (iiwa, [*range(7)]), (doubled(iiwa), [*range(7)] * 2)):
        yield _arm(
            folder, f"Arm of {len(joints)}", urdf, joints, IIWA_START[joints] + rng.uniform(-0.7, 0.7, len(joints))
        )

    cartpole = cartpole.replace('"continuous">', '"revolute"><limit lower="-20" upper="20" effort="1" velocity="99"/>')
    weights = np.array([1, 1, 0.1, 0.1]), np.array([0.01]), np.array([100.0, 100, 10, 10])
    ends = np.array([0, rng.uniform(0, 0.2), 0, 0]), np.array([0, np.pi, 0, 0])
    yield Problem(
        "Cart-pole", _model(folder, cartpole, more="passive: [pole]"), cartpole, 0.02, *ends, *weights, np.array([10.0])
    )

    model = _model(folder, kind="helicopter")
    start, Q = model.robot.home, np.r_[[10.0] * 3, [1.0] * 9, np.zeros(4)]
    goal = start + np.r_[rng.uniform(-1.5, 1.5, 3), np.zeros(14)]
    yield Problem("Helicopter", model, "", 0.02, start, goal, Q, np.ones(4), 10 * Q, np.array([0.3, 0.3, 0.3, 0.6]))

    start, Q = np.array([0, 0, 0, 2.0, 0, 0, 0, 0]), np.array([0, 10.0, 1, 1, 0, 0.1, 0, 0])
    goal = np.array([0, rng.uniform(0.5, 1), 0, 3, 0, 0, 0, 0])
    yield Problem(
        "Car", _model(folder, kind="car"), "", 0.02, start, goal, Q, np.array([0.01, 1]), 10 * Q, np.array([6, 0.2])
    )


def problems(folder: Path, seed: int) -> Iterator[list[Problem]]:
    """Yield each robot's horizons, without limits and then with. The seed draws the goals."""
    for problem in _robots(folder, np.random.default_rng(seed)):
        for limits in (np.inf * problem.limits, problem.limits):
            yield [
                problem._replace(limits=limits, horizon=n) for n in ((50,) if "design" in problem.name else HORIZONS)
            ]
