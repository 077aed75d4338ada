"""The nodes on hardware: `ros2 launch robot_learning robot.launch.py config:=FILE run:=DIR`."""

from launch import LaunchDescription
from robot_learning.ros.launching import launch_description


def generate_launch_description() -> LaunchDescription:
    return launch_description(simulated=False)
