"""Takeover end to end, over DDS: by pad, by twist, and by the keyboard in a real terminal."""

import array
import os
import pty
import select
import signal
import subprocess
import termios

import numpy as np
import pytest
from conftest import SMALL, write_bundled, write_config
from geometry_msgs.msg import Twist
from graph import COMMAND
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image, Joy

from robot_learning.config.loading import load_setup
from robot_learning.control.features import image_features
from robot_learning.control.rig import Rig
from robot_learning.records.messages import Fault
from robot_learning.ros.sights import read_features
from robot_learning.runs.run import Run
from robot_learning.workflows.train import train

pytestmark = pytest.mark.ros
GOOD, STOP, DISCARD, RESUME, TAKEOVER, ENABLE = 0, 1, 4, 6, 9, 10


class GamePad:
    """It repeats its state, as game_controller_node does."""

    def __init__(self, graph):
        self.graph, self.down, self.forward = graph, (), 0.0
        self.publisher = graph.node.create_publisher(Joy, "joy", 10)
        self.timer = graph.node.create_timer(0.05, self.send)
        graph.until(lambda: "pad" in graph.said.get("teleop", "") and "hearing" in graph.said["teleop"])

    def send(self):
        self.publisher.publish(
            Joy(axes=[0, self.forward, 0, 0, 0, 0], buttons=[int(i in self.down) for i in range(21)])
        )

    def hold(self, *down, forward=0.0):
        self.down, self.forward = down, forward
        self.send()

    def press(self, button):
        for down in ((button,), ()):
            self.hold(*down)
            self.graph.wait(0.1)


def in_control(graph, *who):
    graph.until(lambda: graph.guard.get("in_control") in who, 20)


def test_a_pad_a_twist_and_the_keyboard_take_over_and_all_is_recorded(graph, tmp_path):
    keys = {"teleop": {"topic": "joy", "arm": "joints"}, "learning": {"episodes": 20}, "task": {"duration": 4}}
    nodes = graph.nodes(write_config(tmp_path, **SMALL | keys), run := tmp_path / "run")
    pad = GamePad(graph)
    graph.until_moving()
    pad.hold(TAKEOVER)
    in_control(graph, "person")
    graph.assert_held()
    pad.hold(TAKEOVER, forward=0.4)
    moved = np.diff(graph.next_states(200)[[100, -1]], axis=0)[0]
    assert moved == pytest.approx([0.4 * 0.75 * 0.5, 0], abs=0.02)
    pad.hold()
    in_control(graph, "expert", "policy")
    pad.press(GOOD)
    graph.until(lambda: Run(run).opinions.good and Run(run).has_episode(int(Run(run).opinions.good[0])))
    episode = Run(run).episode(Run(run).opinions.good[0])
    assert (episode.fault, len(episode.takeovers)) == (Fault.NONE, 1)

    graph.until_moving()
    pad.press(STOP)
    graph.until(lambda: graph.guard["fault"] == "stop button")
    pad.press(DISCARD)
    graph.until(lambda: Run(run).excluded)
    graph.until(lambda: pad.press(RESUME) or graph.guard["summary"] == "running", 20)
    assert Run(run).episode(*Run(run).excluded).fault == Fault.STOP_BUTTON

    pad.hold(TAKEOVER, forward=-0.3)
    in_control(graph, "person")
    pad.timer.cancel()
    graph.until(lambda: graph.guard["fault"] == "pad silent", 5)
    graph.until(lambda: graph.call("start").success)

    twists, twist = graph.node.create_publisher(Twist, "cmd_vel", 1), Twist()
    twist.linear.x = 0.01
    graph.until(lambda: twists.publish(twist) or graph.guard["in_control"] == "person", 20)
    in_control(graph, "paused")
    graph.call("start")
    in_control(graph, "expert", "policy")

    ours, theirs = pty.openpty()
    mode, screen = termios.tcgetattr(theirs), bytearray()
    words, environment = (
        [*COMMAND, "teleop", "--namespace", graph.namespace],
        os.environ | {"TERM": "xterm", "COLUMNS": "120"},
    )
    graph.processes.append(
        keyboard := subprocess.Popen(words, stdin=theirs, stdout=theirs, env=environment, start_new_session=True)
    )

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 4096))
        return text.encode() in screen

    graph.until(lambda: shows("shoulder, elbow") and shows("mrad") and shows("episodes done"))
    os.write(ours, b"t")
    graph.until(lambda: shows("In control  person"), 20)
    before = graph.next_states(100)[-1]
    os.write(ours, b"\x1b[D")
    assert graph.next_states(300)[-1] - before == pytest.approx([0, 0.5 * 0.75 * 0.6], abs=0.08)
    os.kill(nodes["teleop"], signal.SIGKILL)
    graph.until(lambda: shows("pad silent"), 10)
    os.write(ours, b"q")
    graph.until(lambda: shows("") and keyboard.poll() is not None, 10)
    assert (keyboard.returncode, termios.tcgetattr(theirs)) == (0, mode)


def test_the_keyboard_needs_a_terminal():
    done = subprocess.run([*COMMAND, "teleop"], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "needs a terminal" in done.stderr) == (2, True)


def test_a_taught_car_performs_on_its_scan_only_while_enabled(graph, tmp_path):
    teaching = {"method": "dagger", "sees": "scan", "demonstrations": 1, "rounds": 0}
    sections = {"task": {"speed": 2.5}, "learning": {"episodes": 1}, "teleop": {"topic": "joy", "needs_enable": True}}
    list(
        train(
            Rig(load_setup(config := write_bundled(tmp_path, "car", teaching=teaching, **sections))),
            tmp_path / "run",
            1,
        )
    )
    speeds = []
    graph.node.create_subscription(Odometry, "sim/odom", lambda own: speeds.append(own.twist.twist.linear.x), 10)
    nodes = graph.nodes(config, tmp_path / "run", "guard,perception,expert,policy,teleop,sim")
    pad = GamePad(graph)
    graph.until(lambda: graph.call("start").success)
    in_control(graph, "paused")
    pad.hold(ENABLE)
    in_control(graph, "expert")
    assert graph.cli("perform")[0] == 0
    graph.until(lambda: speeds[-1] > 1.5, 10)
    graph.wait(3)
    assert (graph.guard["in_control"], "doubt" in graph.guard) == ("taught", True)
    pad.hold()
    graph.until(lambda: max(np.abs(speeds[-25:])) < 0.1, 10)
    pad.hold(ENABLE)
    graph.until(lambda: speeds[-1] > 1, 10)
    os.kill(nodes["policy"], signal.SIGKILL)
    graph.until(lambda: graph.guard["fault"] == "policy silent" and max(np.abs(speeds[-25:])) < 0.1, 10)


def test_an_image_may_have_colours_and_padded_rows():
    pixels = np.random.default_rng(0).integers(0, 256, (20, 33, 3), np.uint8)
    data = array.array("B", np.pad(pixels.reshape(20, -1), ((0, 0), (0, 5))).tobytes())
    image = Image(height=20, width=33, step=104, encoding="bgr8", data=data)
    assert read_features(image) == pytest.approx(image_features(pixels))
    image.encoding = "16UC1"
    assert read_features(image) is None
