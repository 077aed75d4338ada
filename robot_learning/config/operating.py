"""The config's keys for the person at the pad, and for what is taught."""

import itertools
import re
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from robot_learning.config.fields import ARM, VEHICLES, Positive, Section, Topic, any_case
from robot_learning.config.kinds import only

Stick = Annotated[Literal["forward", "left", "up", "turn"], any_case]
Button = Annotated[Literal["takeover", "enable", "stop", "resume", "good", "bad", "discard", "shift"], any_case]
Sight = Annotated[Literal["course", "motion", "place", "scan", "camera"], any_case]
Index = Annotated[int, Field(ge=0, le=255, strict=True)]
PILOTED = only("arm", "helicopter", "car")
SKILLS = ("cloning", "dagger", "hg_dagger", "aggrevate", "aggrevated", "fail", "simile")
"""The methods that teach a policy of their own. The others teach a cost."""
STYLES = ("apprenticeship", "maxent")
ROUNDS = {"dagger": 6, "hg_dagger": 10, "aggrevate": 3, "aggrevated": 3, "cloning": 1, "fail": 1, "simile": 1}
STICKS = ("forward", "left", "up", "turn")
BUTTONS = ("takeover", "enable", "stop", "resume", "good", "bad", "discard", "shift")


class Layout(NamedTuple):
    """The indices of `STICKS` and of `BUTTONS`, and the lengths by which a message is known to have them."""

    axes: tuple[int, ...]
    buttons: tuple[int, ...]
    axis_count: int
    button_counts: range


LAYOUTS = {
    "game_controller": Layout((1, 0, 3, 2), (9, 10, 1, 6, 0, 2, 4, 3), 6, range(15, 256)),
    "xbox": Layout((1, 0, 4, 3), (4, 5, 1, 7, 0, 2, 6, 3), 8, range(11, 13)),
    "ds4": Layout((1, 0, 4, 3), (4, 5, 1, 9, 0, 3, 8, 2), 8, range(13, 15)),
}


class TeleopSection(Section):
    """The pad, and how fast a person may move the robot. docs/teleop.md has the layouts."""

    topic: Topic = Field(default="/joy", description="`sensor_msgs/Joy`.")
    layout: Annotated[Literal["game_controller", "xbox", "ds4"], any_case] = Field(
        default="game_controller",
        description="`game_controller_node`'s, with any pad; or `joy_node`'s with an Xbox pad or a wired DualShock 4.",
    )
    axes: dict[Stick, Index] = Field(default={}, description="Other indices for `forward`, `left`, `up` and `turn`.")
    inverted: list[Stick] = Field(default=[], description="Those of them whose sign is to be changed.")
    buttons: dict[Button, Index] = Field(
        default={},
        description="Other indices for `takeover`, `enable`, `stop`, `resume`, `good`, `bad`, `discard` and `shift`.",
    )
    twist_topic: Topic = Field(default="cmd_vel", description="`geometry_msgs/Twist`; relative to the namespace.")
    twist_stamped: bool = Field(default=False, description="Whether that carries `TwistStamped`.")
    arm: Annotated[Literal["tool", "joints"], any_case, ARM] = Field(
        default="tool", description="What the sticks move: the `tool`, along the root link's axes, or the `joints`."
    )
    speed: Annotated[Positive, PILOTED] = Field(
        default=0.25, description="Of the tool, a sliding joint or the vehicle, at full stick [m/s]."
    )
    turn_rate: Annotated[Positive, only("arm", "helicopter")] = Field(
        default=0.75, description="Of the tool, a joint or the yaw, at full stick [rad/s]."
    )
    needs_enable: Annotated[bool | None, VEHICLES] = Field(
        default=None,
        description="Whether the vehicle moves by itself only while `enable` is held. Default: on hardware. "
        "Set false only if another dead man's switch does that job.",
    )

    @property
    def axis_of(self) -> dict[str, int]:
        usual = zip(STICKS, LAYOUTS[self.layout].axes, strict=True)
        return dict([*usual, *self.axes.items()])

    @property
    def button_of(self) -> dict[str, int]:
        usual = zip(BUTTONS, LAYOUTS[self.layout].buttons, strict=True)
        return dict([*usual, *self.buttons.items()])

    @model_validator(mode="after")
    def _each_has_its_own(self) -> "TeleopSection":
        for key, indices in (("axes", self.axis_of), ("buttons", self.button_of)):
            for first, second in itertools.combinations(indices, 2):
                if indices[first] == indices[second]:
                    raise ValueError(f"`{first}` and `{second}` both have index {indices[first]}; move one in `{key}`")
        return self


def _checked_teacher(value: str) -> str:
    if (name := value.strip()).lower() in ("expert", "person"):
        return name.lower()
    if not re.fullmatch(r"\w+(\.\w+)*:\w+", name):
        raise ValueError("choose `expert` or `person`, or name a function as module:function")
    return name


class TeachingSection(Section):
    """What is learned from a person or another teacher. docs/teaching.md says which method to choose."""

    method: Annotated[
        Literal[
            "eil",
            "none",
            "hg_dagger",
            "cloning",
            "dagger",
            "aggrevate",
            "aggrevated",
            "simile",
            "fail",
            "apprenticeship",
            "maxent",
        ],
        any_case,
        PILOTED,
    ] = Field(
        default="eil",
        description="`eil` learns from takeovers where the robot should not go. The others follow `learning.episodes` "
        "with lessons.",
    )
    teacher: Annotated[str, AfterValidator(_checked_teacher), PILOTED] = Field(
        default="expert", description="The iLQR `expert`, a `person`, or your own `module:function`."
    )
    demonstrations: Annotated[int, PILOTED] = Field(
        default=2, ge=0, le=1000, strict=True, description="Lessons that the teacher drives, besides imported ones."
    )
    rounds: Annotated[int | None, PILOTED] = Field(
        default=None,
        ge=0,
        le=1000,
        strict=True,
        description=f"Lessons that the taught policy then drives. Default: {ROUNDS}.".replace("'", ""),
    )
    sees: Annotated[
        list[Sight] | None, BeforeValidator(lambda value: [value] if isinstance(value, str) else value), PILOTED
    ] = Field(
        default=None,
        min_length=1,
        description="What the taught policy is given, of: the `course` ahead, its own `motion`, its `place`, a `scan` "
        "and a `camera`. Default: the course; with the place for `hg_dagger`, and else with the motion unless the "
        "teacher is a person, whose last motion it would only learn to repeat.",
    )
    memory: Annotated[bool, PILOTED] = Field(
        default=False, description="Whether the taught policy is recurrent, for when it cannot see all that matters."
    )
    natural_gradient: Annotated[bool, PILOTED] = Field(default=True, description="Of `aggrevated`; else the plain one.")
    scan_topic: Annotated[Topic, PILOTED] = Field(default="/scan", description="`sensor_msgs/LaserScan`.")
    camera_topic: Annotated[Topic, PILOTED] = Field(
        default="/camera/image_raw", description="`sensor_msgs/Image`, of 8 bits a channel."
    )

    @property
    def sights(self) -> list[str]:
        """What the taught policy is given, in the order of its observation. Without lessons, one from `improve`."""
        if self.method not in (*SKILLS, *STYLES):
            return ["road", "motion"]
        usual = ["place"] if self.method == "hg_dagger" else ["motion"] * (self.teacher != "person")
        given = {"course", *usual} if self.sees is None else set(map(str, self.sees))
        return [name for name in ("course", "motion", "place", "scan", "camera") if name in given]

    @property
    def sensors(self) -> list[str]:
        """Those of them that perception makes."""
        return [name for name in self.sights if name in ("scan", "camera") and self.method in SKILLS]

    @property
    def lessons(self) -> int:
        """How many episodes follow those that learn the model."""
        if self.method not in SKILLS:
            return self.demonstrations * (self.method in STYLES)
        return self.demonstrations + (ROUNDS[self.method] if self.rounds is None else self.rounds)
