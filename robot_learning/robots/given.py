"""A kind's own numbers, with those that the config gives in their place."""

from collections.abc import Mapping, Sequence

import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.loading import Setup, suggest
from robot_learning.robots.parameters import Block


def own_parameters(setup: Setup, blocks: Mapping[str, Block], positive: Sequence[str]) -> dict[str, Block]:
    """Return the blocks with the values of `robot.parameters`."""
    result = dict(blocks)
    for name, given in setup.config.robot.parameters.items():
        if (key := next((own for own in blocks if own.lower() == name.lower()), None)) is None:
            raise setup.error("robot.parameters", f"there is no `{name}`. {suggest(name, blocks)}")
        values, (nominal, spread) = np.atleast_1d(np.array(given, float)), vars(blocks[key]).values()
        if values.shape != nominal.shape or (key in positive and not (values > 0).all()):
            needs = f"{nominal.size} {'positive ' * (key in positive)}number{'s' * (nominal.size > 1)}"
            raise setup.error("robot.parameters", f"`{key}` needs {needs}, such as {nominal.squeeze().tolist()}.")
        result[key] = Block(values, spread * values / nominal if key in positive else spread)
    return result


def narrowed(setup: Setup, key: str, names: Sequence[str], limits: Sequence[float] | Array) -> Array:
    """Return a robot's own limits, lowered to any that the config gives under `key`."""
    return np.minimum(limits, [given or np.inf for given in setup.per_joint(key, names)])


def input_rates(setup: Setup, names: Sequence[str], usual: Array) -> Array:
    """Return how fast the commands may change: as the config says, or else as usual."""
    return np.array(
        [own or rate for own, rate in zip(setup.per_joint("limits.effort_rate", names), usual, strict=True)]
    )
