"""The config's keys for what a policy must keep to on average."""

from typing import Annotated

from pydantic import AfterValidator, Field

from robot_learning.config.fields import Number, Positive, Section
from robot_learning.config.operating import PILOTED


def _in_space(centre: list[float]) -> list[float]:
    return [*centre, 0.0][:3]


class Zone(Section):
    """A ball that the vehicle's centre, or the tool, is to keep out of."""

    centre: Annotated[list[Number], AfterValidator(_in_space)] = Field(
        min_length=2, max_length=3, description="x and y, and z unless that is 0 [m]."
    )
    radius: Positive = Field(description="[m]")


class ConstraintsSection(Section):
    """Limits on a whole pass or lap, for `assess`, `improve` and the gate. The guard enforces `limits`, not these."""

    error: Positive | None = Field(default=None, description="RMS tracking error; a car's from its line [m, or rad].")
    acceleration: Positive | None = Field(
        default=None, description="Smoothness: the RMS length of the acceleration, in bends too [m/s², or rad/s²]."
    )
    effort: Positive | None = Field(default=None, description="RMS command, as a share of its limit.")
    zone: Annotated[Zone | None, PILOTED] = None

    @property
    def limits(self) -> dict[str, float]:
        """Those that are named, by the name of their measure. A zone's is the share of the time inside."""
        named = self.model_dump() | {"zone": 0.0 if self.zone else None}
        return {name: limit for name, limit in named.items() if limit is not None}
