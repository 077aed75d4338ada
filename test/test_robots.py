"""A quick, seeded version of each robot's benchmark, and its stop."""

import itertools
import json
import shutil
from contextlib import closing

import numpy as np
import pytest
from bench import Bench, Hostile
from conftest import bundled_rig, contents

from robot_learning.cli.main import main
from robot_learning.control.design import nominal_version
from robot_learning.control.loop import Loop
from robot_learning.control.recorder import Recorder
from robot_learning.records.messages import Controller, Estimate, Fault, Law, Proposal, Request
from robot_learning.runs.run import Run
from robot_learning.simulation.driver import Driven
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.workflows.evaluate import evaluate, score, unseen_passes
from robot_learning.workflows.oracle import oracle_model
from robot_learning.workflows.report import write_report
from robot_learning.workflows.train import train
from robot_learning.workflows.trials import run_guarded

KINDS = ["helicopter", "car", "segway", "cartpole"]


def figures_of(evaluation):
    figures = evaluation.figures
    assert (figures["limit_violations"], figures["aborts"]) == (0, 0)
    assert figures["controllers"]["policy"]["filtered_share"] <= 0.01
    if certificate := figures["certificate"]:
        assert certificate["kept"] >= 0.99
        assert certificate["bound"] <= 10 * certificate["worst_error"]
    return figures, *({name: own[key] for name, own in figures["controllers"].items()} for key in ("rms_error", "cost"))


def test_the_helicopter_meets_its_targets(bundled_run, evaluated):
    figures, error, cost = figures_of(evaluated(bundled_run("helicopter")))
    assert figures["robot_seconds"] == pytest.approx(3 * 10 + 3 * 5)
    assert figures["certificate"]
    assert error["policy"] <= min(error["nominal"] / 1.7, error["pid"] / 3)
    # The target of 1.1 is for the median over seeds, which benchmarks/robots.py measures; single seeds reach 1.21.
    assert cost["policy"] <= min(cost["nominal"] / 3, 1.25 * cost["oracle"])
    episodes = bundled_run("helicopter").episodes
    assert np.linalg.norm(episodes[1].streams["state"][0, :3] - episodes[0].streams["state"][-1, :3]) < 0.15


def test_the_car_meets_its_targets_and_finds_its_plant(bundled_run, evaluated):
    figures, error, _ = figures_of(evaluated(run := bundled_run("car")))
    assert figures["robot_seconds"] <= 90
    assert error["policy"] <= min(error["nominal"] / 2, error["pid"] / 5, error["pid_predicting"] / 1.5)
    with closing(build_plant(run.rig.setup, run.rig.robot, run.seed)) as plant:
        model = run.version().model
        assert 0.93 * plant.friction < model["friction"][0] < 1.01 * plant.friction
        assert model["steering_offset"][0] == pytest.approx(plant.offset, abs=0.003)
        assert model["lag"][1] == pytest.approx(plant.lag, abs=0.01)


def test_the_car_races_faster_than_it_follows_the_line(tmp_path, bundled_run):
    rig = bundled_rig(tmp_path, "car", task={"kind": "race", "speed": 15}, learning={"episodes": 3})
    episodes = [episode for episode, _ in train(rig, tmp_path / "run", seed=2)]
    assert not any(episode.fault for episode in episodes)
    assert episodes[-1].seconds < 0.8 * bundled_run("car").episodes[-1].seconds
    away = np.linalg.norm(episodes[-1].streams["state"][:, None, :2] - build_task(rig).track.points, axis=2)
    assert away.min(axis=1).max() < 1.1 - 0.155


def test_the_segway_is_at_the_oracles_level(bundled_run, evaluated):
    _, error, _ = figures_of(evaluated(bundled_run("segway")))
    assert error["policy"] <= min(error["pid"] / 3, 1.5 * error["oracle"])


def test_the_cartpole_swings_up_after_three_seconds(bundled_run):
    figures, *_ = figures_of(evaluate(bundled_run("cartpole"), episodes=1))
    assert figures["robot_seconds"] == 3
    assert figures["controllers"]["policy"]["success_rate"] >= 0.95 > figures["controllers"]["nominal"]["success_rate"]


def test_the_cartpole_swings_up_after_nine_seconds_without_physics(tmp_path):
    """The target is for the median seed. Which seeds miss it depends on the processor's rounding, so three must hit."""
    rig = bundled_rig(tmp_path, "cartpole", robot={"physics": False}, sim={"mass": 1, "size": 1})

    def hits(seed):
        episodes = [episode for episode, _ in train(rig, tmp_path / str(seed), seed)]
        run = Run(tmp_path / str(seed))
        with closing(build_plant(rig.setup, rig.robot, seed)) as plant:
            assert oracle_model(rig, plant) is None
            passes = unseen_passes(build_task(rig), seed, run.model, run.model)
            policy = score(rig, [run_guarded(rig, plant, run.version(), 1.0, one) for one in passes])
        safe = not any(one.fault or rig.robot.limits.violated(one.streams["state"]).any() for one in episodes)
        assert sum(episode.seconds for episode in episodes) <= 9 + 1e-6
        return safe and policy["success_rate"] >= 0.85 and policy["filtered_share"] <= 0.01

    assert len(list(itertools.islice(filter(hits, range(5)), 3))) == 3


@pytest.mark.parametrize("name", KINDS)
def test_a_resumed_run_has_the_same_bytes_and_its_report_draws_the_robot(bundled_run, evaluated, tmp_path, name):
    whole = bundled_run(name)
    folder, last = shutil.copytree(whole.folder, tmp_path / "run"), whole.last_update().episode
    for path in folder.glob(f"*/{last:06}.*"):
        path.unlink()
    assert main(["train", str(folder / "config.yaml"), "--run", str(folder)]) == 0
    assert contents(folder) == contents(whole.folder)
    assert "<h2>The last episode</h2>\n<svg" in write_report(Run(folder), evaluated(whole)).read_text()


def test_evaluate_takes_another_reference(bundled_run, tmp_path, capsys):
    (tmp_path / "lean.csv").write_text("time,pitch\n0,0.138\n1,0.2\n2,0.07\n3,0.138\n")
    assert (
        main(["evaluate", str(bundled_run("segway").folder), "--json", "--reference", str(tmp_path / "lean.csv")]) == 0
    )
    policy = json.loads(capsys.readouterr().out)["controllers"]["policy"]
    assert policy["pass_seconds"] == pytest.approx(3, abs=0.02)
    assert policy["rms_error"] < 3e-4


@pytest.mark.parametrize("name", KINDS)
def test_the_policy_is_finite_for_any_finite_observation(bundled_run, name):
    policy, rng = bundled_run(name).policy, np.random.default_rng(0)
    observations = rng.normal(size=(400, policy.observation_size)) * 10.0 ** rng.integers(-3, 30, (400, 1))
    observations[0] = 0
    assert (np.abs(policy(observations)) <= bundled_run(name).rig.robot.limits.input).all()


@pytest.mark.parametrize("kind", ["random", "flipped"])
@pytest.mark.parametrize("name", ["helicopter", "car", "segway"])
def test_the_filter_contains_a_hostile_policy(bundled_run, name, kind):
    run, rng = bundled_run(name), np.random.default_rng(0)
    rig, limit = run.rig, run.rig.robot.limits.input
    hostile = Hostile(run, (lambda u: rng.uniform(-limit, limit)) if kind == "random" else (lambda u: -u))
    with closing(build_plant(rig.setup, rig.robot, run.seed)) as plant:
        one = unseen_passes(build_task(rig), run.seed, run.model, run.model)[0]
        figures = score(rig, [run_guarded(rig, plant, run.version(), 1.0, one, hostile)])
    assert figures["success_rate"] == 1
    assert figures["filtered_share"] > 0.5


@pytest.mark.parametrize("learned", [False, True], ids=["nominal", "learned"])
@pytest.mark.parametrize(
    ("name", "when", "way"), [("helicopter", 5, 14), ("car", 4, 4), ("segway", 2.5, 2.5), ("cartpole", 0.5, 2)]
)
def test_with_every_other_node_dead_the_guard_brings_the_robot_to_rest(bundled_run, name, when, way, learned):
    run = bundled_run(name)
    rig, target = run.rig, build_task(run.rig).draw(None, run.model.weights if learned else None)
    bench = Bench(rig, run.version() if learned else nominal_version(rig), run.seed, float(learned), target)
    with closing(bench.plant):
        before, bench.dropped = bench.run(when)[-1], (Estimate, Law, Proposal)
        bench.run(9.0)
        last = np.array([step.state for step in bench.run(2.0)])
    assert (before.fault, bench.steps[-1].controller) == (0, Controller.HOLD)
    assert bench.steps[-1].fault in (Fault.PERCEPTION_SILENT, Fault.EXPERT_SILENT)
    assert np.abs(rig.tracked_errors(last, last[0])).max() < 0.15
    assert np.linalg.norm((last[-1] - before.state)[: 1 + (name in KINDS[:2])]) < way
    bench.assert_limits_kept()
    assert bench.guard.at_rest


def test_a_car_that_loses_its_sensors_is_braked(bundled_run):
    run = bundled_run("car")
    bench = Bench(run.rig, run.version(), run.seed)
    with closing(bench.plant):
        assert np.hypot(*bench.run(4.0)[-1].state[3:5]) > 3
        for tick in range(3, 150):
            bench.plant.step(bench.guard.blind(tick * run.rig.dt))
        assert np.hypot(*bench.plant.true_state()[3:5]) < 0.3


@pytest.mark.parametrize(
    ("name", "seed"), [("segway", 1), ("segway", 5), ("helicopter", 1), ("cartpole", 1), ("car", 1)]
)
def test_episodes_follow_one_another_with_nobody_to_put_the_robot_back(bundled_run, name, seed):
    """As over ROS. The version is the unlearned one, whose episodes end furthest from rest."""
    rig = bundled_run(name).rig
    task, loop, tick = build_task(rig), Loop(rig, nominal_version(rig)), 0
    recorder = Recorder(rig, loop.expert, task, loop.guard.stop)
    with closing(build_plant(rig.setup, rig.robot, seed)) as plant:
        plant.reset(task.start, np.random.default_rng(0))
        for episode in (1, 2):
            ask_from = tick + (episode - 1) * 3 / rig.dt
            while recorder.episode != episode or not recorder.finished:
                step = loop.step(tick * rig.dt, plant.measure())
                assert not step.fault
                plant.step(step.sent)
                recorder.hear(step)
                if (tick := tick + 1) > ask_from:
                    waited = recorder.episode != episode
                    recorder.request(Request(episode, seed, 0, 0.0, 0))
                    assert task.ready(step.state) or not (waited and recorder.episode == episode)
            assert np.abs(recorder.steps[0].state[rig.robot.pose_size : rig.robot.measured_size]).max() < 0.5


@pytest.mark.parametrize("seed", [0, 2])
def test_the_segway_learns_though_its_commands_arrive_at_uneven_times(bundled_run, tmp_path, monkeypatch, seed):
    step, rng, late, last = Driven.step, np.random.default_rng(0), 0, None

    def unevenly(plant, command):
        nonlocal late, last
        late = max(late - 1, 0) or rng.integers(1, 5) * (rng.random() < 0.15)
        last = last if late and last is not None else command
        step(plant, last)

    rig = bundled_run("segway").rig
    monkeypatch.setattr(Driven, "step", unevenly)
    episodes = [episode for episode, _ in train(rig, tmp_path, seed, 3)]
    assert episodes[1].streams["version"].min() == 1
    assert max(rig.rms_error(episode) for episode in episodes) < 0.003
