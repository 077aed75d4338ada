"""Kinematics and recursive Newton-Euler for a fixed-base tree, symbolically.

A body's inertia is ten numbers in which the dynamics are linear: the mass, the first moment
m·c, and the inertia about the body's origin as (xx, xy, xz, yy, yz, zz).
"""

from dataclasses import dataclass

import casadi as ca
import numpy as np

from robot_learning.arrays import Array
from robot_learning.robots.mechanism import GRAVITY, Joint, Mass, Mechanism

_UPPER = np.triu_indices(3)
_SYMMETRIC = np.array([[4, 5, 6], [5, 7, 8], [6, 8, 9]])


def inertia_numbers(mass: Mass, rotation: Array, translation: Array) -> Array:
    """Return the ten numbers of a mass whose frame has this pose in the body's."""
    c = translation + rotation @ mass.centre
    inertia = rotation @ mass.inertia @ rotation.T + mass.mass * (c @ c * np.eye(3) - np.outer(c, c))
    return np.concatenate([[mass.mass], mass.mass * c, inertia[_UPPER]])


def centred(numbers: Array) -> Mass:
    """Return the mass that has these ten numbers."""
    mass, c = numbers[0], numbers[1:4] / numbers[0]
    return Mass(mass, c, numbers[_SYMMETRIC] - mass * (c @ c * np.eye(3) - np.outer(c, c)))


def pseudo_inertia(numbers: Array) -> Array:
    """Return the 4×4 matrix that is positive definite just when a real body has these numbers.

    Wensing, Kim and Slotine, 2018.
    """
    inertia, moment = numbers[_SYMMETRIC], numbers[1:4, None]
    return np.block([[np.trace(inertia) / 2 * np.eye(3) - inertia, moment], [moment.T, numbers[:1, None]]])


def _unpack(inertias: ca.SX, body: int) -> list[ca.SX]:
    numbers = inertias[10 * body : 10 * body + 10]
    return [numbers[0], numbers[1:4], ca.reshape(numbers[_SYMMETRIC.ravel().tolist()], 3, 3)]


@dataclass(frozen=True)
class Frame:
    """A pose in a moving body's frame; body −1 is the world."""

    body: int
    rotation: Array
    translation: Array


class Tree:
    """The moving bodies of a mechanism, each with all that is fixed to it."""

    def __init__(self, mechanism: Mechanism) -> None:
        self.joints: list[Joint] = []
        self.mounts: list[Frame] = []
        self.links = {mechanism.root: Frame(-1, np.eye(3), np.zeros(3))}
        for joint in mechanism.joints:
            on = self.links[joint.parent]
            frame = Frame(on.body, on.rotation @ joint.rotation, on.translation + on.rotation @ joint.translation)
            if joint.kind != "fixed":
                self.joints.append(joint)
                self.mounts.append(frame)
                frame = Frame(len(self.joints) - 1, np.eye(3), np.zeros(3))
            self.links[joint.child] = frame
        self.inertias = np.zeros((len(self.joints), 10))
        for link, mass in mechanism.masses.items():
            if (frame := self.links[link]).body >= 0:
                self.inertias[frame.body] += inertia_numbers(mass, frame.rotation, frame.translation)

    def _placement(self, body: int, q: ca.SX) -> tuple[ca.SX, ca.SX]:
        """Return the rotation and translation of a body in its parent's frame."""
        joint, mount = self.joints[body], self.mounts[body]
        position = joint.multiplier * q[joint.coordinate] + joint.offset
        rotation, translation, axis = ca.SX(mount.rotation), ca.SX(mount.translation), ca.SX(joint.axis)
        if joint.kind == "prismatic":
            return rotation, translation + rotation @ axis * position
        along = axis @ axis.T
        turn = along + ca.cos(position) * (ca.SX(np.eye(3)) - along) + ca.sin(position) * ca.skew(axis)
        return rotation @ turn, translation

    def frame(self, q: ca.SX, link: str) -> tuple[ca.SX, ca.SX]:
        """Return a link's rotation to the world, and the position of its origin there."""
        own = self.links[link]
        body, turn, position = own.body, ca.SX(own.rotation), ca.SX(own.translation)
        while body >= 0:
            rotation, translation = self._placement(body, q)
            body, turn, position = self.mounts[body].body, rotation @ turn, rotation @ position + translation
        return turn, position

    def inverse_dynamics(self, q: ca.SX, v: ca.SX, a: ca.SX, inertias: ca.SX) -> ca.SX:
        """Return M(q)·a + C(q, v)·v + g(q), for `inertias` of ten numbers a body, flat."""
        zero = ca.SX.zeros(3)
        placements = [self._placement(body, q) for body in range(len(self.joints))]
        motions = {-1: (zero, zero, ca.SX([0, 0, GRAVITY]))}
        forces, torques = [], []
        for body, (joint, (rotation, r)) in enumerate(zip(self.joints, placements, strict=True)):
            spin, spin_rate, linear = motions[self.mounts[body].body]
            linear = rotation.T @ (linear + ca.cross(spin_rate, r) + ca.cross(spin, ca.cross(spin, r)))
            spin, spin_rate = rotation.T @ spin, rotation.T @ spin_rate
            speed, acceleration = (ca.SX(joint.multiplier * joint.axis) * z[joint.coordinate] for z in (v, a))
            if joint.kind == "prismatic":
                linear += acceleration + 2 * ca.cross(spin, speed)
            else:
                spin, spin_rate = spin + speed, spin_rate + acceleration + ca.cross(spin, speed)
            motions[body] = spin, spin_rate, linear
            mass, moment, inertia = _unpack(inertias, body)
            forces.append(mass * linear + ca.cross(spin_rate, moment) + ca.cross(spin, ca.cross(spin, moment)))
            torques.append(inertia @ spin_rate + ca.cross(spin, inertia @ spin) + ca.cross(moment, linear))
        efforts = ca.SX.zeros(q.numel())
        for body in reversed(range(len(self.joints))):
            joint, (rotation, r) = self.joints[body], placements[body]
            load = forces[body] if joint.kind == "prismatic" else torques[body]
            efforts[joint.coordinate] += ca.dot(ca.SX(joint.multiplier * joint.axis), load)
            if (parent := self.mounts[body].body) >= 0:
                force = rotation @ forces[body]
                forces[parent] += force
                torques[parent] += rotation @ torques[body] + ca.cross(r, force)
        return efforts

    def mass_matrix(self, q: ca.SX, inertias: ca.SX) -> ca.SX:
        """Return M(q) by composite rigid bodies, in half the arithmetic of differentiating the above."""
        bodies = range(len(self.joints))
        placements = [self._placement(body, q) for body in bodies]
        composites = [_unpack(inertias, body) for body in bodies]
        axes = [ca.SX(joint.multiplier * joint.axis) for joint in self.joints]
        matrix = ca.SX.zeros(q.numel(), q.numel())
        for body in reversed(bodies):
            (mass, moment, inertia), axis = composites[body], axes[body]
            slides = self.joints[body].kind == "prismatic"
            force, torque = (
                (mass * axis, ca.cross(moment, axis)) if slides else (ca.cross(axis, moment), inertia @ axis)
            )
            column, above = self.joints[body].coordinate, body
            while above >= 0:
                joint, (rotation, r) = self.joints[above], placements[above]
                entry = ca.dot(axes[above], force if joint.kind == "prismatic" else torque)
                matrix[joint.coordinate, column] += entry
                if above != body:
                    matrix[column, joint.coordinate] += entry
                force = rotation @ force
                torque, above = rotation @ torque + ca.cross(r, force), self.mounts[above].body
            if (parent := self.mounts[body].body) >= 0:
                rotation, r = placements[body]
                moment = rotation @ moment
                lever = r @ (moment + mass * r / 2).T
                moved = rotation @ inertia @ rotation.T + 2 * ca.trace(lever) * ca.SX(np.eye(3)) - lever - lever.T
                shares = mass, moment + mass * r, ca.tril2symm(ca.tril(moved))
                composites[parent] = [own + share for own, share in zip(composites[parent], shares, strict=True)]
        return matrix
