"""The learner for a config."""

from robot_learning.config.operating import SKILLS, STYLES
from robot_learning.learning.learner import Learner
from robot_learning.methods.daclyf import Daclyf
from robot_learning.methods.identification import BatchIdentification, ModelDagger
from robot_learning.methods.local_dpi import LocalDpi, RobustDpi
from robot_learning.methods.teaching.learner import TeachingLearner
from robot_learning.runs.writer import RunWriter

LEARNERS: dict[str, type[Learner]] = {
    "dpi": Learner,
    "model_dagger": ModelDagger,
    "batch": BatchIdentification,
    "local_dpi": LocalDpi,
    "robust_dpi": RobustDpi,
    "daclyf": Daclyf,
}


def build_learner(run: RunWriter) -> Learner:
    """Return the learner of `learning.method`, or of a `teaching.method` with lessons."""
    if run.rig.config.teaching.method in (*SKILLS, *STYLES):
        return TeachingLearner(run)
    return LEARNERS[run.rig.config.learning.method](run)
