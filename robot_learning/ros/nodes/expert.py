"""Estimates in, feedback laws out; and the robot's side of each episode."""

from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus

from robot_learning.control.expert import Expert
from robot_learning.control.published import first_version
from robot_learning.control.recorder import Recorder
from robot_learning.control.rig import Rig
from robot_learning.records.messages import Chunk, Estimate, Law, Request, Step
from robot_learning.ros.base import BaseNode
from robot_learning.ros.table import Options
from robot_learning.records.wire import flatten
from robot_learning.tasks.build import build_task

CHUNK_STEPS = 120
"""Few enough for a UDP socket's buffer."""


class ExpertNode(BaseNode):
    def __init__(self, rig: Rig, options: Options) -> None:
        self._expert = Expert(rig, first_version(rig))
        self._recorder = Recorder(rig, self._expert, build_task(rig))
        super().__init__("expert", rig, options)
        self._send_law, self._send_chunk = self.sender(Law), self.sender(Chunk)
        self.listen(Step, self._recorder.hear)
        self.listen(Estimate, self._on_estimate)
        self.listen(Request, self._on_request)
        self.listen_for_versions(self._expert.adopt)

    def _on_estimate(self, estimate: Estimate) -> None:
        if law := self._expert.plan(estimate):
            self._send_law(law)

    def _on_request(self, request: Request) -> None:
        recorder = self._recorder
        recorder.request(request)
        first = min(request.received, len(recorder.steps))
        steps = recorder.steps[first : first + CHUNK_STEPS] if recorder.episode == request.episode else []
        finished = recorder.finished and first + len(steps) == len(recorder.steps)
        self._send_chunk(Chunk(recorder.episode, first, finished, np.array([flatten(step) for step in steps])))

    def diagnose(self) -> tuple[bytes, str, dict[str, Any]]:
        failure, recorder = self._expert.failure, self._recorder
        summary = failure or ("holding" if recorder.finished else f"following episode {recorder.episode}")
        return (
            DiagnosticStatus.WARN if failure else DiagnosticStatus.OK,
            summary,
            {"version": self._expert.version.number},
        )
