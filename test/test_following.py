"""Users' motions, `FollowJointTrajectory`'s logic, and grasps; without ROS."""

import numpy as np
import pytest
from bench import Bench
from numpy.testing import assert_allclose

from robot_learning.control.following import Goal, Outcome
from robot_learning.errors import InputError
from robot_learning.records.messages import Controller, Fault, Request
from robot_learning.records.reference import Reference, Waypoints
from robot_learning.robots.mechanism import Mass
from robot_learning.simulation import bullet
from robot_learning.simulation.linkage import Linkage
from robot_learning.tasks.build import build_task
from robot_learning.workflows.robot_side import RobotSide

NAMES = ["elbow", "shoulder"]


class Robot:
    """A trained robot with no learner."""

    def __init__(self, run, folder):
        rig = run.rig
        self.rig, self.start = rig, build_task(rig).start
        self.bench = bench = Bench(rig, run.version(), run.seed, 0.0, Reference(self.start[None], rig.dt))
        expert, self.side = bench.loop.expert, RobotSide(rig, folder, bench.loop.adopt, bench.guard.stop)
        self.side.take(run.offer())
        expert.plan, bench.hearers = self.side.plan, [self.side.hear]
        bench.run(1.0)

    def send(self, names, times, poses, velocities=None, **tolerances):
        given = (None if own is None else np.array(own, float) for own in (times, poses, velocities))
        self.side.submit(goal := Goal(Waypoints(names, *given), **tolerances))
        self.side.following._worker.submit(int).result()  # Simulated time would outrun the thread.
        return goal

    def until_done(self, goal, push=0.0):
        first = len(self.bench.steps)
        while goal.outcome is None and len(self.bench.steps) < first + 60 / self.rig.dt:
            self.bench.run(self.rig.dt, push)
        return self.bench.steps[first:]

    def assert_smooth(self):
        desired = np.array([step.desired for step in self.bench.steps])
        assert_allclose(
            np.diff(desired[:, :2], axis=0), (desired[1:, 2:] + desired[:-1, 2:]) / 2 * self.rig.dt, atol=1e-3
        )
        assert np.abs(np.diff(desired[:, 2:], axis=0)).max() / self.rig.dt < 16
        assert {step.fault for step in self.bench.steps} == {0}


@pytest.fixture(params=["effort", "position"])
def either(request, small_run, servo_run, tmp_path):
    return Robot(small_run if request.param == "effort" else servo_run("position"), tmp_path)


@pytest.fixture
def robot(small_run, tmp_path):
    return Robot(small_run, tmp_path)


def test_a_trajectory_is_followed_on_time_by_the_policy_with_feedback(either):
    poses = [[1.352, 0.001], [1.6, 0.4], [1.9, 0.6]]
    goal = either.send(NAMES, [0, 1, 2], poses, [[0, 0], [0.4, 0.45], [0, 0]], goal_tolerances={"elbow": (0.003, 0.05)})
    either.bench.run(1.1)
    elapsed, desired, actual, error = goal.feedback
    assert elapsed == pytest.approx(1, abs=0.02)
    assert_allclose(desired, [0.4, 1.6, 0.45, 0.4], atol=0.01)
    assert_allclose(error, desired - actual)
    steps = either.until_done(goal)
    assert (goal.outcome, {step.controller for step in steps}) == (Outcome.SUCCESSFUL, {Controller.POLICY})
    assert max(np.abs(step.state - step.desired)[:2].max() for step in steps) < 0.003
    assert_allclose(either.bench.run(1.0)[-1].state[:2], [0.6, 1.9], atol=0.002)
    either.assert_smooth()


def test_a_far_start_is_joined_and_a_new_motion_or_a_cancel_takes_over_smoothly(either):
    far = either.send(NAMES, [0, 1.5], [[2.0, -0.5], [1.5, 0.5]])
    assert max(np.abs(step.desired[2:]).max() for step in either.bench.run(1.5)) < 0.76
    either.bench.run(1.0)
    second = either.send(["shoulder"], [2.0], [[-1.0]])
    either.bench.run(1.2)
    assert (far.outcome, second.outcome) == (Outcome.REPLACED, None)
    either.side.following.cancel()
    assert second.outcome == Outcome.CANCELLED
    assert np.abs(either.bench.run(0.6)[-1].state[2:]).max() < 0.03
    assert either.bench.steps[-1].state[0] > -0.8
    either.assert_smooth()


def test_a_motion_that_is_prepared_late_is_spliced_in_later(robot):
    robot.send(["shoulder"], [2.0], [[1.0]])
    robot.bench.run(0.8)
    goal, robot.bench.hearers = robot.send(["shoulder"], [1.5], [[0.0]]), []
    robot.bench.run(0.15)
    robot.bench.hearers = [robot.side.hear, lambda _: robot.side.following._worker.submit(int).result()]
    robot.until_done(goal)
    assert goal.outcome == Outcome.SUCCESSFUL
    robot.assert_smooth()


@pytest.mark.parametrize(
    ("names", "times", "poses", "outcome", "words"),
    [
        (["wrist"], [1], [[0]], Outcome.INVALID_JOINTS, "`wrist` is not one of"),
        (["elbow"], [3], [[2.6]], Outcome.INVALID_GOAL, "position of `elbow`"),
        (["elbow"], [0.1], [[2.0]], Outcome.INVALID_GOAL, "speed of `elbow`"),
        (["elbow"], [1, 1], [[1.4], [1.5]], Outcome.INVALID_GOAL, "times must rise"),
        (["elbow"], [1e9], [[1.4]], Outcome.INVALID_GOAL, "within 600 s"),
        (["elbow"], [1], [[np.nan]], Outcome.INVALID_GOAL, "NaN"),
        (["elbow", "elbow"], [1], [[1, 2]], Outcome.INVALID_GOAL, "twice"),
    ],
)
def test_a_bad_motion_is_refused_and_nothing_moves(robot, names, times, poses, outcome, words):
    robot.until_done(goal := robot.send(names, times, poses))
    assert goal.outcome == outcome
    assert words in goal.reason
    assert_allclose(robot.bench.run(0.5)[-1].desired, robot.start, atol=1e-3)


def test_tolerances_a_stop_and_an_episode_each_end_a_goal(robot):
    tight = robot.send(["shoulder"], [2], [[1]], path_tolerances={"shoulder": (0.002, -1)})
    robot.bench.run(0.6)
    robot.until_done(tight, push=np.array([15, 0]))
    assert (tight.outcome, "position of `shoulder`" in tight.reason) == (Outcome.PATH_TOLERANCE_VIOLATED, True)
    assert robot.bench.run(0.8)[-1].desired[0] < 0.5
    robot.until_done(
        exact := robot.send(["shoulder"], [1], [[0.5]], goal_tolerances={"elbow": (1e-12, 0)}, goal_time=0.3)
    )
    assert exact.outcome == Outcome.GOAL_TOLERANCE_VIOLATED
    stopped = robot.send(["shoulder"], [2], [[0]])
    robot.side.request(Request(4, 0, 3, 1.0, 0))
    assert robot.side.recorder.finished
    robot.bench.guard.stop(Fault.STOP_REQUESTED)
    robot.until_done(stopped)
    assert "stop requested" in stopped.reason
    assert "not started" in robot.send(["shoulder"], [2], [[0]]).reason
    robot.bench.run(0.5)
    assert robot.bench.guard.start() == ""
    for _ in range(2):
        robot.bench.run(0.1)
        robot.side.request(Request(4, 0, 3, 1.0, 0))
    assert "an episode is running" in robot.send(["shoulder"], [2], [[0]]).reason


@pytest.mark.parametrize(("name", "tolerance"), [("car", 0.05), ("helicopter", 0.15)])
def test_a_vehicle_follows_a_path_without_times(bundled_run, tmp_path, name, tolerance):
    robot = Robot(bundled_run(name), tmp_path)
    yaw, along = robot.start[2] * (name == "car"), np.linspace(-1, 8, 40)
    line = (along + 0.6j * (1 - np.cos(0.6 * along.clip(0)))) * np.exp(1j * yaw) + complex(*robot.start[:2])
    poses = np.c_[line.real, line.imag, np.full(40, 5.0), np.zeros(40)]
    steps = robot.until_done(goal := robot.send([], np.zeros(40), poses))
    assert (goal.outcome, steps[-1].fault) == (Outcome.SUCCESSFUL, 0)
    assert_allclose(robot.bench.truth[-1][:2], poses[-1, :2], atol=tolerance)
    nearest = np.abs(np.array([complex(*state[:2]) for state in robot.bench.truth])[:, None] - line[10:]).min(axis=0)
    assert nearest.max() < 0.1
    if name == "car":
        robot.until_done(back := robot.send([], np.zeros(40), poses[::-1]))
        assert "in the way that it faces" in back.reason


def wander(robot, seed, push=lambda: 0.0):
    states = build_task(robot.rig).draw(np.random.default_rng(seed)).states[::10]
    names, times = list(robot.rig.robot.coordinates), 10 * robot.rig.dt * np.arange(len(states))
    goal, steps = robot.send(names, times, states[:, :7], states[:, 7:]), []
    while goal.outcome is None:
        steps += robot.bench.run(robot.rig.dt, push())
    return goal, max(np.abs(step.state - step.desired)[:7].max() for step in steps)


@pytest.mark.parametrize("announced", [False, True])
def test_a_grasp_is_carried_if_announced_and_else_noticed(arm_run, tmp_path, announced):
    robot, rig = Robot(arm_run, tmp_path), arm_run.rig
    assert [wander(robot, seed)[0].outcome for seed in range(3)] == [Outcome.SUCCESSFUL] * 3
    assert not robot.side.keeper.change

    world, plant = bullet.connect(0.001), robot.bench.plant
    bare, loaded = (Linkage(world, rig.robot.mechanism, Mass(m, np.zeros(3), np.zeros((3, 3)))) for m in (0.0, 4.0))

    def weight():
        q = plant.true_state()[:7]
        return (bare.gravity(q) - loaded.gravity(q)) / plant.draw.motor_gain

    if announced:
        robot.side.grasp(4.0)
    goal, worst = wander(robot, 5, weight)
    assert (goal.outcome, robot.bench.guard.fault) == (Outcome.SUCCESSFUL, 0)
    assert bool(robot.side.keeper.change) != announced
    assert robot.side.following.trust == announced
    assert worst < (0.01 if announced else 0.15)
    assert robot.bench.guard.version.probes != announced
    with pytest.raises(InputError, match="from 0 to"):
        robot.side.grasp(np.nan)
