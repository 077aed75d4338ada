"""A natural-gradient step for a Gaussian policy, by conjugate gradients, without forming its Fisher matrix."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import scipy.sparse.linalg
import torch

from robot_learning.arrays import Array
from robot_learning.control.skill import NETWORK

CONJUGATE_GRADIENTS = 12


def tensors(weights: Mapping[str, Array]) -> dict[str, torch.Tensor]:
    """Return a taught policy's network, to be trained."""
    names = [name for name in NETWORK if name in weights]
    return {name: torch.tensor(weights[name], dtype=torch.float32, requires_grad=True) for name in names}


def natural_change(
    outputs: torch.Tensor, trained: Sequence[torch.Tensor], offsets: Array, metrics: Array, limit: float, damping: float
) -> list[Array]:
    """Return the changes of `trained` that move rows of `outputs` by `offsets`, within mean ½ δᵀ·metric·δ ≤ `limit`."""
    metric = torch.tensor(metrics / len(offsets), dtype=torch.float32)
    # Jᵀ·probe is linear in the probe, so differentiating it again gives J·v without forming J.
    probe = torch.zeros_like(outputs, requires_grad=True)
    transposed = torch.cat([part.ravel() for part in torch.autograd.grad(outputs, trained, probe, create_graph=True)])

    def pull_back(change: torch.Tensor) -> Array:
        parts = torch.autograd.grad(outputs, trained, (metric @ change[..., None])[..., 0], retain_graph=True)
        return torch.cat([part.ravel() for part in parts]).double().numpy()

    def fisher(vector: Array) -> Array:
        return pull_back(
            torch.autograd.grad(transposed, probe, torch.tensor(vector, dtype=torch.float32), retain_graph=True)[0]
        )

    step = descent = pull_back(torch.tensor(offsets, dtype=torch.float32))
    if descent.any():
        ridge = damping * (descent @ fisher(descent)) / (descent @ descent)
        damped = scipy.sparse.linalg.LinearOperator((len(descent),) * 2, lambda v: fisher(v) + ridge * v, dtype=float)
        step, _ = scipy.sparse.linalg.cg(damped, descent, maxiter=CONJUGATE_GRADIENTS)
        step *= min(1.0, math.sqrt(limit / max(step @ fisher(step) / 2, 1e-30)))
    parts = np.split(step, np.cumsum([own.numel() for own in trained])[:-1])
    return [part.reshape(own.shape) for part, own in zip(parts, trained, strict=True)]
