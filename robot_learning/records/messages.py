"""What the nodes tell each other at every control step. All stamps are the robot's [s]."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from robot_learning.arrays import Array

NOTHING = np.zeros(0)


class Controller(IntEnum):
    """Who was in control. Run folders store these numbers."""

    HOLD = 0
    EXPERT = 1
    POLICY = 2
    PERSON = 3
    PAUSED = 4
    """Braking, or at rest, until a person lets the robot go on."""
    RETURNING = 5
    """Braking after a takeover or a lesson, until the expert has a plan."""
    TEACHER = 6
    TAUGHT = 7
    """In a lesson, the motion is the teacher's or the taught policy's."""


class Fault(IntEnum):
    """Why the guard is holding the robot. Run folders store these numbers."""

    NONE = 0
    STOP_REQUESTED = 1
    STATE_STALE = 2
    PERCEPTION_SILENT = 3
    EXPERT_SILENT = 4
    POLICY_SILENT = 5
    LIMIT_BROKEN = 6
    ERROR_TOO_LARGE = 7
    CLOCK_JUMPED = 8
    COMMAND_NOT_FINITE = 9
    INTERNAL_ERROR = 10
    DRIVER_STOPPED = 11
    OVERRIDDEN = 12
    STATE_JUMPED = 13
    PERCEPTION_LOST = 14
    DISK_FAILED = 15
    LOAD_CHANGED = 16
    STOP_BUTTON = 17
    PAD_SILENT = 18
    TOO_SLOW = 19

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")

    @property
    def blames_controller(self) -> bool:
        """Whether it is evidence against the version in control."""
        return self in (Fault.LIMIT_BROKEN, Fault.ERROR_TOO_LARGE, Fault.COMMAND_NOT_FINITE)

    @property
    def noticed_late(self) -> bool:
        """Whether the steps before it are already not the robot's answer to our commands."""
        return self in (Fault.DRIVER_STOPPED, Fault.PERCEPTION_LOST, Fault.LOAD_CHANGED)


class Reading(NamedTuple):
    """One message of the sensor at this place in `perception.sensors`. Entries that it lacks are NaN."""

    sensor: int
    stamp: float
    values: dict[str, Array]
    """By quantity, an orientation as x, y, z, w; or all of them as `array`."""


class Estimate(NamedTuple):
    """The state at which a command sent at `stamp` will begin to act."""

    stamp: float
    version: int
    state: Array
    disturbance: Array
    features: Array = NOTHING
    """Of the sensors that a taught policy sees; none while one is silent."""


class Law(NamedTuple):
    """The expert's plan as feedback: k steps after `stamp`, u = feed-forward + offsets[k] + gains[k]·e.

    e is the estimate ⊖ the reference. The Lyapunov function is eᵀ·value·e, and 1 on the tube.
    The target is what the task asks. The reference is that, or the nearest motion that the robot can make.
    """

    stamp: float
    version: int
    trust: float
    reference_start: float
    reference: Array  # (rows, state_size), a control step apart
    offsets: Array  # (N, m)
    gains: Array  # (N, m, n)
    value: Array  # (n, n)
    target_start: float
    target: Array  # (rows, state_size)
    noise: Array  # (N, 2, m), or no rows; exploration adds noise[k, 0] + |u|·noise[k, 1] to the command u
    since: float = -np.inf
    """The stamp of the last step on the way back from a pilot that the plan goes on from."""
    lesson: float = -1.0
    """How long a lesson has run [s], if one is running. The pilot then has the robot."""
    observation: Array = NOTHING
    motion: Array = NOTHING
    """The teacher's, if it is to drive; else the taught policy answers the observation."""


class Proposal(NamedTuple):
    """The policy's command for the estimate of `stamp`."""

    stamp: float
    version: int
    command: Array
    motion: Array = NOTHING
    doubt: float = 0.0
    """In a lesson, the taught policy's latest motion, and its doubt as a share of that at which people took over."""


class Hand(IntEnum):
    """How a person is steering."""

    NONE = 0
    STICKS = 1
    TWIST = 2
    """A twist has no button to let go of, so after one the robot waits for `start`."""


class Wish(NamedTuple):
    """What the person at the pad wants. It is repeated, so that its absence means something."""

    hand: int = 0
    enabled: int = 0
    motion: Array = NOTHING
    twist: Array = NOTHING
    """Of an arm's tool, in place of a motion."""
    fault: int = 0
    resumes: int = 0
    """How often `resume` has been pressed."""
    pad: int = 0
    """Whether one is heard, in the config's layout."""


class Mark(IntEnum):
    """An operator's word on an episode."""

    GOOD = 1
    BAD = 2
    DISCARD = 3


class Step(NamedTuple):
    """What the guard saw and did at one control step."""

    number: int
    stamp: float
    version: int
    controller: int
    fault: int
    trust: float
    """The policy's share of `asked`; the rest was the expert's."""
    lyapunov: float
    filtered: float
    """How far the filter slid the command towards the expert's, from 0 to 1."""
    state: Array
    desired: Array
    asked: Array
    sent: Array
    sliding: Array
    """The signs of the rates that the feed-forward assumed."""
    readings: Array
    """What `perception.sensors` gave since the last step."""
    motion: Array = NOTHING
    """What the pilot was given; NaN while it did not have the robot."""
    doubt: float = 0.0
    observation: Array = NOTHING
    label: Array = NOTHING
    """In a lesson's record, what the policy was shown and what the teacher would do; NaN between decisions."""

    @property
    def driven(self) -> bool:
        """Whether the expert or the policy was in control."""
        return self.controller in (Controller.EXPERT, Controller.POLICY)


class Halt(NamedTuple):
    """Another node's request that the guard stop the robot."""

    fault: int


class Errand(IntEnum):
    """What an episode is for."""

    PASS = 0
    DEMONSTRATION = 1
    ROUND = 2


class Request(NamedTuple):
    """The learner's wish for an episode, of which it already holds the first `received` steps."""

    episode: int
    seed: int
    version: int
    trust: float
    received: int
    errand: int = 0


class Chunk(NamedTuple):
    """The robot's answer to a request: its present episode's steps from number `first` on."""

    episode: int
    first: int
    finished: int
    """Whether these are the last."""
    fault: int
    """That of the last step so far, which a learner that is ahead of a restarted expert never gets."""
    steps: Array
    """One flattened `Step` a row."""
