"""A window on a simulated body, in a process of its own: drawing would stall the physics for whole frames."""

import contextlib
import os
import subprocess
import sys
import time

import numpy as np

from robot_learning.errors import InputError
from robot_learning.simulation import bullet
from robot_learning.simulation.bullet import pybullet

FRAME_PERIOD = 1 / 30
"""[s] of wall time."""


def require_display() -> None:
    """Raise if no window can be opened."""
    if not os.environ.get("DISPLAY"):
        raise InputError("A window needs a display, and DISPLAY is not set. Run without the window.")


class Window:
    """Shows the body that `urdf` describes, from a distance that suits its `size` [m]. The camera follows its base."""

    def __init__(self, urdf: bytes, size: float) -> None:
        require_display()
        command = [sys.executable, "-m", __name__, str(size), str(len(urdf))]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
        )
        assert self._process.stdin
        self._pipe, self._shown = self._process.stdin, 0.0
        self._pipe.write(urdf)
        self._pipe.flush()
        os.set_blocking(self._pipe.fileno(), False)

    def show(self, client: int, body: int) -> None:
        """Send a body's pose and joint positions, if a frame is due and the window is keeping up."""
        if time.monotonic() - self._shown >= FRAME_PERIOD:
            self._shown = time.monotonic()
            joints = pybullet.getJointStates(body, range(pybullet.getNumJoints(body, client)), client)
            position, attitude = pybullet.getBasePositionAndOrientation(body, client)
            frame = np.array([*position, *attitude, *(joint[0] for joint in joints or ())], np.float32)
            with contextlib.suppress(BlockingIOError, BrokenPipeError):
                os.write(self._pipe.fileno(), frame.tobytes())

    def close(self) -> None:
        self._pipe.close()
        self._process.kill()
        self._process.wait()


def _draw(size: float, urdf_length: int) -> None:
    os.nice(15)
    client = pybullet.connect(pybullet.GUI)
    for feature in (pybullet.COV_ENABLE_GUI, pybullet.COV_ENABLE_SHADOWS):
        pybullet.configureDebugVisualizer(feature, 0)
    pybullet.resetDebugVisualizerCamera(1.2 * size, 50, -20, [0, 0, size / 2])
    body = bullet.load(client, sys.stdin.buffer.read(urdf_length), fixed_base=True)
    joints = pybullet.getNumJoints(body)
    movable = [i for i in range(joints) if pybullet.getJointInfo(body, i)[2] != pybullet.JOINT_FIXED]
    with contextlib.suppress(pybullet.error):  # The user has closed the window.
        while frame := sys.stdin.buffer.read(4 * (7 + joints)):
            if len(sys.stdin.buffer.peek()) < 2 * len(frame):  # type: ignore[union-attr]
                position, attitude, positions = np.split(np.frombuffer(frame, np.float32), [3, 7])
                pybullet.resetBasePositionAndOrientation(body, position, attitude)
                if movable:
                    pybullet.resetJointStatesMultiDof(body, movable, positions[movable, None].tolist())
                yaw, pitch, distance, aim = pybullet.getDebugVisualizerCamera()[8:]
                if (away := np.linalg.norm(position - aim)) > 0.6 * size:
                    aim += (position - aim) * (1 - 0.6 * size / away)
                    pybullet.resetDebugVisualizerCamera(distance, yaw, pitch, aim)


if __name__ == "__main__":
    _draw(float(sys.argv[1]), int(sys.argv[2]))
