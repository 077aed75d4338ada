"""Asks for episodes, stores them, and publishes versions. It may be slow, remote or gone."""

import array
import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.duration import Duration
from std_msgs.msg import Int32MultiArray, UInt8MultiArray

from robot_learning.control.rig import Rig
from robot_learning.methods.build import build_learner
from robot_learning.records.episode import Episode
from robot_learning.records.messages import Chunk, Errand, Fault, Mark, Request, Step
from robot_learning.records.wire import unflatten
from robot_learning.ros.base import LATCHED, BaseNode
from robot_learning.ros.client import statuses
from robot_learning.ros.table import Options
from robot_learning.runs.writer import RunWriter
from robot_learning.workflows.summary import episode_line, learned

POLL_PERIOD, BACKLOG = 0.1, 25
"""Steps are asked for this often [s], and again at once if more than this many came."""
RETRY = 3.0
FIRST_PATIENCE, PATIENCE = 300.0, 30.0
"""A simulation that gives no steps for this long [s] has failed; at first, nodes may still be compiling."""


class LearnerNode(BaseNode):
    def __init__(self, rig: Rig, options: Options) -> None:
        self._learner = build_learner(RunWriter(options.run, rig, options.seed))
        super().__init__("learner", rig, options)
        self._total = options.episodes or rig.config.episodes
        self._steps: list[Step] = []
        self._ended_by: Fault | None = None
        """Set once the episode's last step is here, until it is stored."""
        self._failure, self._retry_at = "", 0.0
        self._give_up_at, self._guard_says = time.monotonic() + FIRST_PATIENCE, "nothing"
        self._versions = self.create_publisher(UInt8MultiArray, self.internal("offer"), LATCHED)
        self._ask = self.sender(Request)
        self.listen(Chunk, self._on_chunk)
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        self._marks: dict[int, int] = {}
        self._unstored = False
        self.create_subscription(Int32MultiArray, self.internal("marks"), self._on_marks, LATCHED)
        self._publish_version()
        self._poller = self.every(POLL_PERIOD, self._poll)
        waiting = "" if options.simulated else " The robot moves after `robot-learning start`."
        self.log.info("%d of %d episodes are done.%s", self._learner.last.done, self._total, waiting)

    def _publish_version(self) -> None:
        self._versions.publish(UInt8MultiArray(data=array.array("B", self._learner.run.offer().to_bytes())))

    def _poll(self) -> None:
        if time.monotonic() < self._retry_at:
            return
        try:
            self._work()
            self._failure = ""
        except OSError as error:  # The robot's side still has the episode, and begins no other.
            if not self._failure:
                self.log.error("Cannot write %s: %s. Trying again every %g s.", self.options.run, error.strerror, RETRY)
            self._failure, self._retry_at = f"cannot store: {error.strerror}", time.monotonic() + RETRY
            self._give_up_at = self._retry_at + PATIENCE

    def _work(self) -> None:
        learner, ending = self._learner, self.interrupted_at is not None
        if self._ended_by is not None:
            self._store(self._ended_by)
        if self._unstored:
            self._store_marks()
        if learner.pending and not ending:
            update = learner.update()
            self._publish_version()
            self.log.info("%s", episode_line(self.rig, learner.run.episode(update.episode), update))
            if self.rig.config.teaching.teacher == "person" and learner.request().errand == Errand.DEMONSTRATION:
                self.log.info("Your demonstration: take over, show it, and let go.")
            self._give_up_at = time.monotonic() + PATIENCE
        if learner.last.done >= self._total:
            self.log.info("Done. Learned: %s.", learned(self.rig, learner.version))
            self._poller.cancel()
            self.exit_status = 0 if self.options.simulated else None
        elif self.options.simulated and time.monotonic() > self._give_up_at:
            self.log.error("The robot is not moving; the guard says: %s. The same command resumes.", self._guard_says)
            self.exit_status = 1
        elif not learner.pending and (self._steps or not ending):
            self._ask(learner.request(len(self._steps)))

    def _on_marks(self, message: Int32MultiArray) -> None:
        self._marks, self._unstored = dict(zip(message.data[::2], message.data[1::2], strict=True)), True
        self._poller.reset()

    def _store_marks(self) -> None:
        """Marks count from the next update on. After the last, that one is made again."""
        learner, run = self._learner, self._learner.run
        good, bad, discarded = ({n for n, own in self._marks.items() if own == mark} for mark in Mark)
        opinions, excluded = (
            run.opinions.changed(good, bad, unmarked=discarded),
            (run.excluded | discarded) - good - bad,
        )
        if (opinions, excluded) != (run.opinions, run.excluded):
            run.set_opinions(opinions)
            run.exclude(excluded)
            if learner.last.done >= self._total and not learner.pending and self.interrupted_at is None:
                self.log.info("%s", learner.reconsider().outcome)
                self._publish_version()
        self._unstored = False

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        if guard := statuses(message, self.get_namespace()).get("guard"):
            self._guard_says = guard["summary"]
            stopped = guard["fault"] in map(str, (Fault.STOP_REQUESTED, Fault.STOP_BUTTON, Fault.PAD_SILENT))
            if stopped or guard["in_control"] in ("person", "paused", "teacher"):  # It is waiting for a person.
                self._give_up_at = time.monotonic() + PATIENCE

    def _on_chunk(self, chunk: Chunk) -> None:
        if self._ended_by is not None or self._learner.pending:
            return
        if chunk.episode != self._learner.request().episode:  # The expert has restarted, and lost the rest.
            self._ended_by = Fault.EXPERT_SILENT if self._steps else None
        elif chunk.first <= (known := len(self._steps)):
            self._steps += [unflatten(Step, row) for row in chunk.steps[known - chunk.first :]]
            if len(self._steps) > known:
                self._give_up_at = time.monotonic() + PATIENCE
            if chunk.finished:
                self._ended_by = Fault(chunk.fault)
            elif len(self._steps) - known > BACKLOG:
                self._ask(self._learner.request(len(self._steps)))

    def _store(self, cut_by: Fault) -> None:
        if self._steps:
            self._steps[-1] = self._steps[-1]._replace(fault=self._steps[-1].fault or int(cut_by))
            number = self._learner.request().episode
            self._learner.run.add_episode(Episode.from_steps(number, self.rig.origin, self.rig.dt, self._steps))
        self._steps, self._ended_by = [], None

    def diagnose(self) -> tuple[bytes, str, dict[str, Any]]:
        last = self._learner.last
        return (
            DiagnosticStatus.ERROR if self._failure else DiagnosticStatus.OK,
            self._failure or f"{last.done} of {self._total} episodes done",
            {"version": last.version, "trust": last.trust},
        )

    def wind_down(self) -> None:
        super().wind_down()
        if self.exit_status is not None:
            self.exit_status = int(self._learner.last.done < self._total)

    def destroy_node(self) -> None:
        cut_by = Fault.STOP_REQUESTED if self.interrupted_at else Fault.EXPERT_SILENT
        self._store(cut_by if self._ended_by is None else self._ended_by)
        self._versions.wait_for_all_acked(Duration(seconds=1))
        super().destroy_node()
