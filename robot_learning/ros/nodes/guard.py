"""The only publisher of robot commands. It waits for no reader, log or disk, and is the last to go."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import Trigger

from robot_learning.arrays import Array
from robot_learning.control.guard import Guard
from robot_learning.control.published import first_version
from robot_learning.control.rig import Rig
from robot_learning.records.messages import Controller, Estimate, Fault, Law, Proposal, Request, Step
from robot_learning.ros.base import LINGER, RELIABLE, BaseNode
from robot_learning.ros.preflight import Preflight
from robot_learning.ros.states import doubles
from robot_learning.ros.table import Options

POLICY_DEADLINE = 0.6
"""The share of a control period for which the policy is awaited."""
WATCHDOG_PERIOD, STALE_AFTER = 0.01, 3
"""[s], and the control periods or watchdog ticks without a state, whichever is longer, that make it stale."""


class GuardNode(BaseNode):
    def __init__(self, rig: Rig, options: Options) -> None:
        self._guard = Guard(rig, first_version(rig))
        super().__init__("guard", rig, options)
        self._commands = self.create_publisher(Float64MultiArray, self.command_topic, RELIABLE)
        self._desired = self.create_publisher(self.states.kind, "desired", 10)
        self._send_step = self.sender(Step)
        self._preflight = Preflight(self, self.listen_for_states(self._on_state))
        for kind in (Estimate, Law, Proposal):
            self.listen(kind, self._on_word)
        self.listen_for_versions(self._guard.offer)
        self.create_service(Trigger, "start", self._service(self._start))
        self.create_service(Trigger, "stop", self._service(self._stop))
        self._deadline = self.every(POLICY_DEADLINE * rig.dt, self._on_deadline)
        self._deadline.cancel()
        self.every(WATCHDOG_PERIOD, self._watch)
        self._last: Step | None = None
        self._arrived: float | None = None
        self._silence, self._overruns, self._told = 0.0, 0, Fault.NONE
        self._latencies: deque[float] = deque(maxlen=1000)
        # A simulation starts itself, once. No service call does it, for that could reach a real robot's guard.
        self._starts_itself = options.simulated
        if options.simulated:
            self.listen(Request, self._on_request)

    def _on_state(self, stamp: float, state: Array) -> None:
        self._decide()
        self._arrived, self._silence = time.perf_counter(), 0.0
        self._guard.observe(stamp, state)
        self._preflight.stamps.append(stamp)
        if self._guard.waiting:
            self._deadline.reset()
        else:
            self._decide()

    def _on_word(self, message: Any) -> None:
        self._guard.hear(message)
        if not self._guard.waiting:
            self._decide()

    def _on_deadline(self) -> None:
        self._overruns += self._arrived is not None
        self._decide()

    def _decide(self) -> None:
        """Answer the last state, if that is still to do."""
        arrived, self._arrived = self._arrived, None
        if arrived is None:
            return
        self._deadline.cancel()
        if step := self._guard.decide():
            self._commands.publish(Float64MultiArray(data=doubles(step.sent)))
            self._latencies.append(time.perf_counter() - arrived)
            self._last = step
            self._send_step(step)
            self._desired.publish(self.states.write(step.stamp, step.desired))

    def _watch(self) -> None:
        # Ticks are counted, not timed: after a stall of this process, states are waiting to be read.
        self._silence += WATCHDOG_PERIOD
        if self._stale and (command := self._guard.blind(self._silence)) is not None:
            self._commands.publish(Float64MultiArray(data=doubles(command)))
        if self._guard.fault != self._told:
            self._told = self._guard.fault
            self.publish_diagnostics()
            if self._told and self.interrupted_at is None:
                self.log.warning("Holding the robot: %s. `robot-learning start` resumes.", self._told)

    @property
    def _stale(self) -> bool:
        return self._silence >= STALE_AFTER * max(self.rig.dt, WATCHDOG_PERIOD)

    def survive(self, error: Exception) -> None:
        self._guard.stop(Fault.INTERNAL_ERROR)
        self.log.error("Holding the robot after an error.", exc_info=error)

    def _on_request(self, request: Request) -> None:
        if self._starts_itself and request.version == self._guard.version.number:
            self._start()

    @staticmethod
    def _service(action: Callable[[], tuple[bool, str]]) -> Callable[[Any, Any], Any]:
        def serve(_: Any, response: Any) -> Any:
            response.success, response.message = action()
            return response

        return serve

    def _refusal(self) -> str:
        if self.interrupted_at is not None:
            return "the nodes are shutting down"
        stale = f"{self.resolve_topic_name(self.state_topic)} has gone silent; check the driver" if self._stale else ""
        return self._preflight.refusal() or stale or self._guard.refusal()

    def _start(self) -> tuple[bool, str]:
        if refusal := not self._guard.running and (self._refusal() or self._guard.start()):
            return False, f"Not started: {refusal}."
        self._starts_itself = False
        return True, f"Started. {self._preflight.warning()}".strip()

    def _stop(self) -> tuple[bool, str]:
        self._starts_itself = False
        self._guard.stop(Fault.STOP_REQUESTED)
        return (
            True,
            "Braking, then holding until `start`." if self._guard.engaged else "Nothing has been sent to the robot.",
        )

    def diagnose(self) -> tuple[bytes, str, dict[str, Any]]:
        guard, last = self._guard, self._last
        figures: dict[str, Any] = {
            "in_control": Controller(last.controller).name.lower() if last else "nobody",
            "fault": guard.fault,
            "version": guard.version.number,
            "rate_hz": self._preflight.rate,
            "overruns": self._overruns,
        }
        if last:
            median, worst = 1e3 * np.quantile(self._latencies, [0.5, 0.99])
            figures |= {"trust": last.trust, "lyapunov": last.lyapunov, "latency_ms": median, "latency_p99_ms": worst}
        if guard.running:
            return DiagnosticStatus.OK, "running", figures
        if not self.options.simulated:
            self._preflight.ask_driver()
        refusal = self._refusal()
        summary = f"not ready: {refusal}" if refusal else "ready for `start`"
        summary = f"holding ({guard.fault}); {summary}" if guard.engaged else summary
        return DiagnosticStatus.ERROR if guard.fault > Fault.STOP_REQUESTED else DiagnosticStatus.WARN, summary, figures

    def interrupt(self) -> None:
        """Brake and hold. A real robot is let go only on a second signal, and one repeated at once is the first."""
        if self.interrupted_for() > LINGER and self._guard.at_rest:
            self.exit_status = 0
        self._stop()
        if self.interrupted_at is None and self._guard.engaged and not self.options.simulated:
            self.log.warning(
                "Holding the robot. Hand it to your own controller or set the brakes, then press Ctrl-C again."
            )
        super().interrupt()

    def wind_down(self) -> None:
        settled = self.interrupted_for() > LINGER and (self._guard.at_rest or self.interrupted_for() > 3 * LINGER)
        if not self._guard.engaged or (self.options.simulated and settled):
            self.exit_status = 0
