"""Someone else's robot over real DDS: checks, hand-overs, drivers' messages, clocks, and a learner elsewhere."""

import itertools
import json
import os
import shutil
import signal
import subprocess
from importlib.util import find_spec

import numpy as np
import pytest
from conftest import SMALL, TREE, write_bundled, write_config
from graph import COMMAND, Driver
from nav_msgs.msg import Odometry
from numpy.testing import assert_allclose
from rclpy.action import ActionClient
from rclpy.duration import Duration
from sensor_msgs.msg import Joy
from std_msgs.msg import Float64, String
from std_srvs.srv import SetBool, Trigger
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint
from visualization_msgs.msg import MarkerArray

from robot_learning.config.loading import load_setup
from robot_learning.control.rig import Rig
from robot_learning.records.messages import Controller, Fault
from robot_learning.ros.base import LATCHED
from robot_learning.ros.driver import CommandMessages
from robot_learning.ros.states import state_messages
from robot_learning.runs.run import Run
from robot_learning.runs.store import RobotStore
from robot_learning.workflows.train import train

pytestmark = pytest.mark.ros
BOX = {"position": [[-1, 1], [0.5, 2]]}


def needs(package):
    return pytest.mark.skipif(not find_spec(package), reason=f"{package} is not installed")


def hardware_config(graph, folder, robot=(), **ros):
    topics = {"state_topic": f"{graph.namespace}/joint_states", "command_topic": f"{graph.namespace}/commands"}
    robot = {**SMALL["robot"], "driver_adds_gravity": False, **dict(robot)}
    return write_config(folder, **{**SMALL, "robot": robot}, ros=topics | ros, limits=BOX)


def trajectory(seconds, *positions):
    point = JointTrajectoryPoint(positions=positions, time_from_start=Duration(seconds=seconds).to_msg())
    return JointTrajectory(joint_names=["shoulder", "elbow"], points=[point])


def findings(graph, *words):
    status, printed = graph.cli("check", *words, "--live", "--json", "--seconds", 1)
    return status, {(own["level"], own["subject"]): own["text"] for own in json.loads(printed)}


def test_check_live_finds_each_fault_with_its_remedy_and_sends_nothing(graph, tmp_path):
    """The URDF comes from a topic, and the states from a best-effort publisher."""
    driver = Driver(graph, hardware_config(graph, tmp_path), joints=["elbow", "shoulder"])
    graph.node.create_publisher(String, "robot_description", LATCHED).publish(String(data=TREE))
    graph.node.declare_parameter("interface_name", "position")
    pad = graph.node.create_publisher(Joy, "/joy", 1)
    graph.node.create_timer(0.05, lambda: pad.publish(Joy(axes=[0.0] * 8, buttons=[0] * 11)))
    robot = {"urdf": f"{graph.namespace}/robot_description", "rate_hz": 100}
    status, found = findings(graph, hardware_config(graph, tmp_path, robot, hand_back_service="/nobody"))
    assert status == 1
    assert "best effort" in found["ok", "topics"]
    assert "runs at 200 Hz; set `robot.rate_hz`" in found["failure", "rate"]
    assert "[elbow, shoulder]" in found["failure", "joints"]
    assert "takes `position`" in found["failure", "commands"]
    assert "nothing serves /nobody" in found["failure", "driver"]
    assert "set `teleop.layout: xbox`" in found["warning", "pad"]
    assert (driver.ticks > 200, graph.commands) == (True, [])


def test_check_live_finds_a_twist_in_the_wrong_frame_and_odometry_that_is_not_measured(graph, tmp_path):
    config = write_bundled(tmp_path, "car", ros={"state_topic": f"{graph.namespace}/odom"})
    messages, publisher = state_messages(Rig(load_setup(config))), graph.node.create_publisher(Odometry, "odom", 1)
    times = itertools.count(1.0, 0.02)

    def push():
        """Along y, for while it faces along x the two frames agree."""
        time = next(times)
        publisher.publish(messages.write(time, np.array([0, time / 2, np.pi / 2, 0, 0.5, 0]), "world"))

    graph.node.create_timer(0.02, push)
    assert "is in the world frame; set `ros.twist_frame`" in findings(graph, config)[1]["failure", "frames"]
    graph.node.declare_parameter("use_servo_cmd_to_calc_angular_velocity", True)
    config = write_bundled(tmp_path, "car", ros={"state_topic": f"{graph.namespace}/odom", "twist_frame": "world"})
    found = findings(graph, config)[1]
    assert "world frame" in found["ok", "frames"]
    assert "computed from the commands" in found["failure", "frames"]


@pytest.fixture
def trained(graph, tmp_path):
    """A function that gives a real robot's finished run, its config and its driver, with the nodes started."""

    def start(**ros):
        config = hardware_config(graph, tmp_path, **ros)
        list(train(Rig(load_setup(config), "real"), tmp_path / "run", 1))
        driver, up = Driver(graph, config, 1), graph.up(config, tmp_path / "run")
        graph.until(lambda: "ready for" in graph.guard.get("summary", ""))
        return driver, up

    return start


def test_a_trained_arm_follows_references_with_no_learner_and_is_handed_back_on_ctrl_c(graph, trained):
    handed, markers = [], []

    def take(_, response):
        handed.append(np.ptp(graph.states[-10:], axis=0).max())
        response.success = True
        return response

    graph.node.create_service(Trigger, "hold", take)
    references, grasps = (
        graph.node.create_publisher(JointTrajectory, "reference", 1),
        graph.node.create_publisher(Float64, "grasp", 1),
    )
    _, up = trained(hand_back_service=f"{graph.namespace}/hold")
    graph.node.create_subscription(MarkerArray, "markers", markers.append, 1)
    assert graph.call("start").success
    graph.until(lambda: references.get_subscription_count() and grasps.get_subscription_count() and markers)
    graph.wait(0.3)
    references.publish(trajectory(1.0, 1.5, 1.0))
    graph.until(lambda: "position of `shoulder`" in graph.said.get("expert", ""), 20)
    grasps.publish(Float64(data=0.05))
    references.publish(trajectory(1.5, 0.5, 1.0))
    graph.until(lambda: graph.guard["in_control"] == "policy" and graph.guard["version"] == "the expert's own")
    graph.wait(1.5)
    assert_allclose(graph.states[-1], [0.5, 1.0], atol=3e-3)
    assert "learner" not in graph.said
    assert {(own.ns, own.header.frame_id, len(own.points) > 1) for own in markers[-1].markers} == {
        (ns, "base", True) for ns in ("reference", "plan", "tube")
    }
    references.publish(trajectory(2.0, -0.8, 1.8))
    graph.until_moving()
    os.killpg(up.pid, signal.SIGINT)
    graph.until(lambda: up.poll() is not None, 20)
    assert (up.returncode, len(handed), handed[0] < 0.005) == (0, 1, True)


@needs("control_msgs")
@needs("controller_manager_msgs")
def test_moveit_gets_feedback_results_and_cancels_and_the_controllers_are_switched(graph, trained):
    from control_msgs.action import FollowJointTrajectory
    from controller_manager_msgs.srv import SwitchController

    switches, feedback = [], []

    def switch(request, response):
        switches.append((request.activate_controllers, request.deactivate_controllers))
        response.ok, driver.active = True, request.activate_controllers != ["holder"]
        return response

    def send(motion):
        sent = client.send_goal_async(FollowJointTrajectory.Goal(trajectory=motion), feedback.append)
        graph.until(sent.done)
        return sent.result()

    def result(handle):
        graph.until((answer := handle.get_result_async()).done, 20)
        return answer.result().status, answer.result().result.error_code

    graph.node.create_service(SwitchController, "switch", switch)
    client = ActionClient(graph.node, FollowJointTrajectory, "follow_joint_trajectory")
    driver, up = trained(hand_back_service=f"{graph.namespace}/switch", holding_controller="holder")
    driver.active = False
    assert graph.call("start").success
    graph.until(lambda: graph.guard["summary"] == "running" and client.server_is_ready())
    assert result(send(trajectory(1.0, 0.4, 1.0))) == (4, 0)
    assert_allclose(feedback[-1].feedback.actual.positions, [0.4, 1.0], atol=0.02)
    assert result(send(trajectory(1.0, 3.0, 1.0))) == (6, -1)
    handle = send(trajectory(3.0, -0.9, 1.0))
    graph.until_moving()
    handle.cancel_goal_async()
    assert result(handle) == (5, 0)
    graph.wait(0.5)
    assert graph.states[-1][0] > -0.6
    os.killpg(up.pid, signal.SIGINT)
    graph.until(lambda: up.poll() is not None, 20)
    ours = graph.namespace.strip("/")
    assert (up.returncode, switches) == (0, [([ours], ["holder"]), (["holder"], [ours])])


def test_two_robots_learn_side_by_side_and_a_protective_stop_ends_only_one_episode(graph, tmp_path):
    robot = {**SMALL["robot"], "command": "position", "rate_hz": 100}
    config = write_config(
        tmp_path, **{**SMALL, "robot": robot}, ros={"running_topic": "/running", "speed_scaling_topic": "/scaling"}
    )
    words = "--run", tmp_path / "b", "--namespace", f"{graph.namespace}_b", "--episodes", 2, "--seed", 1
    other = graph.spawn([*COMMAND, "up", config, "--sim", *words])
    up, brakes = (
        graph.up(config, tmp_path / "a", "--sim", "--episodes", 2),
        graph.node.create_client(SetBool, "sim/protective_stop"),
    )
    graph.until_moving()
    graph.until(brakes.call_async(SetBool.Request(data=True)).done)
    graph.until(lambda: graph.guard["fault"] == "driver stopped")
    assert "the driver ignores commands" in graph.call("start").message
    graph.wait(1.0)
    graph.until(brakes.call_async(SetBool.Request(data=False)).done)
    assert np.ptp(graph.next_states(50), axis=0).max() < 0.02
    graph.until(lambda: graph.call("start").success)
    graph.until(lambda: None not in (up.poll(), other.poll()))
    assert [[episode.fault for episode in Run(tmp_path / name).episodes] for name in "ab"] == [
        [Fault.DRIVER_STOPPED, 0],
        [0, 0],
    ]
    assert Run(tmp_path / "b").last_update().version == 2


@pytest.mark.parametrize("message", ["twist", pytest.param("ackermann", marks=needs("ackermann_msgs"))])
def test_a_car_drives_on_fused_sensors_and_a_pad_downstream_is_recorded(graph, tmp_path, message):
    config = write_bundled(tmp_path, "f1tenth", ros={"command_message": message})
    for old in [own for own in graph.node.subscriptions if own.topic_name.endswith("sim/commands")]:
        graph.node.destroy_subscription(old)
    messages, sent = CommandMessages(Rig(load_setup(config))), []
    graph.node.create_subscription(messages.kind, "sim/commands", lambda own: sent.append(messages.read(own)), 10)
    pad = graph.node.create_publisher(messages.kind, "sim/override", 1)
    up = graph.up(config, tmp_path / "run", "--sim", "--episodes", 1)
    graph.until(lambda: sent and sent[-1][0] > 2)
    for _ in range(20):
        pad.publish(messages.write(np.array([1.0, 0.1]), graph.node.get_clock()))
        graph.wait(0.05)
    graph.until(lambda: up.poll() is not None)
    episode = Run(tmp_path / "run").episode(1)
    theirs = episode.streams["controller"] == Controller.PERSON
    assert (episode.fault, theirs.sum() > 30, sent[-1].tolist()) == (Fault.OVERRIDDEN, True, [0, 0])
    assert_allclose(episode.streams["sent"][theirs], np.tile([1.0, 0.1], (theirs.sum(), 1)), atol=1e-6)
    assert np.abs(episode.streams["state"] - episode.streams["desired"])[~theirs, :2].max() < 0.15


@needs("mavros_msgs")
def test_an_autopilot_gets_body_rates_and_thrust(tmp_path, graph):
    rig = Rig(
        load_setup(write_bundled(tmp_path, "helicopter", robot={"command": "rates"}, ros={"command_message": "mavros"}))
    )
    message = CommandMessages(rig).write(np.array([0.1, -0.2, 0.3, 0.5]), graph.node.get_clock())
    assert (message.type_mask, message.body_rate.y, message.thrust) == (message.IGNORE_ATTITUDE, -0.2, 0.5)


def test_a_node_without_sim_time_is_refused_and_a_paused_clock_keeps_the_stop_flowing(graph, tmp_path, small_config):
    nodes = graph.nodes(small_config, tmp_path, "guard,perception,expert,sim,learner", "--use-sim-time")
    lacking = graph.up(small_config, tmp_path, "--sim", "--nodes", "policy")
    graph.until(lambda: "policy lacks `use_sim_time`" in graph.guard.get("summary", ""))
    assert not (graph.call("start").success or graph.commands)
    lacking.terminate()
    graph.until(lambda: lacking.poll() is not None)
    graph.nodes(small_config, tmp_path, "policy", "--use-sim-time")
    graph.until_moving()
    os.kill(nodes["sim"], signal.SIGSTOP)
    graph.until(lambda: graph.guard["fault"] == "state stale")
    sent = len(graph.commands)
    graph.until(lambda: len(graph.commands) > sent + 30, 10)
    graph.until(lambda: Run(tmp_path).has_episode(1))
    assert Run(tmp_path).episode(1).fault == Fault.STATE_STALE


@pytest.fixture
def hosts():
    """Two network namespaces with one link between them, and nothing else."""
    names = [f"rl{os.getpid()}{side}" for side in "ab"]

    def ip(*words):
        subprocess.run(["ip", *words], check=True, capture_output=True, timeout=10)

    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", names[0]], capture_output=True).returncode:
        pytest.skip("making a network namespace needs iproute2 and root")
    try:
        ip("netns", "add", names[1])
        ip("-n", names[0], "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", names[1])
        for i, name in enumerate(names):
            ip("-n", name, "address", "add", f"10.9.0.{i + 1}/24", "dev", "wire")
            ip("-n", name, "link", "set", "lo", "up")
            ip("-n", name, "link", "set", "wire", "up")
        yield names, lambda state: ip("-n", names[1], "link", "set", "wire", state)
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)


def test_a_learner_on_another_host_with_no_shared_folder_survives_a_cut_link(graph, hosts, tmp_path, small_config):
    (robot, remote), link = hosts

    def up(host, peer, folder, nodes):
        inside = ["ip", "netns", "exec", host, "env", f"ROS_STATIC_PEERS=10.9.0.{peer}"]
        return graph.spawn(
            [*inside, *COMMAND, "up", small_config, "--sim", "--run", folder, "--nodes", nodes, "--episodes", 2]
        )

    up(robot, 2, tmp_path / "robot", "guard,perception,expert,policy,sim")
    learner, spool = up(remote, 1, tmp_path / "remote", "learner"), tmp_path / "robot/robot/episode.spool"
    graph.until(lambda: spool.exists() and spool.stat().st_size > 30_000)
    link("down")
    graph.wait(4.0)
    assert not Run(tmp_path / "remote").has_episode(1)
    link("up")
    graph.until(lambda: learner.poll() is not None)
    run = Run(tmp_path / "remote")
    assert (learner.returncode, [episode.fault for episode in run.episodes]) == (0, [0, 0])
    assert all(episode.seconds > 2.9 and (np.diff(episode.streams["number"]) == 1).all() for episode in run.episodes)
    assert [path.name for path in (tmp_path / "robot").iterdir()] == ["robot"]
    graph.until(
        lambda: RobotStore(tmp_path / "robot", run.rig).offer().version.fingerprint == run.version().fingerprint, 10
    )
