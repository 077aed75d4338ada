"""A car's policy that can be read: two PID controllers, and a rule that switches between them."""

from collections.abc import Mapping

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.road import AHEAD, BENDS, HEADING, OFFSET

LEAK = 1.0
"""The integral forgets over this time [s]."""
SPEED_TERMS, STEERING_TERMS = ("", "sharpest"), ("bend(0.5)", "offset", "integral", "heading")
BRANCHES, SPEED, STEERING = 2, slice(len(SPEED_TERMS)), slice(len(SPEED_TERMS), None)


def sharpest(observations: Array, reach: int) -> Array:
    """Return the greatest curvature, either way, up to the look with this index."""
    return np.abs(observations[:, BENDS][:, : reach + 1]).max(axis=1)


def terms(observations: Array, integrals: Array, reach: int) -> Array:
    """Return what the gains multiply."""
    bend, offset, heading = observations[:, BENDS][:, 1], observations[:, OFFSET], observations[:, HEADING]
    return np.c_[np.ones(len(bend)), sharpest(observations, reach), bend, offset, integrals, heading]


class Program:
    """It is called as a `Skill` is. `gains` has a row for each branch; `period` is that of decisions [s]."""

    forgetful = False

    def __init__(self, weights: Mapping[str, Array]) -> None:
        self.weights, self.size = weights, int(weights["size"])
        self.begin(np.zeros((1, 2)))

    def begin(self, motions: Array) -> None:
        self.integrals = np.zeros(len(motions))

    def act(self, observations: Array, time: float) -> tuple[Array, Array]:
        w = self.weights
        self.integrals = self.integrals + w["period"] * (observations[:, OFFSET] - self.integrals / LEAK)
        own = terms(observations, self.integrals, int(w["reach"]))
        products = own * w["gains"][(own[:, 1] >= w["threshold"]).astype(int)]
        motions = np.c_[np.maximum(products[:, SPEED].sum(axis=1), 0), products[:, STEERING].sum(axis=1)]
        return motions.clip(-w["most"], w["most"]), np.zeros(len(motions))

    def __str__(self) -> str:
        def line(name: str, gains: Array, names: tuple[str, ...]) -> str:
            parts = (f"{'-+'[int(g >= 0)]} {abs(g):g}{f' * {n}' * bool(n)}" for g, n in zip(gains, names, strict=True))
            return f"    {name} = {' '.join(parts).removeprefix('+ ')}"

        w = self.weights
        lines = [f"sharpest = max(abs(bend(d)) for d in {tuple(AHEAD[: int(w['reach']) + 1].tolist())})"]
        for head, gains in zip((f"if sharpest < {w['threshold']:g}:", "else:"), w["gains"], strict=True):
            lines += [head, line("speed", gains[SPEED], SPEED_TERMS), line("steering", gains[STEERING], STEERING_TERMS)]
        return "\n".join(lines)
