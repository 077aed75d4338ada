"""What is measured in a case. It is judged later, so that another pass rule needs no case to run again."""

from pydantic import BaseModel, ConfigDict


class Figures(BaseModel):
    """The policy's, alone behind the guard, on unseen passes. Errors are in rad, or m."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="constants")

    rms_error: float
    max_error: float
    cost: float
    filtered_share: float
    passes: int
    failed_passes: int
    """Those that left the tube or missed the goal, with the next two kinds."""
    stopped_passes: int
    passes_beyond_limits: int
    training_violations: int
    """The steps of training outside the robot's limits."""
    training_aborts: int
    """The episodes of training that the guard cut short."""
    version: int

    @property
    def broke_limits(self) -> bool:
        return bool(self.passes_beyond_limits or self.training_violations)
