"""The types that config keys have, and what all sections share."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from robot_learning.config.kinds import only


def ordered(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("the lower end comes first")
    return pair


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("a number is needed")
    return value


def as_range(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value)


any_case = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Number = Annotated[float, BeforeValidator(_number)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Interval = Annotated[tuple[Number, Number], AfterValidator(ordered)]
Draw = Annotated[tuple[NonNegative, NonNegative], BeforeValidator(as_range), AfterValidator(ordered)]
Factor = Annotated[tuple[Positive, Positive], BeforeValidator(as_range), AfterValidator(ordered)]
Topic = Annotated[str, Field(pattern=r"^/?[A-Za-z_][A-Za-z0-9_]*(/[A-Za-z_][A-Za-z0-9_]*)*$")]
PerJoint = Positive | list[Positive] | dict[str, Positive]
"""One value for all joints, a list in the order of `robot.joints`, or values by joint name."""
Pose = Number | list[Number] | dict[str, Number]
ARM, JOINTED = only("arm"), only("arm", "segway", "class")
HELICOPTER, CAR, VEHICLES = only("helicopter"), only("car"), only("helicopter", "car")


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
