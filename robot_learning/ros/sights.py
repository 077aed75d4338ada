"""The messages of `teaching.sees`, as features and back."""

import array
from typing import Any

import numpy as np
from sensor_msgs.msg import Image, LaserScan

from robot_learning.arrays import Array
from robot_learning.control.features import image_features, scan_features
from robot_learning.control.rig import Rig

KINDS = {"scan": LaserScan, "camera": Image}
CHANNELS = {"mono8": 1, "rgb8": 3, "bgr8": 3, "rgba8": 4, "bgra8": 4}


def sight_topics(rig: Rig) -> dict[str, str]:
    """Return the topic of each sensor that the taught policy sees."""
    return {sensor: getattr(rig.config.teaching, f"{sensor}_topic") for sensor in rig.config.teaching.sensors}


def read_features(m: Any) -> Array | None:
    """Return a message's features, if it has any. An image's rows may be padded."""
    if isinstance(m, LaserScan):
        return scan_features(np.array(m.ranges, float), m.angle_min, m.angle_increment, m.range_min, m.range_max)
    channels = CHANNELS.get(m.encoding, 0)
    if not 0 < channels * m.width <= m.step or len(m.data) != m.height * m.step:
        return None
    rows = np.frombuffer(m.data, np.uint8).reshape(m.height, m.step)
    return image_features(rows[:, : channels * m.width].reshape(m.height, m.width, channels))


def scan_message(ranges: Array, sweep: float, least: float, most: float) -> LaserScan:
    angles = {"angle_min": -sweep / 2, "angle_max": sweep / 2, "angle_increment": sweep / (len(ranges) - 1)}
    return LaserScan(
        ranges=array.array("f", ranges.astype(np.float32).tobytes()), range_min=least, range_max=most, **angles
    )


def image_message(grey: np.ndarray) -> Image:
    height, width, _ = grey.shape
    return Image(height=height, width=width, step=width, encoding="mono8", data=array.array("B", grey.tobytes()))
