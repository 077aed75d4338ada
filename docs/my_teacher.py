"""A teacher of one's own, for a car: `teaching.teacher: my_teacher:pursue`."""

import math

import numpy as np

WHEELBASE = 0.33


def pursue(state: np.ndarray, ahead: np.ndarray) -> tuple[float, float]:
    """Pure pursuit of the course's state 0.9 s on. That is too far, so it cuts every corner."""
    dx, dy = ahead[9, :2] - state[:2]
    curvature = 2 * math.sin(math.atan2(dy, dx) - state[2]) / max(math.hypot(dx, dy), 0.1)
    return math.hypot(*ahead[3, 3:5]), math.atan(WHEELBASE * curvature)
