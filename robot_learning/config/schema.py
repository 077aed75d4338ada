"""Every config key, once, with its unit, bounds and meaning."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

MAX_DELAY = 0.05
"""The longest delay from command to effect that a model can hold [s]."""


def _ordered(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("the lower end comes first")
    return pair


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("a number is needed")
    return value


def _range(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value)


_any_case = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Number = Annotated[float, BeforeValidator(_number)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Interval = Annotated[tuple[Number, Number], AfterValidator(_ordered)]
Draw = Annotated[tuple[NonNegative, NonNegative], BeforeValidator(_range), AfterValidator(_ordered)]
Topic = Annotated[str, Field(pattern=r"^/?[A-Za-z_][A-Za-z0-9_]*(/[A-Za-z_][A-Za-z0-9_]*)*$")]
PerJoint = Positive | list[Positive] | dict[str, Positive]
"""One value for all joints, a list in the order of `robot.joints`, or values by joint name."""


class Section(BaseModel):
    """A mapping in the config. Keys take any letter case, and an empty key means its default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _normalise(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        keys = [str(key).strip().lower() for key in data]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise ValueError(f"`{repeated[0]}` is given twice; keep one")
        return {key: value for key, value in zip(keys, data.values(), strict=True) if value is not None}


class Tool(Section):
    """A gripper or other load that the URDF lacks, as a solid box."""

    link: str | None = Field(
        default=None, description="The link that carries it. Default: the end of the longest chain."
    )
    mass: NonNegative = Field(default=0.0, description="Its mass [kg].")
    size: tuple[NonNegative, NonNegative, NonNegative] = Field(
        default=(0.0, 0.0, 0.0), description="Its edges [m]. It extends from the link's origin along z."
    )


class RobotSection(Section):
    """What the user believes about the robot."""

    kind: Annotated[Literal["arm"], _any_case] = Field(description="`arm`: any fixed-base URDF.")
    urdf: Path = Field(description="A URDF or xacro file.")
    xacro_arguments: dict[str, str | bool] = Field(default={}, description="Values for the xacro file's arguments.")
    joints: list[str] | None = Field(
        default=None,
        min_length=1,
        description="The joints of the state, and the order of commands. Default: every movable joint "
        "that mimics no other. The rest are locked at zero, or at the limit nearest to it.",
    )
    passive: list[str] = Field(default=[], description="Those of `joints` that have no motor.")
    command: Annotated[Literal["effort"], _any_case] = Field(default="effort", description="What the driver takes.")
    driver_adds_gravity: bool | None = Field(
        default=None,
        description="Whether the driver adds the URDF's gravity torque. Hardware has no default; else false.",
    )
    rate_hz: Number = Field(default=200.0, ge=50, le=2000, description="The rate of the driver's state messages [Hz].")
    delay: Number = Field(
        default=0.0, ge=0, le=MAX_DELAY, description="The known delay of commands [s]; it is refitted."
    )
    rotor_inertia: NonNegative | list[NonNegative] | dict[str, NonNegative] = Field(
        default=0.0, description="Known rotor inertia at the joint [kg·m², or kg]; it is refitted."
    )
    tool: Tool = Tool()


class LimitsSection(Section):
    """Limits narrow the URDF's, and stand in where it has none or zero."""

    position: list[Interval] | dict[str, Interval] | None = Field(
        default=None, description="[lower, upper] [rad, or m]."
    )
    velocity: PerJoint | None = Field(default=None, description="Speed [rad/s, or m/s].")
    acceleration: PerJoint | None = Field(
        default=None,
        description="For references and braking [rad/s², or m/s²]. Default: from the effort left by gravity.",
    )
    effort: PerJoint | None = Field(default=None, description="Command [N·m, or N].")
    effort_rate: PerJoint | None = Field(
        default=None, description="Change of command [N·m/s, or N/s]. Default: the effort limit in 50 ms."
    )


class TaskSection(Section):
    """What the robot is to follow."""

    reference: Path | None = Field(
        default=None,
        description="A CSV file: column `time` [s], then a column per joint. Default: random smooth moves.",
    )
    home: Number | list[Number] | dict[str, Number] | None = Field(
        default=None, description="Where random moves start and end [rad, or m]. Default: the middle of the limits."
    )
    duration: Number = Field(default=5.0, ge=2, le=600, description="The length of a random move [s].")


class ControlSection(Section):
    """The expert, and the tube that the policy must keep to."""

    expert: Annotated[Literal["ilqr", "lqr"], _any_case] = Field(
        default="ilqr", description="`ilqr` plans within the limits; `lqr` is time-varying LQR about the reference."
    )
    bandwidth: Positive | None = Field(
        default=None,
        description="The stiffness that the cost asks for on a learned model [rad/s]. "
        "Default: a quarter of `rate_hz`, at most 50, and less where the delay is long.",
    )
    tube: Positive = Field(default=0.05, description="The error within which the filter keeps the policy [rad, or m].")
    abort_error: Positive = Field(default=0.5, description="The error at which the guard stops the robot [rad, or m].")


class LearningSection(Section):
    """The episodic learner."""

    episodes: int = Field(default=6, ge=1, le=100_000, strict=True, description="Passes of the reference, in total.")
    policy_iterations: int = Field(
        default=6, ge=1, le=1000, strict=True, description="Natural-gradient steps after each episode."
    )


class RosSection(Section):
    """The real driver's topics. The simulator never uses them."""

    state_topic: Topic = Field(
        default="/joint_states", description="`sensor_msgs/JointState`, with positions and stamps."
    )
    command_topic: Topic = Field(
        default="/forward_effort_controller/commands", description="`std_msgs/Float64MultiArray`."
    )


class LogSection(Section):
    """Which columns of the robot's CSV logs hold what, in the order of `robot.joints`."""

    time: str = Field(description="Stamps [s].")
    position: list[str] = Field(description="Joint positions.")
    velocity: list[str] = Field(default=[], description="Joint velocities.")
    command: list[str] = Field(description="Commands.")


class SimSection(Section):
    """How the simulated robot differs from its model. The seed draws from each [lower, upper]; a number is exact."""

    payload: Draw | None = Field(
        default=None,
        description="Mass at the tool [kg]. Default: a third to all of 3 kg, or of what a small robot carries.",
    )
    friction: Draw = Field(
        default=(0.01, 0.03), description="Sticking friction, as a share of the joint's torque scale."
    )
    damping: Draw = Field(default=(0.01, 0.03), description="Viscous friction at 1 rad/s, as a share of that scale.")
    rotor_inertia: Draw = Field(
        default=(0.5, 1.5), description="In units of 15% of the joint's inertia plus 1% of the largest joint's."
    )
    motor_gain: Draw = Field(default=(0.85, 1.15), description="Torque delivered over torque asked for.")
    delay_steps: Annotated[
        tuple[Annotated[int, Field(ge=0)], Annotated[int, Field(le=100)]],
        BeforeValidator(_range),
        AfterValidator(_ordered),
    ] = Field(default=(1, 2), description="Control steps from a command to its effect.")
    position_noise: NonNegative = Field(default=5e-5, description="Standard deviation [rad, or m].")
    velocity_noise: NonNegative = Field(default=5e-3, description="Standard deviation [rad/s, or m/s].")
    unmodelled: Draw = Field(
        default=(0.01, 0.03), description="A smooth torque that no parameter explains, as a share of the torque scale."
    )
    unmodelled_kind: Annotated[Literal["cable", "tangle"], _any_case] = Field(
        default="cable",
        description="`cable`: a wave in two joints' positions. `tangle`: a saturating function of all "
        "positions and speeds, which the model cannot express, so there is no oracle.",
    )


class Config(Section):
    """One robot and its task."""

    robot: RobotSection
    limits: LimitsSection = LimitsSection()
    task: TaskSection = TaskSection()
    control: ControlSection = ControlSection()
    learning: LearningSection = LearningSection()
    ros: RosSection = RosSection()
    log: LogSection | None = None
    sim: SimSection = SimSection()
