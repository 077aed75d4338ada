"""The nodes as separate processes, on real rclpy and DDS, confined to this machine."""

import itertools
import json
import os
import signal
from importlib.util import find_spec

import numpy as np
import pytest
import rclpy
from conftest import ROOT, SMALL, write_bundled, write_config
from nav_msgs.msg import Odometry
from numpy.testing import assert_allclose, assert_array_equal
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray

from robot_learning.config.loading import load_setup
from robot_learning.control.rig import Rig
from robot_learning.records.messages import Fault, Law
from robot_learning.records.wire import flatten, unflatten
from robot_learning.ros.states import state_messages
from robot_learning.ros.table import Options
from robot_learning.runs.run import Run
from robot_learning.simulation.plants import build_plant
from robot_learning.workflows.robot_time import robot_seconds

pytestmark = pytest.mark.ros


def test_records_cross_the_wire_unchanged():
    rng = np.random.default_rng(0)
    arrays = [rng.random(shape) for shape in ((4, 2), (0, 1), (3, 1, 2), (2, 2), (5, 2), (3, 2, 1))]
    law = Law(1.8e9 + 0.005, 3, 0.5, 1.0, *arrays[:4], 2.0, *arrays[4:])
    back = unflatten(Law, flatten(law))
    assert type(back.version) is int
    for sent, received in zip(law, back, strict=True):
        assert_array_equal(sent, received, strict=True)


def test_the_arm_learns_over_ros_and_up_exits(graph, tmp_path):
    desired = []
    graph.node.create_subscription(JointState, "desired", desired.append, 10)
    up = graph.up("arm", tmp_path, "--sim", "--episodes", 3, "--seed", 4)
    graph.until(lambda: up.poll() is not None, 300)
    run = Run(tmp_path)
    errors = [run.rig.rms_error(episode) for episode in run.episodes]
    assert up.returncode == 0
    assert [(episode.fault, episode.streams["trust"].max()) for episode in run.episodes] == [(0, 0), (0, 0.5), (0, 1)]
    assert all((np.diff(episode.streams["number"]) == 1).all() for episode in run.episodes)
    assert errors[-1] < errors[0] / 8
    assert tuple(desired[-1].name) == run.rig.robot.coordinates


@pytest.mark.parametrize(
    ("name", "changes"),
    [("helicopter", {"task": {"laps": 1}}), ("segway", {"robot": {"rate_hz": 100}}), ("cartpole", {})],
)
def test_each_other_robot_learns_over_ros(graph, tmp_path, name, changes):
    """A car's laps are long; it drives over ROS in the other files."""
    desired, kind = [], Odometry if name == "helicopter" else JointState
    graph.node.create_subscription(kind, "desired", desired.append, 10)
    up = graph.up(write_bundled(tmp_path, name, **changes), tmp_path / "run", "--sim", "--episodes", 2, "--seed", 2)
    graph.until(lambda: up.poll() is not None, 300)
    run = Run(tmp_path / "run")
    first, second = run.episodes
    assert (up.returncode, first.fault, second.fault, second.streams["version"].min()) == (0, 0, 0, 1)
    assert run.rig.rms_error(second) < run.rig.rms_error(first) / 1.5
    assert (robot_seconds(run.rig, run.episodes)[0] > first.seconds) == (name in ("helicopter", "segway"))
    assert len(desired) > len(second.streams["stamp"])


def test_odometry_has_its_twist_in_the_body_and_is_dropped_if_unusable():
    messages, odometry = state_messages(Rig(load_setup("helicopter"))), Odometry()
    odometry.pose.pose.orientation.w, odometry.twist.twist.linear.x = 0.0, 2.0
    assert messages.read(1.0, odometry) is None
    assert "unit quaternion" in messages.lack()
    odometry.pose.pose.orientation.z = odometry.pose.pose.orientation.w = -np.sqrt(0.5)
    odometry.header.frame_id = "map"
    state = messages.read(2.0, odometry)
    assert_allclose(state[7:10], [0, 2, 0], atol=1e-12)
    assert messages.read(2.0, odometry) is None
    back = messages.write(3.0, state)
    assert (back.header.frame_id, back.twist.twist.linear.x) == ("map", pytest.approx(2))
    assert_allclose(state_messages(Rig(load_setup("car"))).read(1.0, odometry), [0, 0, np.pi / 2, 0, 2, 0], atol=1e-12)
    odometry.pose.pose.position.x = np.nan
    assert messages.read(4.0, odometry) is None


def test_the_guard_holds_when_nodes_freeze_or_die_and_moves_again_only_on_start(graph, tmp_path):
    config = write_config(tmp_path, **{**SMALL, "learning": {"episodes": 20}})
    commands = Options(str(config), tmp_path / "run", True, graph.namespace).commands()
    nodes = {name: graph.spawn(words) for name, words in commands.items()}
    graph.until_moving()
    nodes["policy"].send_signal(signal.SIGSTOP)
    graph.until(lambda: graph.guard["fault"] == "policy silent")
    assert "policy silent" in graph.call("start").message
    nodes["policy"].send_signal(signal.SIGCONT)
    graph.assert_held()

    graph.until(lambda: graph.call("start").success)
    graph.until_moving()
    graph.next_states(100)
    for name in ("perception", "expert", "policy", "learner"):
        nodes[name].kill()
    graph.until(lambda: "silent" in graph.guard["fault"])
    graph.assert_held()
    assert Run(tmp_path / "run").episode(1).fault == Fault.POLICY_SILENT

    for name in ("perception", "expert", "policy", "learner"):
        graph.spawn(commands[name])
    graph.until(lambda: Run(tmp_path / "run").has_episode(2))  # The nodes' imports can overload a small computer.
    graph.until(lambda: graph.call("start").success)
    graph.until_moving()
    killed = Run(tmp_path / "run").episode(2)  # Nobody but the expert's disk had it.
    assert (killed.fault, killed.streams["number"][0] > 1) == (Fault.EXPERT_SILENT, True)
    nodes["sim"].send_signal(signal.SIGSTOP)
    graph.until(lambda: graph.guard["fault"] == "state stale")
    sent = len(graph.commands)
    graph.until(lambda: len(graph.commands) > sent + 20)
    assert graph.commands[-1].data == graph.commands[-2].data


def test_ctrl_c_brakes_and_keeps_the_episode(graph, tmp_path, small_config):
    up = graph.up(small_config, tmp_path, "--sim")
    graph.until_moving()
    os.killpg(up.pid, signal.SIGINT)
    graph.until(lambda: up.poll() is not None, 30)
    assert up.returncode == 1
    assert np.ptp(graph.states[-40:], axis=0).max() < 0.02
    assert Run(tmp_path).episodes[-1].fault == Fault.STOP_REQUESTED


def test_on_hardware_nothing_is_sent_before_start_and_the_arm_is_held_to_the_end(graph, tmp_path):
    """A simulated plant plays the driver, on the config's own topics and with its joints in another order."""
    topics = {"state_topic": f"{graph.namespace}/joint_states", "command_topic": f"{graph.namespace}/commands"}
    robot = {**SMALL["robot"], "driver_adds_gravity": False}
    config = write_config(tmp_path, **{**SMALL, "robot": robot}, ros=topics, limits={"position": [[-1, 1], [0.5, 2]]})
    rig = Rig(load_setup(config))
    plant, ticks = build_plant(rig.setup, rig.robot, 0), itertools.count(1)
    states = graph.node.create_publisher(JointState, "joint_states", 10)

    def tick():
        if graph.commands:
            plant.step(np.array(graph.commands[-1].data))
        graph.states.append(plant.true_state()[:2])
        message = state_messages(rig).write(next(ticks) * rig.dt, plant.measure()[[1, 0, 3, 2]])
        message.name = ["elbow", "shoulder"]
        states.publish(message)

    def refused(words):
        graph.until(lambda: words in graph.guard.get("summary", ""))
        answer = graph.call("start")
        assert not answer.success
        assert words in answer.message

    up = graph.up(config, tmp_path / "run", "--episodes", 1)
    refused("has given no position for shoulder, elbow")
    graph.node.create_timer(rig.dt, tick)
    refused("nothing listens")
    graph.node.declare_parameter("joints", ["elbow", "shoulder"])
    graph.node.create_subscription(Float64MultiArray, "commands", graph.commands.append, 10)
    refused("make `robot.joints` the same")
    rival = graph.node.create_publisher(Float64MultiArray, "commands", 10)
    refused("another node publishes")
    graph.node.destroy_publisher(rival)
    graph.node.set_parameters([rclpy.Parameter("joints", value=["shoulder", "elbow"])])
    graph.until(lambda: "ready for" in graph.guard["summary"])
    assert not graph.commands

    status, said = graph.cli("start")
    assert status == 0
    assert said.startswith("Started. Warning: no pad is heard")
    graph.until(lambda: graph.guard["version"] == "1")
    nodes = json.loads(graph.cli("status", "--json")[1])
    assert (nodes["guard"]["in_control"], float(nodes["expert"]["predicted_error"]) < 0.01) == ("expert", True)
    assert Run(tmp_path / "run").episode(1).origin == "real"
    os.killpg(up.pid, signal.SIGINT)
    graph.assert_held()
    assert up.poll() is None
    os.killpg(up.pid, signal.SIGINT)
    graph.until(lambda: up.poll() is not None, 30)
    assert up.returncode == 0


def test_hardware_needs_to_be_told_about_gravity(graph, tmp_path, small_config):
    assert graph.up(small_config, tmp_path / "run").wait(60) == 2
    assert not (tmp_path / "run").exists()


@pytest.mark.skipif(not find_spec("launch_ros"), reason="launch_ros is not installed")
def test_the_launch_file_learns_and_ends(graph, tmp_path, small_config):
    arguments = f"config:={small_config}", f"run:={tmp_path}", "episodes:=1", f"namespace:={graph.namespace}"
    launch = graph.spawn(["ros2", "launch", ROOT / "launch/sim.launch.py", *arguments])
    assert launch.wait(200) == 0
    assert Run(tmp_path).last_update().version == 1
