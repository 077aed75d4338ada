"""Any fixed-base URDF under effort commands. The state is (positions, velocities), and

(M(q) + diag(rotor))·a + C(q, v)·v + g(q) + damping·v + friction·sign(v) = gain·u.
"""

from collections.abc import Mapping

import casadi as ca
import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.loading import Setup, suggest
from robot_learning.errors import InputError
from robot_learning.robots.base import Limits, Timing, affine
from robot_learning.robots.clearance import Clearance
from robot_learning.robots.given import input_rates
from robot_learning.robots.jointed import Jointed
from robot_learning.robots.mechanism import GRAVITY, Joint, Mass, read_mechanism
from robot_learning.robots.parameters import Block, Cone
from robot_learning.robots.rigid_body import Tree, inertia_numbers, pseudo_inertia

STICKING_SPEED = 0.03
"""Below this speed [rad/s, or m/s] friction can be anything up to its limit."""
LOAD_RADIUS = 0.04
"""Of what is grasped [m]."""


def _position_limits(setup: Setup, joints: tuple[Joint, ...]) -> Array:
    limits = []
    for joint, given in zip(joints, setup.per_joint("limits.position", [j.name for j in joints]), strict=True):
        lower, upper = (joint.lower, joint.upper) if joint.lower < joint.upper or not given else given
        if given:
            lower, upper = max(lower, given[0]), min(upper, given[1])
        if lower >= upper:
            problem = f"joint `{joint.name}` has no range; the URDF gives [{joint.lower:g}, {joint.upper:g}]."
            raise setup.error("limits.position", f"{problem} Give it a range that overlaps any in the URDF.")
        limits.append((lower, upper))
    return np.array(limits).T


def _magnitude_limits(setup: Setup, name: str, joints: list[Joint], default: float | None = None) -> Array:
    given = setup.per_joint(f"limits.{name}", [joint.name for joint in joints])
    limits = [
        min((bound for bound in (getattr(joint, name), own) if bound and bound > 0), default=default)
        for joint, own in zip(joints, given, strict=True)
    ]
    if missing := [f"`{joint.name}`" for joint, limit in zip(joints, limits, strict=True) if limit is None]:
        problem = f"{setup.config.robot.urdf} gives no {name} limit above zero for {', '.join(missing)}."
        raise setup.error(f"limits.{name}", f"{problem} Set this key, or list motorless joints in `robot.passive`.")
    return np.array(limits, float)


class Arm(Jointed):
    """A tree of revolute, continuous and prismatic joints, with mimic and passive ones."""

    def __init__(self, setup: Setup) -> None:
        self.mechanism = read_mechanism(setup)
        self.tree = Tree(self.mechanism)
        joints, robot = self.mechanism.coordinates, setup.config.robot
        self.coordinates = tuple(joint.name for joint in joints)
        for name in robot.passive:
            if name not in self.coordinates:
                raise setup.error("robot.passive", f"`{name}` is not a joint. {suggest(name, self.coordinates)}")
        self.inputs = tuple(name for name in self.coordinates if name not in robot.passive)
        if not self.inputs:
            raise setup.error("robot.passive", "lists every joint. Leave out those that have a motor.")
        self.actuated = [self.coordinates.index(name) for name in self.inputs]
        if not robot.passive and robot.rate_hz < 50:
            raise setup.error("robot.rate_hz", "is too low to track with an arm. It needs at least 50.")
        self.pose_size = self.rate_size = len(joints)
        self.driver_adds_gravity = bool(robot.driver_adds_gravity)
        self.prismatic = np.array([joint.kind == "prismatic" for joint in joints])
        self.units = tuple("m" if slides else "rad" for slides in self.prismatic)
        self.direct = self.tracked = self.actuated

        position = _position_limits(setup, joints)
        self.wraps = ~np.isfinite(position[0])
        speed = _magnitude_limits(setup, "velocity", list(joints), default=np.inf)
        effort = _magnitude_limits(setup, "effort", [joints[i] for i in self.actuated])
        self._span = np.where(self.wraps, np.array([[-np.pi], [np.pi]]), position)
        self._units = np.where(self.prismatic, np.diff(self._span, axis=0)[0] / 4, 1.0)
        self.residual_units = np.concatenate([self._units, 2 * self._units])
        self._tip = np.array([0, 0, robot.tool.size[2]])
        self.clearance = Clearance(setup, self.tree, self.mechanism, self._tip, self._span)
        self.home = self.pose_of(setup, "task.home", self.clearance.default_home(), position)
        self.clearance.settle(self.home)
        rotor = np.array([value or 0.0 for value in setup.per_joint("robot.rotor_inertia", self.coordinates)])

        masses, gravities = self._survey(setup, rotor)
        diagonals = np.diagonal(masses, axis1=1, axis2=2)
        self._least_inertia = (1 / np.diagonal(np.linalg.inv(masses), axis1=1, axis2=2)).min(axis=0) - rotor
        spare = np.full(len(joints), np.inf)
        spare[self.actuated] = np.maximum(effort - np.abs(gravities).max(axis=0)[self.actuated], 0.2 * effort)
        acceleration = np.min(
            [0.5 * spare / diagonals.max(axis=0), speed / 0.12, np.where(self.prismatic, 5, 15)], axis=0
        )
        given = setup.per_joint("limits.acceleration", self.coordinates)
        self.limits = Limits(
            lower=np.concatenate([position[0], -speed]),
            upper=np.concatenate([position[1], speed]),
            acceleration=np.array([own or default for own, default in zip(given, acceleration, strict=True)]),
            input=effort,
            input_rate=input_rates(setup, self.inputs, effort / 0.05),
        )
        self._declare_parameters(diagonals.mean(axis=0), rotor)
        if robot.passive:
            self.hidden_inertia = 0.0
            self.plan_for(setup)
        elif setup.config.task.goal is not None:
            raise setup.error("task.goal", "is for a robot with `robot.passive` joints. Give `task.reference`.")

    def _survey(self, setup: Setup, rotor: Array) -> tuple[Array, Array]:
        """Return mass matrices and gravity torques at poses all over the limits."""
        n = self.pose_size
        q, a = ca.SX.sym("q", n), ca.SX.sym("a", n)
        efforts = self.tree.inverse_dynamics(q, ca.SX.zeros(n), a, ca.SX(self.tree.inertias.ravel())) + rotor * a
        function = ca.Function("survey", [q, a], [ca.jacobian(efforts, a), efforts])
        samples = [
            function(pose, 0) for pose in np.random.default_rng(0).uniform(self._span[0], self._span[1], (24, n))
        ]
        masses = np.array([mass.full() for mass, _ in samples])
        values, vectors = np.linalg.eigh(masses)
        singular = values <= 1e-10 * values[:, -1:]
        if singular.any():
            involved = (np.abs(vectors) * singular[:, None]).max(axis=(0, 2)) > 0.1
            names = ", ".join(f"`{name}`" for name in np.array(self.coordinates)[involved])
            problem = f"the mass matrix of {setup.config.robot.urdf} is singular: {names} can move without moving mass."
            raise setup.error("robot.rotor_inertia", f"{problem} Set this key, or give the links an <inertial>.")
        return masses, np.array([gravity.full()[:, 0] for _, gravity in samples])

    def _declare_parameters(self, inertia: Array, rotor: Array) -> None:
        """Set priors that scale with the robot, so that an unseen URDF needs no tuning."""
        tree, n, m = self.tree, self.pose_size, self.input_size
        total = max(tree.inertias[:, 0].sum(), 1e-6)
        gyration = np.sqrt(tree.inertias[:, [4, 7, 9]].sum() / total)
        reach = max(sum(np.linalg.norm(mount.translation) for mount in tree.mounts[1:]), gyration, 1e-3)
        leaves = set(range(len(tree.joints))) - {mount.body for mount in tree.mounts}
        self._loaded = sorted((leaves | {tree.links[self.mechanism.tool].body}) - {-1})
        spreads, cones = [], []
        basis = np.array([pseudo_inertia(unit) for unit in np.eye(10)])
        for body, numbers in enumerate(tree.inertias):
            mass = 0.1 * numbers[0] + (0.2 if body in self._loaded else 0.002) * total
            lever = max(0.12 * reach, np.linalg.norm(numbers[1:4]) / (numbers[0] or 1))
            spreads.append(mass * np.repeat([1, lever, lever**2], [1, 3, 6]))
            # URDFs hold point masses and impossible inertias; the slack lets the fit start there.
            scale = np.sqrt(mass) * np.array([lever, lever, lever, 1])
            deficit = -min(np.linalg.eigvalsh(pseudo_inertia(numbers) / np.outer(scale, scale))[0], 0)
            cones.append(Cone("inertia", 10 * body, basis, np.diag((deficit + 1e-3) * scale**2)))

        largest = np.array([inertia[self.prismatic == kind].max() for kind in self.prismatic])
        self.hidden_inertia = 0.1 * largest + 0.4 * inertia
        self.force_scale = 40 * self._units * np.sqrt(inertia * largest)
        self.force_scale[self.actuated] = np.minimum(2 * self.force_scale[self.actuated], self.limits.input)
        self.largest_load = np.full(n, np.inf)
        self.largest_load[self.actuated] = 0.25 * self.limits.input
        damping, friction = np.zeros(n), np.zeros(n)
        for joint in tree.joints:
            damping[joint.coordinate] += joint.multiplier**2 * joint.damping
            friction[joint.coordinate] += abs(joint.multiplier) * joint.friction
        blocks = {
            "inertia": Block(tree.inertias, np.array(spreads)),
            "rotor_inertia": Block(rotor, 0.5 * inertia + 0.05 * largest),
            "damping": Block(damping, 0.1 * self.force_scale / self._units + damping),
            "friction": Block(friction, 0.1 * self.force_scale + friction),
            "motor_gain": Block(np.ones(m), np.full(m, 0.1)),
        }
        for i in range(n):
            cones.append(Cone.above("rotor_inertia", i, -0.1 * self._least_inertia[i] - 1e-12))
            cones += [Cone.above(name, i, -1e-3 * blocks[name].spread[i]) for name in ("damping", "friction")]
        self.declare(blocks, cones + [Cone.above("motor_gain", i, 0.2) for i in range(m)])

    def imbalance(self, x: ca.SX, a: ca.SX, u: ca.SX, sliding: ca.SX, p: Mapping[str, ca.SX], step: Timing) -> ca.SX:
        q, v = x[: self.pose_size], x[self.pose_size :]
        ahead = v + step.lead * a
        if self.objective:  # A joint that swings freely changes its speed too much in a step to ignore.
            force = affine(self.tree.inverse_dynamics(q, ahead, a, p["inertia"]), a)
        else:
            force = self.tree.inverse_dynamics(q, v, a, p["inertia"])
        force += p["rotor_inertia"] * a + p["damping"] * ahead + p["friction"] * sliding
        if self.driver_adds_gravity:
            rest = ca.SX.zeros(self.rate_size)
            u = u + self.tree.inverse_dynamics(q, rest, rest, ca.SX(self.tree.inertias.ravel()))[self.actuated]
        force[self.actuated] -= p["motor_gain"] * u
        return force

    def mass_matrix(self, x: ca.SX, p: Mapping[str, ca.SX], step: Timing) -> ca.SX | None:
        if self.objective:
            return None
        links = self.tree.mass_matrix(x[: self.pose_size], p["inertia"])
        return links + ca.diag(p["rotor_inertia"] + step.lead * p["damping"])

    def sliding(self, x: ca.SX, p: Mapping[str, ca.SX], dt: ca.SX) -> ca.SX:
        v = x[self.pose_size :]
        width = 0.005 + p["friction"] * dt / (self._least_inertia + p["rotor_inertia"])
        return v / ca.sqrt(v**2 + width**2)

    def fit_scale(self, p: Mapping[str, ca.SX]) -> ca.SX:
        scale = ca.SX.ones(self.rate_size)
        scale[self.actuated] = 1 / p["motor_gain"]
        return scale

    def doubt(self, x: ca.SX) -> ca.SX:
        return 1 / (1 + (x[self.pose_size :] / (STICKING_SPEED * self._units)) ** 8)

    def frame(self, x: ca.SX, link: str | None) -> tuple[ca.SX, ca.SX]:
        if link and link not in self.tree.links:
            raise InputError(f"`{link}` is not a link of the URDF. {suggest(link, self.tree.links)}")
        return self.tree.frame(x[: self.pose_size], link or self.mechanism.tool)

    def point(self, x: ca.SX, link: str | None) -> ca.SX:
        return self.frame(x, link)[1]

    def load(self, mass: float) -> Array:
        """Return the bodies' inertias of nothing but a compact mass at the tool's tip."""
        tool, inertias = self.tree.links[self.mechanism.tool], np.zeros_like(self.tree.inertias)
        if tool.body >= 0:
            ball = Mass(mass, self._tip, 0.4 * mass * LOAD_RADIUS**2 * np.eye(3))
            inertias[tool.body] = inertia_numbers(ball, tool.rotation, tool.translation)
        return inertias

    def carrying(self, p: Mapping[str, Array], mass: float) -> dict[str, Array]:
        return {**p, "inertia": p["inertia"] + self.load(mass * float(p["motor_gain"].mean()))}

    def usual_disturbance(self, p: Mapping[str, Array], grasped: float) -> Array | float:
        """A joint that sticks can bear its whole friction either way, and a load's lever is known only roughly."""
        assert self.clearance
        doubt = 0.2 * grasped * GRAVITY * self.clearance.length
        return np.inf if self.objective else 2 * np.abs(p["friction"]) + 0.02 * self.force_scale + doubt

    def outline(self, x: ca.SX) -> list[ca.SX]:
        rods = [joint for joint in self.mechanism.joints if joint.kind != "prismatic"]
        return [ca.horzcat(self.point(x, joint.parent), self.point(x, joint.child)) for joint in rods]

    def describe(self, p: Mapping[str, Array]) -> dict[str, float | list[float]]:
        added = p["inertia"][:, 0] - self.tree.inertias[:, 0]
        moving = {"moving mass [kg]": float(p["inertia"][:, 0].sum() / p["motor_gain"].mean())}
        return {
            **(moving if self.objective else {"payload [kg]": float(added[self._loaded].sum())}),
            "friction [N·m, or N]": p["friction"].tolist(),
            "damping [N·m·s, or N·s/m]": p["damping"].tolist(),
            "rotor inertia [kg·m², or kg]": p["rotor_inertia"].tolist(),
            "motor gain": p["motor_gain"].tolist(),
        }
