"""Each kind's model against published equations, finite differences and its PyBullet plant."""

import itertools
from contextlib import closing

import numpy as np
import pytest
from conftest import ROOT, bundled_rig
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import robot_learning as rl
from robot_learning.config.loading import load_setup
from robot_learning.control.rig import Rig
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.workflows.oracle import oracle_model

KINDS = ["helicopter", "car", "segway", "cartpole"]
modules = (f"robot_{i}" for i in itertools.count())


def rates_of(model, x, u):
    return (model.step(x, u, 1e-7) - x) / 1e-7


def drawn_state(rig, rng, size=0.3):
    return rig.dynamics.retract(rig.robot.objective.cruise, size * rng.normal(size=rig.robot.error_size))[0]


def test_the_segway_has_the_published_accelerations():
    assert_allclose(
        rates_of(rl.load_model("segway"), np.array([0, 0.1, 0.5, -0.2]), [0.1])[2:], [7.6265, -15.792], 1e-4
    )
    assert rl.load_model("segway").robot.home[1] == pytest.approx(0.1383, abs=1e-4)


def test_the_cartpole_is_mc_pilcos():
    model, rng = rl.load_model("cartpole"), np.random.default_rng(0)
    for x, u in zip(rng.normal(size=(20, 4)) * 2, rng.uniform(-10, 10, 20), strict=True):
        s, c, w, force = np.sin(x[1]), np.cos(x[1]), x[3], u - 0.1 * x[2]
        cart = (0.5 * w**2 * s + 1.5 * 9.81 * s * c + 4 * force) / (4 - 1.5 * c**2)
        pole = -(0.75 * w**2 * s * c + 6 * 9.81 * s + 6 * force * c) / (0.5 * (4 - 1.5 * c**2))
        assert_allclose(rates_of(model, x, [u])[2:], [cart, pole], atol=1e-4)


def test_the_helicopter_is_abbeels_in_other_axes():
    model, rng, flip = rl.load_model("helicopter"), np.random.default_rng(0), np.array([1, -1, -1])
    for _ in range(20):
        attitude, velocity, rates, rotor = Rotation.random(rng=rng), *rng.normal(size=(2, 3)), rng.uniform(-1, 1, 4)
        to_ned = flip[:, None] * attitude.as_matrix() * flip
        (u, v, w), (p, q, r), stick = (flip * velocity) @ to_ned, flip * rates, rotor * [1, 1, -1, 1]
        linear = to_ned @ [-0.048 * u, -0.57 - 0.12 * v, 1.21 - 0.0005 * w - 27.5 * stick[3]] + [0, 0, 9.81]
        angular = np.array([-0.086, 0.015, -0.139]) - np.array([3.47, 3.06, 2.58]) * [p, q, r]
        angular += np.array([13.2, -9.21, 14.84]) * stick[:3]
        x = np.r_[rng.normal(size=3), attitude.as_quat(), velocity, rates, rotor]
        assert_allclose(rates_of(model, x, rotor)[7:13], np.r_[flip * linear, flip * angular], atol=1e-5)


def test_the_car_corners_as_the_linear_single_track_model_does():
    """Its steady yaw rate is v·δ / (L + K·v²), with the understeer gradient K of F1TENTH's tyres."""
    model, understeer = rl.load_model("car"), (1 / 4.718 - 1 / 5.4562) / 1.0489 / 9.81
    end = model.rollout([0, 0, 0, 4, 0, 0, 0, 0], np.tile([0, 0.02], (3000, 1)), 0.0005)[-1]
    speed = np.hypot(*end[3:5])
    assert end[5] == pytest.approx(speed * 0.02 / (0.3302 + understeer * speed**2), rel=0.01)


@pytest.mark.parametrize("name", [*KINDS, "no physics"])
def test_derivatives_match_finite_differences(tmp_path, name):
    rig = Rig(load_setup(name)) if name in KINDS else bundled_rig(tmp_path, "cartpole", robot={"physics": False})
    robot, dynamics, rng = rig.robot, rig.dynamics, np.random.default_rng(1)
    n, m, weights = robot.error_size, robot.input_size, robot.parameters.nominal.copy()
    weights += 0.1 * robot.parameters.spread * rng.normal(size=len(weights))
    for block in ("residual_amplitude", "residual_frequency"):
        robot.parameters.named(weights)[block][:, :2] += 0.1
    context = np.r_[0.1 * rng.normal(size=robot.rate_size), np.zeros(2 * robot.rate_size)]
    for _ in range(5):
        x, u, shared = (
            drawn_state(rig, rng),
            0.3 * rng.uniform(-1, 1, m) * robot.limits.input,
            (context, rig.timing, weights),
        )
        nudges = 1e-6 * np.eye(n + m)
        ends = [
            dynamics.step(dynamics.retract(x, s * nudges[:, :n])[0], u + s * nudges[:, n:], *shared)[0] for s in (1, -1)
        ]
        expected = dynamics.difference(*ends)[0].T / 2e-6
        assert_allclose(dynamics.linearize(x, u, *shared)[0][:n, np.r_[:n, n + 1 : n + 1 + m]], expected, atol=2e-5)


@pytest.mark.parametrize("name", ["helicopter", "car"])
def test_errors_undo_retractions_and_ignore_whole_turns(name):
    rig, rng = Rig(load_setup(name)), np.random.default_rng(0)
    for _ in range(50):
        x, error = drawn_state(rig, rng, 2.0), rng.uniform(-1, 1, rig.robot.error_size)
        (y,) = rig.dynamics.retract(x, error)
        assert_allclose(rig.dynamics.difference(y, x)[0], error, atol=1e-9)
        same = np.r_[y[:3], -y[3:7], y[7:]] if name == "helicopter" else y + 4 * np.pi * np.eye(8)[2]
        assert_allclose(rig.dynamics.difference(same, x)[0], error, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "tolerance"), [("helicopter", 0.02), ("car", 0.05), ("segway", 0.02), ("cartpole", 0.1)]
)
def test_the_true_model_predicts_pybullet_and_the_given_one_does_not(tmp_path, name, tolerance):
    rig = bundled_rig(tmp_path, name, sim={"delay_steps": 0} | ({"gusts": 0} if name == "helicopter" else {}))
    robot, rng = rig.robot, np.random.default_rng(0)
    start = robot.home if name == "cartpole" else robot.objective.cruise
    times = rig.dt * np.arange(round(0.5 / rig.dt))[:, None]
    commands = start[robot.measured_size :].sum() * np.eye(robot.input_size)[-1] * (name == "helicopter")
    commands = commands + 0.15 * robot.limits.input * np.sin(9 * times + rng.uniform(0, 1, robot.input_size))
    with closing(build_plant(rig.setup, robot, 5)) as plant:
        plant.reset(start, rng)
        first = plant.true_state()
        for command in commands:
            plant.step(command)
        misses = []
        for weights in (oracle_model(rig, plant).weights, robot.parameters.nominal):
            x = first
            for command in commands:
                (x,) = rig.dynamics.step(x, command, np.zeros(3 * robot.rate_size), rig.timing, weights)
            misses.append(
                np.linalg.norm(rig.dynamics.difference(x, plant.true_state())[0][: 2 * len(robot.coordinates)])
            )
    assert misses[0] < min(tolerance, misses[1] / 4)


def test_the_simulated_car_has_its_friction_and_no_more():
    rig = Rig(load_setup("car"))
    with closing(build_plant(rig.setup, rig.robot, 3)) as plant:
        plant.reset(np.array([0, 0, 0, 8.0, 0, 0, 0, 0]), np.random.default_rng(0))
        velocities = []
        for _ in range(25):
            plant.step(np.array([-70, -plant.offset]))
            velocities.append(plant.true_state()[3])
    assert (velocities[10] - velocities[-1]) / (14 * rig.dt) == pytest.approx(9.81 * plant.friction, rel=0.02)


def test_without_physics_the_urdfs_masses_are_never_read(tmp_path):
    heavy = tmp_path / "heavy.urdf"
    heavy.write_text((ROOT / "sim/cartpole.urdf").read_text().replace('value="0.5"', 'value="3"'))
    usual, other = (
        bundled_rig(tmp_path, "cartpole", robot={"physics": False} | keys).robot for keys in ({}, {"urdf": str(heavy)})
    )
    for part in ("parameters", "limits", "objective"):
        np.testing.assert_equal(vars(getattr(usual, part)), vars(getattr(other, part)))


@pytest.mark.parametrize(
    ("name", "sections", "message"),
    [
        ("car", {"robot": {"parameters": {"Mas": 3}}}, "Did you mean `mass`"),
        ("car", {"robot": {"parameters": {"mass": -3}}}, "`mass` needs 1 positive number"),
        ("helicopter", {"robot": {"parameters": {"gain": 3}}}, "`gain` needs 3 positive numbers"),
        ("helicopter", {"robot": {"urdf": "a.urdf"}}, "`robot.urdf` is only for the kind arm"),
        ("helicopter", {"task": {"kind": "race"}}, "a helicopter's is `funnel` or `hover`"),
        ("helicopter", {"limits": {"position": {"x": [-2, 2]}}}, "`x` is -5 m after 0.00 s"),
        ("helicopter", {"limits": {"effort": 0.3}}, "too low to hover"),
        ("cartpole", {"task": {"goal": [9, 0]}}, "`cart` is at 9"),
        ("arm", {"robot": {"physics": False}}, "only with `task.goal`, and up to 3 joints"),
    ],
)
def test_a_bad_config_is_explained(tmp_path, name, sections, message):
    with pytest.raises(rl.InputError, match=message):
        build_task(bundled_rig(tmp_path, name, **sections))


def test_given_parameters_reach_the_model(tmp_path):
    model = rl.load_model(bundled_rig(tmp_path, "car", robot={"parameters": {"Mass": 10}}).setup.path)
    assert rates_of(model, np.array([0, 0, 0, 2, 0, 0, 5.0, 0]), [5, 0])[3] == pytest.approx(0.5, abs=1e-3)


def crane(folder, old="", new=""):
    module = next(modules)
    (folder / f"{module}.py").write_text((ROOT / "docs/crane.py").read_text().replace(old, new))
    (folder / "own.yaml").write_text(f"robot: {{kind: '{module}:Crane'}}")
    return Rig(load_setup(folder / "own.yaml"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("class Crane", "class Crate", "has no `Crane`. Did you mean `Crate`"),
        ("(rl.CustomRobot)", "", "must name a subclass"),
        ('follows = ("trolley",)', 'follows = ("troley",)', "Did you mean `trolley`"),
        ("u[0] -", "u[0] ** 3 -", "affine in u"),
        ("ca.vertcat(trolley, -", "(trolley, -", "one entry for each joint"),
        ("motors:", "inputs:", "has no `motors`"),
    ],
)
def test_a_mistake_in_a_users_class_is_named(tmp_path, old, new, message):
    with pytest.raises(rl.InputError, match=message):
        crane(tmp_path, old, new)


def test_a_change_to_a_users_equations_is_another_robot(tmp_path):
    same, again, changed = (
        crane(tmp_path, "9.81 * cos", new).robot.fingerprint for new in ["9.81 * cos"] * 2 + ["cos"]
    )
    assert same == again != changed


def test_code_in_a_run_folder_is_never_imported(tmp_path, monkeypatch):
    (tmp_path / "run.json").write_text('{"format": 1, "release": "", "origin": "simulated", "seed": 0}')
    (tmp_path / "config.yaml").write_text("robot: {kind: 'stowaway:Crane'}")
    (tmp_path / "stowaway.py").write_text((ROOT / "docs/crane.py").read_text())
    monkeypatch.chdir(tmp_path)
    with pytest.raises(rl.InputError, match="there is no module `stowaway`"):
        _ = rl.Run(".").model
