"""The links and joints that a URDF and its config describe, checked."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any
from xml.etree import ElementTree

import numpy as np
from scipy.spatial.transform import Rotation
from urdf_parser_py import urdf
from urdf_parser_py.xml_reflection.core import ParseError

from robot_learning.arrays import Array
from robot_learning.config.loading import Setup, suggest
from robot_learning.errors import InputError

MAX_JOINTS = 32
MAX_LINKS = 1000
GRAVITY = 9.81
"""[m/s²], along −z of the URDF's root."""

_ORIGIN = {"xyz", "rpy"}
# Only what bears on dynamics reaches the parser, which refuses or prints vendors' extensions.
_READ = {
    "robot": {"name", "link", "joint"},
    "link": {"name", "inertial"},
    "inertial": {"origin", "mass", "inertia"},
    "joint": {"name", "type", "origin", "axis", "parent", "child", "limit", "dynamics", "mimic"},
    "origin": _ORIGIN,
    "limit": {"lower", "upper", "effort", "velocity"},
    "dynamics": {"damping", "friction"},
    "mimic": {"joint", "multiplier", "offset"},
}


@dataclass(frozen=True)
class Mass:
    """A rigid mass in its link's frame."""

    mass: float
    centre: Array
    inertia: Array  # (3, 3), about the centre


@dataclass(frozen=True)
class Joint:
    """A joint. Unless it is fixed, its position is `multiplier·q[coordinate] + offset`."""

    name: str
    kind: str
    parent: str
    child: str
    rotation: Array
    translation: Array
    axis: Array
    lower: float = -np.inf
    upper: float = np.inf
    effort: float = 0.0
    velocity: float = 0.0
    damping: float = 0.0
    friction: float = 0.0
    coordinate: int = -1
    multiplier: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class Mechanism:
    """A tree, parents before children, in which locked joints are fixed and the tool is a link."""

    root: str
    joints: tuple[Joint, ...]
    masses: dict[str, Mass]
    coordinates: tuple[Joint, ...]
    tool: str


def words(values: Iterable[float]) -> str:
    """Return numbers as a URDF attribute has them."""
    return " ".join(repr(float(value)) for value in values)


def _snap(values: Array) -> Array:
    """Make 0 and ±1 exact, which removes most of the arithmetic for frames at right angles."""
    return np.where(np.abs(values - np.round(values)) < 1e-9, np.round(values), values)


def _pose(origin: Any) -> tuple[Array, Array]:
    xyz, rpy = (origin.xyz, origin.rpy) if origin else (None, None)
    return _snap(Rotation.from_euler("xyz", rpy or [0, 0, 0]).as_matrix()), np.array(xyz or [0, 0, 0], float)


def _prune(element: ElementTree.Element, owner: str = "") -> None:
    """Drop what is not read, and check that the numbers are numbers."""
    owner = f"{element.tag} `{element.get('name')}`" if element.tag in ("link", "joint") else owner
    if keep := _READ.get(element.tag):
        element.attrib = {key: value for key, value in element.attrib.items() if key in keep}
        element[:] = [child for child in element if child.tag in keep]
    if element.tag == "limit":
        element.attrib = {"effort": "0", "velocity": "0", **element.attrib}
    for key in element.attrib.keys() - {"name", "type", "link", "joint"}:
        try:
            finite = np.isfinite(np.array(element.attrib[key].split(), float)).all()
        except ValueError:
            finite = False
        if not finite:
            raise ValueError(f'{owner}: <{element.tag} {key}="{element.attrib[key]}"> is not finite numbers')
    for child in element:
        _prune(child, owner)


class _Reader:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        root = ElementTree.fromstring(setup.urdf)
        root.attrib = {"name": "robot"}
        try:
            _prune(root)
            self.robot = urdf.Robot.from_xml_string(ElementTree.tostring(root))
        except (ParseError, ValueError, AssertionError) as error:
            where = " ".join(str(error).replace("ParseError in ", "").split())
            raise self.error(f"{where}. Correct that element.") from error

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.setup.path.parent / str(self.setup.config.robot.urdf)}: {problem}")

    def ordered_joints(self) -> tuple[str, list[Any]]:
        links, joints = [link.name for link in self.robot.links], self.robot.joints
        if len(links) > MAX_LINKS:
            raise self.error(f"has {len(links)} links; the limit is {MAX_LINKS}. Merge the fixed ones.")
        for what, names in (("link", links), ("joint", [joint.name for joint in joints])):
            if repeated := [name for name in names if names.count(name) > 1]:
                raise self.error(f"there are two of {what} `{repeated[0]}`. Rename one.")
        children = [joint.child for joint in joints]
        for joint in joints:
            for link in (joint.parent, joint.child):
                if link not in links:
                    raise self.error(f"joint `{joint.name}` names no link: `{link}`. {suggest(link, links)}")
            if children.count(joint.child) > 1:
                raise self.error(f"link `{joint.child}` has two parents. Remove one joint; only trees are supported.")
        roots = [link for link in links if link not in children]
        ordered, reached = [], roots[:1]
        for link in reached:
            ordered += (below := [joint for joint in joints if joint.parent == link])
            reached += [joint.child for joint in below]
        if not links or len(reached) < len(links):
            loose = ", ".join(f"`{link}`" for link in links if link not in reached) or "the links"
            raise self.error(f"{loose}: not in one tree with a single root. Add or remove a joint.")
        return roots[0], ordered

    def mass(self, link: Any) -> Mass:
        rotation, centre = _pose(link.inertial.origin)
        inertia = np.array(link.inertial.inertia.to_matrix()) if link.inertial.inertia else np.zeros((3, 3))
        if link.inertial.mass < 0 or np.linalg.eigvalsh(inertia)[0] < -1e-9:
            raise self.error(f"link `{link.name}` has a negative mass or principal inertia. Correct its <inertial>.")
        return Mass(link.inertial.mass, centre, rotation @ inertia @ rotation.T)

    def joint(self, source: Any) -> Joint:
        if source.type not in ("revolute", "continuous", "prismatic", "fixed"):
            raise self.error(f"joint `{source.name}` is {source.type}. An arm has a fixed base: make it fixed.")
        axis = np.array(source.axis or [1, 0, 0], float)
        if source.type != "fixed" and (axis.shape != (3,) or not axis.any()):
            raise self.error(f"joint `{source.name}` has no direction. Give its <axis> three numbers, not all zero.")
        axis = _snap(axis / (np.linalg.norm(axis) or 1))
        joint = Joint(source.name, source.type, source.parent, source.child, *_pose(source.origin), axis)
        if limit := source.limit:
            joint = replace(joint, effort=limit.effort, velocity=limit.velocity)
        if source.type != "continuous":
            joint = replace(joint, lower=limit.lower if limit else 0.0, upper=limit.upper if limit else 0.0)
        if dynamics := source.dynamics:
            joint = replace(joint, damping=dynamics.damping or 0.0, friction=dynamics.friction or 0.0)
        if min(joint.damping, joint.friction) < 0:
            raise self.error(f"joint `{joint.name}` has negative damping or friction. Correct its <dynamics>.")
        return joint

    def chosen(self) -> list[str]:
        free = [joint.name for joint in self.robot.joints if joint.type != "fixed" and not joint.mimic]
        if not free:
            raise self.error("has no movable joint. Add a revolute, continuous or prismatic one.")
        chosen = self.setup.config.robot.joints or free
        for name in chosen:
            if name not in free:
                problem = f"`{name}` is not a joint of the URDF that moves by itself. {suggest(name, free)}"
                raise self.setup.error("robot.joints", problem)
            if chosen.count(name) > 1:
                raise self.setup.error("robot.joints", f"`{name}` is listed twice; keep one.")
        if len(chosen) > MAX_JOINTS:
            raise self.setup.error("robot.joints", f"{len(chosen)} joints; list at most {MAX_JOINTS}.")
        return chosen

    def couple(self, joint: Joint, chosen: list[str]) -> Joint:
        """Tie a joint to the coordinate that it follows, or fix it where it is locked."""
        if joint.kind == "fixed":
            return joint
        leader, multiplier, offset, seen = self.robot.joint_map[joint.name], 1.0, 0.0, [joint.name]
        while mimic := leader.mimic:
            if mimic.joint in seen or mimic.joint not in self.robot.joint_map:
                raise self.error(f"joint `{leader.name}` mimics `{mimic.joint}`. Name a joint that moves by itself.")
            offset += multiplier * (mimic.offset or 0.0)
            multiplier *= 1.0 if mimic.multiplier is None else mimic.multiplier
            leader = self.robot.joint_map[mimic.joint]
            seen.append(leader.name)
        if leader.name in chosen and multiplier:
            return replace(joint, coordinate=chosen.index(leader.name), multiplier=multiplier, offset=offset)
        lock = self.joint(leader)
        motion = joint.axis * (multiplier * min(max(0.0, lock.lower), lock.upper) + offset)
        if joint.kind == "prismatic":
            return replace(joint, kind="fixed", translation=joint.translation + joint.rotation @ motion)
        return replace(joint, kind="fixed", rotation=_snap(joint.rotation @ Rotation.from_rotvec(motion).as_matrix()))


def _chain_end(root: str, joints: list[Joint]) -> str:
    """Return the link behind the most moving joints, then the most joints. Fingers, which mimic, are skipped."""
    depth, coordinates = {root: (0, 0)}, [joint.coordinate for joint in joints]
    for joint in joints:
        if joint.parent in depth and (joint.kind == "fixed" or coordinates.count(joint.coordinate) == 1):
            moving, total = depth[joint.parent]
            depth[joint.child] = (moving + (joint.kind != "fixed"), total + 1)
    return max(depth, key=lambda link: depth[link])


def read_mechanism(setup: Setup) -> Mechanism:
    """Parse the URDF, and apply `robot.joints` and `robot.tool`."""
    reader = _Reader(setup)
    root, sources = reader.ordered_joints()
    joints = [reader.joint(source) for source in sources]
    chosen = reader.chosen()
    joints = [reader.couple(joint, chosen) for joint in joints]
    masses = {link.name: reader.mass(link) for link in reader.robot.links if link.inertial}

    tool, links = setup.config.robot.tool, list(reader.robot.link_map)
    carrier = tool.link or _chain_end(root, joints)
    if carrier not in links:
        raise setup.error("robot.tool.link", f"`{carrier}` is not a link. {suggest(carrier, links)}")
    if tool.mass:
        name, squares = f"{carrier}/robot.tool", np.square(tool.size)
        joints.append(Joint(name, "fixed", carrier, name, np.eye(3), np.zeros(3), np.zeros(3)))
        box = np.diag(tool.mass / 12 * (squares.sum() - squares))
        masses[name] = Mass(tool.mass, np.array([0, 0, tool.size[2] / 2]), box)
    by_name = {joint.name: joint for joint in joints}
    return Mechanism(root, tuple(joints), masses, tuple(by_name[name] for name in chosen), carrier)
