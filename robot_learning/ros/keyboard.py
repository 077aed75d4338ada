"""`robot-learning teleop`: the keyboard as a pad, in a terminal that shows what the robot is doing."""

import math
import os
import re
import select
import sys
import termios
import time
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rich.console import Console
from rich.live import Live
from sensor_msgs.msg import Joy
from std_srvs.srv import Trigger

from robot_learning.config.operating import BUTTONS, LAYOUTS
from robot_learning.errors import InputError
from robot_learning.ros.client import command_node, statuses
from robot_learning.ros.table import KEYBOARD_TOPIC

PERIOD, FIRST_REPEAT, REPEAT, PRESS, STALE = 0.05, 0.6, 0.15, 0.12, 2.5
"""[s]. A terminal never says that a key is up. So a key counts until it should have repeated, and a button briefly."""
STICK_KEYS = {
    "w": (0, 1),
    "s": (0, -1),
    "a": (1, 1),
    "d": (1, -1),
    "i": (2, 1),
    "k": (2, -1),
    "j": (3, 1),
    "l": (3, -1),
}
ARROWS = {"a": "w", "b": "s", "d": "a", "c": "d"}
BUTTON_KEYS = {" ": "stop", "r": "resume", "g": "good", "b": "bad", "x": "discard", "\t": "shift", "e": "enable"}
HELP = """\
t take over, or let go   space STOP   r resume   e (hold) enable   q quit
w s a d, or the arrows: left stick   i k j l: right stick   + - how far   tab next joints
g good episode   b bad episode   x discard it"""


class Keys:
    """Keystrokes to a pad's axes and buttons."""

    def __init__(self) -> None:
        self.taken, self.share = False, 0.5
        self._until: dict[str, float] = {}

    def press(self, key: str, now: float) -> None:
        held = self._until.get(key, -math.inf) > now
        if key in STICK_KEYS:
            # Only the last key repeats, so steering keeps a car's speed up; any other stick lets go.
            kept = [own for own in "ws" if self._until.get(own, 0) > now and key not in "ws"]
            self._until = {own: end for own, end in self._until.items() if own not in STICK_KEYS}
            self._until |= dict.fromkeys([key, *kept], now + (REPEAT if held else FIRST_REPEAT))
        elif key in BUTTON_KEYS:
            self._until = {} if key == " " else self._until
            self._until[key] = now + ((REPEAT if held else FIRST_REPEAT) if key == "e" else PRESS)
        elif key == "t":
            self.taken, self._until = not self.taken, {}
        elif key in "+=-":
            self.share = min(max(self.share + (-0.1 if key == "-" else 0.1), 0.1), 1.0)

    def message(self, now: float) -> Joy:
        layout, down = LAYOUTS["game_controller"], [key for key, end in self._until.items() if end > now]
        axes, buttons = [0.0] * layout.axis_count, [0] * layout.button_counts[0]
        for stick, sign in (STICK_KEYS[key] for key in down if key in STICK_KEYS):
            axes[layout.axes[stick]] = sign * self.share
        for name in [BUTTON_KEYS[key] for key in down if key in BUTTON_KEYS] + ["takeover"] * self.taken:
            buttons[layout.buttons[BUTTONS.index(name)]] = 1
        return Joy(axes=axes, buttons=buttons)


def _typed(data: bytes) -> Iterator[str]:
    """Yield the keys in what a terminal sent. Of escape sequences only the arrows count."""
    for found in re.finditer(r"\x1b[\[O]([\d;]*)(.)|(.)", data.decode(errors="ignore"), re.DOTALL):
        if key := (found[3].lower() if found[3] else ARROWS.get(found[2].lower(), "")):
            yield key


@contextmanager
def _unbuffered(terminal: int) -> Iterator[None]:
    before = termios.tcgetattr(terminal)
    tty.setcbreak(terminal)
    try:
        yield
    finally:
        with suppress(termios.error):  # It has been closed.
            termios.tcsetattr(terminal, termios.TCSAFLUSH, before)


def _screen(nodes: dict[str, dict[str, str]], keys: Keys) -> str:
    guard, expert, teleop = (nodes.get(name, {}) for name in ("guard", "expert", "teleop"))
    lines = {
        "In control": guard.get("in_control", "unknown"),
        "Guard": guard.get("summary", "does not answer; check --namespace and ROS_DOMAIN_ID"),
        "Episode": "; ".join(filter(None, (expert.get("summary"), nodes.get("learner", {}).get("summary")))),
        "Error": guard.get("error", ""),
        "Doubt": guard.get("doubt", ""),
        "Marked": expert.get("marked", ""),
        "Sticks": f"{teleop['sticks']}, at {keys.share:.0%}" if teleop else "no teleop node answers; only space works",
        "You": "have taken over" if keys.taken else "are watching",
    }
    return "\n".join([*(f"{name:12}{text}" for name, text in lines.items() if text), "", HELP])


def teleop(namespace: str) -> None:
    """Run until `q`. To end while taken over is a silent pad, which stops the robot."""
    if not sys.stdin.isatty():
        raise InputError("`teleop` reads keys, so it needs a terminal of its own. Over ssh, use `ssh -t`.")
    terminal, keys, heard = sys.stdin.fileno(), Keys(), dict[str, tuple[float, dict[str, str]]]()
    console = Console(markup=False, emoji=False, highlight=False)
    with command_node(namespace) as node, _unbuffered(terminal), Live(console=console, auto_refresh=False) as live:

        def note(message: DiagnosticArray) -> None:
            heard.update({name: (time.monotonic(), own) for name, own in statuses(message, namespace).items()})

        node.create_subscription(DiagnosticArray, "/diagnostics", note, 50)
        pad, stop, shown = node.create_publisher(Joy, KEYBOARD_TOPIC, 10), node.create_client(Trigger, "stop"), ""
        with suppress(KeyboardInterrupt):
            while rclpy.ok():
                data = os.read(terminal, 256) if (ready := select.select([terminal], [], [], PERIOD)[0]) else b""
                now, typed = time.monotonic(), list(_typed(data))
                nodes = {name: own for name, (at, own) in heard.items() if now - at < STALE}
                for key in typed:
                    keys.press(key, now)
                pad.publish(keys.message(now))
                if " " in typed and "teleop" not in nodes:
                    stop.call_async(Trigger.Request())
                if "q" in typed or (ready and not data):
                    break
                for _ in range(4):
                    rclpy.spin_once(node, timeout_sec=0)
                if (screen := _screen(nodes, keys)) != shown:
                    live.update(shown := screen, refresh=True)
