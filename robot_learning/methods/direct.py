"""What the methods share that improve a policy from its own episodes, with no model of ours."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from robot_learning.learning.learner import Learner
from robot_learning.records.episode import Episode
from robot_learning.records.messages import Request
from robot_learning.records.update import Update
from robot_learning.records.version import Version


class DirectLearner(Learner, ABC):
    """The policy has every episode, behind the filter. As published there is no gate; a fault undoes the last step."""

    @abstractmethod
    def improved(self, number: int) -> Version | str:
        """Return the version to follow this episode, or why there is none."""

    def teaches(self, episode: Episode) -> bool:
        """These need the same motion in every episode, so none is bent."""
        return False

    def request(self, received: int = 0) -> Request:
        return super().request(received)._replace(trust=1.0)

    def decide(self, episode: Episode) -> Update:
        lineage, errors = self.last.lineage, [*self.last.errors[:-1], self.rig.rms_error(episode)]
        if len(lineage) > 1 and episode.fault.blames_controller:
            reason = f"the guard stopped the robot: {episode.fault}"
            return Update(episode.number, "rolled back", reason, lineage[:-1], errors[:-1], 1.0)
        try:
            version = self.improved(episode.number)
        except np.linalg.LinAlgError as error:
            version = f"the step failed ({error})"
        if not isinstance(version, str) and not all(np.isfinite(array).all() for array in version.policy.values()):
            version = "the step was not finite"
        if isinstance(version, str):
            return Update(episode.number, "kept", version, lineage, errors, 1.0)
        self.run.add_version(replace(version, number=episode.number))
        reason = f"a step of {self.rig.config.learning.method}"
        return Update(episode.number, "promoted", reason, [*lineage, episode.number], [*errors, None], 1.0)
