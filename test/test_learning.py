import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from conftest import SMALL, make_rig
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from robot_learning.cli.main import main
from robot_learning.control.design import design_version
from robot_learning.control.planner import Planner
from robot_learning.control.rig import Tracking
from robot_learning.learning import gate
from robot_learning.learning.dpi import VALIDATION_SCENES, improve_policy
from robot_learning.learning.fit import fit_model
from robot_learning.learning.imagination import Practice
from robot_learning.learning.learner import Learner
from robot_learning.learning.regression import MEMORY, SPACING, Regression
from robot_learning.robots.rigid_body import pseudo_inertia
from robot_learning.runs.run import Run
from robot_learning.runs.writer import RunWriter
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.workflows.campaign.frozen import try_policy
from robot_learning.workflows.oracle import oracle_model
from robot_learning.workflows.train import train


def truth_of(run):
    with closing(build_plant(run.rig.setup, run.rig.robot, run.seed)) as plant:
        return plant.draw, oracle_model(run.rig, plant)


def with_streams(episode, rows=slice(None), **changes):
    return replace(episode, streams={name: stream[rows] for name, stream in {**episode.streams, **changes}.items()})


def test_the_arm_meets_its_targets(arm_run, evaluated):
    figures, rig = evaluated(arm_run).figures, arm_run.rig
    error = {name: own["rms_error"] for name, own in figures["controllers"].items()}
    assert (figures["robot_seconds"], figures["limit_violations"], figures["aborts"]) == (30, 0, 0)
    assert error["policy"] <= min(error["nominal"] / 10, error["pid"] / 5, 1.25 * error["oracle"])
    first = try_policy(rig, arm_run.version(arm_run.update(1).version), arm_run.seed, arm_run.seed, True)
    assert first.rms_error <= error["nominal"] / 5
    assert figures["controllers"]["policy"]["filtered_share"] <= 0.01
    assert figures["controllers"]["policy"]["success_rate"] == 1


def test_an_animation_shows_a_wavering_trail_before_and_a_clean_one_after(arm_run, evaluated, tmp_path, monkeypatch):
    evaluation = evaluated(arm_run)
    monkeypatch.setattr("robot_learning.workflows.evaluate.evaluate", lambda *_, **__: evaluation)
    assert main(["export", str(arm_run.folder), "-o", str(tmp_path / "arm.GIF")]) == 0
    with Image.open(tmp_path / "arm.GIF") as gif:
        gif.seek(gif.n_frames - 1)
        red, _, blue = np.array(gif.convert("RGB"), int)[50 : gif.height * 2 // 3].transpose(2, 0, 1)
        assert gif.n_frames > 50
    assert (red > blue + 80).sum() > 1.1 * (blue > red + 80).sum() > 500


def test_the_fit_finds_the_plant(arm_run):
    (draw, truth), rig, version = truth_of(arm_run), arm_run.rig, arm_run.version()
    assert rig.robot.describe(version.model)["payload [kg]"] == pytest.approx(draw.payload.mass, rel=0.2)
    assert version.delay == pytest.approx(truth.delay, abs=0.001)
    assert version.rate_lag == pytest.approx(0.0005, abs=0.0001)
    assert_allclose(version.model["friction"] / version.model["motor_gain"], draw.friction / draw.motor_gain, rtol=0.1)
    assert min(np.linalg.eigvalsh(pseudo_inertia(body))[0] for body in version.model["inertia"]) > -1e-3
    states = build_task(rig).draw(np.random.default_rng(77)).states
    true, learned, nominal = (
        Tracking(*rig.dynamics.feedforward(states[:-1], states[:-1], states[1:], rig.calm, rig.timing, w)).feedforward
        for w in (truth.weights, arm_run.model.weights, rig.robot.parameters.nominal)
    )
    assert (np.linalg.norm(learned - true, axis=0) < 0.15 * np.linalg.norm(nominal - true, axis=0)).all()


def test_control_passes_from_the_expert_to_the_policy(arm_run):
    assert [episode.streams["trust"].max() for episode in arm_run.episodes] == [0, 0.5, 1, 1, 1, 1]


def test_the_residual_helps_with_a_torque_that_it_cannot_express(tmp_path):
    rig = make_rig(tmp_path, sim={"unmodelled_kind": "tangle"}, learning={"episodes": 3})
    episodes = [episode for episode, _ in train(rig, tmp_path / "run", seed=2)]
    model, data = Run(tmp_path / "run").model, Regression(rig, episodes)
    physical = rig.robot.parameters.named(model.weights.copy())
    physical["residual_amplitude"][:] = 0
    assert gate.held_out_ratio(data, model, replace(model, weights=rig.robot.parameters.join(physical))) < 0.6
    assert rig.rms_error(episodes[-1]) < rig.rms_error(episodes[0]) / 8


def test_dpi_takes_an_untrained_policy_to_the_experts_optimum(arm_run):
    rig, task = arm_run.rig, build_task(arm_run.rig)
    version = design_version(rig, arm_run.model, 1)
    practice = Practice(rig, task, version, np.random.default_rng(0))
    costs = improve_policy(rig, practice, version, np.random.default_rng(0)).costs
    scenes, planner, optima = (
        practice.scenes(VALIDATION_SCENES, 20, np.random.default_rng(0)),
        Planner(rig, version, 20),
        [],
    )
    for start, reference in zip(scenes.starts, scenes.references.swapaxes(0, 1), strict=True):
        optima.append(planner.solver.solve(start, planner.aim(reference, rig.calm)).cost)
    assert costs[0] > 1.5 * np.mean(optima)
    assert min(costs) == pytest.approx(np.mean(optima), rel=0.01)


def test_the_policy_is_pure_and_finite_for_any_finite_observation(arm_run):
    policy, rng = arm_run.policy, np.random.default_rng(0)
    observations = rng.normal(size=(400, policy.observation_size)) * 10.0 ** rng.integers(-3, 300, (400, 1))
    observations[0] = 0
    before, commands = observations.copy(), policy(observations)
    assert (np.abs(commands) <= arm_run.rig.robot.limits.input).all()
    assert_allclose(policy(observations[0]), commands[0], atol=1e-9)
    assert_array_equal(policy(observations), commands)
    assert_array_equal(observations, before)


def test_the_fit_uses_what_was_sent_and_real_stamps_and_skips_gaps(small_run):
    rig, (draw, truth), rng, spoiled = small_run.rig, truth_of(small_run), np.random.default_rng(0), []
    for episode in small_run.episodes:
        rows = np.r_[0:300, 340 : len(episode.streams["stamp"])]
        spoiled.append(
            with_streams(
                episode,
                rows,
                asked=rng.normal(size=episode.streams["asked"].shape),
                stamp=episode.streams["stamp"] + 1.8e9,
            )
        )
    model = fit_model(rig, Regression(rig, spoiled), rig.dt).model
    p = rig.robot.parameters.named(model.weights)
    assert model.delay == pytest.approx(truth.delay, abs=0.001)
    assert_allclose(p["friction"] / p["motor_gain"], draw.friction / draw.motor_gain, rtol=0.15)


def test_a_refit_reads_a_bounded_amount_and_never_forgets_the_probing(small_run):
    probing, *later = small_run.episodes
    without, alone = (len(Regression(small_run.rig, episodes).held_out) for episodes in (later * 50, [probing]))
    assert without <= MEMORY / SPACING
    assert len(Regression(small_run.rig, [probing, *later * 50]).held_out) == without + alone


def test_the_gate_refuses_a_worse_or_an_uncertain_model(small_run):
    rig, model, rng = small_run.rig, small_run.model, np.random.default_rng(0)
    data = Regression(rig, small_run.episodes)
    assert gate.held_out_ratio(data, replace(model, weights=1.1 * model.weights), model) > 1
    fit, practice = fit_model(rig, data, rig.dt), Practice(rig, build_task(rig), small_run.version(), rng)
    assert gate.success_rate(rig, practice, fit, small_run.version(), rng) == 1
    vague = replace(fit, factor=np.diag(rig.robot.parameters.spread))
    assert gate.success_rate(rig, practice, vague, small_run.version(), rng) < gate.LEAST_SUCCESS


@pytest.mark.parametrize("kind", ["short", "still"])
def test_too_little_information_promotes_nothing(small_run, tmp_path, kind):
    episode = with_streams(small_run.episode(1), slice(80))
    if kind == "still":
        episode = with_streams(small_run.episode(1), np.zeros(600, int))
        episode = with_streams(episode, stamp=small_run.rig.dt * np.arange(600))
    with closing(RunWriter(tmp_path, small_run.rig, small_run.seed)) as run:
        run.add_episode(episode)
        update = Learner(run).update()
    assert (update.decision, update.version, update.trust) == ("kept", 0, 0)


def test_a_version_that_does_worse_on_the_robot_is_rolled_back(small_run, tmp_path):
    folder, last = shutil.copytree(small_run.folder, tmp_path / "run"), small_run.last_update()
    version = small_run.version()
    with closing(RunWriter(folder, small_run.rig)) as run:
        run.add_version(replace(version, policy={**version.policy, "gain_bias": -version.policy["gain_bias"]}))
    (_, undone), (episode, _) = train(small_run.rig, folder, episodes=5)
    assert (undone.decision, undone.version, undone.trust) == ("rolled back", last.lineage[-2], 0)
    assert set(episode.streams["version"]) == {last.lineage[-2]}


def test_a_users_reference_is_learned_with_a_gentle_return_between_passes(tmp_path):
    (tmp_path / "move.csv").write_text("time,shoulder,elbow\n0,0,1\n1,0.6,1.8\n2,-0.3,1.2\n3,0.5,2\n")
    rig = make_rig(tmp_path, **{**SMALL, "task": {"reference": "move.csv"}})
    episodes = [episode for episode, _ in train(rig, tmp_path / "run", seed=0)]
    desired = episodes[-1].streams["desired"]
    assert_allclose(desired[[0, -600, -400, -1], :2], [[0.5, 2], [0, 1], [0.6, 1.8], [0.5, 2]], atol=0.01)
    assert np.abs(desired[:-600, 2:]).max() <= 0.76
    assert rig.rms_error(episodes[-1]) < rig.rms_error(episodes[0]) / 8
