import re

import casadi as ca
import numpy as np
import pytest
import scipy.optimize
from conftest import ROOT, write_config
from numpy.testing import assert_allclose, assert_array_equal

import robot_learning as rl
from robot_learning.control.descent import Status
from robot_learning.robots.base import Limits, Robot
from robot_learning.robots.dynamics import Dynamics
from robot_learning.robots.model import Model
from robot_learning.robots.parameters import Block

START = np.r_[0, 0.3, 0, -0.8, 0, 0.5, 0, np.zeros(7)]
GOAL = np.r_[0.8, 0.8, -0.5, -1.4, 0.6, 1, -0.4, np.zeros(7)]
REACH = rl.QuadraticCost(np.diag(np.repeat([100, 1], 7)), 0.01 * np.eye(7), np.repeat([1000, 10], 7), GOAL)


@pytest.fixture(scope="module")
def iiwa(tmp_path_factory):
    urdf = re.sub(r"<dynamics[^>]*>", "", (ROOT / "sim/arm.urdf").read_text())
    return rl.load_model(write_config(tmp_path_factory.mktemp("iiwa"), urdf))


@pytest.fixture(scope="module")
def two(small_config):
    return rl.load_model(small_config)


def gravity(model, x):
    _, B = model.linearize(x, np.zeros(len(x) // 2), 0.01)
    return np.linalg.solve(B[len(x) // 2 :], -model.step(x, np.zeros(len(x) // 2), 0.01)[len(x) // 2 :])


def riccati(As, Bs, Q, R, P):
    gains = []
    for A, B in zip(As[::-1], Bs[::-1], strict=True):
        gains.insert(0, -np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A))
        P = Q + A.T @ P @ (A + B @ gains[0])
    return np.array(gains), P


@pytest.mark.parametrize(("n", "m"), [(1, 1), (4, 1), (7, 3), (15, 8), (30, 12)])
def test_time_varying_lqr_matches_the_textbook_recursion(n, m):
    rng = np.random.default_rng(n)
    A, B = np.eye(n) + rng.normal(size=(40, n, n)) / (3 * n**0.5), rng.normal(size=(40, n, m))
    Q, R = (root @ root.T + 0.1 * np.eye(len(root)) for root in (rng.normal(size=(n, n)), rng.normal(size=(m, m))))
    ours, (gains, value) = rl.time_varying_lqr(A, B, Q, R, 2 * Q), riccati(A, B, Q, R, 2 * Q)
    assert_allclose(ours.gains, gains, atol=1e-8)
    assert_allclose(ours.value, value, rtol=1e-8, atol=1e-8)


def test_lqr_is_the_limit_of_a_long_horizon_on_an_unstable_system():
    A, B, Q, R = np.array([[1.2, 0.1], [0, 1.1]]), np.array([[0], [0.1]]), np.eye(2), np.eye(1)
    finite, infinite = rl.time_varying_lqr([A] * 3000, [B] * 3000, Q, R, Q), rl.lqr(A, B, Q, R)
    assert_allclose(finite.gains[0], infinite.gains, rtol=1e-9)
    assert_allclose(finite.value, infinite.value, rtol=1e-9)
    with pytest.raises(rl.InputError, match="stabilised"):
        rl.lqr(A, np.zeros((2, 1)), Q, R)


@pytest.mark.parametrize(("limits", "optimum"), [(np.inf, 20.04745609), ([25, 60, 15, 25, 3, 3, 1], 20.19609452)])
def test_the_reach_has_the_optimum_that_crocoddyl_finds(iiwa, limits, optimum):
    plan = rl.ILQR(iiwa, REACH, horizon=50, dt=0.01, input_limits=limits).solve(START, gravity(iiwa, START))
    assert plan.converged
    assert plan.cost == pytest.approx(optimum, abs=1e-6)
    assert (np.abs(plan.inputs) <= limits).all()
    assert_allclose(plan.states, iiwa.rollout(START, plan.inputs, 0.01), atol=1e-9)


def test_gains_at_an_equilibrium_are_the_riccati_gains(two):
    x, Q = two.robot.home, np.array([[9, 1, 0, 0], [1, 5, 0, 0.2], [0, 0, 1, 0], [0, 0.2, 0, 1]])
    u = gravity(two, x)
    plan = rl.ILQR(two, rl.QuadraticCost(Q, 0.1, 3 * Q, x, input_goal=u), 32, 0.01).solve(x, u)
    A, B = two.linearize(x, u, 0.01)
    assert (plan.converged, plan.iterations) == (True, 0)
    assert_allclose(plan.gains, riccati([A] * 32, [B] * 32, 0.01 * Q, 0.001 * np.eye(2), 3 * Q)[0], atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_limited_and_constrained_plans_match_slsqp(two, seed):
    rng, horizon, dt, limits = np.random.default_rng(seed), 15, 0.03, np.array([6.0, 1.5])
    x0, goal = two.robot.home, two.robot.home + np.r_[rng.choice([-0.8, 0.8], 2), 0, 0]
    box = rl.StateLimits([-np.inf, -np.inf, -1.5, -1.5], [np.inf, np.inf, 1.5, 1.5])
    plan = rl.ILQR(two, rl.QuadraticCost(1, 0.05, 20, goal), horizon, dt, limits, [box]).solve(x0)

    def states(u):
        return two.rollout(x0, u.reshape(horizon, 2), dt)

    def cost(u):
        errors = states(u) - goal
        return dt / 2 * (np.sum(errors[:-1] ** 2) + 0.05 * u @ u) + 10 * np.sum(errors[-1] ** 2)

    inside = {"type": "ineq", "fun": lambda u: 1.5**2 - states(u)[1:, 2:].ravel() ** 2}
    bounds = [(-limit, limit) for limit in np.tile(limits, horizon)]
    truth = scipy.optimize.minimize(
        cost, np.zeros(30), method="SLSQP", bounds=bounds, constraints=inside, options={"ftol": 1e-11, "maxiter": 500}
    )
    assert plan.converged
    assert np.abs(plan.states[:, 2:]).max() == pytest.approx(1.5, abs=2e-5)
    assert plan.cost == pytest.approx(cost(plan.inputs.ravel()))
    assert plan.cost == pytest.approx(truth.fun, rel=1e-4)


def test_a_tool_reaches_its_target_and_stays_above_a_plane(iiwa):
    x = ca.SX.sym("x", 14)
    tool = ca.Function("tool", [x], [iiwa.robot.point(x, None)])
    assert_allclose(tool(np.zeros(14)).full().ravel(), [0, 0, 1.261], atol=1e-12)
    target, speeds = np.array([0.3, 0.5, 0.6]), np.repeat([0, 1], 7)
    cost = rl.ToolCost(target, 100, 1e5) + rl.QuadraticCost(speeds, 1e-3, speeds, np.zeros(14))
    free = rl.ILQR(iiwa, cost, 60, 0.02).solve(START, gravity(iiwa, START))
    assert free.converged
    assert_allclose(tool(free.states[-1]).full().ravel(), target, atol=1e-3)
    plane = rl.ToolLimits([-np.inf, -np.inf, 0.7], [np.inf] * 3)
    held = rl.ILQR(iiwa, cost, 60, 0.02, constraints=[plane]).solve(START, gravity(iiwa, START))
    assert held.converged
    assert_allclose(tool(held.states[-1]).full().ravel(), [0.3, 0.5, 0.7], atol=2e-3)
    assert tool(held.states.T).full()[2].min() > 0.7 - 2e-5


def test_a_receding_horizon_arrives_with_fewer_iterations_than_cold_solves(iiwa):
    warm, cold = (rl.ILQR(iiwa, REACH, 50, 0.01, [25, 60, 15, 25, 3, 3, 1]) for _ in range(2))
    x, plan, saved = START, warm.solve(START, gravity(iiwa, START)), 0
    for step in range(150):
        x = iiwa.step(x, plan.inputs[0], 0.01)
        plan = warm.resolve(x)
        assert plan.converged
        if step % 30 == 0:
            fresh = cold.solve(x, gravity(iiwa, x))
            assert plan.cost == pytest.approx(fresh.cost, rel=1e-6)
            saved += fresh.iterations - plan.iterations
    assert saved > 0
    assert_allclose(x[:7], GOAL[:7], atol=0.2)


def test_failures_say_why_and_leave_the_next_solve_unharmed(two):
    x0, cost = two.robot.home, rl.QuadraticCost(1, 0.05, 20, np.array([1, 1, 0, 0]))
    solver = rl.ILQR(two, cost, 40, 0.02, np.inf)
    before, diverged = solver.solve(x0), solver.solve(x0, [1e200, 1e200])
    assert (diverged.status, diverged.converged, diverged.usable) == (Status.DIVERGED, False, False)
    assert "not finite" in diverged.message
    assert_array_equal(solver.resolve(x0).inputs, before.inputs)
    assert rl.ILQR(two, cost, 40, 0.02, max_iterations=1).solve(x0).status is Status.ITERATION_LIMIT
    far = rl.StateLimits([1.9, -9, -9, -9], [2, 9, 9, 9])
    infeasible = rl.ILQR(two, cost, 10, 0.02, 1.0, [far]).solve(x0)
    assert (infeasible.status, infeasible.usable) == (Status.INFEASIBLE, False)
    assert infeasible.violation > 1


def test_no_input_cost_is_regularised(two):
    goal = two.robot.home + np.array([0.3, -0.3, 0, 0])
    plan = rl.ILQR(two, rl.QuadraticCost(0, 0, 1, goal), 20, 0.02, np.inf).solve(two.robot.home)
    assert plan.converged
    assert_allclose(plan.states[-1], goal, atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cost": rl.QuadraticCost(np.eye(3), 1, 1, np.zeros(4))}, "Q has shape"),
        ({"cost": rl.QuadraticCost(1, -1, 1, np.zeros(4))}, "R has a negative eigenvalue"),
        ({"cost": rl.ToolCost([0, 0, 0], 1, 1, link="tipp")}, "Did you mean `tip`"),
        ({"horizon": 0}, "horizon is 0"),
        ({"input_limits": [1, -1]}, "input_limits"),
    ],
)
def test_bad_problems_are_named(two, arguments, message):
    with pytest.raises(rl.InputError, match=message):
        rl.ILQR(two, **{"cost": rl.QuadraticCost(1, 1, 1, np.zeros(4)), "horizon": 5, "dt": 0.01, **arguments})


class Turntable(Robot):
    """An angle kept on the unit circle, driven through a lag: a pose on a manifold, and an actuator state."""

    coordinates, inputs, pose_size, rate_size = ("angle",), ("drive",), 2, 2
    force_scale, limits = np.ones(1), Limits(*[np.array([5.0])] * 5)

    def __init__(self):
        self.declare({"lag": Block.of(0.1)}, [])

    def imbalance(self, x, a, u, sliding, p, step):
        return a[0] - x[3] + x[1]

    def retract(self, x, e):
        c, s = ca.cos(e[0]), ca.sin(e[0])
        return ca.vertcat(c * x[0] - s * x[1], s * x[0] + c * x[1], x[2:] + e[1:])

    def difference(self, x, y):
        return ca.vertcat(ca.atan2(x[1] * y[0] - x[0] * y[1], x[0] * y[0] + x[1] * y[1]), x[2:] - y[2:])

    braking = describe = None


def test_the_solver_works_in_the_tangent_of_a_manifold():
    robot = Turntable()
    model = Model(Dynamics(robot), robot.parameters.nominal)
    x, goal = np.r_[np.cos(3), np.sin(3), 0.2, 0.1], np.r_[np.cos(-2.8), np.sin(-2.8), 0, np.sin(-2.8)]
    A, B = model.linearize(x, [0.3], 0.02)
    nudged = model.step(model.dynamics.retract(x, 1e-7 * np.eye(3))[0], [0.3], 0.02)
    assert_allclose(A, model.difference(nudged, model.step(x, [0.3], 0.02)).T / 1e-7, atol=1e-6)
    plan = rl.ILQR(model, rl.QuadraticCost(1, 0.01, 1e4, goal), 80, 0.02).solve(x)
    assert B.shape == (3, 1)
    assert plan.converged
    assert_allclose(plan.states[-1], goal, atol=1e-2)
    assert plan.states[:, 0].max() < -0.8
