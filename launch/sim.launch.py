"""All nodes and the simulator: `ros2 launch robot_learning sim.launch.py config:=arm run:=DIR`."""

from launch import LaunchDescription
from robot_learning.ros.launching import launch_description


def generate_launch_description() -> LaunchDescription:
    return launch_description(simulated=True)
