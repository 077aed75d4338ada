"""Write a first config, with what the URDF says filled in and what it cannot say marked."""

import json
import os
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from robot_learning.config.description import PACKAGE, Fetch, load_description
from robot_learning.config.kinds import COMMANDS
from robot_learning.config.loading import Setup, bundled_configs
from robot_learning.config.schema import Config
from robot_learning.errors import InputError
from robot_learning.robots.arm import Arm
from robot_learning.robots.mechanism import Mechanism, read_mechanism

FINGER = 0.15
"""A branch whose joints lie within this distance of one another [m] is a finger."""
ARM = """\
# `robot-learning train` runs this in simulation. For hardware, settle the lines marked HARDWARE, then run
# `robot-learning check --live`. docs/config.md has every key.
robot:
  kind: arm
  urdf: {urdf}
{arguments}  # The order of the commands: it must be that of your controller's `joints`. Others are locked.
  joints: {joints}
  command: {command}   # HARDWARE: what the driver takes: effort, velocity or position
  rate_hz: 200   # HARDWARE: the rate of the state topic
{gravity}  # tool: {{mass: 1.0, size: [0.1, 0.1, 0.15]}}   # a gripper that the URDF lacks
limits:
{lacking}  # HARDWARE: the free space for the whole arm, in the frame `{root}`. Or give `position` or `task.reference`.
  # workspace: {{x: [-{reach}, {reach}], y: [-{reach}, {reach}], z: [0.0, {height}]}}
task:
  home: {home}   # where random moves start and end
  # reference: move.csv   # your own motion: `time`, then a column for each joint
learning:
  episodes: 6
ros:
  state_topic: /joint_states
  command_topic: /forward_{command}_controller/commands   # HARDWARE
  # holding_controller: joint_trajectory_controller   # has the arm before `start`, and gets it back on Ctrl-C
"""
GRAVITY = "  # driver_adds_gravity: false   # HARDWARE: true if zero effort floats the arm, as on a Franka\n"
VEHICLE = """\
# HARDWARE: give the driver's names, and `robot.parameters` as docs/robots.md lists them.
ros:
  state_topic: /odom
  command_topic: /commands
"""
PAD = """\
teleop:
  layout: game_controller   # HARDWARE: it moves by itself only while the pad's right shoulder is held; docs/teleop.md
"""


def _arm_joints(mechanism: Mechanism) -> list[str]:
    """Return the movable joints less a gripper's: those with mimics, and short branches that have a sibling."""
    below = {joint.child: [joint] for joint in mechanism.joints}
    for joint in reversed(mechanism.joints):
        below.get(joint.parent, []).extend(below[joint.child])
    moving = [joint for joint in mechanism.joints if joint.kind != "fixed"]
    fingers = {j.coordinate for j in moving if sum(other.coordinate == j.coordinate for other in moving) > 1}
    for link in below:
        branches = [below[j.child] for j in mechanism.joints if j.parent == link]
        branches = [branch for branch in branches if any(joint.kind != "fixed" for joint in branch)]
        for branch in branches if len(branches) > 1 else ():
            if sum(float(joint.translation @ joint.translation) ** 0.5 for joint in branch[1:]) < FINGER:
                fingers |= {joint.coordinate for joint in branch}
    names = [joint.name for joint in mechanism.coordinates]
    return [name for i, name in enumerate(names) if i not in fingers] or names


def _offered(urdf: str, joint: str) -> str:
    """Return the command that the URDF's <ros2_control> offers for a joint, if it offers only one; else `effort`."""
    own = [
        element
        for element in ElementTree.fromstring(urdf).iterfind("ros2_control/joint")
        if element.get("name") == joint
    ]
    modes = {mode.get("name") for element in own for mode in element.iterfind("command_interface")}
    return next((mode for mode in ("position", "velocity") if mode in modes and "effort" not in modes), "effort")


def arm_config(source: str, output: Path, command: str | None, arguments: dict[str, str], fetch: Fetch) -> str:
    """Return the config for a URDF. Whether it is complete shows when it is checked."""
    try:
        urdf = load_description(source, Path(), arguments, fetch)
    except FileNotFoundError as error:
        raise InputError(str(error).replace(" Paths are relative to the config.", "")) from error
    if not source.startswith(PACKAGE) and Path(source).expanduser().is_file():
        named = os.path.relpath(Path(source).expanduser().resolve(), output.parent.resolve())
        source_there = named if named.count("..") < 3 else str(Path(source).expanduser().resolve())
    else:
        source_there = source

    def setup(**robot: object) -> Setup:
        return Setup(
            Path("config"), Config.model_validate({"robot": {"kind": "arm", "urdf": source, **robot}}), urdf, None
        )

    joints = _arm_joints(read_mechanism(setup()))
    mechanism, command = read_mechanism(chosen := setup(joints=joints)), command or _offered(urdf, joints[0])
    weak = {joint.name: 0 for joint in mechanism.coordinates if not joint.effort > 0}
    stand_ins = {"robot": {**dict(chosen.config.robot), "rotor_inertia": 1.0}, "limits": {"effort": 1.0}}
    try:
        arm = Arm(replace(chosen, config=Config.model_validate(stand_ins)))
        assert arm.clearance
        home, length = json.dumps(arm.clearance.clearest().tolist()), arm.clearance.length
    except InputError:
        home, length = "", 1.0
    return ARM.format(
        urdf=json.dumps(source_there, ensure_ascii=False),
        arguments=f"  xacro_arguments: {json.dumps(arguments)}\n" * bool(arguments),
        joints=json.dumps(joints, ensure_ascii=False),
        command=command,
        gravity=GRAVITY * (command == "effort"),
        lacking=f"  # effort: {json.dumps(weak)}   # NEEDED: the URDF gives none for these\n" * bool(weak),
        root=json.dumps(mechanism.root)[1:-1],
        reach=f"{0.8 * length:.1f}",
        height=f"{1.2 * length:.1f}",
        home=home,
    )


def kind_config(kind: str, command: str | None) -> str:
    """Return the config for a kind that has no URDF: the bundled one, with the driver's keys."""
    text = bundled_configs()[kind].read_text()
    if kind not in COMMANDS:
        return text + VEHICLE.replace("/odom", "/joint_states")
    modes = " or ".join(["effort (raw inputs)", *COMMANDS[kind]])
    line = f"  command: {command or 'effort'}   # HARDWARE: what the driver takes: {modes}\n  rate_hz: 50\n"
    return text.replace(f"  kind: {kind}\n", f"  kind: {kind}\n{line}", 1) + VEHICLE + PAD
