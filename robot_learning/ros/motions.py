"""Users' motions as messages: the `reference` topic, and `FollowJointTrajectory` where `control_msgs` is installed."""

from collections.abc import Callable
from importlib.util import find_spec
from operator import attrgetter
from typing import Any

import numpy as np
from nav_msgs.msg import Path
from rclpy.action import ActionServer, CancelResponse
from rclpy.duration import Duration
from rclpy.task import Future
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from robot_learning.arrays import Array
from robot_learning.control.following import Following, Goal, Outcome
from robot_learning.control.formats import stamp_of
from robot_learning.errors import InputError
from robot_learning.records.reference import Waypoints
from robot_learning.robots.vehicle import Vehicle, heading
from robot_learning.ros.base import BaseNode
from robot_learning.ros.states import doubles, interface

MOST_POINTS = 5000
"""Unpacking more would keep the expert silent for too long."""
REPORT_PERIOD = 0.05


def _seconds(duration: Any) -> float:
    return float(duration.sec + 1e-9 * duration.nanosec)


def _rows(points: list[Any], field: str, size: int) -> Array:
    lacking = [np.nan] * size
    return np.array([own if len(own := getattr(point, field)) == size else lacking for point in points], float)


def trajectory_waypoints(message: JointTrajectory, now: float) -> Waypoints:
    """A stamp of zero, or in the past, means now."""
    points, names, wait = message.points, list(message.joint_names), max(stamp_of(message) - now, 0.0)
    if len(points) > MOST_POINTS:
        raise InputError(f"it has {len(points)} points, and the limit is {MOST_POINTS}")
    times = np.array([wait + _seconds(point.time_from_start) for point in points])
    velocities = _rows(points, "velocities", len(names)) if any(point.velocities for point in points) else None
    return Waypoints(names, times, _rows(points, "positions", len(names)), velocities)


def path_waypoints(message: Path, frame: str) -> Waypoints:
    """Nothing here transforms between frames."""
    if len(message.poses) > MOST_POINTS // 2:
        raise InputError(f"it has {len(message.poses)} poses, and the limit is {MOST_POINTS // 2}")
    if message.header.frame_id not in ("", frame):
        raise InputError(f"it is in the frame `{message.header.frame_id}`, and the robot's poses in `{frame}`")
    read = attrgetter(*(f"pose.position.{axis}" for axis in "xyz"), *(f"pose.orientation.{axis}" for axis in "xyzw"))
    rows = [[*own[:3], heading(own[3:])] for own in map(read, message.poses)]
    stamps = np.array([stamp_of(pose) for pose in message.poses])
    return Waypoints([], stamps - stamps[:1], np.array(rows))


class Motions:
    """Passes on goals, and reports how they fare."""

    def __init__(self, node: BaseNode, following: Following, submit: Callable[[Goal], None]) -> None:
        self._node, self._following, self._submit = node, following, submit
        self._served: list[tuple[Any, Goal, Future]] = []
        self._watched: list[Goal] = []
        self.refused = ""
        """Why the last motion on `reference` was not followed to its end, if it was not."""
        vehicle = isinstance(node.rig.robot, Vehicle)
        node.create_subscription(Path if vehicle else JointTrajectory, "reference", self._on_reference, 10)
        node.every(REPORT_PERIOD, self._report)
        if find_spec("control_msgs") and not vehicle:
            node.serves_action = True
            self._action = interface("control_msgs/action/FollowJointTrajectory")
            self._server = ActionServer(
                node,
                self._action,
                "follow_joint_trajectory",
                self._execute,
                cancel_callback=lambda _: CancelResponse.ACCEPT,
            )

    def _begin(self, message: Any, **tolerances: Any) -> Goal:
        goal = Goal(Waypoints([], np.zeros(0), np.zeros(0)), **tolerances)
        try:
            if isinstance(message, Path):
                goal.waypoints = path_waypoints(message, self._node.frame)
            else:
                goal.waypoints = trajectory_waypoints(message, 1e-9 * self._node.get_clock().now().nanoseconds)
            self._submit(goal)
        except InputError as error:
            goal.outcome, goal.reason = Outcome.INVALID_GOAL, str(error)
        return goal

    def _on_reference(self, message: Any) -> None:
        self._watched.append(self._begin(message))

    async def _execute(self, handle: Any) -> Any:
        request, done = handle.request, Future(executor=self._node.executor)
        path, end = (
            {own.name: (own.position, own.velocity) for own in given}
            for given in (request.path_tolerance, request.goal_tolerance)
        )
        time = _seconds(request.goal_time_tolerance)
        goal = self._begin(request.trajectory, path_tolerances=path, goal_tolerances=end, goal_time=time)
        self._served.append((handle, goal, done))
        await done
        code = int(goal.outcome or 0)
        if handle.is_cancel_requested:
            handle.canceled()
        elif code:
            handle.abort()
            code = code if code < 0 else int(Outcome.INVALID_GOAL)  # As ros2_control answers a goal that was replaced.
        else:
            handle.succeed()
        return self._action.Result(error_code=min(code, 0), error_string=goal.reason)

    def _feedback(self, elapsed: float, *states: Array) -> Any:
        names, since = self._node.rig.robot.coordinates, Duration(seconds=max(elapsed, 0)).to_msg()
        desired, actual, error = (
            JointTrajectoryPoint(positions=doubles(positions), velocities=doubles(velocities), time_from_start=since)
            for positions, velocities in (np.split(state, 2) for state in states)
        )
        feedback = self._action.Feedback(joint_names=names, desired=desired, actual=actual, error=error)
        feedback.header.stamp = self._node.get_clock().now().to_msg()
        return feedback

    def _report(self) -> None:
        for handle, goal, done in self._served:
            if goal.outcome is None and handle.is_cancel_requested:
                self._following.cancel()
            if goal.outcome is not None:
                done.set_result(None)
            elif goal.feedback:
                handle.publish_feedback(self._feedback(*goal.feedback))
        self._served = [own for own in self._served if not own[2].done()]
        for goal in (goal for goal in self._watched if goal.outcome is not None):
            refused = goal.reason if (goal.outcome or 0) < 0 else ""
            if refused and refused != self.refused:
                self._node.log.warning("Not following the reference: %s", refused)
            self.refused = refused
        self._watched = [goal for goal in self._watched if goal.outcome is None]
