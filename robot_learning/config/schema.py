"""Every config key, once, with its unit, bounds and meaning, and the kinds of robot that it is for."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from robot_learning.config.constraints import ConstraintsSection
from robot_learning.config.fields import (
    ARM,
    CAR,
    HELICOPTER,
    JOINTED,
    VEHICLES,
    Draw,
    Factor,
    Interval,
    NonNegative,
    Number,
    PerJoint,
    Pose,
    Positive,
    Section,
    any_case,
    as_range,
    ordered,
)
from robot_learning.config.kinds import checked_kind, family, kinds_of, only
from robot_learning.config.operating import TeachingSection, TeleopSection
from robot_learning.config.wiring import LogSection, PerceptionSection, RosSection

MAX_DELAY = 0.05
"""The longest delay from command to effect that a model can hold [s]."""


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

    kind: Annotated[str, AfterValidator(checked_kind)] = Field(
        description="`arm` (any fixed-base URDF), `helicopter`, `car`, `segway`, or your own `module:Class`."
    )
    urdf: Annotated[str | None, ARM] = Field(
        default=None,
        description="A URDF or xacro file, `package://name/path`, or a topic that ends in `robot_description`. "
        "An arm needs one.",
    )
    xacro_arguments: Annotated[dict[str, str | bool], ARM] = Field(
        default={}, description="Values for the xacro file's arguments."
    )
    joints: Annotated[list[str] | None, ARM] = Field(
        default=None,
        min_length=1,
        description="The joints of the state, and the order of commands. Default: every movable joint "
        "that mimics no other. The rest are locked at zero, or at the limit nearest to it.",
    )
    passive: Annotated[list[str], ARM] = Field(default=[], description="Those of `joints` that have no motor.")
    command: Annotated[
        Literal["effort", "velocity", "position", "rates"], any_case, only("arm", "helicopter", "car")
    ] = Field(
        default="effort",
        description="What the driver takes. An arm's `effort`, `velocity` or `position`. A vehicle's raw inputs are "
        "`effort`; a car's `velocity` is speed and steering; a helicopter's `rates` are body rates and thrust.",
    )
    driver_adds_gravity: Annotated[bool | None, ARM] = Field(
        default=None,
        description="Whether the driver adds the URDF's gravity torque to efforts. On hardware there is no default; "
        "else false.",
    )
    rate_hz: Number = Field(default=200.0, ge=20, le=2000, description="The rate of the driver's state messages [Hz].")
    delay: Number = Field(
        default=0.0, ge=0, le=MAX_DELAY, description="The known delay of commands [s]; it is refitted."
    )
    rotor_inertia: Annotated[NonNegative | list[NonNegative] | dict[str, NonNegative], ARM] = Field(
        default=0.0, description="Known rotor inertia at the joint [kg·m², or kg]; it is refitted."
    )
    tool: Annotated[Tool, ARM] = Tool()
    physics: Annotated[bool, ARM] = Field(
        default=True,
        description="With false, the URDF gives only the joints and their limits, and all dynamics are learned. "
        "For up to three joints, with `task.goal`.",
    )
    parameters: Annotated[dict[str, Number | list[Number]], only("helicopter", "car", "segway", "class")] = Field(
        default={}, description="Your robot's values of the model's parameters, by name; docs/robots.md lists them."
    )


class LimitsSection(Section):
    """Limits narrow the URDF's or the kind's, and stand in where it has none or zero."""

    position: Annotated[list[Interval] | dict[str, Interval] | None, only("arm", "helicopter", "segway", "class")] = (
        Field(default=None, description="[lower, upper] [rad, or m]. A helicopter's are of `x`, `y` and `z`.")
    )
    velocity: Annotated[PerJoint | None, JOINTED] = Field(default=None, description="Speed [rad/s, or m/s].")
    acceleration: Annotated[PerJoint | None, JOINTED] = Field(
        default=None,
        description="For references, braking, and position and velocity commands [rad/s², or m/s²]. "
        "Default: from the effort left by gravity.",
    )
    jerk: Annotated[PerJoint | None, ARM] = Field(
        default=None,
        description="For position and velocity commands [rad/s³, or m/s³]. Default: the acceleration in 20 ms.",
    )
    workspace: Annotated[dict[Annotated[Literal["x", "y", "z"], any_case], Interval], ARM] = Field(
        default={},
        description="The free space: a range along any of the root link's `x`, `y` and `z` that the whole arm stays "
        "in [m]. Without `z`, the floor is at the root link, unless the arm hangs below that.",
    )
    clearance: Annotated[NonNegative | None, ARM] = Field(
        default=None,
        description="How far links reach from the lines between their joints [m]. Default: 5% of the arm's length.",
    )
    effort: PerJoint | None = Field(default=None, description="Command [N·m, or N, or the input's own unit].")
    effort_rate: PerJoint | None = Field(
        default=None, description="Change of command [N·m/s, or N/s]. Default: the limit in 50 ms or less."
    )


class TaskSection(Section):
    """What the robot is to follow."""

    kind: Annotated[Literal["funnel", "hover", "line", "race"] | None, any_case, VEHICLES] = Field(
        default=None,
        description="A helicopter's `funnel` or `hover`. A car follows the centre `line`, or finds its own to `race`.",
    )
    reference: Path | None = Field(
        default=None,
        description="A CSV file: `time` [s], then a column per joint; a helicopter's `time`, `x`, `y`, `z` and `yaw`; "
        "a car's track. Default: the kind's own motion; an arm's is random smooth moves.",
    )
    goal: Annotated[Pose | None, ARM] = Field(
        default=None,
        description="A pose to reach from `home` and hold for the last second, by any motion, as in a swing-up. "
        "For a URDF with `robot.passive` joints.",
    )
    home: Annotated[Pose | None, JOINTED] = Field(
        default=None,
        description="Where moves start and end [rad, or m]. Default: the middle of the limits, "
        "the clearest pose in `limits.workspace`, or a Segway's balance.",
    )
    duration: Annotated[Number, only("arm", "helicopter", "segway", "class")] = Field(
        default=5.0, ge=2, le=600, description="The length of a random move, a hover, or a try at a goal [s]."
    )
    laps: Annotated[Number, VEHICLES] = Field(
        default=1.0, ge=1, le=100, description="Of the funnel or the track, in each episode."
    )
    track: Annotated[int, CAR] = Field(
        default=0, ge=0, strict=True, description="The seed of the generated track, where there is no `reference`."
    )
    speed: Annotated[Number, CAR] = Field(
        default=6.0, ge=0.5, le=20, description="The speed on the `line`, or the top speed of a `race` [m/s]."
    )
    grip: Annotated[Number, CAR] = Field(
        default=0.9, ge=0.05, le=1, description="The car goes slower than `speed` rather than use more of its grip."
    )


class ControlSection(Section):
    """The expert, and the tube that the policy must keep to."""

    expert: Annotated[Literal["ilqr", "lqr"], any_case, ARM] = Field(
        default="ilqr",
        description="`ilqr` plans within the limits; `lqr` is time-varying LQR about the reference. "
        "With passive joints it is always `ilqr`, and with position or velocity commands `lqr`.",
    )
    bandwidth: Annotated[Positive | None, ARM] = Field(
        default=None,
        description="The stiffness that the cost asks for on a learned model [rad/s]. "
        "Default: a quarter of `rate_hz`, at most 50, and less where the delay is long.",
    )
    tube: Positive = Field(default=0.05, description="The error within which the filter keeps the policy [rad, or m].")
    abort_error: Positive = Field(default=0.5, description="The error at which the guard stops the robot [rad, or m].")


class LearningSection(Section):
    """The episodic learner."""

    method: Annotated[Literal["dpi", "model_dagger", "batch", "local_dpi", "robust_dpi", "daclyf"], any_case] = Field(
        default="dpi", description="`dpi` is this package's. The others are published methods; see docs/methods.md."
    )
    episodes: int = Field(default=6, ge=1, le=100_000, strict=True, description="Passes of the reference, in total.")
    policy_iterations: int = Field(
        default=6, ge=1, le=1000, strict=True, description="Natural-gradient steps after each episode."
    )
    batch: int = Field(
        default=6,
        ge=1,
        le=1000,
        strict=True,
        description="Episodes before the one fit of `batch`, or on each plant for a step of `local_dpi`, `robust_dpi`.",
    )
    plants: int = Field(default=7, ge=2, le=100, strict=True, description="The drawn plants of `robust_dpi`.")
    policy_step: Positive = Field(
        default=1.0, description="The policy's trust region in those two, as a KL divergence."
    )
    expert_step: Positive = Field(default=10.0, description="The expert's trust region in those two.")
    epochs: int = Field(default=5000, ge=1, le=100_000, strict=True, description="The most for each fit of `daclyf`.")


class SimSection(Section):
    """How the simulated robot differs from its model. The seed draws from each [lower, upper]; a number is exact."""

    payload: Annotated[Draw | None, ARM] = Field(
        default=None,
        description="Mass at the tool [kg]. Default: a third to all of 3 kg, or of what a small robot carries.",
    )
    friction: Annotated[Draw, ARM] = Field(
        default=(0.01, 0.03), description="Sticking friction, as a share of the joint's torque scale."
    )
    damping: Annotated[Draw, ARM] = Field(
        default=(0.01, 0.03), description="Viscous friction at 1 rad/s, as a share of that scale."
    )
    rotor_inertia: Annotated[Draw, ARM] = Field(
        default=(0.5, 1.5), description="In units of 15% of the joint's inertia plus 1% of the largest joint's."
    )
    motor_gain: Annotated[Draw, only("arm", "helicopter")] = Field(
        default=(0.85, 1.15), description="What an input does, over what the model says."
    )
    delay_steps: Annotated[
        tuple[Annotated[int, Field(ge=0)], Annotated[int, Field(le=100)]],
        BeforeValidator(as_range),
        AfterValidator(ordered),
    ] = Field(default=(1, 2), description="Control steps from a command to its effect.")
    position_noise: NonNegative = Field(default=5e-5, description="Standard deviation [rad, or m].")
    velocity_noise: NonNegative = Field(default=5e-3, description="Standard deviation [rad/s, or m/s].")
    attitude_noise: Annotated[NonNegative, VEHICLES] = Field(default=0.005, description="Standard deviation [rad].")
    gyro_noise: Annotated[NonNegative, VEHICLES] = Field(default=0.01, description="Standard deviation [rad/s].")
    dropouts: NonNegative = Field(
        default=0.02, le=1, description="The share of lost messages, of each of `perception.sensors` but the first."
    )
    outliers: NonNegative = Field(default=0.002, le=1, description="The share of those sensors' that are far off.")
    start_noise: Annotated[NonNegative, ARM] = Field(
        default=0.0, description="Standard deviation of each entry of the state in which it is put."
    )
    mass: Annotated[Factor, only("arm", "helicopter", "car")] = Field(
        default=(1.0, 1.0), description="A factor on the mass, or on each link's."
    )
    size: Annotated[Factor, ARM] = Field(
        default=(1.0, 1.0), description="A factor on how far each link's mass lies from its joint."
    )
    lag: Annotated[Draw, VEHICLES] = Field(default=(0.0, 0.0), description="Of the rotor, or of the steering [s].")
    servo_lag: Annotated[Factor, only("arm", "helicopter", "car")] = Field(
        default=(0.01, 0.05),
        description="For commands other than `effort`: the time constant with which the driver follows them [s].",
    )
    centre_of_gravity: Annotated[NonNegative, HELICOPTER] = Field(
        default=0.01, description="The most that it is off along each axis [m]."
    )
    wind: Annotated[Draw, HELICOPTER] = Field(default=(4.0, 4.0), description="Level, from a drawn direction [m/s].")
    gusts: Annotated[NonNegative, HELICOPTER] = Field(
        default=0.3, description="Their standard deviation on each axis [m/s]; they last about a second."
    )
    grip: Annotated[Factor, CAR] = Field(default=(0.6, 1.0), description="The tyres' coefficient of friction.")
    steering_offset: Annotated[NonNegative, CAR] = Field(default=0.05, description="The most that it is off [rad].")
    parameter_error: Annotated[NonNegative, only("segway", "class")] = Field(
        default=0.1, lt=1, description="The most that each parameter is off, as a share of it."
    )
    operator: Annotated[bool, only("arm", "helicopter", "car")] = Field(
        default=False,
        description="Whether under `train` a scripted operator has the pad, and wants the robot to keep out of a "
        "zone on its way. It also stands in for `teaching.teacher: person`.",
    )
    unmodelled: Annotated[Draw, only("arm", "helicopter")] = Field(
        default=(0.01, 0.03),
        description="What no parameter explains. An arm's is a smooth torque, as a share of the torque scale. "
        "A helicopter's rotor flaps back in the airflow, which rolls and pitches it by up to this [rad/s²].",
    )
    unmodelled_kind: Annotated[Literal["cable", "tangle"], any_case, ARM] = Field(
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
    teaching: TeachingSection = TeachingSection()
    constraints: ConstraintsSection = ConstraintsSection()
    teleop: TeleopSection = TeleopSection()
    ros: RosSection = RosSection()
    perception: PerceptionSection = PerceptionSection()
    log: LogSection | None = None
    sim: SimSection = SimSection()

    @property
    def episodes(self) -> int:
        """Those that learn the model, and the lessons after them."""
        return self.learning.episodes + self.teaching.lessons

    def applicable(self) -> dict[str, Any]:
        """Return every key that this kind of robot has, as plain data."""
        data, kind = self.model_dump(mode="json"), family(self.robot.kind)
        for name, section in self:
            for key, field in type(section).model_fields.items() if section else ():
                if kind not in kinds_of(field):
                    del data[name][key]
        return data
