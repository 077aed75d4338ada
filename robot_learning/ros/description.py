"""Read the URDF that `robot_state_publisher` has latched."""

import os
import time
from importlib.util import find_spec

from robot_learning.errors import InputError
from robot_learning.ros.table import dds_environment

TIMEOUT = 8.0


def fetch_description(topic: str) -> str:
    """Return the topic's text. It uses a context of its own, so a node can call it before it exists."""
    if find_spec("rclpy") is None:
        raise InputError(f"Reading {topic} needs ROS 2. Source your ROS install, or name the URDF's file.")
    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.qos import DurabilityPolicy, QoSProfile
    from rclpy.signals import SignalHandlerOptions
    from std_msgs.msg import String

    os.environ.update(dds_environment())
    context, messages, end = rclpy.Context(), list[String](), time.monotonic() + TIMEOUT
    rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = rclpy.create_node(f"_description_{os.getpid()}", context=context, enable_rosout=False)
        node.create_subscription(
            String, topic, messages.append, QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        )
        executor = SingleThreadedExecutor(context=context)
        executor.add_node(node)
        while not messages and time.monotonic() < end:
            executor.spin_once(timeout_sec=0.1)
        node.destroy_node()
    finally:
        context.try_shutdown()
    if not messages:
        raise InputError(f"No URDF came on {topic} in {TIMEOUT:g} s. Start the driver or robot_state_publisher first.")
    return str(messages[0].data)
