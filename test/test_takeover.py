"""A person takes the robot over, in one process: the pad, the pilots, the guard and the way back."""

import numpy as np
import pytest
from conftest import SMALL, bundled_rig, make_rig

from robot_learning.control.pad import Operator, misfit
from robot_learning.control.published import first_version
from robot_learning.errors import InputError
from robot_learning.records.episode import Episode
from robot_learning.records.messages import Controller, Fault, Hand, Mark, Request, Wish
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.workflows.rehearsal import Rehearsal

TAKEOVER, ENABLE, STOP, RESUME = 9, 10, 1, 6


class Desk:
    """An operator's logic, with a clock and a pad in game_controller_node's layout."""

    def __init__(self, rig):
        self.marks, self.now = [], 100.0
        self.operator = Operator(rig, self.marks.append)

    def joy(self, *down, axes=(0,) * 6, buttons=21, wait=0.05):
        self.now += wait
        self.operator.hear(self.operator.pad, self.now, axes, [i in down for i in range(buttons)])
        return self.wish(0)

    def wish(self, wait):
        self.now += wait
        return self.operator.wish(self.now)


@pytest.fixture
def desk(tmp_path):
    return Desk(bundled_rig(tmp_path, "car"))


def test_sticks_count_only_while_the_button_is_held(desk):
    assert desk.joy()[:2] == (Hand.NONE, 0)
    assert desk.joy(axes=(1, 1, 0, 0, 0, 0)).hand == Hand.NONE
    wish = desk.joy(TAKEOVER, axes=(-1, 0.5, 0, 0, -1, -1))
    assert wish.hand == Hand.STICKS
    assert wish.motion == pytest.approx([1.0, -0.9 * 0.4189])
    assert not desk.joy(TAKEOVER, axes=(np.nan, np.inf, 0, 0, 0, 0)).motion.any()
    assert desk.joy().hand == Hand.NONE


def test_an_unplugged_pad_stops_the_robot_and_a_stale_button_does_not_move_it(desk):
    desk.joy()
    assert desk.joy(TAKEOVER, ENABLE, axes=(0, 1, 0, 0, 0, 0)).enabled
    assert desk.wish(0.35).fault == Fault.PAD_SILENT
    wish = desk.joy(TAKEOVER, ENABLE, axes=(0, 1, 0, 0, 0, 0), wait=5)
    assert (wish.hand, wish.enabled, wish.motion.any(), wish.fault) == (Hand.STICKS, 0, False, 0)
    desk.joy()
    assert desk.joy(TAKEOVER, axes=(0, 1, 0, 0, 0, 0)).motion[0] == 2
    desk.joy()
    assert not desk.wish(1).fault


def test_each_press_counts_once(desk):
    for down in ((), (0,), (0,), (), (2,), (4,), (RESUME,), (RESUME,)):
        wish = desk.joy(*down)
    assert (desk.marks, wish.resumes) == ([Mark.GOOD, Mark.BAD, Mark.DISCARD], 1)
    assert desk.joy(STOP).fault == desk.joy().fault == Fault.STOP_BUTTON
    assert desk.joy(STOP, RESUME).resumes == 1


def test_a_resting_trigger_in_another_layout_is_no_stick_and_stop_still_works(desk):
    xbox = {"axes": (0, 0, 1, 0, 0, 1, 0, 0), "buttons": 11}
    desk.joy(**xbox)
    wish = desk.joy(TAKEOVER, ENABLE, **xbox)
    assert (wish.hand, wish.enabled, wish.pad) == (0, 0, 0)
    assert "teleop.layout: xbox" in desk.operator.pad.problem
    assert desk.joy(STOP, **xbox).fault == Fault.STOP_BUTTON


@pytest.mark.parametrize(("layout", "buttons"), [("xbox", 11), ("ds4", 13)])
def test_joy_nodes_layouts_have_their_own_indices(tmp_path, layout, buttons):
    desk = Desk(bundled_rig(tmp_path, "helicopter", teleop={"layout": layout}))
    desk.joy(axes=(0, 0, 1, 0, 0, 1, 0, 0), buttons=buttons)
    wish = desk.joy(4, 5, axes=(0.1, 0.2, 1, 0.4, 0.3, 1, 0, 0), buttons=buttons)
    assert wish.enabled
    assert wish.motion == pytest.approx([0.4, 0.2, 0.6, 0.3])


def test_a_pad_can_be_mapped_and_shift_goes_through_the_joints(tmp_path):
    mapping = {"arm": "joints", "axes": {"Forward": 5}, "inverted": ["forward"], "buttons": {"takeover": 7}}
    desk = Desk(rig := bundled_rig(tmp_path, "arm", teleop=mapping))
    desk.joy()
    assert np.flatnonzero(desk.joy(7, axes=(0, 0, 0, 0, 0, -1)).motion > 0).tolist() == [0]
    desk.joy(7, 3)
    assert np.flatnonzero(desk.joy(7, axes=(0, 0, 0, 0, 0, -1)).motion > 0).tolist() == [4]
    assert "too few" in misfit(rig.config.teleop, 4, 12)
    with pytest.raises(InputError, match="`takeover` and `stop` both have index 9"):
        bundled_rig(tmp_path, "arm", teleop={"buttons": {"stop": 9}})


def test_a_twist_is_a_motion_within_the_persons_speed_and_lapses(desk):
    desk.operator.hear_twist(desk.now, np.zeros(6))
    assert desk.wish(0).hand == Hand.NONE
    desk.operator.hear_twist(desk.now, np.array([4.0, 0, 0, 0, 0, 2.0]))
    assert desk.wish(0.5).motion == pytest.approx([2.0, np.arctan(0.3302 * 2 / 4)])
    assert desk.wish(0.2).hand == Hand.NONE


@pytest.mark.parametrize("name", ["arm", "ur5e", "car", "helicopter"])
def test_a_pilots_states_are_smooth_consistent_and_inside_the_limits_whatever_is_asked(tmp_path, name):
    box = {"limits": {"position": {"x": [-6, 6], "z": [2, 8]}}} if name == "helicopter" else {}
    rig, rng = bundled_rig(tmp_path, name, **box), np.random.default_rng(0)
    pilot, robot, home = rig.pilot, rig.robot, np.tile(rig.robot.home, (8, 1))
    memory, states = pilot.seize(home, 0 * home), []
    for step in range(round(14 / rig.dt)):
        if not step % round(3 / rig.dt):
            motions = 3 * pilot.most * rng.uniform(-1, 1, (8, len(pilot.most))) * (step * rig.dt < 9)
        memory = pilot.advance(memory, motions, rig.dt)
        states.append(pilot.states(memory))
    states, n = np.array(states), len(robot.coordinates)
    assert not robot.limits.violated(states).any()
    assert not states[-1, :, robot.pose_size : robot.measured_size].any()
    before, after = (own.reshape(-1, robot.state_size) for own in (states[:-1], states[1:]))
    changes = rig.dynamics.difference(after, before)[0][:, n : 2 * n][:, robot.tracked] / rig.dt
    assert np.abs(changes).max() <= (robot.limits.acceleration.max() if robot.clearance else 7.5)
    middles = (rig.dynamics.drift(own, np.array([sign * rig.dt / 2]))[0] for own, sign in ((before, 1), (after, -1)))
    assert np.abs(rig.tracked_errors(*middles)).max() < 0.02 * rig.dt
    if robot.clearance:
        assert rig.places(after)[0][:, 2].min() > 0.5 * robot.clearance.radius


def test_the_tool_moves_as_its_twist_says(arm_run):
    rig, twist = arm_run.rig, np.array([0.1, -0.2, 0.05, 0, 0, 0.3])
    rates, home = rig.pilot.resolve(rig.robot.home, twist), rig.robot.home
    moved = rig.places(home + 1e-6 * np.r_[rates, 0 * rates])[0] - rig.places(home)[0]
    assert moved / 1e-6 == pytest.approx(twist[:3], abs=0.02)


class Session:
    """An episode of a run's last version, with the test at the pad."""

    def __init__(self, rig, version, seed):
        self.rig, task = rig, build_task(rig)
        self.rehearsal = Rehearsal(rig, task, build_plant(rig.setup, rig.robot, seed), version, task.start, 0, 1, False)
        self.guard, self.recorder, self.steps = self.rehearsal.loop.guard, self.rehearsal.recorder, []
        self.run(1.0)
        self.recorder.request(Request(1, 0, version.number, float(bool(version.number)), 0))

    def run(self, seconds, wish=None, until=lambda: False):
        self.rehearsal.wish, first = wish or Wish(enabled=1), len(self.steps)
        while len(self.steps) < first + max(seconds / self.rig.dt, 1) and not until():
            self.steps.append(self.rehearsal.step())
        return self.steps[first:]

    def speed(self):
        return np.abs(
            self.rig.pilot.motion(self.rehearsal.plant.true_state()[None])[0, : 1 if self.rig.pilot.rolls else 3]
        ).max()


def session_of(run):
    return Session(run.rig, run.version(), run.seed)


@pytest.fixture(params=["arm", "position", "velocity", "car", "helicopter"])
def session(request, small_run, servo_run, bundled_run):
    name = request.param
    return session_of(
        small_run if name == "arm" else (servo_run if name in ("position", "velocity") else bundled_run)(name)
    )


def test_the_person_has_the_robot_at_once_and_it_rejoins_its_task_smoothly(session):
    rig, robot = session.rig, session.rig.robot
    session.run(3.0 if robot.objective else 1.2)
    motion, seconds = (np.array([0, 1, 0.5, 0]), 4.5) if robot.objective else (np.array([0.3, -0.2]), 1.0)
    if rig.pilot.rolls:
        motion, seconds = rig.pilot.motion(session.steps[-1].state[None])[0] * [0.7, 0.8], 0.7
    steered = session.run(seconds, Wish(Hand.STICKS, motion=motion))
    assert {step.controller for step in steered} == {Controller.PERSON}
    assert rig.pilot.motion(steered[-1].state[None])[0] == pytest.approx(motion, abs=0.25 if robot.objective else 0.03)
    after = session.run(40, until=lambda: session.recorder.finished)
    episode = Episode.from_steps(1, "simulated", rig.dt, session.recorder.steps)
    assert (episode.fault, len(episode.takeovers), after[0].controller) == (Fault.NONE, 1, Controller.RETURNING)
    assert episode.operator_seconds == pytest.approx(len(steered) * rig.dt)
    assert (
        np.abs(rig.tracked_errors(after[-1].state, session.recorder.unbent[-1])).max() < 0.2 * rig.config.control.tube
    )
    assert not robot.limits.violated(episode.streams["state"]).any()
    assert rig.rms_error(episode) < 0.1 * rig.config.control.tube
    n, states = len(robot.coordinates), episode.streams["state"][:: round(0.1 / rig.dt)]
    accelerations = rig.dynamics.difference(states[1:], states[:-1])[0][:, n : 2 * n][:, robot.tracked] / 0.1
    assert np.abs(accelerations).max() < (10 if robot.objective else robot.limits.acceleration.max())


def test_centred_sticks_bring_the_robot_to_rest_and_a_silent_pad_latches_a_stop(session):
    session.run(3.0 if session.rig.robot.objective else 1.2)
    session.run(
        5 if session.rig.robot.objective else 1, Wish(Hand.STICKS, motion=np.zeros(len(session.rig.pilot.names)))
    )
    assert session.speed() < 0.15
    assert session.steps[-1].controller == Controller.PERSON
    session.guard.hear_wish = lambda wish: None
    steps = session.run(1.0)
    assert {step.controller for step in steps} == {Controller.PERSON, Controller.HOLD}
    assert (steps[-1].fault, session.recorder.finished) == (Fault.PAD_SILENT, True)


def test_full_stick_never_takes_an_arm_out_of_its_workspace(tmp_path):
    box = {"x": [-0.4, 0.8], "y": [-0.3, 0.3], "z": [0.1, 1.4]}
    rig = bundled_rig(tmp_path, "arm", limits={"workspace": box})
    session = Session(rig, first_version(rig), 1)
    for twist in ([0, 0.25, 0], [0.25, -0.25, -0.25]):
        session.run(3.0, Wish(Hand.STICKS, twist=np.r_[twist, 0, 0, 0]))
    places = rig.places(np.array([step.state for step in session.steps]))[0]
    assert not session.guard.fault
    assert 0.2 < places[:, 1].max() < 0.3
    assert places[:, 1].min() > -0.3


def test_the_stop_button_latches_and_no_stick_moves_a_stopped_robot(small_run):
    session = session_of(small_run)
    session.run(1.0)
    session.run(0.1, Wish(fault=Fault.STOP_BUTTON))
    steps = session.run(1.0, Wish(Hand.STICKS, motion=np.ones(2)))
    assert {(step.controller, step.fault) for step in steps} == {(Controller.HOLD, Fault.STOP_BUTTON)}
    assert session.speed() < 0.02
    session.run(0.1)
    assert not session.guard.start()
    assert session.run(0.1)[-1].driven


def test_after_a_twist_the_robot_waits_for_start(small_run):
    session = session_of(small_run)
    session.run(0.5, Wish(Hand.TWIST, twist=np.array([0.05, 0, 0, 0, 0, 0])))
    assert {step.controller for step in session.run(2.0)} == {Controller.PAUSED}
    session.guard.resume()
    assert session.run(0.5)[-1].controller == Controller.POLICY


def test_a_vehicle_drives_itself_only_while_enabled(tmp_path):
    rig = bundled_rig(tmp_path, "f1tenth", teleop={"needs_enable": True})
    session = Session(rig, first_version(rig), 1)
    session.run(2.0)
    assert session.speed() > 1
    assert {step.controller for step in session.run(2.5, Wish())} == {Controller.PAUSED}
    assert session.speed() < 0.02
    session.run(30, until=lambda: session.recorder.finished)
    assert (session.recorder.finished, session.guard.fault, session.recorder.obstacle) == (True, 0, "")


def test_a_car_that_is_let_go_off_its_track_stays_there(bundled_run):
    session = session_of(bundled_run("car"))
    session.run(3.0, Wish(Hand.STICKS, motion=np.array([1.0, 0.35])))
    session.run(3.0)
    assert (session.recorder.finished, session.recorder.steps[-1].fault) == (True, Fault.OVERRIDDEN)
    assert session.speed() < 0.05
    assert session.steps[-1].driven


def test_where_nobody_can_steer_taking_over_is_a_stop(tmp_path):
    rig = make_rig(tmp_path, **{**SMALL, "robot": {**SMALL["robot"], "passive": ["elbow"]}})
    assert not rig.steerable
    session = Session(bundled := bundled_rig(tmp_path, "segway"), first_version(bundled), 1)
    assert session.run(0.1, Wish(Hand.STICKS, motion=np.ones(4)))[0].fault == Fault.STOP_BUTTON
