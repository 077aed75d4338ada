"""What the learner decided after an episode."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Update:
    """All that the learner carries from one episode to the next, so that a run can resume from it."""

    episode: int = 0
    decision: Literal["promoted", "kept", "rolled back"] = "kept"
    reason: str = ""
    lineage: list[int] = field(default_factory=lambda: [0])
    """The promoted versions that were not rolled back, oldest first."""
    errors: list[float | None] = field(default_factory=lambda: [None])
    """Each one's latest error on the robot, if it has finished an episode."""
    trust: float = 0.0
    """The policy's share of the command in the next episode."""
    figures: dict[str, float] = field(default_factory=dict)
    """What the gate measured."""
    setbacks: int = 0
    """The rollbacks so far."""
    imported: int = 0
    """How many of the episodes so far came from logs."""
    lessons: int = 0
    """How many were lessons."""
    evidence: list[int] = field(default_factory=list)
    """The latest episodes that have something to teach."""

    @property
    def done(self) -> int:
        """The episodes that count towards `learning.episodes`."""
        return self.episode - self.imported

    @property
    def version(self) -> int:
        """The version that is in force."""
        return self.lineage[-1]

    @property
    def outcome(self) -> str:
        """The decision as a sentence."""
        verb = "Rolled back to" if self.decision == "rolled back" else self.decision.capitalize()
        return f"{verb} version {self.version}: {self.reason}."
