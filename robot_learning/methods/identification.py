"""The two ways to gather a model's data that Ross and Bagnell (2012) compare. Both use the usual fit and gate."""

from dataclasses import replace

from robot_learning.control.published import probing_noise
from robot_learning.learning.learner import Learner
from robot_learning.records.version import Version


class ModelDagger(Learner):
    """Refit on all data after each episode, of which half explores and half is the controller's own."""

    def candidate(self, number: int, figures: dict[str, float], searching: bool) -> Version | str:
        version = super().candidate(number, figures, searching)
        return (
            version if isinstance(version, str) else replace(probing_noise(self.rig), time_share=0.5).added_to(version)
        )


class BatchIdentification(Learner):
    """Explore on the given model for `learning.batch` episodes, then fit once."""

    def candidate(self, number: int, figures: dict[str, float], searching: bool) -> Version | str:
        if number < self.rig.config.learning.batch:
            return "the batch is not yet complete"
        return "the one fit has been made" if self.version.number else super().candidate(number, figures, searching)
