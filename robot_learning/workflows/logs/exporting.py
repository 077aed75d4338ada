"""Write a run's episodes as a bag, what it identified as a URDF, a reference, its policy, or a GIF."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer

from robot_learning.arrays import Array
from robot_learning.control.formats import ARRAY, SENSOR_TYPES, state_sensor
from robot_learning.control.rig import Rig
from robot_learning.errors import InputError
from robot_learning.files import write_atomically
from robot_learning.robots.arm import Arm
from robot_learning.robots.mechanism import words
from robot_learning.robots.rigid_body import centred, inertia_numbers, pseudo_inertia
from robot_learning.robots.vehicle import Vehicle
from robot_learning.runs.run import Run
from robot_learning.workflows.logs.bags import exported_topic
from robot_learning.workflows.logs.cdr import typestore
from robot_learning.workflows.logs.reference import reference_file

PAUSE = 1.0
"""Episodes whose clocks each began anew follow one another after this long [s]."""


def _new(kind: str, *fields: Any) -> Any:
    return typestore().types[kind.replace("/", "/msg/")](*fields)


def _state_message(rig: Rig, nanoseconds: int, state: Array) -> Any:
    robot, stamp = rig.robot, _new("builtin_interfaces/Time", *divmod(nanoseconds, 10**9))
    if not isinstance(robot, Vehicle):
        fields = list(robot.coordinates), *np.split(state, 2), np.zeros(0)
        return _new("sensor_msgs/JointState", _new("std_msgs/Header", stamp, ""), *fields)
    position, quaternion, *twist = robot.to_motion(state)
    pose = _new(
        "geometry_msgs/Pose", _new("geometry_msgs/Point", *position), _new("geometry_msgs/Quaternion", *quaternion)
    )
    moving = _new("geometry_msgs/Twist", *(_new("geometry_msgs/Vector3", *own) for own in twist))
    parts = (
        _new("geometry_msgs/PoseWithCovariance", pose, np.zeros(36)),
        _new("geometry_msgs/TwistWithCovariance", moving, np.zeros(36)),
    )
    return _new("nav_msgs/Odometry", _new("std_msgs/Header", stamp, "odom"), "base_link", *parts)


def _write_bag(run: Run, folder: Path) -> None:
    rig, store, end, excluded = run.rig, typestore(), 0.0, run.excluded
    kinds = dict.fromkeys(("state", "desired"), SENSOR_TYPES[state_sensor(rig).type]) | {"commands": ARRAY}
    layout = _new("std_msgs/MultiArrayLayout", [], 0)
    with Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        links = {
            name: writer.add_connection(exported_topic(run.origin, name), kind, typestore=store)
            for name, kind in kinds.items()
        }
        for streams in (run.episode(number).streams for number in run.episode_numbers if number not in excluded):
            stamps = streams["stamp"] + max(end + PAUSE - streams["stamp"][0], 0)
            for k, time in enumerate(np.round(1e9 * stamps).astype(np.int64).tolist()):
                messages = {name: _state_message(rig, time, streams[name][k]) for name in ("state", "desired")}
                messages["commands"] = _new("std_msgs/Float64MultiArray", layout, streams["sent"][k])
                for name, message in messages.items():
                    writer.write(links[name], time, store.serialize_cdr(message, kinds[name]))
            end = stamps.max()


def _set_inertial(link: ElementTree.Element, numbers: Array) -> None:
    body = centred(numbers)
    moments, axes = np.linalg.eigh(body.inertia)
    # The fit allows a little slack, which a simulator would refuse: no moment may exceed the other two together.
    spreads = np.maximum(moments.sum() / 2 - moments, 1e-9)
    inertia, element = axes * (spreads.sum() - spreads) @ axes.T, ElementTree.SubElement(link, "inertial")
    ElementTree.SubElement(element, "origin", xyz=words(body.centre), rpy="0 0 0")
    ElementTree.SubElement(element, "mass", value=words([body.mass]))
    entries = {f"i{'xyz'[i]}{'xyz'[j]}": words([inertia[i, j]]) for i, j in zip(*np.triu_indices(3), strict=True)}
    ElementTree.SubElement(element, "inertia", entries)


def _identified_urdf(run: Run) -> bytes:
    rig, version = run.rig, run.version()
    if type(arm := rig.robot) is not Arm:
        raise InputError(f"{run.folder}: only an arm that took efforts, with physics, identifies what a URDF holds.")
    if not version.number:
        raise InputError(f"{run.folder}: nothing is learned yet. Run an episode, or import a log.")
    root, p, gain = ElementTree.fromstring(rig.setup.urdf), version.model, version.model["motor_gain"].mean()
    links, joints = ({own.get("name"): own for own in root.findall(tag)} for tag in ("link", "joint"))
    for body, (joint, whole) in enumerate(zip(arm.tree.joints, p["inertia"] / gain, strict=True)):
        fixed = [
            name
            for name, frame in arm.tree.links.items()
            if frame.body == body and name in links and name != joint.child
        ]
        frames = [(arm.mechanism.masses[name], arm.tree.links[name]) for name in fixed if name in arm.mechanism.masses]
        rest = whole - sum((inertia_numbers(mass, own.rotation, own.translation) for mass, own in frames), np.zeros(10))
        merged = np.linalg.eigvalsh(pseudo_inertia(rest))[0] <= 0  # The links fixed to it keep their own, if they can.
        for name in [joint.child, *fixed * bool(merged)]:
            links[name][:] = [child for child in links[name] if child.tag != "inertial"]
        if (own := whole if merged else rest)[0] > 0:
            _set_inertial(links[joint.child], own)
        dynamics = next(joints[joint.name].iter("dynamics"), None)
        dynamics = ElementTree.SubElement(joints[joint.name], "dynamics") if dynamics is None else dynamics
        for name in ("damping", "friction"):
            dynamics.set(name, words([max(p[name][joint.coordinate], 0) / gain * (joint.name in arm.coordinates)]))
    note = (
        f" Inertias and friction as identified in version {version.number}, with any payload and `robot.tool`,"
        f" in units of the commands.\n  A URDF cannot hold the residual, nor these, in the order of `robot.joints`:\n"
        f"  rotor_inertia: {(p['rotor_inertia'].clip(0) / gain).round(6).tolist()}\n  delay: {version.delay:.4f}\n"
        f"  motor gains: {(p['motor_gain'] / gain).round(3).tolist()} "
    )
    root.insert(0, ElementTree.Comment(note))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, xml_declaration=True, encoding="utf-8")) + b"\n"


def _reference(run: Run, number: int | None, say: Callable[[str], None]) -> bytes:
    if (number := number or len(run.episode_numbers)) not in run.episode_numbers:
        raise InputError(f"{run.folder}: has no episode {number}; it has {len(run.episode_numbers)}.")
    data, pace = reference_file(run.rig, run.episode(number))
    say(f"Episode {number}, smoothed" + f", and slowed to {pace:.0%} to keep the limits" * (pace < 1) + ".")
    return data


def _policy(run: Run, say: Callable[[str], None]) -> bytes:
    from robot_learning.workflows.logs.onnx_policy import NO_GUARD, layout, onnx_policy

    if not (version := run.version()).number:
        raise InputError(f"{run.folder}: nothing is learned yet. Run an episode, or import a log.")
    data = onnx_policy(run.rig, version)
    parts = ", ".join(f"{part['name']} from {part['first']}" for part in layout(run.rig))
    say(f"Version {version.number}'s tracking policy. The observation is: {parts}; its metadata says more.\n{NO_GUARD}")
    return data


def _animation(run: Run, say: Callable[[str], None]) -> bytes:
    from robot_learning.workflows.animation import animate
    from robot_learning.workflows.evaluate import evaluate

    return animate(run.rig, evaluate(run, say, parallel=True))


def export(run: Run, output: Path, episode: int | None = None, say: Callable[[str], None] = lambda _: None) -> None:
    """Write what the suffix of `output` says; with none, a bag's folder. Nothing is overwritten."""
    if output.exists():
        raise InputError(f"{output}: exists. Remove it, or choose another name.")
    files: dict[str, Callable[[], bytes]] = {
        ".onnx": lambda: _policy(run, say),
        ".urdf": lambda: _identified_urdf(run),
        ".csv": lambda: _reference(run, episode, say),
        ".gif": lambda: _animation(run, say),
    }
    if (suffix := output.suffix.lower()) not in (*files, ""):
        raise InputError(f"{output}: `export` writes NAME{', NAME'.join(files)}, or a bag into a folder NAME.")
    if episode and suffix != ".csv":
        raise InputError(f"{output}: --episode is for a reference. End the name in .csv, or leave it out.")
    if suffix:
        data = files[suffix]()
        output.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(output, data)
        return
    if not set(run.episode_numbers) - run.excluded:
        raise InputError(f"{run.folder}: has no episode to write.")
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        _write_bag(run, Path(scratch) / output.name)
        shutil.move(Path(scratch) / output.name, output)
