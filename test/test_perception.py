"""The EKF against PyBullet's own motion, and PSIM against the Kalman filter."""

import numpy as np
import pytest
import scipy.linalg
from bench import Bench
from conftest import SMALL, bundled_rig, make_rig
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from robot_learning.control.design import nominal_version
from robot_learning.control.fusion import Fusion
from robot_learning.control.perception import Perception
from robot_learning.control.psim import PredictiveFilter
from robot_learning.control.sensors import ReadingLayout
from robot_learning.control.twist_check import TwistCheck
from robot_learning.errors import InputError
from robot_learning.learning.psim import learn_filter
from robot_learning.learning.smoothing import smoothed
from robot_learning.records.episode import Episode
from robot_learning.records.messages import Fault, Reading
from robot_learning.robots.vehicle import Motion
from robot_learning.runs.run import Run
from robot_learning.workflows.train import train

MOUNT = {"xyz": [0.2, -0.1, 0.15], "rpy": [3.0, 0.2, 1.0]}
IMU = {"topic": "/imu", "type": "imu", **MOUNT}
MOCAP = {"topic": "/pose", "type": "pose", "rate_hz": 20, "delay": 0.06, "xyz": [-0.1, 0.1, 0.3], "rpy": [0, 0, -0.5]}
ODOMETRY = {
    "topic": "/odom",
    "type": "odometry",
    "fields": ["velocity"],
    "rate_hz": 30,
    "twist_frame": "world",
    **MOUNT,
}


def fly(tmp_path, name="helicopter", sensors=(IMU, MOCAP), command="effort", **sim):
    rig = bundled_rig(tmp_path, name, robot={"command": command}, perception={"sensors": list(sensors)}, sim=sim)
    return Bench(rig, nominal_version(rig), 2, 0.0)


def errors(bench, states=None):
    states = np.array([step.state for step in bench.steps]) if states is None else states
    n = len(bench.rig.robot.coordinates)
    return bench.rig.dynamics.difference(states, np.array(bench.truth))[0][25:, : 2 * n].reshape(-1, 2, n)


def rms(values):
    return float(np.sqrt(np.mean(values**2)))


@pytest.mark.parametrize(
    ("name", "sensors"), [("helicopter", (IMU, MOCAP)), ("helicopter", (IMU, ODOMETRY, MOCAP)), ("car", (IMU, MOCAP))]
)
def test_slow_late_lossy_and_wild_sensors_on_any_mount_give_the_state(tmp_path, name, sensors):
    bench = fly(tmp_path, name, sensors, dropouts=0.2, outliers=0.03)
    assert bench.run(7.0)[-1].fault == 0
    tracked = bench.rig.robot.tracked
    assert rms(errors(bench)[:, 0, tracked]) < 0.02
    assert rms(errors(bench)[:, 1, tracked]) < 0.08
    assert 0.003 < bench.guard.fusion.health[-1].rejected < 0.12
    episode = smoothed(bench.rig, bench.guard.version, Episode.from_steps(1, "simulated", bench.rig.dt, bench.steps))
    assert rms(errors(bench, episode.streams["state"])[:, 0, tracked]) < 0.85 * rms(errors(bench)[:, 0, tracked])


def test_an_arms_encoders_are_fused_with_an_imu_on_a_link(tmp_path):
    encoders = {"topic": "/joint_states", "type": "joint_state", "fields": ["position"], "noise": {"position": 0.003}}
    speeds = []
    for sensors in ([encoders], [encoders, IMU]):
        rig = make_rig(tmp_path, **SMALL, perception={"sensors": sensors})
        bench = Bench(rig, nominal_version(rig), 2, 0.0)
        assert bench.run(2.0)[-1].fault == 0
        speeds.append(rms(errors(bench)[:, 1]))
    assert speeds[1] < speeds[0] / 2


def test_a_vehicle_whose_sensors_cannot_tell_its_speed_is_refused(tmp_path):
    with pytest.raises(InputError, match="Add a speed or an accelerometer"):
        fly(tmp_path, "car", [MOCAP])


def replay(bench, change=lambda readings: readings):
    perception, layout, states = Perception(bench.rig, bench.guard.version), ReadingLayout(bench.rig), []
    fusion = Fusion(bench.rig, perception)
    steps = iter(bench.steps)
    for reading in change([own for step in bench.steps for own in layout.stamped(step.readings)[::-1]]):
        if (state := fusion.hear(reading)) is not None:
            states.append(state)
            perception.record((step := next(steps)).stamp, step.sent, step.sliding)
    return np.array(states), fusion


def test_a_late_reading_ends_up_as_if_it_had_come_on_time_and_q_is_minus_q(tmp_path):
    bench = fly(tmp_path, outliers=0)
    bench.run(2.0)
    late, _ = replay(bench)
    punctual, _ = replay(bench, lambda readings: sorted(readings, key=lambda own: (round(own.stamp, 6), -own.sensor)))
    apart = np.abs(bench.rig.dynamics.difference(late, punctual)[0]).max(axis=1)
    assert apart[-1] < 1e-4 < 1e-2 < apart[20:].max()

    def flipped(readings):
        return [
            own._replace(values={q: -v if q == "orientation" else v for q, v in own.values.items()}) for own in readings
        ]

    assert_allclose(bench.rig.dynamics.difference(replay(bench, flipped)[0], late)[0][10:], 0, atol=1e-4)
    _, fusion = replay(bench, lambda readings: [own._replace(stamp=own.stamp - 5 * own.sensor) for own in readings])
    assert (fusion.lost, fusion.health[1].dropped > 20) == (True, True)


def test_a_lost_localiser_stops_the_car_and_one_that_has_moved_is_believed_in_the_end(tmp_path):
    bench = fly(tmp_path, "car", command="velocity", outliers=0)
    bench.run(2.0)
    fusion, hear = bench.guard.fusion, bench.guard.fusion.hear
    fusion.hear = lambda reading: None if reading.sensor else hear(reading)
    assert bench.run(0.3)[-1].fault == 0
    assert bench.run(5.0)[-1].fault == Fault.PERCEPTION_LOST
    assert np.abs(bench.truth[-1][3:5]).max() < 0.02
    assert "do not tell where" in bench.guard.refusal()

    def moved(reading):
        return hear(Reading(1, reading.stamp, reading.values | {"position": reading.values["position"] + 3}))

    fusion.hear = lambda reading: (moved if reading.sensor else hear)(reading)
    assert_allclose(bench.run(3.0)[-1].state[:2], bench.truth[-1][:2] + 3, atol=0.03)
    assert not fusion.lost


@pytest.mark.parametrize("seed", range(4))
def test_psim_predicts_a_noisy_linear_system_nearly_as_the_kalman_filter_does(seed):
    rng = np.random.default_rng(seed)
    A, C = rng.normal(size=(4, 4)), rng.normal(size=(2, 4))
    A *= 0.97 / np.abs(np.linalg.eigvals(A)).max()
    x, observations = np.zeros(4), []
    for _ in range(8000):
        observations.append(C @ x + rng.standard_normal(2))
        x = A @ x + 0.3 * rng.standard_normal(4)
    known, new = np.split(np.array(observations), [5000])
    machine = PredictiveFilter(learn_filter([(known, known[:, :0])], rng))
    ours = np.array([machine.update(observation)[:2] for observation in new])
    P = scipy.linalg.solve_discrete_are(A.T, C.T, 0.09 * np.eye(4), np.eye(2))
    gain, x, kalman = A @ P @ C.T @ np.linalg.inv(C @ P @ C.T + np.eye(2)), np.zeros(4), []
    for observation in new:
        x = A @ x + gain @ (observation - C @ x)
        kalman.append(C @ x)
    squares = [np.mean((guess[50:-1] - new[51:]) ** 2) for guess in (ours, np.array(kalman), 0 * new)]
    assert squares[0] < 1.05 * squares[1] < squares[2]


def test_a_sensor_without_a_model_is_learned_and_bridges_a_lost_pose(tmp_path):
    sensors = [
        {**IMU, "fields": ["angular_velocity"]},
        {**MOCAP, "rate_hz": 50, "delay": 0.02, "noise": {"position": 0.002}},
        {"topic": "/flow", "type": "array", "size": 8, "fields": ["velocity"]},
    ]
    list(train(bundled_rig(tmp_path, "car", perception={"sensors": sensors}), tmp_path / "run", 2, 2))
    run, drifts = Run(tmp_path / "run"), []
    for deaf in ((1,), (1, 2)):
        bench = Bench(run.rig, run.version(), run.seed)
        bench.run(1.0)
        fusion, hear = bench.guard.fusion, bench.guard.fusion.hear
        fusion.hear = lambda reading, deaf=deaf, hear=hear: None if reading.sensor in deaf else hear(reading)
        bench.run(1.0)
        drifts.append((fusion.deviation, fusion.lost, np.abs(errors(bench)[-1, 0, :2]).max()))
    assert (drifts[0][1], drifts[1][1]) == (False, True)
    assert drifts[0][2] < 3 * drifts[0][0] < 0.15
    speeds = np.linalg.norm(np.array(bench.truth)[:, 3:5], axis=1)  # With a gyro alone it stops, and does not run away.
    assert (bench.guard.fault, speeds.max() < 2.5, speeds[-1] < 1) == (Fault.PERCEPTION_LOST, True, True)


@pytest.mark.parametrize("frame", ["body", "world"])
def test_the_frame_of_a_twist_is_told_from_a_circle_and_not_from_a_standstill(frame):
    moving, still, rng = TwistCheck(), TwistCheck(), np.random.default_rng(0)
    for t in np.arange(0, 3, 0.02):
        attitude, noise = Rotation.from_euler("z", 0.5 * t), 0.005 * rng.standard_normal(3)
        twist = attitude.apply([0.5, 0, 0]) if frame == "world" else np.array([0.5, 0, 0])
        moving.note(t, Motion(attitude.apply([0, -1, 0]) + noise, attitude.as_quat(), twist, np.zeros(3)))
        still.note(t, Motion(noise, attitude.as_quat(), noise, np.zeros(3)))
    assert (moving.frame, still.frame) == (frame, None)
