import re
from contextlib import closing
from dataclasses import replace

import numpy as np
import pinocchio
import pytest
from conftest import ROOT, TREE, make_rig, write_config
from numpy.testing import assert_allclose

import robot_learning as rl
from robot_learning.control.rig import Tracking
from robot_learning.robots.dynamics import Dynamics
from robot_learning.simulation.plants import build_plant
from robot_learning.workflows.oracle import oracle_model

ARM = re.sub(r"<dynamics[^>]*>", "", (ROOT / "sim/arm.urdf").read_text())
MIMIC = TREE.replace('<limit lower="0.2"', '<mimic joint="shoulder" multiplier="-0.5" offset="1.3"/><limit lower="0.2"')


class Truth:
    """Pinocchio's dynamics, with joints in our order and continuous ones as plain angles."""

    def __init__(self, urdf, names):
        plain = urdf.replace("continuous", "revolute")
        self.model = pinocchio.buildModelFromXML(re.sub(r"<mimic[^>]*>", "", plain))
        self.data = self.model.createData()
        self.order = np.eye(self.model.nv)[[self.model.joints[self.model.getJointId(name)].idx_v for name in names]].T

    def acceleration(self, x, torque, coupling=None, offset=0):
        G = self.order if coupling is None else self.order @ coupling
        q, v = np.split(x, 2)
        q, v = G @ q + (self.order @ offset if coupling is not None else 0), G @ v
        bias = pinocchio.nonLinearEffects(self.model, self.data, q, v).copy()
        return np.linalg.solve(G.T @ pinocchio.crba(self.model, self.data, q) @ G, torque - G.T @ bias)


def acceleration(model, x, u):
    return np.split(model.step(x, u, dt=0.01) - x, 2)[1] / 0.01


@pytest.mark.parametrize("urdf", [TREE, ARM], ids=["tree", "arm"])
def test_steps_match_pinocchio(tmp_path, urdf):
    model = rl.load_model(write_config(tmp_path, urdf))
    truth, n, rng = Truth(urdf, model.robot.coordinates), model.robot.pose_size, np.random.default_rng(0)
    for _ in range(20):
        x, u = rng.normal(size=2 * n), rng.normal(size=n)
        v = x[n:] + 0.01 * truth.acceleration(x, u)
        assert_allclose(model.step(x, u, dt=0.01), np.r_[x[:n] + 0.01 * v, v], atol=1e-8)


@pytest.mark.parametrize(
    ("urdf", "joints", "coupling", "offset"),
    [
        (MIMIC, ["turn", "slide", "shoulder"], [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, -0.5]], [0, 0, 0, 1.3]),
        (TREE, ["shoulder", "turn"], [[0, 1], [0, 0], [1, 0], [0, 0]], [0, 0, 0, 0.2]),
        (MIMIC, ["slide"], [[0], [1], [0], [0]], [0, 0, 0, 1.3]),
    ],
    ids=["mimic", "locked and reordered", "mimic of a locked joint"],
)
def test_coupled_and_locked_joints_keep_their_mass(tmp_path, urdf, joints, coupling, offset):
    model = rl.load_model(write_config(tmp_path, urdf, robot={"joints": joints}))
    x, u = np.split(np.random.default_rng(1).normal(size=3 * len(joints)), [2 * len(joints)])
    expected = Truth(urdf, ["turn", "slide", "shoulder", "elbow"]).acceleration(x, u, np.array(coupling), offset)
    assert_allclose(acceleration(model, x, u), expected, atol=1e-7)


def test_a_passive_joint_takes_no_command(tmp_path):
    model = rl.load_model(
        write_config(tmp_path, TREE.replace('effort="50"', 'effort="0"'), robot={"passive": ["shoulder"]})
    )
    x = np.random.default_rng(2).normal(size=8)
    assert model.robot.inputs == ("turn", "slide", "elbow")
    expected = Truth(TREE, model.robot.coordinates).acceleration(x, np.array([1, 2, 0, 3]))
    assert_allclose(acceleration(model, x, [1, 2, 3]), expected, atol=1e-7)


def test_a_tool_is_a_box_on_the_last_link(tmp_path):
    model = rl.load_model(write_config(tmp_path, robot={"tool": {"mass": 2, "size": [0.1, 0.2, 0.3]}}))
    truth = Truth(TREE, model.robot.coordinates)
    tip = truth.model.frames[truth.model.getFrameId("tip")]
    centre = tip.placement * pinocchio.SE3(np.eye(3), np.array([0, 0, 0.15]))
    truth.model.appendBodyToJoint(tip.parentJoint, pinocchio.Inertia.FromBox(2, 0.1, 0.2, 0.3), centre)
    x = np.random.default_rng(3).normal(size=8)
    assert_allclose(acceleration(model, x, np.ones(4)), truth.acceleration(x, np.ones(4)), atol=1e-7)


def test_a_driver_that_adds_gravity_floats_the_arm(tmp_path):
    model = rl.load_model(write_config(tmp_path, robot={"driver_adds_gravity": True}))
    assert_allclose(acceleration(model, np.r_[0.3, 0.1, 0.5, 1, np.zeros(4)], np.zeros(4)), 0, atol=1e-10)


def test_a_continuous_joint_goes_the_short_way(tmp_path):
    model = rl.load_model(write_config(tmp_path, robot={"joints": ["turn"]}))
    assert_allclose(model.difference([-3.1, 0], [3.1, 0]), [2 * np.pi - 6.2, 0])


def test_derivatives_of_a_learned_model_match_finite_differences(arm_run):
    rig, weights, rng = arm_run.rig, arm_run.model.weights, np.random.default_rng(4)
    x, u, context = rng.normal(size=14), rng.normal(size=7), rng.uniform(0, 0.1, 21)
    for timing in (rig.timing, np.array([0.01, 0, 1])):
        nudges = 1e-6 * np.eye(21)
        ahead, behind = (
            rig.dynamics.step(x + d[:, :14], u + d[:, 14:], context, timing, weights)[0] for d in (nudges, -nudges)
        )
        (F,) = rig.dynamics.linearize(x, u, context, timing, weights)
        assert_allclose(np.c_[F[:14, :14], F[:14, 15:22]], (ahead - behind).T / 2e-6, atol=1e-6)


def test_the_feedforward_inverts_the_step(arm_run):
    rig, weights, rng = arm_run.rig, arm_run.model.weights, np.random.default_rng(5)
    x, following, disturbance = rng.normal(size=14), rng.normal(size=14), rng.uniform(0, 0.2, 14)
    tracking = Tracking(*rig.dynamics.feedforward(x, x, following, disturbance, rig.timing, weights))
    (reached,) = rig.dynamics.step(x, tracking.feedforward, tracking.context, rig.timing, weights)
    assert_allclose(reached[7:], following[7:], atol=1e-9)
    assert_allclose(tracking.demand @ tracking.response, np.eye(7), atol=1e-9)


def test_lane_counts_give_the_same_plan(tmp_path):
    model, plans = rl.load_model(write_config(tmp_path)), []
    for lanes in (2, 4, 8):
        narrow = replace(model, dynamics=Dynamics(model.robot, frozen=True, lanes=lanes))
        cost = rl.QuadraticCost(10, 0.01, 500, np.r_[2, 0.2, -1, 2, np.zeros(4)])
        plans.append(rl.ILQR(narrow, cost, 45, 0.02, [8, 20, 6, 2]).solve(model.robot.home))
    for plan in plans:
        assert plan.converged
        assert plan.iterations == plans[0].iterations
        assert_allclose(plan.inputs, plans[0].inputs, atol=1e-7)


def test_a_rollout_applies_a_fractional_delay_from_the_history(tmp_path):
    model = replace(rl.load_model(write_config(tmp_path)), delay=0.0125)
    commands, x = np.random.default_rng(6).normal(size=(8, 4)), model.robot.home
    states = model.rollout(x, commands[3:], dt=0.01, history=commands[:3])
    for k in range(5):
        x = model.step(x, 0.75 * commands[k + 2] + 0.25 * commands[k + 1], dt=0.01)
        assert_allclose(states[k + 1], x, atol=1e-12)
    assert model.rollout(x, np.zeros((0, 4)), dt=0.01).shape == (1, 8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.step(np.zeros(7), np.zeros(4), 0.01), r"x has shape \(7,\)"),
        (lambda m: m.step(np.zeros(8), [0, 0, np.nan, 0], 0.01), "u holds NaN"),
        (lambda m: m.step(np.zeros(8), np.zeros(4), 0), "dt is 0"),
        (lambda m: m.rollout(np.zeros(8), np.zeros((5, 3)), 0.01), "inputs has shape"),
    ],
)
def test_bad_arguments_are_named(tmp_path, call, message):
    with pytest.raises(rl.InputError, match=message):
        call(rl.load_model(write_config(tmp_path)))


@pytest.mark.parametrize(
    ("urdf", "robot"),
    [(TREE, {}), (MIMIC, {"driver_adds_gravity": True}), (TREE, {"passive": ["elbow"]}), (ARM, {})],
    ids=["tree", "mimic", "passive", "arm"],
)
def test_pybullet_matches_the_model_given_the_true_parameters(tmp_path, urdf, robot):
    rig = make_rig(tmp_path, urdf, robot={"rate_hz": 1000, **robot}, sim={"delay_steps": 0})
    rng, n = np.random.default_rng(7), rig.robot.pose_size
    with closing(build_plant(rig.setup, rig.robot, seed=3)) as plant:
        truth = oracle_model(rig, plant)
        for _ in range(5):
            x = rig.robot.home + np.r_[rng.uniform(-0.1, 0.1, n), rng.choice([-0.8, 0.8], n)]
            u = rng.normal(size=rig.robot.input_size)
            plant.reset(x, rng)
            plant.step(u)
            context = np.r_[rig.calm, np.sign(x[n:])]
            (expected,) = rig.dynamics.step(x, u, context, np.array([0.001, 0, 0]), truth.weights)
            assert_allclose(plant.true_state()[n:] - x[n:], expected[n:] - x[n:], atol=3e-5, rtol=2e-3)


def test_the_simulated_arm_sticks_is_late_and_is_drawn_from_the_seed(tmp_path):
    rig = make_rig(tmp_path, robot={"joints": ["turn"]}, sim={"unmodelled": 0, "delay_steps": 2})
    plants = [build_plant(rig.setup, rig.robot, seed) for seed in (1, 1, 2)]
    assert plants[0].draw.friction == plants[1].draw.friction != plants[2].draw.friction
    plant, speeds = plants[0], []
    breakaway = plant.draw.friction / plant.draw.motor_gain
    for share in [0.95] * 20 + [1.5] * 3:
        plant.step(share * breakaway)
        speeds.append(plant.true_state()[1])
    assert np.abs(speeds[:-1]).max() < 1e-6 < 1e-4 < speeds[-1]
    assert_allclose(np.std([plant.measure() for _ in range(2000)], axis=0), [5e-5, 5e-3], rtol=0.1)
    for plant in plants:
        plant.close()
