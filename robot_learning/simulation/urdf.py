"""Write the URDF that PyBullet loads: the mechanism, with a payload and a rotor for each joint."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
from scipy.spatial.transform import Rotation

from robot_learning.arrays import Array
from robot_learning.robots.mechanism import Joint, Mass, Mechanism, words

PAYLOAD = "sim/payload"


def rotor_name(coordinate: int) -> str:
    return f"sim/rotor{coordinate}"


def _origin(parent: Element, rotation: Array, translation: Array) -> None:
    # Written out because SciPy's Euler angles lose digits, and warn, at the right angles that arms are made of.
    yaw = np.arctan2(rotation[1, 0], rotation[0, 0])
    rest = Rotation.from_euler("z", -yaw).as_matrix() @ rotation
    angles = np.array([np.arctan2(-rest[1, 2], rest[1, 1]), np.arctan2(-rest[2, 0], rest[0, 0]), yaw])
    SubElement(parent, "origin", xyz=words(translation), rpy=words(angles))


def principal_axes(mass: Mass) -> tuple[Array, Array]:
    """Return the principal inertias, and the rotation whose columns are their axes."""
    moments, axes = np.linalg.eigh(mass.inertia)
    return np.maximum(moments, 0), axes * np.linalg.det(axes)


def _rod(link: Element, end: Array, radius: float) -> None:
    visual, length = SubElement(link, "visual"), float(np.linalg.norm(end))
    if length:
        _origin(visual, Rotation.align_vectors(end, [0, 0, 1])[0].as_matrix(), end / 2)
    shape = ("capsule", {"length": repr(length)}) if length else ("sphere", {})
    SubElement(SubElement(visual, "geometry"), shape[0], shape[1], radius=repr(radius))


def extended(mechanism: Mechanism, payload: Mass, rotors: Array) -> tuple[list[Joint], dict[str, Mass]]:
    """Return the joints and masses with the payload and the rotors.

    PyBullet has no rotor inertia. Each rotor is a flywheel on the base, geared to its joint one to one.
    """
    joints, masses, zero = list(mechanism.joints), {**mechanism.masses, PAYLOAD: payload}, np.zeros(3)
    joints.append(Joint(PAYLOAD, "fixed", mechanism.tool, PAYLOAD, np.eye(3), zero, zero))
    for i in np.flatnonzero(rotors).tolist():
        joints.append(Joint(rotor_name(i), "continuous", mechanism.root, rotor_name(i), np.eye(3), zero, np.eye(3)[2]))
        masses[rotor_name(i)] = Mass(1.0, zero, rotors[i] * np.eye(3))
    return joints, masses


def write_urdf(root: str, joints: list[Joint], masses: Mapping[str, Mass], radius: float = 0.0) -> bytes:
    """Return a URDF without meshes or collisions, in which links are drawn as rods of `radius`."""
    robot, links = Element("robot", name="plant"), {}
    for name in [root, *(joint.child for joint in joints)]:
        # Without an <inertial>, PyBullet would assume 1 kg.
        mass = masses.get(name, Mass(0.0, np.zeros(3), np.zeros((3, 3))))
        links[name] = SubElement(robot, "link", name=name)
        inertial = SubElement(links[name], "inertial")
        _origin(inertial, principal_axes(mass)[1], mass.centre)
        SubElement(inertial, "mass", value=repr(float(mass.mass)))
        # The moments are set after loading: the loader zeroes those that break the triangle inequality.
        SubElement(inertial, "inertia", ixx="1", iyy="1", izz="1", ixy="0", ixz="0", iyz="0")
    for joint in joints:
        element = SubElement(robot, "joint", name=joint.name, type=joint.kind)
        SubElement(element, "parent", link=joint.parent)
        SubElement(element, "child", link=joint.child)
        _origin(element, joint.rotation, joint.translation)
        if joint.kind != "fixed":
            SubElement(element, "axis", xyz=words(joint.axis))
            stops = (joint.lower, joint.upper) if -np.inf < joint.lower < joint.upper else (1, -1)
            SubElement(element, "limit", lower=repr(stops[0]), upper=repr(stops[1]), effort="0", velocity="0")
        if radius and joint.translation.any():
            _rod(links[joint.parent], joint.translation, radius)
    if radius and masses[PAYLOAD].mass:
        _rod(links[PAYLOAD], masses[PAYLOAD].centre, 1.5 * radius)
    indent(robot)  # PyBullet breaks lines that are too long, wherever that falls.
    return bytes(tostring(robot))
