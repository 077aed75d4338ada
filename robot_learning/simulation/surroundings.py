"""A laser scanner and a small camera on the car, which see the track's edges as low walls. Both are ray casts."""

import math

import numpy as np
from numba import njit
from scipy.spatial import KDTree

from robot_learning.arrays import Array
from robot_learning.config.loading import Setup

BEAMS, SWEEP, RANGES, RANGE_NOISE, LOST = 1080, 4.7, (0.06, 10.0), 0.02, 0.01
"""As F1TENTH's scanner: its angle [rad], its limits and noise [m], and the share of beams that give NaN."""
WIDTH, HEIGHT, FIELD, MOUNT, PITCH, WALL = 64, 32, math.radians(110), 0.25, math.radians(10), 0.3
"""The image; its angle across [rad]; the camera's height [m] and downward tilt [rad]; the walls' height [m]."""
PIXEL_NOISE, PANEL = 6.0, 4
"""In grey levels; and the edge's points to a panel of wall, each of which has a shade of its own."""


@njit(cache=True)
def _cast(starts: Array, ends: Array, first: float, angles: Array) -> tuple[Array, np.ndarray]:
    """Return the distance to the nearest segment along rising angles from `first`, and which segment that is."""
    distances = np.full(len(angles), np.inf)
    hit = np.zeros(len(angles), np.int64)
    for k in range(len(starts)):
        a = (math.atan2(starts[k, 1], starts[k, 0]) - first + math.pi) % math.tau - math.pi
        b = (math.atan2(ends[k, 1], ends[k, 0]) - first + math.pi) % math.tau - math.pi
        dx, dy = ends[k, 0] - starts[k, 0], ends[k, 1] - starts[k, 1]
        if abs(a - b) < math.pi:
            for i in range(np.searchsorted(angles, min(a, b)), np.searchsorted(angles, max(a, b))):
                across = math.cos(first + angles[i]) * dy - math.sin(first + angles[i]) * dx
                distance = (starts[k, 0] * dy - starts[k, 1] * dx) / across
                if distance < distances[i]:
                    distances[i], hit[i] = distance, k
    return distances, hit


class Surroundings:
    """`rng` draws the light, the shades of the floor and the walls, and the noise."""

    def __init__(self, edges: tuple[Array, ...], rng: np.random.Generator) -> None:
        corners = [np.vstack([edge[:-1:PANEL], edge[-1:]]) for edge in edges]
        self._starts, self._ends = np.vstack([own[:-1] for own in corners]), np.vstack([own[1:] for own in corners])
        self._tree, self._rng = KDTree(self._starts), rng
        self._light, self._floor, self._sky = rng.uniform(0.6, 1.2), rng.uniform(50, 90), rng.uniform(90, 130)
        self._shades = rng.uniform(150, 210, len(self._starts))
        self.scan(np.zeros(3))  # Compiles.

    def _look(self, pose: Array, angles: Array) -> tuple[Array, np.ndarray]:
        near = np.r_[0, self._tree.query_ball_point(pose[:2], RANGES[1])].astype(int)
        distances, hit = _cast(self._starts[near] - pose[:2], self._ends[near] - pose[:2], pose[2], angles)
        return distances, near[hit]

    def see(self, sensor: str, pose: Array) -> np.ndarray:
        return self.scan(pose) if sensor == "scan" else self.image(pose)

    def scan(self, pose: Array) -> Array:
        """Return the ranges from x, y and yaw, counter-clockwise over `SWEEP`."""
        ranges = self._look(pose, np.linspace(-SWEEP / 2, SWEEP / 2, BEAMS))[0] + self._rng.normal(
            0, RANGE_NOISE, BEAMS
        )
        return np.where(self._rng.random(BEAMS) < LOST, np.nan, np.where(ranges > RANGES[1], np.inf, ranges))

    def image(self, pose: Array) -> np.ndarray:
        """Return grey pixels, (HEIGHT, WIDTH, 1)."""
        pixel = 2 * math.tan(FIELD / 2) / WIDTH
        angles = np.arctan(pixel * (np.arange(WIDTH) - (WIDTH - 1) / 2))
        distances, hit = self._look(pose, angles)
        slopes = -pixel * (np.arange(HEIGHT)[:, None] - (HEIGHT - 1) / 2) - math.tan(PITCH)
        depths = np.minimum(distances, 1e3) * np.cos(angles)
        above_floor, above_wall = ((MOUNT + slopes * depths - h) / (pixel * depths) + 0.5 for h in (0, WALL))
        shades = self._floor + above_floor.clip(0, 1) * (self._shades[hit] - self._floor)
        shades += above_wall.clip(0, 1) * (self._sky - shades)
        noisy = self._light * shades[:, ::-1] + self._rng.normal(0, PIXEL_NOISE, shades.shape)
        return noisy.clip(0, 255).astype(np.uint8)[..., None]


def build_surroundings(setup: Setup, edges: tuple[Array, ...], rng: np.random.Generator) -> Surroundings | None:
    """Return them if the taught policy has a sensor to see them with."""
    if setup.config.teaching.sensors and not edges:
        raise setup.error("teaching.sees", "the simulator has a `scan` and a `camera` only on the car.")
    return Surroundings(edges, rng) if setup.config.teaching.sensors else None
