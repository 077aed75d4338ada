"""Independent random streams from one seed, so that any episode can be replayed on its own."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """What the numbers are for. Evaluation never shares any with training."""

    PLANT = 0
    REFERENCE = 1
    NOISE = 2
    LEARNING = 3
    EVALUATION = 5
    DRIVER = 6
    SENSORS = 7
    OPERATOR = 8
    TEACHING = 9
    CAMPAIGN = 10


def generator(seed: int, stream: Stream, *index: int) -> np.random.Generator:
    """Return the generator for one use of `seed`."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *index)))
