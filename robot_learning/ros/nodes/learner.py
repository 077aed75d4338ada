"""Asks for episodes, stores them, and publishes versions. It may be slow, remote or gone."""

import array
import os
import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from std_msgs.msg import UInt8MultiArray

from robot_learning.control.rig import Rig
from robot_learning.methods.build import build_learner
from robot_learning.records.episode import Episode
from robot_learning.records.messages import Chunk, Fault, Request, Step
from robot_learning.ros.base import LATCHED, BaseNode
from robot_learning.ros.table import Options
from robot_learning.records.wire import unflatten
from robot_learning.runs.writer import RunWriter
from robot_learning.workflows.summary import episode_line, learned

NICENESS = 10
POLL_PERIOD, BACKLOG = 0.1, 100
"""Steps are asked for this often [s], and again at once if more than this many came."""
FIRST_PATIENCE, PATIENCE = 300.0, 30.0
"""A simulation that gives no steps for this long [s] has failed; at first, nodes may still be compiling."""


class LearnerNode(BaseNode):
    def __init__(self, rig: Rig, options: Options) -> None:
        os.nice(NICENESS)
        self._learner = build_learner(RunWriter(options.run, rig, options.seed))
        super().__init__("learner", rig, options)
        self._total = options.episodes or rig.config.learning.episodes
        self._steps: list[Step] = []
        self._give_up_at, self._guard_says = time.monotonic() + FIRST_PATIENCE, "nothing"
        self._versions = self.create_publisher(UInt8MultiArray, self.internal("version"), LATCHED)
        self._ask = self.sender(Request)
        self.listen(Chunk, self._on_chunk)
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        self._publish_version()
        self._poller = self.every(POLL_PERIOD, self._poll)
        waiting = "" if options.simulated else " The robot moves after `robot-learning start`."
        self.log.info("%d of %d episodes are done.%s", self._learner.last.episode, self._total, waiting)

    def _publish_version(self) -> None:
        self._versions.publish(UInt8MultiArray(data=array.array("B", self._learner.version.to_bytes())))

    def _poll(self) -> None:
        learner, ending = self._learner, self.interrupted_at is not None
        if learner.pending and not ending:
            update = learner.update()
            self._publish_version()
            self.log.info("%s", episode_line(self.rig, learner.run.episode(update.episode), update))
            self._give_up_at = time.monotonic() + PATIENCE
        if learner.last.episode >= self._total:
            self.log.info("Done. Learned: %s.", learned(self.rig, learner.version))
            self._poller.cancel()
            self.exit_status = 0 if self.options.simulated else None
        elif self.options.simulated and time.monotonic() > self._give_up_at:
            self.log.error("The robot is not moving; the guard says: %s. The same command resumes.", self._guard_says)
            self.exit_status = 1
        elif not learner.pending and (self._steps or not ending):
            self._ask(learner.request(len(self._steps)))

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            if status.name == f"{self.get_namespace().rstrip('/')}/guard":
                self._guard_says = status.message
                if str(Fault.STOP_REQUESTED) in status.message:
                    self._give_up_at = time.monotonic() + PATIENCE

    def _on_chunk(self, chunk: Chunk) -> None:
        current = chunk.episode == self._learner.request().episode and not self._learner.pending
        if current and chunk.first == len(self._steps):
            self._steps += [unflatten(Step, row) for row in chunk.steps]
            if len(chunk.steps):
                self._give_up_at = time.monotonic() + PATIENCE
            if chunk.finished:
                self._store(Fault.NONE)
            elif len(chunk.steps) > BACKLOG:
                self._ask(self._learner.request(len(self._steps)))
        elif not current:  # The expert has restarted, and lost the rest.
            self._store(Fault.EXPERT_SILENT)

    def _store(self, cut_by: Fault) -> None:
        if self._steps:
            self._steps[-1] = self._steps[-1]._replace(fault=self._steps[-1].fault or int(cut_by))
            number = self._learner.request().episode
            self._learner.run.add_episode(Episode.from_steps(number, self.rig.origin, self.rig.dt, self._steps))
            self._steps = []

    def diagnose(self) -> tuple[bytes, str, dict[str, Any]]:
        last = self._learner.last
        return (
            DiagnosticStatus.OK,
            f"{last.episode} of {self._total} episodes done",
            {"version": last.version, "trust": last.trust},
        )

    def wind_down(self) -> None:
        super().wind_down()
        if self.exit_status is not None:
            self.exit_status = int(self._learner.last.episode < self._total)

    def destroy_node(self) -> None:
        self._store(Fault.STOP_REQUESTED if self.interrupted_at else Fault.EXPERT_SILENT)
        super().destroy_node()
