"""Which version the robot runs: the learner's, that with a grasped load, or version 0 after a surprise."""

import math
from dataclasses import replace

import numpy as np

from robot_learning.control.published import first_version
from robot_learning.control.rig import Rig
from robot_learning.errors import InputError
from robot_learning.records.messages import Estimate
from robot_learning.records.version import Offer

HEAVIEST = 1000.0
"""[kg]"""
SMOOTHING, GRACE = 0.15, 1.5
"""The time over which the disturbance is averaged, and that in which a new version is not judged [s]."""
SIGMAS = 5.0
"""A disturbance may be this many times the model's error on held-out data, on top of what the robot allows."""


class Keeper:
    """A version that is derived here has a number below zero, so no episode begins on it."""

    def __init__(self, rig: Rig, offer: Offer) -> None:
        self._rig, self._nominal, self._derived = rig, first_version(rig), 0
        self.load = 0.0
        self.take(offer)

    def take(self, offer: Offer) -> None:
        """Put the learner's version in force."""
        self._rig.model(offer.version)
        self.offer = offer
        self.restore()

    def grasp(self, mass: float) -> None:
        """Take the mass [kg] that the tool now holds beyond what it held while learning."""
        if not 0 <= mass <= HEAVIEST:
            raise InputError(f"a grasped mass is from 0 to {HEAVIEST:g} kg, and not {mass}")
        self._rig.robot.carrying(self.offer.version.model, mass)
        self.load = mass
        self.restore()

    def restore(self) -> None:
        """Trust the learned version again."""
        self.change = ""
        """What was noticed, if the robot has fallen back."""
        self._put_in_force()

    def _put_in_force(self) -> None:
        robot, version = self._rig.robot, self._nominal if self.change else self.offer.version
        if self.load or self.change:
            self._derived -= 1
            version = replace(version, number=self._derived, model=robot.carrying(version.model, self.load))
        self.version, self.trust = version, 0.0 if self.change else self.offer.trust
        self._allowed = robot.usual_disturbance(version.model, self.load) + SIGMAS * version.control.get(
            "force_error", 0.0
        )
        self._mean, self._steps = np.zeros(len(robot.coordinates)), 0

    def notice(self, estimate: Estimate) -> bool:
        """Fall back if the disturbance is more than the learned model leaves; return whether that has just happened."""
        dt, n = self._rig.dt, len(self._mean)
        if self.change or not self.offer.version.number or estimate.version != self.version.number:
            return False
        self._mean, self._steps = (
            self._mean - math.expm1(-dt / SMOOTHING) * (estimate.disturbance[:n] - self._mean),
            self._steps + 1,
        )
        excess = np.abs(self._mean) / self._allowed
        if self._steps * dt < GRACE or not excess.max() > 1:
            return False
        self.change = f"`{self._rig.robot.coordinates[excess.argmax()]}` bears a load that the learned model lacks"
        self._put_in_force()
        return True
