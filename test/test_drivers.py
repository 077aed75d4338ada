"""Servos, speed loops and autopilots; and drivers that stop, or are overridden."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from bench import Bench, Hostile
from conftest import SMALL, bundled_rig, make_rig
from numpy.testing import assert_allclose

from robot_learning.control.design import nominal_version
from robot_learning.control.formats import CommandFormat
from robot_learning.control.stream import Stream
from robot_learning.errors import InputError
from robot_learning.learning.regression import Regression
from robot_learning.records.episode import Episode
from robot_learning.records.messages import Controller, Fault
from robot_learning.records.reference import Reference
from robot_learning.runs.run import Run
from robot_learning.simulation.plants import build_plant
from robot_learning.workflows.evaluate import evaluate
from robot_learning.workflows.train import train


def assert_smooth(rig, sent):
    limits, order = rig.robot.limits, int(rig.robot.servo == "position")
    for k, bound in enumerate((limits.upper[rig.robot.pose_size :], limits.acceleration, limits.jerk)):
        assert (np.abs(np.diff(sent, k + order, axis=0)) / rig.dt ** (k + order) <= 1.0001 * bound).all()


@pytest.mark.parametrize("seed", range(12))
def test_a_stream_keeps_every_limit_whatever_is_asked_and_then_arrives(tmp_path, seed):
    rng = np.random.default_rng(seed)
    limits = {
        "acceleration": rng.uniform(2, 20),
        "jerk": float(10 ** rng.uniform(1.5, 4)),
        "velocity": rng.uniform(0.5, 3),
    }
    robot = {**SMALL["robot"], "command": "position", "rate_hz": int(rng.choice([100, 125, 500, 1000]))}
    rig = make_rig(tmp_path, robot=robot, limits=limits)
    stream, target, sent = Stream(rig.robot, rig.dt), np.zeros((3, 2)), []
    stream.motion[0] = rig.robot.home[:2]
    for k in range(round(16 / rig.dt)):
        if k * rig.dt > 8:
            target = np.array([[0.3, 1.0], [0, 0], [0, 0]])
        elif rng.random() < 1.5 * rig.dt:
            target = rng.normal(size=(3, 2)) * [[4], [3], [20]]
        stream.follow(target, True, 1)
        sent.append(stream.motion[0].copy())
    assert_smooth(rig, sent)
    assert ((rig.robot.limits.lower[:2] < sent) & (sent < rig.robot.limits.upper[:2])).all()
    assert_allclose(sent[-1], [0.3, 1.0], atol=1e-6)


@pytest.mark.parametrize("command", ["position", "velocity"])
def test_learning_pays_on_a_servo(servo_run, command):
    run = servo_run(command)
    figures = evaluate(run).figures
    errors = {name: own["rms_error"] for name, own in figures["controllers"].items()}
    # The PID's commands keep no limit of acceleration or jerk. On velocities, that makes it our equal.
    assert errors["policy"] < (
        min(errors["pid"] / 2, errors["as_is"] / 20) if command == "position" else 1.5 * errors["pid"]
    )
    assert errors["policy"] < errors["nominal"] / 2
    assert (figures["limit_violations"], figures["aborts"], figures["controllers"]["policy"]["filtered_share"]) == (
        0,
        0,
        0,
    )
    for episode in run.episodes:
        assert_smooth(run.rig, episode.streams["sent"])


@pytest.mark.parametrize("command", ["position", "velocity"])
def test_a_servo_gets_no_jump_from_a_wild_policy_uneven_stamps_or_a_stop(servo_run, command):
    run, rng = servo_run(command), np.random.default_rng(0)
    bench = Bench(run.rig, run.version(), run.seed)
    bench.loop.policy, step = Hostile(run, lambda u: rng.uniform(-3, 3, 2)), bench.loop.step
    bench.loop.step = lambda stamp, state: step(stamp + rng.uniform(0, 1e-3), state)
    moving = bench.run(1.4)
    assert max(np.abs(own.state - own.desired)[:2].max() for own in moving) < run.rig.config.control.tube
    assert np.abs(moving[-1].state[2:]).max() > 0.3
    bench.guard.stop(Fault.STOP_REQUESTED)
    held = np.array([own.sent for own in bench.run(1.5)[-100:]])
    assert_smooth(run.rig, [own.sent for own in bench.steps])
    assert not np.ptp(held, axis=0).any()
    assert command == "position" or not held.any()
    assert bench.guard.fault == Fault.STOP_REQUESTED


def test_without_states_a_velocity_is_ramped_to_zero(servo_run):
    run = servo_run("velocity")
    bench = Bench(run.rig, run.version(), run.seed)
    sent = [step.sent for step in bench.run(1.4)] + [bench.guard.blind(k * run.rig.dt) for k in range(1, 100)]
    assert_smooth(run.rig, sent)
    assert np.abs(sent[-100]).max() > 0.3
    assert not sent[-1].any()


def test_a_continuous_joints_position_goes_on_past_a_half_turn(tmp_path):
    rig = make_rig(tmp_path, robot={"joints": ["turn"], "command": "position"})
    times = rig.dt * np.arange(600)
    states = np.c_[3.0 + 0.2 * (1 - np.cos(times * np.pi / 3)), 0.2 * np.pi / 3 * np.sin(times * np.pi / 3)]
    bench = Bench(rig, nominal_version(rig), 1, 0.0, Reference(states, rig.dt))
    measure = bench.measure
    bench.measure = lambda stamp: (own := measure(stamp)) - [2 * np.pi * (own[0] > np.pi), 0]
    assert_smooth(rig, [step.sent for step in bench.run(3.5)])
    assert bench.truth[-1][0] == pytest.approx(3.4, abs=2e-3)


@pytest.mark.parametrize("announced", [False, True])
@pytest.mark.parametrize("command", ["effort", "position"])
def test_a_protective_stop_ends_the_motion_winds_nothing_up_and_is_not_fitted(small_run, servo_run, command, announced):
    run = small_run if command == "effort" else servo_run(command)
    bench = Bench(run.rig, run.version(), run.seed)
    bench.run(2.0)
    bench.brake()
    if announced:
        bench.guard.hear_driver(False)
    assert bench.run(3.0)[-1].fault == Fault.DRIVER_STOPPED
    bench.braked = False
    bench.guard.hear_driver(True)
    assert np.ptp([step.state[:2] for step in bench.run(1.5)], axis=0).max() < 0.02

    end = next(k for k, step in enumerate(bench.steps) if step.fault)
    episode = Episode.from_steps(1, run.origin, run.rig.dt, bench.steps[: end + 1])
    before = replace(episode.part(slice(400)), streams=episode.part(slice(400)).streams | {"fault": np.zeros(400)})
    errors = [
        np.abs(Regression(run.rig, [e]).rows(run.model.weights, run.model.delay).error).max() for e in (episode, before)
    ]
    assert errors[0] <= 1.5 * errors[1]


def test_brakes_on_a_waiting_arm_are_noticed_before_the_observer_saturates(small_run):
    rig = small_run.rig
    bench = Bench(rig, small_run.version(), small_run.seed, 0.0, Reference(rig.robot.home[None], rig.dt))
    held = bench.run(1.0)[-1].sent
    bench.plant.reset(rig.robot.home + np.array([0.004, 0, 0, 0]), np.random.default_rng(0))
    bench.braked = True
    assert bench.run(8.0)[-1].fault == Fault.DRIVER_STOPPED
    assert (np.abs(bench.steps[-1].sent - held) < 0.15 * rig.robot.limits.input).all()


def test_a_leap_of_the_pose_stops_the_robot_where_it_then_seems_to_be(bundled_run):
    run = bundled_run("car")
    bench = Bench(run.rig, run.version(), run.seed)
    bench.run(2.0)
    measure, leap = bench.measure, np.array([0.4, -0.3, 0, 0, 0, 0])
    bench.measure = lambda stamp: measure(stamp) + leap
    assert bench.run(0.02)[0].fault == Fault.STATE_JUMPED
    assert max(abs(step.state[5]) for step in bench.run(3.0)) < 3
    assert bench.guard.at_rest


def test_nothing_is_learned_across_a_small_leap_or_from_odometry_that_echoes_the_steering(bundled_run):
    run = bundled_run("car")
    rig, episode = run.rig, run.episode(2)
    states, sent = episode.streams["state"].copy(), episode.streams["sent"]
    states[300:, 0] += 0.15
    rows = [
        len(Regression(rig, [e]).held_out)
        for e in (episode, replace(episode, streams=episode.streams | {"state": states}))
    ]
    assert 2 <= rows[0] - rows[1] <= 8
    assert rig.robot.objection(states, sent) == ""
    speeds = np.cos(states[:, 2]) * states[:, 3] + np.sin(states[:, 2]) * states[:, 4]
    states[1:, 5] = speeds[1:] * np.tan(sent[:-1, 1]) / 0.25
    assert "computed from the steering" in rig.robot.objection(states, sent)


@pytest.fixture(scope="module")
def speed_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speed")
    list(train(bundled_rig(folder, "car", robot={"command": "velocity"}), folder / "run", 3, 2))
    return Run(folder / "run")


def test_a_car_learns_its_speed_loop_and_its_stop_is_a_speed_of_zero(speed_run):
    rig, plant = speed_run.rig, build_plant(speed_run.rig.setup, speed_run.rig.robot, speed_run.seed)
    first, second = speed_run.episodes
    assert (first.fault, second.fault) == (0, 0)
    assert rig.rms_error(second) < rig.rms_error(first) / 3
    assert speed_run.version().model["speed_lag"][0] == pytest.approx(plant.speed_lag, rel=0.25)
    bench = Bench(rig, speed_run.version(), speed_run.seed)
    bench.run(3.0)
    assert not [bench.guard.blind(0.01 * k) for k in range(6, 300)][-1].any()
    bench = Bench(rig, speed_run.version(), speed_run.seed)
    bench.run(3.0)
    bench.guard.stop(Fault.STOP_REQUESTED)
    assert not bench.run(3.0)[-1].sent.any()
    assert np.abs(bench.truth[-1][3:6]).max() < 0.01


def test_an_override_downstream_is_what_is_recorded_and_the_car_does_not_race_back(speed_run):
    bench = Bench(speed_run.rig, speed_run.version(), speed_run.seed)
    bench.hearers = [lambda step: bench.guard.hear_applied(bench.steps[-2:][0].sent.astype(np.float32))]
    assert {step.fault for step in bench.run(2.0)} == {0}
    bench.hearers = [lambda step: bench.guard.hear_applied(np.array([1.0, 0.1]))]
    last = bench.run(1.0)[-1]
    assert (last.controller, last.fault, last.sent.tolist()) == (Controller.PERSON, Fault.OVERRIDDEN, [1.0, 0.1])
    assert "overriding" in bench.guard.refusal()
    bench.hearers = []
    assert max(step.sent[0] for step in bench.run(2.0)) <= 1.05
    assert (bench.steps[-1].controller, bench.guard.at_rest) == (Controller.HOLD, True)


@pytest.mark.parametrize("speed", [2.0, -0.5, 0.0])
def test_a_twist_carries_the_steering_as_a_yaw_rate(speed_run, speed):
    message = SimpleNamespace(twist=SimpleNamespace(linear=SimpleNamespace(), angular=SimpleNamespace()))
    (form := CommandFormat(speed_run.rig)).write(message, np.array([speed, 0.3]))
    assert message.twist.angular.z == pytest.approx(speed * np.tan(0.3) / 0.3302)
    assert_allclose(form.read(message), [speed, 0.3 * bool(speed)])


def test_q_and_minus_q_get_the_same_commands(bundled_run):
    run, sent = bundled_run("helicopter"), []
    for sign in (1, -1):
        bench = Bench(run.rig, run.version(), run.seed)
        signs, measure = np.where(np.isin(np.arange(13), range(3, 7)), sign, 1), bench.measure
        bench.measure = lambda stamp, signs=signs, measure=measure: measure(stamp) * signs ** round(stamp / 0.02)
        sent.append([step.sent for step in bench.run(1.0)])
    assert_allclose(*sent, atol=1e-6)


def test_a_helicopter_learns_behind_an_autopilot_and_never_cuts_its_thrust(tmp_path):
    rig = bundled_rig(tmp_path, "helicopter", robot={"command": "rates"})
    (first, _), (second, _) = train(rig, tmp_path / "run", 1, 2)
    assert (first.fault, second.fault) == (0, 0)
    assert rig.rms_error(second) < rig.rms_error(first) / 2
    bench = Bench(rig, Run(tmp_path / "run").version(), 1)
    bench.run(4.0)
    measure = bench.measure
    bench.measure = lambda stamp: measure(stamp) + 30 * np.eye(13)[9]
    assert min(step.sent[3] for step in bench.run(0.3)) == 0.05


@pytest.mark.parametrize(
    ("name", "sections", "message"),
    [
        ("arm", {"robot": {"command": "rates"}}, "choose from effort, velocity, position"),
        ("car", {"ros": {"command_message": "twist"}}, "goes with `robot.command: velocity`"),
        ("cartpole", {"robot": {"command": "position"}}, "must be `effort`"),
        ("car", {"perception": {"sensors": [{"topic": "/a", "type": "pose", "fields": ["speed"]}]}}, "has no `speed`"),
        ("car", {"perception": {"sensors": [{"topic": "/a", "type": "pose", "xzy": [0, 0, 0]}]}}, "Did you mean `xyz`"),
    ],
)
def test_a_driver_that_does_not_suit_the_robot_is_explained(tmp_path, name, sections, message):
    with pytest.raises(InputError, match=message):
        bundled_rig(tmp_path, name, **sections)
