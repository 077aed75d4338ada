"""The published methods, the certificate and the Gymnasium environment."""

import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import scipy
from conftest import bundled_rig
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_allclose

import robot_learning as rl
from robot_learning.config.loading import load_setup
from robot_learning.control import clf
from robot_learning.control.lqr import quadratics
from robot_learning.control.published import first_version
from robot_learning.control.rig import Rig
from robot_learning.learning.certificate import certify
from robot_learning.methods.daclyf import fit_residuals, trust
from robot_learning.methods.local_dpi import constrained_expert, fit_local
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.workflows.evaluate import score, unseen_passes
from robot_learning.workflows.train import train
from robot_learning.workflows.trials import run_guarded

UNFILTERED = {"control": {"tube": 5}, "limits": {"effort_rate": 1e4}}
A, B = np.array([[1, 0.1], [0, 0.95]]), np.array([[0], [0.1]])


def tried(run, version=None):
    rig, version = run.rig, version or run.version()
    with closing(build_plant(rig.setup, rig.robot, run.seed)) as plant:
        one = unseen_passes(build_task(rig), run.seed, run.model, run.model)[0]
        return score(rig, [run_guarded(rig, plant, version, 1.0, one)])


def trained(tmp_path, name, **sections):
    list(train(bundled_rig(tmp_path, name, **sections), tmp_path / "run", seed=2))
    return rl.Run(tmp_path / "run")


def test_quadratics_agree_with_the_riccati_equation_and_value_other_gains_higher():
    F, C, regulator = (
        np.tile(np.hstack([A, B]), (400, 1, 1)),
        np.diag([2, 1, 0.3]),
        rl.lqr(A, B, np.diag([2, 1]), [[0.3]]),
    )
    best = quadratics(F, C, np.zeros((2, 2)))
    assert_allclose(best.values[0], regulator.value)
    assert_allclose(best.gains[0], regulator.gains)
    other, closed = quadratics(F, C, np.zeros((2, 2)), 0.5 * best.gains), A + 0.5 * B @ regulator.gains
    stage = C[:2, :2] + 0.3 * 0.25 * regulator.gains.T @ regulator.gains
    assert_allclose(other.values[0], scipy.linalg.solve_discrete_lyapunov(closed.T, stage), rtol=1e-6)


def test_local_models_recover_slopes_and_a_time_varying_offset():
    rng, offsets = np.random.default_rng(0), 0.1 * np.sin(np.arange(200) / 20)
    states, actions = np.ones((4, 201, 3)), rng.normal(size=(4, 201, 1))
    states[:, 0, :2] = rng.normal(size=(4, 2))
    for t, offset in enumerate(offsets):
        states[:, t + 1, :2] = states[:, t, :2] @ A.T + actions[:, t] @ B.T + [0, offset] + rng.normal(0, 1e-3, (4, 2))
    F, noise = fit_local(states, actions, 10)
    assert_allclose(F[:, :2, [0, 1, 3]], np.tile(np.hstack([A, B]), (200, 1, 1)), atol=2e-3)
    assert_allclose(F[:, 1, 2], offsets, atol=0.02)
    assert noise[:, 0, 0].mean() == pytest.approx(1e-6, rel=0.2)


def test_the_expert_sits_on_its_trust_region_by_a_monte_carlo_count():
    rng, steps, precision = np.random.default_rng(0), 60, np.array([25.0])
    F, policy = np.tile(np.hstack([A, B]), (steps, 1, 1)), np.tile([[-0.2, -0.2]], (steps, 1, 1))
    gaps = []
    for limit in (0.05, 0.5, 5.0):
        expert, claimed = constrained_expert(
            F, np.zeros((steps, 2, 2)), np.diag([2, 1, 0.3]), np.eye(2), policy, precision, limit
        )
        x, ratios = rng.normal(size=(20000, 2)), []
        for t in range(steps):
            spread, mean = expert.actions[t, 2, 2] ** -0.5, x @ expert.gains[t, 0]
            u = rng.normal(mean, spread)
            ratios.append(scipy.stats.norm.logpdf(u, mean, spread) - scipy.stats.norm.logpdf(u, x @ policy[t, 0], 0.2))
            x = x @ A.T + u[:, None] @ B.T
        assert np.mean(ratios) == pytest.approx(claimed, rel=0.05)
        assert claimed == pytest.approx(limit, rel=0.1)
        gaps.append(np.linalg.norm(expert.gains[0] - rl.lqr(A, B, np.diag([2, 1]), [[0.3]]).gains))
    assert gaps == sorted(gaps, reverse=True)


@pytest.mark.parametrize(("method", "episodes"), [("local_dpi", 24), ("robust_dpi", 48)])
def test_dpi_as_published_lowers_the_cost_of_hovering(tmp_path, method, episodes):
    learning = {"method": method, "episodes": episodes, "plants": 2}
    run = trained(tmp_path, "helicopter", task={"kind": "hover", "duration": 4}, learning=learning, **UNFILTERED)
    assert len(run.last_update().lineage) == 5
    assert tried(run)["cost"] < tried(run, run.version(0))["cost"] / (3 if method == "local_dpi" else 1.2)
    assert_allclose(run.model.weights, run.rig.robot.parameters.nominal)


def test_the_clf_has_the_papers_constants_and_its_closed_form_solves_the_qp():
    P, alpha = clf.lyapunov_matrix()
    assert_allclose([*P.ravel(), alpha], [17.32, 1, 1, 0.1732, 0.0575], rtol=1e-3)
    rig = Rig(load_setup("segway"))
    policy, home = clf.ClfPolicy(rig, first_version(rig)), rig.robot.home[None]
    assert policy.terms(home + np.array([0, 0.01, 0, 0.1]), home, home).pd == pytest.approx(
        3.2 * 0.01 + 0.1 * 0.1, rel=0.01
    )
    assert [trust(1), trust(20), trust(30)] == pytest.approx([0.01, 0.99, 0.99])
    rng = np.random.default_rng(0)
    for _ in range(20):
        (pd, before, a), shortfall = rng.normal(size=(3, 2)) * [[1], [1], [5]], 5 * rng.normal()

        def objective(change, pd=pd, before=before, a=a, shortfall=shortfall):
            slack = max(shortfall + a @ change, 0)
            weight = clf.SLACK_WEIGHT * a @ a / (1 + clf.SMOOTHING)
            return np.sum((pd + change) ** 2) + clf.SMOOTHING * np.sum((change - before) ** 2) + weight * slack**2

        assert_allclose(clf.correction(pd, before, a, shortfall), scipy.optimize.minimize(objective, pd).x, atol=1e-4)


def test_the_networks_separate_what_the_input_does_from_the_rest():
    rng = np.random.default_rng(0)
    x, u = rng.uniform(-1, 1, (2, 300, 1))
    weights = fit_residuals(x, u, (np.sin(2 * x) * u + x**2)[:, 0], 60, rng)
    assert np.abs(clf.network(weights, "a", x) - np.sin(2 * x)).mean() < 0.03
    assert np.abs(clf.network(weights, "b", x) - x**2).mean() < 0.03


def test_daclyf_repairs_the_given_models_qp_and_the_default_beats_it(tmp_path, bundled_run):
    run = trained(tmp_path, "segway", learning={"method": "daclyf", "episodes": 20, "epochs": 20}, **UNFILTERED)
    learned = run.version()
    given = replace(learned, policy={k: v * (k == "clf_trust") for k, v in learned.policy.items()})
    errors = [tried(run, version)["rms_error"] for version in (learned, given)]
    assert tried(bundled_run("segway"))["rms_error"] < errors[0] < errors[1] / 2
    assert np.isfinite(run.policy(np.full((3, run.policy.observation_size), 1e30))).all()


@pytest.mark.parametrize(("method", "lineage"), [("batch", [0, 2]), ("model_dagger", [0, 1, 2])])
def test_batch_identification_fits_once_and_dagger_explores_half_of_each_episode(tmp_path, method, lineage):
    run = trained(tmp_path, "helicopter", learning={"method": method, "batch": 2, "episodes": 3})
    assert run.last_update().lineage[:3] == lineage
    assert tried(run)["rms_error"] < 0.012
    halves = np.abs(np.diff(run.episode(3).streams["sent"], axis=0))[:-1].reshape(2, -1).mean(axis=1)
    assert (halves[0] > 2 * halves[1]) == (method == "model_dagger")


@pytest.mark.parametrize(
    ("name", "method", "message"),
    [
        ("helicopter", "local_dpi", "whole number of `task.laps`"),
        ("arm", "robust_dpi", "the same motion"),
        ("car", "daclyf", "one motor"),
    ],
)
def test_a_method_that_does_not_suit_the_task_is_refused(tmp_path, name, method, message):
    with pytest.raises(rl.InputError, match=message):
        first_version(bundled_rig(tmp_path, name, learning={"method": method}))


def test_the_certificate_rests_on_one_episode_and_counts_later_breaches(arm_run):
    episodes = arm_run.episodes
    certificate = certify(arm_run, episodes)
    assert (certificate.episode, certificate.steps) == (3, 3000)
    assert certificate.kept >= 0.99
    assert certificate.bound <= 10 * certificate.worst_error
    knocked = episodes[-1].streams["state"].copy()
    knocked[:300, 0] += 2 * certificate.bound
    again = certify(arm_run, [*episodes[:-1], replace(episodes[-1], streams=episodes[-1].streams | {"state": knocked})])
    assert (again.bound, again.kept) == (certificate.bound, pytest.approx(certificate.kept - 0.1, abs=0.01))
    assert certify(arm_run, episodes[:2]) is None


@pytest.mark.parametrize("guard", [True, False])
@pytest.mark.parametrize("name", ["arm", "helicopter", "car", "segway", "cartpole"])
def test_every_task_passes_gymnasiums_checker(name, guard):
    with gymnasium.make("robot_learning/Task-v0", config=name, plant_seed=3, guard=guard) as environment:
        check_env(environment.unwrapped)
        assert environment.action_space.shape == (environment.unwrapped.rig.robot.input_size,)


def test_the_guard_keeps_a_random_agent_flying_and_a_crash_is_charged():
    outcomes = []
    for guard in (True, False):
        with gymnasium.make("robot_learning/Task-v0", config="helicopter", plant_seed=3, guard=guard) as environment:
            environment.reset(seed=0)
            environment.action_space.seed(0)
            rewards, crashed, finished = [], False, False
            while not (crashed or finished):
                _, reward, crashed, finished, _ = environment.step(environment.action_space.sample())
                rewards.append(reward)
        outcomes.append((crashed, len(rewards) == 500, sum(rewards)))
    assert [outcome[:2] for outcome in outcomes] == [(False, True), (True, False)]
    assert outcomes[1][2] < outcomes[0][2] < 0


@pytest.mark.parametrize("imports", ["gymnasium, robot_learning", "robot_learning, gymnasium"])
def test_the_environment_is_registered_in_either_order(imports):
    code = f"import {imports}; print(gymnasium.spec('robot_learning/Task-v0').name)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60).stdout == b"Task\n"
