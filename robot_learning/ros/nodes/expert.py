"""Estimates in, feedback laws out; and the robot's side of episodes, versions and users' motions."""

import array
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from std_msgs.msg import Float64, Int32MultiArray, UInt8, UInt8MultiArray

from robot_learning.control.lesson import Lesson
from robot_learning.control.rig import Rig
from robot_learning.errors import InputError
from robot_learning.records.messages import Chunk, Estimate, Halt, Law, Mark, Request, Step
from robot_learning.records.version import Offer, Version
from robot_learning.records.wire import flatten
from robot_learning.ros.base import LATCHED, BaseNode
from robot_learning.ros.markers import Markers
from robot_learning.ros.motions import Motions
from robot_learning.ros.table import Options
from robot_learning.workflows.robot_side import RobotSide

CHUNK_STEPS, CHUNK_NUMBERS = 120, 12_000
"""Few enough for a UDP socket's buffer."""
PATIENCE = 0.02
"""A plan that takes longer than this [s] is finished between laws."""
NICENESS = 4
"""A law has many steps to spare, and the nodes between a state and its command have none."""


class ExpertNode(BaseNode):
    def __init__(self, rig: Rig, options: Options) -> None:
        self._side = side = RobotSide(rig, options.run, self._announce, lambda fault: halt(Halt(int(fault))), PATIENCE)
        super().__init__("expert", rig, options)
        self._send_law, self._send_chunk, halt = self.sender(Law), self.sender(Chunk), self.sender(Halt)
        self._versions = self.create_publisher(UInt8MultiArray, self.internal("version"), LATCHED)
        self.listen(Step, side.hear)
        self.listen(Estimate, self._on_estimate)
        self.listen(Request, self._on_request)
        take = self._refusing("a version", lambda data: side.take(Offer.from_bytes(data.tobytes())))
        self.create_subscription(UInt8MultiArray, self.internal("offer"), take, LATCHED)
        self.create_subscription(Float64, "grasp", self._refusing("a grasp", side.grasp), 10)
        self._marks = self.create_publisher(Int32MultiArray, self.internal("marks"), LATCHED)
        self.create_subscription(UInt8, self.internal("mark"), self._on_mark, 10)
        self.serve("perform", self._perform)
        self.listen_for_frame()
        self._motions = Motions(self, side.following, side.submit)
        Markers(self, side.expert)
        self._announce(side.expert.version)
        os.nice(NICENESS)

    def _refusing(self, what: str, take: Callable[[Any], None]) -> Callable[[Any], None]:
        def receive(message: Any) -> None:
            try:
                take(message.data)
            except InputError as error:
                self.log.error("Refused %s: %s", what, error)

        return receive

    def _announce(self, version: Version) -> None:
        self._versions.publish(UInt8MultiArray(data=array.array("B", version.to_bytes())))
        if change := self._side.keeper.change:
            self.log.warning("Fell back to the cautious expert: %s. Announce it on `grasp`, or learn again.", change)
            self.publish_diagnostics()

    def _on_mark(self, message: UInt8) -> None:
        """All of this launch's are sent, for a learner that was away."""
        self._side.mark(Mark(message.data))
        self._marks.publish(Int32MultiArray(data=[int(own) for pair in self._side.marks.items() for own in pair]))
        self.publish_diagnostics()

    def _perform(self) -> tuple[bool, str]:
        refusal = self._side.perform()
        return not refusal, f"Not performing: {refusal}." if refusal else "The taught policy has the robot."

    def _on_estimate(self, estimate: Estimate) -> None:
        if law := self._side.plan(estimate):
            self._send_law(law)

    def _on_request(self, request: Request) -> None:
        recorder = self._side.recorder
        self._side.request(request)
        first = min(request.received, len(recorder.steps))
        count = min(CHUNK_STEPS, CHUNK_NUMBERS // len(flatten(recorder.steps[0]))) if recorder.steps else 0
        steps = recorder.steps[first : first + count] if recorder.episode == request.episode else []
        finished = recorder.finished and first + len(steps) == len(recorder.steps)
        fault, rows = recorder.steps[-1].fault if recorder.steps else 0, np.array([flatten(step) for step in steps])
        self._send_chunk(Chunk(recorder.episode, first, finished, fault, rows))

    def diagnose(self) -> tuple[bytes, str, dict[str, Any]]:
        side, recorder, keeper = self._side, self._side.recorder, self._side.keeper
        warnings = {
            "": side.expert.failure,
            "cannot store ": side.store.failure,
            "fell back: ": keeper.change,
            "worse than predicted: ": side.forecast.warning,
            "no episode can begin: ": recorder.refusal,
            "the last episode ": recorder.obstacle,
            "not following the reference: ": self._motions.refused,
        }
        warning = "; ".join(lead + text for lead, text in warnings.items() if text)
        lesson, doing = recorder.activity if isinstance(recorder.activity, Lesson) else None, "holding"
        if lesson and lesson.waiting:
            doing = f"episode {recorder.episode} is your demonstration: take over, show it, and let go"
        elif not recorder.finished:
            doing = f"following episode {recorder.episode}"
        elif lesson or side.following.active:
            doing = "performing" if lesson else "following a reference"
        figures: dict[str, Any] = {"version": keeper.offer.version.number, "grasped_kg": keeper.load}
        if np.isfinite(predicted := side.forecast.predicted):
            figures["predicted_error"] = predicted
        for episode, mark in list(side.marks.items())[-1:]:
            figures["marked"] = f"episode {episode}: {mark.name.lower()}"
        return DiagnosticStatus.WARN if warning else DiagnosticStatus.OK, warning or doing, figures

    def destroy_node(self) -> None:
        self._side.close()
        super().destroy_node()
