from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from bench import Bench, Hostile
from conftest import SMALL, make_rig
from numpy.testing import assert_allclose

from robot_learning.control.design import nominal_version
from robot_learning.control.guard import Guard
from robot_learning.control.joint_states import JointStates
from robot_learning.control.lyapunov import LEEWAY, RATE, WELL_INSIDE, allowed_share
from robot_learning.control.policy import Policy
from robot_learning.records.messages import Controller, Estimate, Fault, Law, Proposal
from robot_learning.records.reference import Reference
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.workflows.trials import Pass, run_guarded


@pytest.fixture
def bench(arm_run):
    made = Bench(arm_run.rig, arm_run.version(), arm_run.seed)
    with closing(made.plant):
        yield made


@pytest.mark.parametrize("kind", ["random", "flipped", "zero", "full", "nan", "good"])
def test_the_filter_keeps_any_policy_in_the_tube_and_leaves_a_good_one_alone(arm_run, kind):
    rig, rng, limit = arm_run.rig, np.random.default_rng(0), arm_run.rig.robot.limits.input
    changes = {
        "random": lambda u: rng.uniform(-limit, limit),
        "flipped": lambda u: -u,
        "zero": lambda u: 0 * u,
        "full": lambda u: limit,
        "nan": lambda u: np.nan * u,
        "good": lambda u: u,
    }
    with closing(build_plant(rig.setup, rig.robot, arm_run.seed)) as plant:
        trial = run_guarded(
            rig,
            plant,
            arm_run.version(),
            1.0,
            Pass(build_task(rig).draw(rng), rng, 1.0),
            Hostile(arm_run, changes[kind]),
        )
    assert np.abs(rig.deviations(trial.states, trial.desired)).max() <= 1.2 * rig.config.control.tube
    assert not (trial.stopped or trial.broke_limits)
    assert trial.changed == 0 if kind == "good" else trial.changed > 0.5


def test_the_allowed_share_is_the_largest_that_meets_the_condition():
    rng, shares = np.random.default_rng(0), np.linspace(0, 1, 2001)
    for _ in range(300):
        root, expert, asked = (
            rng.normal(size=(4, 4)),
            0.1 * rng.normal(size=4),
            rng.normal(size=4) * rng.uniform(0, 0.6),
        )
        value, noise, doubt = rng.uniform(0, 1.5), rng.uniform(0, 0.005, 4), rng.uniform(0, 0.9)
        P, change = root.T @ root, shares[:, None] * (asked - expert)
        worst = np.linalg.norm((expert + change) @ root.T, axis=1) + doubt * np.linalg.norm(change @ root.T, axis=1)
        passes = worst + 3 * np.sqrt(np.diag(P) @ noise**2) <= np.sqrt(value + RATE * (1 - value))
        passes |= worst <= min(worst[0] + LEEWAY, WELL_INSIDE)
        expected = 1 if passes[-1] else shares[passes].max() if passes[0] else 0
        assert allowed_share(P, value, expert, asked, noise, doubt) == pytest.approx(expected, abs=1e-3)


def test_nothing_is_sent_before_start_and_the_first_command_holds(bench):
    guard = Guard(bench.rig, bench.guard.version)
    guard.observe(0.0, bench.rig.robot.home)
    assert guard.decide() is None
    assert guard.blind(1.0) is None
    assert "perception silent" in guard.start()
    assert [step.controller for step in bench.run(0.01)] == [Controller.HOLD, Controller.POLICY]


def test_a_late_policy_yields_to_the_expert_and_comes_back(bench):
    bench.run(1.0)
    bench.dropped = (Proposal, Estimate, Law)
    late = bench.run(0.05)
    bench.dropped = ()
    assert {step.controller for step in late} == {Controller.EXPERT}
    assert max(step.lyapunov for step in late) < 0.01
    assert bench.run(0.1)[-1].controller == Controller.POLICY


@pytest.mark.parametrize("learned", [False, True], ids=["nominal", "learned"])
@pytest.mark.parametrize(
    ("dropped", "fault"),
    [
        ((Proposal,), Fault.POLICY_SILENT),
        ((Law,), Fault.EXPERT_SILENT),
        ((Estimate, Law, Proposal), Fault.PERCEPTION_SILENT),
    ],
)
def test_a_silent_node_latches_a_stop_and_the_loaded_arm_is_held(arm_run, learned, dropped, fault):
    bench = Bench(arm_run.rig, arm_run.version(None if learned else 0), arm_run.seed, trust=float(learned))
    bench.run(1.48)
    bench.dropped = dropped
    assert bench.run(0.115)[-1].fault in (fault, Fault.EXPERT_SILENT)
    bench.dropped = ()
    assert bench.guard.start() != ""
    bench.assert_held()
    bench.loop.expert.follow(None, 0.0)
    bench.run(0.01)
    assert bench.guard.start() == ""
    assert bench.run(0.1)[-1].controller == Controller.EXPERT


def test_without_state_only_the_holding_command_goes_on(bench):
    bench.loop.expert.stay(bench.rig.robot.home)
    held = np.mean([step.sent for step in bench.run(1.0)[-50:]], axis=0)
    assert_allclose(bench.guard.blind(0.03), held, atol=1.0)
    assert bench.guard.running
    assert_allclose(bench.guard.blind(0.1), held, atol=1.0)
    assert bench.guard.fault == Fault.STATE_STALE


@pytest.mark.parametrize(("jump", "fault"), [(-0.5, Fault.CLOCK_JUMPED), (0.5, Fault.STATE_STALE)])
def test_a_jump_of_the_clock_stops_the_robot(bench, jump, fault):
    bench.run(1.0)
    step = bench.loop.step
    bench.loop.step = lambda stamp, state: step(stamp + jump, state)
    assert bench.run(0.005)[0].fault == fault
    bench.assert_held()


def test_a_sudden_load_is_taken_up(bench):
    bench.run(1.0)
    pushed = bench.run(2.0, push=np.array([10, 25, 8, 15, 1, 3, 0.5]))
    assert bench.guard.running
    assert np.abs(pushed[-1].state - pushed[-1].desired)[:7].max() < 0.002
    bench.assert_limits_kept()


@pytest.mark.parametrize("expert", ["ilqr", "lqr"])
@pytest.mark.parametrize("speed", [0.6, 1.0, 2.3])
def test_a_reference_through_a_limit_is_not_followed_there(small_run, tmp_path, expert, speed):
    limits = {"position": {"shoulder": [-2, 0.8]}, "velocity": 2, "effort_rate": 200}
    rig = make_rig(tmp_path, **{**SMALL, "task": {"home": [0, 1.35]}}, limits=limits, control={"expert": expert})
    states = np.tile(rig.robot.home, (600, 1))
    states[:, 2] = speed * np.clip(np.arange(600) / 60, 0, 1)
    states[:, 0] = np.cumsum(states[:, 2]) * rig.dt
    bench = Bench(
        rig, replace(small_run.version(), digest=rig.digest), small_run.seed, reference=Reference(states, rig.dt)
    )
    assert bench.run(2.5)[-1].fault == Fault.ERROR_TOO_LARGE
    assert max(step.state[0] for step in bench.steps) > 0.75
    assert max(abs(step.state[3]) for step in bench.steps) < 0.5  # The other joint does not ring.
    bench.assert_held()


def test_a_version_takes_over_once_all_agree_and_the_payload_is_not_counted_twice(arm_run):
    rig, learned = arm_run.rig, arm_run.version()
    bench = Bench(rig, nominal_version(rig), arm_run.seed, 0.0, Reference(rig.robot.home[None], rig.dt))
    bench.run(3.0)
    bench.guard.offer(learned)
    for switch in (bench.loop.perception.adopt, bench.loop.expert.adopt):
        switch(learned)
        assert {step.version for step in bench.run(0.02)} == {0}
    bench.loop.policy = Policy(rig, learned)
    after = bench.run(1.0)
    assert (after[-1].version, after[-1].fault) == (learned.number, Fault.NONE)
    errors = [np.abs(step.state - step.desired)[:7].max() for step in after]
    assert max(errors) < errors[0] + 0.001


@pytest.mark.parametrize("seed", [4, 29, 34])
def test_a_wrist_far_heavier_than_its_urdf_does_not_swing(arm_run, seed):
    bench = Bench(arm_run.rig, nominal_version(arm_run.rig), seed, trust=0.0)
    bench.run(1.0)
    assert max(np.abs(step.state - step.desired)[:7].max() for step in bench.run(4.0)) < 0.06
    bench.assert_limits_kept()


def test_joint_messages_are_merged_by_name(tmp_path):
    joints = JointStates(make_rig(tmp_path, robot={"joints": ["turn", "elbow"]}))
    assert_allclose(joints.merge(1.0, ["elbow", "other", "turn"], [1, 9, 3.1], [0.5, 9, 0.25]), [3.1, 1, 0.25, 0.5])
    assert joints.merge(1.1, ["turn"], [-3.1], [np.nan]) is None
    assert joints.merge(1.1, ["elbow"], [np.nan], [0]) is None
    assert_allclose(joints.merge(1.1, ["elbow"], [1.2], []), [-3.1, 1.2, (2 * np.pi - 6.2) / 0.1, 2])
    assert joints.merge(1.1, ["elbow", "turn"], [1.2, -3.1], []) is None


@pytest.mark.parametrize(("answered", "fault"), [((1, 1, 1, 1, 0), Fault.NONE), ((1, 0, 0, 0, 0, 0), Fault.TOO_SLOW)])
def test_a_guard_that_cannot_keep_up_stops_the_robot_and_blames_no_version(arm_run, answered, fault):
    bench = Bench(arm_run.rig, arm_run.version(), arm_run.seed)
    sent, dt = bench.run(1.0)[-1].sent, arm_run.rig.dt
    for tick in range(200, 600):
        if answered[tick % len(answered)]:
            sent = bench.loop.step(tick * dt, bench.plant.measure()).sent
        bench.plant.step(sent)
        assert not arm_run.rig.robot.limits.violated(bench.plant.true_state())
    assert (bench.guard.fault, fault.blames_controller) == (fault, False)
