"""A gantry crane: the trolley follows a reference while its load swings. `crane.yaml` names this class."""

from collections.abc import Mapping
from typing import ClassVar

import casadi as ca

import robot_learning as rl


class Crane(rl.CustomRobot):
    # Each coordinate's range; the state is their positions, then their velocities.
    joints: ClassVar = {"trolley": (-1.5, 1.5), "swing": (-1.2, 1.2)}
    lengths = ("trolley",)  # In metres; the others are in radians.
    follows = ("trolley",)  # The others rest at home.
    motors: ClassVar = {"force": 60.0}  # Each input's limit.
    # Each parameter's value, and how far off that may be.
    guesses: ClassVar = {"trolley_mass": (5.0, 1.0), "load": (2.0, 1.0), "rope": (0.8, 0.2), "drag": (3.0, 1.5)}

    def acceleration(self, q: ca.SX, v: ca.SX, u: ca.SX, p: Mapping[str, ca.SX]) -> ca.SX:
        sin, cos = ca.sin(q[1]), ca.cos(q[1])
        pull = p["load"] * sin * (p["rope"] * v[1] ** 2 + 9.81 * cos)
        trolley = (u[0] - p["drag"] * v[0] + pull) / (p["trolley_mass"] + p["load"] * sin**2)
        return ca.vertcat(trolley, -(trolley * cos + 9.81 * sin) / p["rope"])
