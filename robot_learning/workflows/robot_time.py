"""How long the robot moved for each episode."""

from collections.abc import Sequence

from robot_learning.control.rig import Rig
from robot_learning.records.episode import Episode

HOVER = 5.0
"""What `train` charges for an update [s], if the robot must fly or balance through it."""


def robot_seconds(rig: Rig, episodes: Sequence[Episode]) -> list[float]:
    """Return each episode's time, with that of the update after it if the robot cannot pause.

    The guard numbers its steps, so the wait is those that no episode holds. The last update, and one
    across a restart of the guard, are charged `HOVER`.
    """
    seconds = [episode.seconds for episode in episodes]
    for i, episode in enumerate(episodes if not rig.robot.pauses else ()):
        last = episode.streams["number"][-1]
        first = episodes[i + 1].streams["number"][0] if i + 1 < len(episodes) else 0
        seconds[i] += float(rig.dt * (first - last - 1)) if first > last else HOVER
    return seconds
