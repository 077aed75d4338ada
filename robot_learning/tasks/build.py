"""The task for a config."""

from collections.abc import Callable

from robot_learning.control.rig import Rig
from robot_learning.control.task import Task
from robot_learning.tasks.driving import DrivingTask
from robot_learning.tasks.flight import FlightTask
from robot_learning.tasks.goal import GoalTask
from robot_learning.tasks.joints import JointTask
from robot_learning.tasks.pitch import PitchTask

TASKS: dict[str, Callable[[Rig], Task]] = {"helicopter": FlightTask, "car": DrivingTask, "segway": PitchTask}


def build_task(rig: Rig) -> Task:
    """Return the task, or raise if the robot cannot do it within its limits."""
    return TASKS.get(rig.config.robot.kind, JointTask if rig.goal is None else GoalTask)(rig)
