"""A model's weights: named blocks of one vector, with the prior that the fit starts from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from robot_learning.arrays import Array, checked

Values = TypeVar("Values", Array, ca.SX)


@dataclass(frozen=True)
class Block:
    """Nominal values and their prior standard deviations. A spread of zero is never fitted."""

    nominal: Array
    spread: Array

    @classmethod
    def of(cls, nominal: ArrayLike, spread: ArrayLike = 0.0) -> "Block":
        """Return the block of one number or several, with one spread for all or one each."""
        values = np.atleast_1d(np.array(nominal, float))
        return cls(values, np.broadcast_to(np.array(spread, float), values.shape))


@dataclass(frozen=True)
class Cone:
    """Keeps `offset + Σ block[start + i]·basis[i]` positive definite, so the weights stay physical."""

    block: str
    start: int
    basis: Array  # (k, d, d)
    offset: Array  # (d, d)

    @classmethod
    def above(cls, block: str, index: int, floor: float) -> "Cone":
        """Keep one weight above `floor`."""
        return cls(block, index, np.ones((1, 1, 1)), np.array([[-floor]]))


def kept_positive(blocks: Mapping[str, Block], names: Sequence[str]) -> list[Cone]:
    """Return the cones that keep these blocks above a twentieth of their nominal values."""
    return [Cone.above(name, i, value / 20) for name in names for i, value in enumerate(blocks[name].nominal)]


class Parameters:
    """The layout of the weight vector."""

    def __init__(self, blocks: Mapping[str, Block], cones: list[Cone]) -> None:
        self.cones = cones
        self.shapes = {name: block.nominal.shape for name, block in blocks.items()}
        self.slices: dict[str, slice] = {}
        self.size = 0
        for name, block in blocks.items():
            self.slices[name] = slice(self.size, self.size + block.nominal.size)
            self.size += block.nominal.size
        self.nominal = np.concatenate([block.nominal.ravel() for block in blocks.values()])
        self.spread = np.concatenate([block.spread.ravel() for block in blocks.values()])

    def split(self, weights: Values) -> dict[str, Values]:
        """Return each block, flat."""
        return {name: weights[where] for name, where in self.slices.items()}

    def named(self, weights: Array) -> dict[str, Array]:
        """Return each block in its own shape, as a view."""
        return {name: flat.reshape(self.shapes[name]) for name, flat in self.split(weights).items()}

    def join(self, named: Mapping[str, Array]) -> Array:
        """Return the vector of the given blocks, with the others nominal."""
        weights = self.nominal.copy()
        for name, value in named.items():
            weights[self.slices[name]] = checked(name, value, self.shapes[name]).ravel()
        return weights
