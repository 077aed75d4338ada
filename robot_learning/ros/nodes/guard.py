"""The only publisher of robot commands. It waits for no reader, log or disk, and is the last to go."""

import time
from collections import deque
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from std_msgs.msg import String

from robot_learning.arrays import Array
from robot_learning.control.guard import Guard
from robot_learning.control.published import first_version
from robot_learning.control.rig import Rig
from robot_learning.control.takeover import needs_enable
from robot_learning.records.messages import Controller, Estimate, Fault, Halt, Law, Proposal, Request, Step, Wish
from robot_learning.ros.base import LATCHED, LINGER, RELIABLE, BaseNode
from robot_learning.ros.driver import Driver
from robot_learning.ros.preflight import Preflight
from robot_learning.ros.table import Options

POLICY_DEADLINE = (0.4, 0.0015, 0.75)
"""The policy is awaited for this share of a control period, or for this long [s] if that is within the second share."""
WATCHDOG_PERIOD, STALE_AFTER = 0.01, 3
"""[s], and the control periods or watchdog ticks without a state, whichever is longer, that make it stale."""
LONGEST_QUIET = 0.03
"""With the watchdog's period, this keeps commands less than 50 ms apart while states are missing [s]."""
HOLD_ON = "Hand it to your own controller or set the brakes, then press Ctrl-C again."
FALSE_STARTS = (Fault.STATE_STALE, Fault.PERCEPTION_SILENT, Fault.EXPERT_SILENT, Fault.POLICY_SILENT, Fault.TOO_SLOW)
STILL = 0.02
"""A target that is slower than this has not begun to move [rad/s, or m/s]."""


class GuardNode(BaseNode):
    def __init__(self, rig: Rig, options: Options) -> None:
        self._guard = guard = Guard(rig, first_version(rig))
        super().__init__("guard", rig, options)
        self._driver = Driver(self, self._on_driver)
        self._commands = self.create_publisher(self._driver.messages.kind, self.command_topic, RELIABLE)
        self._desired = self.create_publisher(self.states.kind, "desired", 10)
        self._frames, self._frame_told = self.create_publisher(String, self.internal("frame"), LATCHED), ""
        self._send_step = self.sender(Step)
        self._preflight = Preflight(self, self._driver, guard.fusion)
        self.listen(Wish, self._on_wish)
        self.listen_for_states(self._on_state, guard.fusion, self._on_message, self._answer)
        for kind in (Estimate, Law, Proposal):
            self.listen(kind, self._on_word)
        self.listen(Halt, lambda halt: guard.stop(Fault(halt.fault)))
        self.listen_for_versions(guard.offer)
        self._driver.listen_for_applied(guard.hear_applied)
        self.serve("start", self._start)
        self.serve("stop", self._stop)
        share, least, most = POLICY_DEADLINE
        self._deadline = self.every(max(share * rig.dt, min(least, most * rig.dt)), self._on_deadline)
        self._deadline.cancel()
        self.every(WATCHDOG_PERIOD, self._watch)
        self._last: Step | None = None
        self._arrived: float | None = None
        self._silence, self._overruns, self._told = 0.0, 0, Fault.NONE
        self._behind = self._fresh = False
        self._resumes: int | None = None
        self._shown: tuple[int, bool] = Controller.EXPERT, False
        self._latencies: deque[float] = deque(maxlen=1000)
        self._taking_over = self._handing_back = self._handed_back = False
        # A simulation starts itself, once. No service call does it, for that could reach a real robot's guard.
        self._starts_itself, self._in_use, self._first_episode = options.simulated, False, 0
        if options.simulated:
            self.listen(Request, self._on_request)

    def _on_message(self, sensor: int, message: Any) -> None:
        if not self._guard.running:
            self._preflight.note_message(sensor, message)

    def _on_state(self, stamp: float, state: Array) -> None:
        """Only the newest state is answered. Answering a queue would add its length to the loop's delay."""
        self._behind, self._fresh = self._arrived is not None, True
        self._arrived, self._silence = time.perf_counter(), 0.0
        self._overruns += self._behind and self._guard.running
        self._guard.observe(stamp, state)
        self._preflight.note_state(stamp, self._guard.state)

    def _answer(self) -> None:
        fresh, self._fresh = self._fresh, False
        if fresh and self._guard.waiting and not self._behind:
            self._deadline.reset()
        elif fresh:
            self._decide()

    def _on_wish(self, wish: Wish) -> None:
        """The resume button is `start`, but never the first: that is for whoever has read its warnings."""
        self._guard.hear_wish(wish)
        pressed, self._resumes = self._resumes is not None and wish.resumes > self._resumes, wish.resumes
        if wish.fault:
            self._starts_itself, self._taking_over, self._in_use = False, False, True
        elif pressed and (self._guard.engaged or self.options.simulated):
            self.log.info("Resume: %s", self._start()[1])

    def _on_word(self, message: Any) -> None:
        self._guard.hear(message)
        if not self._guard.waiting:
            self._decide()

    def _on_deadline(self) -> None:
        self._overruns += self._arrived is not None
        self._decide()

    def _on_driver(self) -> None:
        self._guard.hear_driver(self._driver.listening and not self._taking_over)
        if self._driver.slowed:
            self._guard.stop(Fault.DRIVER_STOPPED)

    def _send(self, command: Array | None) -> None:
        if command is not None and not self._handed_back:
            self._commands.publish(self._driver.messages.write(command, self.get_clock()))

    def _decide(self) -> None:
        """Answer the last state, if that is still to do."""
        arrived, self._arrived = self._arrived, None
        if arrived is None:
            return
        if step := self._guard.decide():
            self._send(self._guard.command)
            self._latencies.append(time.perf_counter() - arrived)
            self._last = step
            self._send_step(step)
            if self._desired.get_subscription_count():
                self._desired.publish(self.states.write(step.stamp, step.desired))
        self._deadline.cancel()

    def _watch(self) -> None:
        # Ticks are counted, not timed: after a stall of this process, states are waiting to be read.
        self._silence += WATCHDOG_PERIOD
        if self._stale:
            self._send(self._guard.blind(self._silence))
            if self._last and (closing := self._guard.closing(self._last)):
                self._last = closing
                self._send_step(closing)
        elif self._silence > LONGEST_QUIET + 1e-6 and self.rig.dt <= LONGEST_QUIET:
            self._send(self._guard.command)
        if (last := self._last) and self._shown != (
            now := (Controller.EXPERT if last.driven else last.controller, last.doubt > 1)
        ):
            self._shown = now  # An operator is told at once.
            if self._guard.running:
                self.publish_diagnostics()
        if self.options.simulated and not self._in_use and last and last.controller != Controller.HOLD:
            self._in_use = not last.driven or bool(np.abs(last.desired[self.rig.robot.pose_size :]).max() > STILL)
        if self._guard.fault != self._told and not self._taking_over:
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
        """A busy computer can stop a simulation before it has moved at all. That start does not count."""
        self._first_episode = self._first_episode or request.episode
        self._in_use |= request.received > 0 or request.episode != self._first_episode
        self._starts_itself |= self._guard.fault in FALSE_STARTS and not self._in_use
        if self._starts_itself and request.version == self._guard.version.number:
            self._start()

    def _checks(self) -> tuple[str, list[str]]:
        """Return why the robot may not start, or nothing; and the warnings."""
        if self.interrupted_at is not None:
            return "the nodes are shutting down", []
        findings = self._preflight.findings()
        failures, warnings = ([own.text for own in findings if own.level == level] for level in ("failure", "warning"))
        if not (self._guard.wish.pad or self.options.simulated):
            held = ", and the vehicle waits for its enable button" * needs_enable(self.rig)
            warnings.append(f"no pad is heard, so nobody can take over{held}; see docs/teleop.md")
        return failures[0] if failures else self._guard.refusal(), warnings

    def _start(self) -> tuple[bool, str]:
        if self._guard.running or self._taking_over:
            self._guard.resume()
            return True, "Started." + " Waiting for the controller manager." * self._taking_over
        refusal, warnings = self._checks()
        if refusal := refusal or self._guard.start():
            return False, f"Not started: {refusal}."
        self._starts_itself = False
        if self._driver.switches:  # The holding command must already flow when our controller becomes active.
            self._taking_over = True
            self._on_driver()
            self._driver.hand_over(True, self._taken_over)
        return True, " ".join(["Started.", *(f"Warning: {warning}." for warning in warnings)])

    def _taken_over(self, worked: bool, words: str) -> None:
        wanted, self._taking_over = self._taking_over, False
        if not worked:
            self.log.error("The controller manager did not give us the robot: %s", words)
            return
        self._on_driver()
        if wanted and self._driver.listening and (refusal := self._guard.start()):
            self.log.error("Not started after the switch: %s.", refusal)

    def _stop(self) -> tuple[bool, str]:
        self._starts_itself, self._taking_over, self._in_use = False, False, True
        self._guard.stop(Fault.STOP_REQUESTED)
        words = "Braking, then holding until `start`." if self._guard.engaged else "Nothing has been sent to the robot."
        return True, words

    def diagnose(self) -> tuple[bytes, str, dict[str, Any]]:
        guard, last = self._guard, self._last
        if self.frame != self._frame_told:
            self._frame_told = self.frame
            self._frames.publish(String(data=self.frame))
        figures: dict[str, Any] = {
            "in_control": Controller(last.controller).name.lower() if last else "nobody",
            "fault": guard.fault,
            "version": guard.version.number if guard.version.number >= 0 else "the expert's own",
            "rate_hz": self._preflight.rate,
            "overruns": self._overruns,
        }
        if last:
            latencies = sorted(self._latencies)
            median, worst = (1e3 * latencies[int(share * len(latencies))] for share in (0.5, 0.99))
            figures |= {"trust": last.trust, "lyapunov": last.lyapunov, "latency_ms": median, "latency_p99_ms": worst}
            error = float(np.abs(self.rig.deviations(last.state[None], last.desired[None])).max())
            figures["error"] = f"{1e3 * error:.3g} {self.rig.robot.error_unit}"
        if last and last.controller == Controller.TAUGHT:
            figures["doubt"] = f"{last.doubt:.2f} of its threshold"
            if last.doubt > 1:
                return DiagnosticStatus.WARN, "running; the taught policy is in doubt", figures
        if guard.running:
            waiting = "waiting for the enable button, or for `start` after a twist"
            return DiagnosticStatus.OK, waiting if last and last.controller == Controller.PAUSED else "running", figures
        if not self.options.simulated:
            self._preflight.ask_driver()
        refusal, _ = self._checks()
        summary = f"not ready: {refusal}" if refusal else "ready for `start`"
        summary = f"holding ({guard.fault}); {summary}" if guard.engaged else summary
        meant = guard.fault in (Fault.NONE, Fault.STOP_REQUESTED, Fault.STOP_BUTTON)
        return DiagnosticStatus.WARN if meant else DiagnosticStatus.ERROR, summary, figures

    @property
    def _needs_holding(self) -> bool:
        """Whether the robot would fall or run on if we went."""
        return self._guard.engaged and not (self.options.simulated or self.rig.robot.holds_itself or self._handed_back)

    def interrupt(self) -> None:
        """Brake and hold. A robot that needs it is let go only on a second signal, a while after the first."""
        if self.interrupted_for() > LINGER and (self._guard.at_rest or self._stale):
            self.exit_status = 0
        self._stop()
        if self.interrupted_at is None and self._needs_holding and not self._driver.client:
            self.log.warning("Holding the robot. %s", HOLD_ON)
        super().interrupt()

    def _given_back(self, worked: bool, words: str) -> None:
        self._handed_back = worked
        if worked:
            self.log.info("Your controller has the robot again.")
        else:
            self.log.error("Could not hand the robot back (%s). %s", words, HOLD_ON)

    def wind_down(self) -> None:
        guard, waited = self._guard, self.interrupted_for()
        resting = (guard.at_rest and waited > LINGER / 4) or (
            waited > 3 * LINGER and (self._stale or self.options.simulated)
        )
        if guard.engaged and resting and self._driver.client and not self._handing_back:
            self._handing_back = True
            self._driver.hand_over(False, self._given_back)
        answered = self._handed_back or not self._driver.client
        if not guard.engaged or (resting and answered and waited > LINGER and not self._needs_holding):
            self.exit_status = 0
