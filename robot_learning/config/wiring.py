"""The config's keys for what the robot is connected by: its driver's topics, its sensors and its logs."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from robot_learning.config.fields import ARM, VEHICLES, NonNegative, Number, Positive, Section, Topic, any_case
from robot_learning.config.kinds import only

Quantity = Annotated[
    Literal["position", "orientation", "velocity", "speed", "angular_velocity", "acceleration"], any_case
]
Frame = Annotated[Literal["body", "world"], any_case]
GIVES: dict[str, tuple[Quantity, ...]] = {
    "joint_state": ("position", "velocity"),
    "odometry": ("position", "orientation", "velocity", "angular_velocity", "speed"),
    "pose": ("position", "orientation"),
    "imu": ("angular_velocity", "acceleration", "orientation"),
    "array": ("position", "velocity"),
}
"""What each type of sensor can tell."""
USUAL = {"odometry": 4, "imu": 2}
"""How many of those are used by default, where that is not all."""
NOISE = {
    "position": 0.01,
    "orientation": 0.01,
    "velocity": 0.03,
    "speed": 0.03,
    "angular_velocity": 0.01,
    "acceleration": 0.3,
}
JOINT_NOISE = {"position": 1e-4, "velocity": 0.01}


class RosSection(Section):
    """The real driver's names. The simulator sends the same messages, and never uses these names."""

    state_topic: Topic = Field(
        default="/joint_states",
        description="`sensor_msgs/JointState`, or a vehicle's `nav_msgs/Odometry`; stamped. "
        "`perception.sensors` replaces it.",
    )
    twist_frame: Annotated[Frame, VEHICLES] = Field(
        default="body", description="The frame of the twist in the driver's `Odometry`. The message defines `body`."
    )
    command_topic: Topic = Field(default="/forward_effort_controller/commands", description="Where commands go.")
    command_message: Annotated[Literal["array", "twist", "ackermann", "mavros"], any_case, VEHICLES] = Field(
        default="array",
        description="`Float64MultiArray`; for a car's `velocity`, `TwistStamped` or `AckermannDriveStamped`; "
        "for `rates`, MAVROS's `AttitudeTarget`.",
    )
    applied_topic: Topic | None = Field(
        default=None, description="The output of a multiplexer that can override us, in the same message."
    )
    running_topic: Topic | None = Field(
        default=None, description="`std_msgs/Bool`: false while the driver ignores commands."
    )
    speed_scaling_topic: Annotated[Topic | None, ARM] = Field(
        default=None, description="`std_msgs/Float64`: the vendor's speed scaling in percent, as a UR gives it."
    )
    hand_back_service: Topic | None = Field(
        default=None,
        description="Called at rest after Ctrl-C, to give the robot to your own controller: a `std_srvs/Trigger`, "
        "or with `holding_controller` the controller manager's `switch_controller`.",
    )
    holding_controller: Annotated[str | None, only("arm", "segway", "class")] = Field(
        default=None, description="Your ros2_control controller that has the robot before `start` and after Ctrl-C."
    )


class Sensor(Section):
    """One entry of that list."""

    topic: Topic = Field(description="Its topic.")
    type: Annotated[Literal["joint_state", "odometry", "pose", "imu", "array"], any_case] = Field(
        description="`JointState`, `Odometry`, `PoseStamped`, `Imu`, or a `Float64MultiArray` that has no model."
    )
    fields: list[Quantity] | None = Field(
        default=None,
        min_length=1,
        description="Which of its quantities are used. Default: all but an IMU's `orientation`. "
        "`speed` is the forward velocity alone. For an `array`, what it is to tell of the state.",
    )
    noise: dict[Quantity, Positive] = Field(
        default={},
        description=f"Standard deviations by field. Default: {NOISE}; of joints, {JOINT_NOISE}.".replace("'", ""),
    )
    link: str | None = Field(default=None, description="The link of an arm that it is on. Default: the tool's.")
    xyz: tuple[Number, Number, Number] = Field(
        default=(0.0, 0.0, 0.0), description="Where it is on that link, or from a vehicle's centre of gravity [m]."
    )
    rpy: tuple[Number, Number, Number] = Field(default=(0.0, 0.0, 0.0), description="How it is turned there [rad].")
    twist_frame: Frame = Field(default="body", description="Of an `Odometry`.")
    size: int | None = Field(default=None, ge=1, le=64, strict=True, description="The length of an `array`.")
    rate_hz: Positive | None = Field(
        default=None, description="For the simulator: its rate, if below `robot.rate_hz` [Hz]."
    )
    delay: NonNegative = Field(default=0.0, le=1, description="For the simulator: how late its messages come [s].")

    @property
    def used(self) -> tuple[Quantity, ...]:
        """The quantities that are fused."""
        return tuple(dict.fromkeys(self.fields or GIVES[self.type][: USUAL.get(self.type)]))

    def deviation(self, quantity: Quantity) -> float:
        """Return a quantity's noise."""
        return self.noise.get(quantity) or (JOINT_NOISE if self.type == "joint_state" else NOISE)[quantity]

    @model_validator(mode="after")
    def _consistent(self) -> "Sensor":
        for quantity in (*self.used, *self.noise):
            if quantity not in GIVES[self.type]:
                raise ValueError(f"`{self.topic}` has no `{quantity}`; choose from {', '.join(GIVES[self.type])}")
        if (self.type == "array") != (self.size is not None):
            raise ValueError(f"`{self.topic}`: an `array` needs a `size`, and no other type has one")
        return self


class PerceptionSection(Section):
    """For a robot whose state no one topic gives."""

    sensors: list[Sensor] = Field(
        default=[],
        max_length=16,
        description="What the EKF fuses. The first sets the pace, and must come at `robot.rate_hz`.",
    )


class LogSection(Section):
    """For `import` of CSV: which columns hold what, in the order of `robot.joints`, or of a vehicle's state."""

    time: str = Field(description="Stamps [s].")
    position: list[str] = Field(description="Joint positions, or a vehicle's pose.")
    velocity: list[str] = Field(default=[], description="Their rates. Without them, joints' are differenced.")
    command: list[str] = Field(default=[], description="Commands, as they were applied. A demonstration needs none.")
