"""From pads and twists to one wish. Time here is the computer's, in seconds."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.operating import BUTTONS, LAYOUTS, STICKS, TeleopSection
from robot_learning.control.rig import Rig
from robot_learning.control.takeover import SILENCE
from robot_learning.records.messages import Fault, Hand, Mark, Wish
from robot_learning.robots.arm import Arm
from robot_learning.robots.car import Car

TWIST_LASTS = 0.6
"""[s]. A keyboard sends one twist for a key, none on its release, and begins to repeat within this time."""


def misfit(section: TeleopSection, axes: int, buttons: int) -> str:
    """Return why a message of these lengths cannot be read as the config says, with the remedy; or nothing."""
    found = f"has {axes} axes and {buttons} buttons"
    if section.axes or section.buttons:  # Whoever maps a pad knows it.
        fits = max(section.axis_of.values()) < axes and max(section.button_of.values()) < buttons
        return "" if fits else f"{found}, too few for `teleop.axes` and `teleop.buttons`"
    fitting = [name for name, own in LAYOUTS.items() if axes == own.axis_count and buttons in own.button_counts]
    if section.layout in fitting:
        return ""
    remedy = f"set `teleop.layout: {fitting[0]}`" if fitting else "run game_controller_node, or map it in `teleop`"
    return f"{found}, unlike the layout `{section.layout}`; {remedy}"


class Pad:
    """A button counts only once it has been seen up: after replugging, one may read as held when it is not.

    Until then `takeover` brakes the robot, and the sticks do nothing.
    """

    def __init__(self, section: TeleopSection) -> None:
        self._section, self.axes, self.buttons = section, list(section.axis_of.values()), section.button_of
        self._signs = np.where(np.isin(STICKS, section.inverted), -1.0, 1.0)
        self.heard_at, self.problem = -math.inf, ""
        self.forget()
        self._seen_up.add("takeover")

    def forget(self) -> None:
        self.held, self._seen_up, self.sticks = set[str](), {"stop"}, np.zeros(len(STICKS))

    def hear(self, now: float, axes: Sequence[float], buttons: Sequence[int]) -> set[str]:
        """Return the buttons that have just been pressed. In another layout only `stop` counts."""
        self.heard_at, self.problem = now, misfit(self._section, len(axes), len(buttons))
        down = {name for name, i in self.buttons.items() if i < len(buttons) and buttons[i]}
        self._seen_up = {"stop"} if self.problem else self._seen_up | (set(BUTTONS) - down)
        before, self.held = self.held, down & (self._seen_up | (set() if self.problem else {"takeover"}))
        if "takeover" in self._seen_up:
            self.sticks = self._signs * np.nan_to_num([axes[i] for i in self.axes], posinf=0, neginf=0).clip(-1, 1)
        return self.held - before


class Operator:
    """Hears the config's pad, the keyboard's, and twists. `mark` takes each word on an episode."""

    def __init__(self, rig: Rig, mark: Callable[[Mark], None]) -> None:
        self._robot, self._section, self._mark = rig.robot, rig.config.teleop, mark
        self.pad, self.keyboard = Pad(self._section), Pad(TeleopSection())
        self._fault, self._fault_at, self._resumes, self._group = Fault.NONE, -math.inf, 0, 0
        self._twist, self._twist_at = np.zeros(6), -math.inf
        robot, (speed, rate) = rig.robot, (self._section.speed, self._section.turn_rate)
        self._by_tool = isinstance(robot, Arm) and self._section.arm == "tool"
        self._fastest_twist = np.repeat([speed, rate], 3)
        self.channels, self._full = ["forward", "left", "up", "yaw"], np.array([speed, speed, speed, rate])
        if self._by_tool:
            self.channels, self._full = ["x", "y", "z", "yaw", "pitch", "roll"], self._fastest_twist
        elif isinstance(robot, Arm):
            self.channels, self._full = list(robot.coordinates), np.where(robot.prismatic, speed, rate)
        elif isinstance(robot, Car):
            self.channels, self._full = ["speed", "steering"], np.array([speed, 0.9 * robot.limits.input[1]])

    @property
    def steered(self) -> list[str]:
        """What the sticks move, in the order of `STICKS`. `shift` goes on to the next four."""
        return self.channels[len(STICKS) * self._group :][: len(STICKS)]

    def _stop(self, now: float, fault: Fault) -> None:
        self._fault, self._fault_at, self._twist_at = fault, now, -math.inf

    def _notice_silence(self, now: float) -> None:
        for pad in (self.pad, self.keyboard):
            if SILENCE < now - pad.heard_at < math.inf:
                if pad.held & {"takeover", "enable"}:
                    self._stop(now, Fault.PAD_SILENT)
                pad.forget()

    def hear(self, pad: Pad, now: float, axes: Sequence[float], buttons: Sequence[int]) -> None:
        """Take a `Joy` message of one of the two pads."""
        self._notice_silence(now)
        steering, pressed = pad.held & {"takeover", "enable"}, pad.hear(now, axes, buttons)
        if "stop" in pad.held or (steering and pad.problem):
            self._stop(now, Fault.STOP_BUTTON if "stop" in pad.held else Fault.PAD_SILENT)
        elif "resume" in pressed:
            self._resumes, self._fault_at, self._twist_at = self._resumes + 1, -math.inf, -math.inf
        if "shift" in pressed and not pad.sticks.any():  # A stick that is off centre would move another joint at once.
            self._group = (self._group + 1) % math.ceil(len(self.channels) / len(STICKS))
        for mark in (mark for mark in Mark if mark.name.lower() in pressed):
            self._mark(mark)

    def hear_twist(self, now: float, twist: Array) -> None:
        """Take [linear, angular]. Zeros alone take nothing over, as many nodes send them when idle."""
        twist = twist if np.isfinite(twist).all() else np.zeros(6)
        self._twist, self._twist_at = twist, now if twist.any() else -math.inf

    def _of_sticks(self, sticks: Array) -> dict[str, Any]:
        if isinstance(self._robot, Car):  # Either stick steers.
            return {"motion": self._full * [sticks[0], np.clip(sticks[1] + sticks[3], -1, 1)]}
        shares, first = np.zeros(len(self.channels)), len(STICKS) * self._group
        shares[first : first + len(STICKS)] = sticks[: len(self.steered)]
        return {"twist": self._full * shares[[0, 1, 2, 5, 4, 3]]} if self._by_tool else {"motion": self._full * shares}

    def _of_twist(self) -> dict[str, Any]:
        twist = self._twist.clip(-self._fastest_twist, self._fastest_twist)
        if isinstance(self._robot, Car):
            forward, turning = self._twist[[0, 5]]
            steering = np.arctan2(self._robot.wheelbase * turning * np.sign(forward), abs(forward))
            return {"motion": np.array([twist[0], steering])}
        return {"twist": twist} if isinstance(self._robot, Arm) else {"motion": twist[[0, 1, 2, 5]]}

    def wish(self, now: float) -> Wish:
        """Return what is wanted now. A stop is repeated for a while, so that no lost message loses it."""
        self._notice_silence(now)
        pads = [pad for pad in (self.pad, self.keyboard) if now - pad.heard_at <= SILENCE and not pad.problem]
        wish = Wish(
            enabled=any("enable" in pad.held for pad in pads),
            fault=int(self._fault) * (now - self._fault_at < SILENCE),
            resumes=self._resumes,
            pad=bool(pads),
        )
        for pad in (pad for pad in pads if "takeover" in pad.held):
            return wish._replace(hand=Hand.STICKS, **self._of_sticks(pad.sticks))
        if now - self._twist_at < TWIST_LASTS:
            return wish._replace(hand=Hand.TWIST, **self._of_twist())
        return wish
