"""The pool for a command's options."""

from collections.abc import Callable

from robot_learning.workflows.pool.base import Pool
from robot_learning.workflows.pool.cluster import RayPool
from robot_learning.workflows.pool.local import LocalPool


def build_pool(address: str | None, workers: int | None, say: Callable[[str], None]) -> Pool:
    """Return the Ray cluster at `address`, or else this computer's cores. `workers` bounds the jobs at once."""
    return LocalPool(workers, say) if address is None else RayPool(address, workers, say)
