"""A PyBullet world of its own, with standard output kept for results."""

import math
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from robot_learning.robots.mechanism import GRAVITY


@contextmanager
def _muted() -> Iterator[None]:
    """Discard what PyBullet's C code prints."""
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    with Path(os.devnull).open("wb") as nowhere:
        for stream in saved:
            os.dup2(nowhere.fileno(), stream)
    try:
        yield
    finally:
        for stream, original in saved.items():
            os.dup2(original, stream)
            os.close(original)


with _muted():
    import pybullet


def substeps(dt: float) -> int:
    """Return the physics steps in a control period: at most 1 ms each, as PyBullet's joint damping is explicit."""
    return math.ceil(dt / 0.001 - 1e-9)


def connect(substep: float) -> int:
    """Return the id of a new world."""
    client = int(pybullet.connect(pybullet.DIRECT))
    pybullet.setGravity(0, 0, -GRAVITY, physicsClientId=client)
    pybullet.setPhysicsEngineParameter(
        fixedTimeStep=substep, numSolverIterations=200, solverResidualThreshold=1e-14, physicsClientId=client
    )
    return client


def load(client: int, urdf: bytes, fixed_base: bool) -> int:
    """Return the id of a body made from URDF text, without the drag that PyBullet gives by default."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "plant.urdf"
        path.write_bytes(urdf)
        flags = pybullet.URDF_USE_INERTIA_FROM_FILE
        body = int(pybullet.loadURDF(str(path), useFixedBase=fixed_base, flags=flags, physicsClientId=client))
    pybullet.changeDynamics(body, -1, linearDamping=0, angularDamping=0, physicsClientId=client)
    return body
