"""The one table of nodes, from which `up` and both launch files start their processes."""

import os
import re
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

from robot_learning.errors import InputError

DEFAULT_NAMESPACE, KEYBOARD_TOPIC = "/robot_learning", "keyboard"
END_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
PROGRAM = (sys.executable, "-m", "robot_learning.ros")
NODES = {
    "guard": "GuardNode",
    "perception": "PerceptionNode",
    "expert": "ExpertNode",
    "policy": "PolicyNode",
    "teleop": "TeleopNode",
    "learner": "LearnerNode",
    "sim": "SimNode",
}
"""Each node's name, which is also its module's in `ros.nodes`, and its class."""


def checked_namespace(namespace: str) -> str:
    """Return an absolute ROS namespace."""
    absolute = "/" + namespace.strip("/")
    if not re.fullmatch(r"/|(/[A-Za-z_][A-Za-z0-9_]*)+", absolute):
        raise InputError(f"The namespace {namespace!r} is not a ROS name. Use letters, digits and underscores.")
    return absolute


def dds_environment() -> dict[str, str]:
    """Return what keeps Fast DDS off shared memory; `fastdds.xml` says why. The user's own settings win."""
    names = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")  # From Kilted on, and before it.
    if any(name in os.environ for name in (*names, "FASTDDS_BUILTIN_TRANSPORTS")):
        return {}
    name = names[os.environ.get("ROS_DISTRO") in ("humble", "iron", "jazzy")]
    return {name: str(Path(__file__).with_name("fastdds.xml")), "FASTDDS_BUILTIN_TRANSPORTS": "UDPv4"}


@dataclass(frozen=True)
class Options:
    """What every node is started with."""

    config: str
    run: Path
    simulated: bool
    namespace: str = DEFAULT_NAMESPACE
    seed: int | None = None
    episodes: int | None = None
    gui: bool = False
    use_sim_time: bool = False

    @property
    def ros_arguments(self) -> list[str]:
        return ["--ros-args", "-p", "use_sim_time:=true"] * self.use_sim_time

    def commands(self, subset: str = "") -> dict[str, list[str]]:
        """Return the command line of each node, or of those in a comma-separated `subset`."""
        offered = [name for name in NODES if self.simulated or name != "sim"]
        chosen = subset.replace(",", " ").lower().split() or offered
        if unknown := [name for name in chosen if name not in offered]:
            raise InputError(f"There is no node `{unknown[0]}` here. Choose from: {', '.join(offered)}.")
        values = {**vars(self), "namespace": checked_namespace(self.namespace), "use_sim_time": None}
        flags = [f"--{k}" if v is True else f"--{k}={v}" for k, v in values.items() if v is not None and v is not False]
        flags += self.ros_arguments
        return {name: [*PROGRAM, name, *flags] for name in offered if name in chosen}

    def environment(self) -> dict[str, str]:
        """Return what the nodes' environment needs."""
        # Idle BLAS threads spin, and would take the cores from the control loop.
        variables = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", **dds_environment()}
        if self.simulated:  # A sourced ROS sets SUBNET, where a simulation could reach a real robot's network.
            variables["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
            if os.environ.get("ROS_DISTRO") == "humble":
                variables["ROS_LOCALHOST_ONLY"] = "1"
        return variables
