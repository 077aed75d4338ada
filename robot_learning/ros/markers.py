"""The reference, the plan and the tube for RViz: the path of an arm's tool, or of a vehicle."""

import casadi as ca
from geometry_msgs.msg import Point, Vector3
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from robot_learning.arrays import Array
from robot_learning.control.expert import Expert
from robot_learning.kernels.kernel import Kernel
from robot_learning.robots.vehicle import Vehicle
from robot_learning.ros.base import BaseNode

PERIOD, MOST_POINTS, TUBE_TIME = 0.2, 150, 2.0
"""[s]; of a line; and how far ahead the tube is drawn [s]."""
COLOURS = {"reference": (0.9, 0.9, 0.9, 1.0), "plan": (0.0, 0.62, 0.45, 1.0), "tube": (0.0, 0.45, 0.7, 0.08)}


class Markers:
    """Publishes only while somebody listens."""

    def __init__(self, node: BaseNode, expert: Expert) -> None:
        self._node, self._expert, robot = node, expert, node.rig.robot
        if not (robot.clearance or isinstance(robot, Vehicle)):
            return
        x = ca.SX.sym("x", robot.state_size)
        point = robot.point(x, None)
        # An arm's tube bounds each joint, so it is drawn as far as the joint with the longest lever moves the tool.
        lever = ca.sqrt(ca.mmax(ca.sum1(ca.jacobian(point, x) ** 2)))
        self._kernel = Kernel([x], [], [point, node.rig.config.control.tube * lever])
        self._publisher = node.create_publisher(MarkerArray, "markers", 1)
        node.every(PERIOD, self._publish)

    def _marker(self, name: str, states: Array) -> Marker:
        points, radii = self._kernel(states[:: len(states) // MOST_POINTS + 1])
        marker = Marker(ns=name, color=ColorRGBA(**dict(zip("rgba", COLOURS[name], strict=True))))
        marker.header.frame_id, tube = self._node.frame, name == "tube"
        marker.type, size = Marker.SPHERE_LIST if tube else Marker.LINE_STRIP, float(radii.max()) * (2 if tube else 0.1)
        marker.scale = Vector3(x=size, y=size * tube, z=size * tube)
        marker.points = [Point(x=x, y=y, z=z) for x, y, z in points.tolist() * (1 + (len(points) == 1))]
        return marker

    def _publish(self) -> None:
        expert, dt = self._expert, self._node.rig.dt
        if not self._publisher.get_subscription_count():
            return
        whole = ahead = expert.planned
        if expert.target:
            whole, ahead = expert.target.states, expert.target.sample(expert.planned_at, round(TUBE_TIME / dt))[::4]
        lines = {"reference": whole, "plan": expert.planned, "tube": ahead}
        self._publisher.publish(MarkerArray(markers=[self._marker(name, states) for name, states in lines.items()]))
