"""Learning on the robot. Names load on first use, so that the command starts quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wrapt import register_post_import_hook

__version__ = "0.3.0"

if TYPE_CHECKING:
    from robot_learning.control.costs import QuadraticCost as QuadraticCost
    from robot_learning.control.costs import StateLimits as StateLimits
    from robot_learning.control.costs import ToolCost as ToolCost
    from robot_learning.control.costs import ToolLimits as ToolLimits
    from robot_learning.control.ilqr import ILQR as ILQR
    from robot_learning.control.lqr import lqr as lqr
    from robot_learning.control.lqr import time_varying_lqr as time_varying_lqr
    from robot_learning.errors import InputError as InputError
    from robot_learning.robots.custom import CustomRobot as CustomRobot
    from robot_learning.robots.model import load_model as load_model
    from robot_learning.runs.run import Run as Run

_MODULES = {
    "CustomRobot": "robots.custom",
    "ILQR": "control.ilqr",
    "InputError": "errors",
    "QuadraticCost": "control.costs",
    "Run": "runs.run",
    "StateLimits": "control.costs",
    "ToolCost": "control.costs",
    "ToolLimits": "control.costs",
    "load_model": "robots.model",
    "lqr": "control.lqr",
    "time_varying_lqr": "control.lqr",
}
__all__ = list(_MODULES)

# Whichever is imported first, and without the cost of importing Gymnasium for those who never do.
register_post_import_hook(
    lambda gymnasium: gymnasium.register(f"{__name__}/Task-v0", f"{__name__}.workflows.environment:TaskEnvironment"),
    "gymnasium",
)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return globals()[name]
