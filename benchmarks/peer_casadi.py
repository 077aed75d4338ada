"""A problem for fatrop and IPOPT, by multiple shooting on our own equations, which GCC compiles for this processor."""

import hashlib
import itertools
import subprocess
from collections.abc import Callable, Iterator
from functools import partial

import casadi as ca
import numpy as np
from problems import Problem

from robot_learning.files import cache_folder
from robot_learning.robots.dynamics import free_timing

MOST_ITERATIONS = 200
COMPILE = ["gcc", "-O2", "-march=native", "-ffp-contract=fast", "-fno-math-errno", "-shared", "-fPIC"]
_knots: dict[int, dict[str, ca.Function]] = {}


def _compiled(name: str, arguments: list[ca.SX], results: list[ca.SX]) -> ca.Function:
    function = ca.Function(name, arguments, results, {"cse": True})
    library = cache_folder() / f"{hashlib.sha256(function.serialize().encode()).hexdigest()}.so"
    if not library.exists():
        generator = ca.CodeGenerator(name)
        generator.add(function)
        subprocess.run([*COMPILE, "-x", "c", "-", "-o", library], input=generator.dump(), text=True, check=True)
    return ca.external(name, str(library))


def _knot(problem: Problem) -> dict[str, ca.Function]:
    """Return one knot's functions of z = [x, u] and of its weights. All horizons share them."""
    model, robot = problem.model, problem.model.robot
    n, m = robot.state_size, robot.input_size
    z, weights, multipliers = ca.SX.sym("z", n + m), ca.SX.sym("w", robot.error_size + m), ca.SX.sym("l", n)
    fixed = np.zeros(model.dynamics.context_size), free_timing(problem.dt), model.weights
    following = model.dynamics.step.function(z[:n], z[n:], *fixed)
    residual = ca.vertcat(robot.difference(z[:n], ca.SX(problem.goal)), z[n:])
    cost, slopes = ca.dot(weights, residual**2) / 2, ca.jacobian(residual, z)
    functions = {
        "step": ([z], [following]),
        "slopes": ([z], [following, ca.jacobian(following, z)]),
        "cost": ([z, weights], [cost]),
        "gradient": ([z, weights], [ca.gradient(cost, z)]),
        "exact": ([z, weights, multipliers], ca.hessian(cost - ca.dot(multipliers, following), z)),
        "gauss_newton": (
            [z, weights, multipliers],
            [slopes.T @ ca.diag(weights) @ slopes, ca.gradient(cost - ca.dot(multipliers, following), z)],
        ),
    }
    return {name: _compiled(name, *own) for name, own in functions.items()}


def _programme(problem: Problem, hessian: str, solver: str) -> tuple[dict[str, ca.MX], dict[str, ca.Function]]:
    """Return the whole horizon's programme, and its derivatives put together from the knots'."""
    if id(problem.model) not in _knots:
        _knots[id(problem.model)] = _knot(problem)
    knot, horizon, n, m = _knots[id(problem.model)], problem.horizon, len(problem.start), len(problem.R)
    size = horizon * (n + m) + n
    w, p, scale, multipliers = ca.MX.sym("w", size), ca.MX.sym("p", 0), ca.MX.sym("s"), ca.MX.sym("l", n * horizon)
    z = ca.reshape(ca.vertcat(w, np.zeros(m)), n + m, -1)
    weights = np.array([problem.dt * np.r_[problem.Q, problem.R]] * horizon + [np.r_[problem.Qf, np.zeros(m)]]).T

    def diagonal(blocks: ca.MX) -> ca.MX:
        count = blocks.size2() // (n + m)
        return ca.sparsity_cast(blocks, ca.diagcat(*[blocks[:, : n + m].sparsity()] * count))

    cost = ca.sum2(knot["cost"].map(horizon + 1)(z, weights))
    gradient = ca.vec(knot["gradient"].map(horizon + 1)(z, weights))[:size]
    following, slopes = knot["slopes"].map(horizon)(z[:, :-1])
    ahead = ca.horzcat(ca.DM(n * horizon, n + m), ca.diagcat(*[ca.DM.eye(n + m)[:n, :]] * horizon))[:, :size]
    gaps = ca.vec(z[:n, 1:] - following), ahead - ca.horzcat(diagonal(slopes), ca.MX(n * horizon, n))
    bends, pulls = knot[hessian].map(horizon + 1)(
        z, scale * weights, ca.horzcat(ca.reshape(multipliers, n, -1), np.zeros(n))
    )
    whole = diagonal(bends)[:size, :size]
    second = [ca.triu(whole)] if solver == "ipopt" else [ca.vec(pulls)[:size] + ahead.T @ multipliers, whole]
    defects = ca.vec(z[:n, 1:] - knot["step"].map(horizon)(z[:, :-1]))
    derivatives = {
        "nlp_grad": ca.Function(
            "nlp_grad", [w, p, scale, multipliers], [cost, defects, ca.MX(size, 1), p]
        ),  # At the end.
        "nlp_grad_f": ca.Function("nlp_grad_f", [w, p], [cost, gradient] if solver == "ipopt" else [gradient]),
        "nlp_jac_g": ca.Function("nlp_jac_g", [w, p], gaps),
        "nlp_hess_l": ca.Function("nlp_hess_l", [w, p, scale, multipliers], second),
    }
    return {"x": w, "f": cost, "g": defects}, derivatives


def settings(solver: str, problem: Problem) -> Iterator[Callable[[float], Callable[[], float]]]:
    """Yield, for each Hessian and first barrier, a function from a tolerance to a solve. One that fails costs NaN."""
    horizon, n, m = problem.horizon, len(problem.start), len(problem.R)
    upper = np.tile(np.r_[np.full(n, np.inf), problem.limits], horizon + 1)[:-m]
    lower, guess = -upper, np.tile(np.r_[problem.start, problem.guess[0]], horizon + 1)[:-m]
    lower[:n] = upper[:n] = problem.start
    given = {
        name: ca.DM(value) for name, value in {"x0": guess, "lbx": lower, "ubx": upper, "lbg": 0, "ubg": 0}.items()
    }
    own = {"ipopt": {"sb": "yes"}, "fatrop": {}}[solver] | {"print_level": 0, "max_iter": MOST_ITERATIONS}
    options = {"print_time": False, "calc_lam_p": False, "show_eval_warnings": False}
    if solver == "fatrop":
        sizes = {"nx": [n] * (horizon + 1), "nu": [m] * horizon + [0], "ng": [0] * (horizon + 1)}
        options |= {"structure_detection": "manual", "N": horizon, "equality": [True] * (n * horizon), **sizes}

    def at(hessian: str, barrier: float, tolerance: float) -> Callable[[], float]:
        programme, derivatives = _programme(problem, hessian, solver)
        chosen = {"cache": derivatives, solver: own | {"tol": tolerance, "mu_init": barrier}}
        solve = ca.nlpsol("peer", solver, programme, options | chosen)

        def cost() -> float:
            found = solve(**given)["f"]
            return float(found) if solve.stats()["success"] else np.nan

        return cost

    for hessian, barrier in itertools.product(("gauss_newton", "exact"), (1e-2, 1e-5) if problem.limited else (1e-8,)):
        yield partial(at, hessian, barrier)
