"""Which ways of teaching suit which robot, teacher and sensors."""

from robot_learning.config.operating import SKILLS, STYLES
from robot_learning.control.rig import Rig
from robot_learning.robots.arm import Arm


def check_teaching(rig: Rig) -> None:
    """Raise if the `teaching` section asks for what cannot be done."""
    section, error = rig.config.teaching, rig.setup.error
    if (method := section.method) not in (*SKILLS, *STYLES):
        if (section.teacher, section.sees, section.memory) != ("expert", None, False):
            raise error("teaching.method", f"`{method}` has no lessons, so no teacher or policy. Choose one that has.")
        return
    if not rig.steerable:
        raise error("teaching.method", "needs a robot that a person could steer, and so no `robot.passive` joints.")
    if rig.config.learning.method != "dpi":
        raise error("teaching.method", "goes with `learning.method: dpi`.")
    if method in STYLES and not (isinstance(rig.robot, Arm) and rig.setup.reference is None):
        raise error("teaching.method", f"`{method}` learns an arm's moves between rests, with no `task.reference`.")
    if method in ("dagger", "aggrevate", "aggrevated") and section.teacher == "person":
        raise error(
            "teaching.teacher", f"`{method}` asks the teacher about every state. With a person, use `hg_dagger`."
        )
    if method in ("aggrevate", "aggrevated", "fail") and section.sensors:
        raise error("teaching.sees", f"`{method}` practises in the model, which has no `{section.sensors[0]}`.")
    if method in ("fail", "simile") and section.memory:
        raise error("teaching.memory", f"is not for `{method}`, whose policy has a form of its own.")
