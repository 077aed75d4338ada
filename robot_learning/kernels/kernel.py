"""A CasADi expression, compiled, as a function of NumPy arrays."""

import ctypes
from collections.abc import Collection, Sequence

import casadi as ca
import numpy as np

from robot_learning.arrays import Array
from robot_learning.kernels import machine, tape

_PROTOTYPE = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p)


def _table(arrays: Sequence[Array]) -> ctypes.Array[ctypes.c_int64]:
    words = [word for a in arrays for word in (a.ctypes.data, a.strides[0] if a.ndim > 1 else 0)]
    return (ctypes.c_int64 * len(words))(*words)


class Kernel:
    """Evaluates `outputs` for many rows at once.

    Arguments are `rows`, each (count, size) or one (size,) for all, then `shared`, each (size,).
    Learned weights belong in `shared`, so that a refit never recompiles. Matrix outputs are
    row-major, and a single column is a vector unless its index is in `matrices`.
    From numba, pass `address` to `machine.run`, with outputs that start as zeros.
    """

    def __init__(
        self,
        rows: Sequence[ca.SX],
        shared: Sequence[ca.SX],
        outputs: Sequence[ca.SX],
        lanes: int | None = None,
        matrices: Collection[int] = (),
    ) -> None:
        self.lanes = width = lanes or machine.host_lanes()
        self._sizes = [symbol.numel() for symbol in (*rows, *shared)]
        self._varying = len(rows)
        self._shapes = [y.shape if i in matrices or y.size2() != 1 else (y.size1(),) for i, y in enumerate(outputs)]
        self.function = function = ca.Function("kernel", [*rows, *shared], [ca.vec(ca.sparsify(y).T) for y in outputs])

        def write_ir() -> str:
            symbols = function.sx_in()
            simplified = ca.Function("kernel", symbols, function.call(symbols), {"cse": True})
            return tape.translate(simplified, range(len(rows), len(symbols)), width)

        self.address = machine.load(f"{width} {len(rows)} {function.serialize()}", write_ir)
        self._call = _PROTOTYPE(self.address)

    def __call__(self, *arguments: Array) -> list[Array]:
        """Return the outputs, with a first axis of rows if any argument has one."""
        inputs = [np.ascontiguousarray(argument, dtype=np.float64) for argument in arguments]
        batch = max((a.shape[:-1] for a in inputs[: self._varying]), key=len)
        for i, (array, size) in enumerate(zip(inputs, self._sizes, strict=True)):
            if array.shape != (size,) and (i >= self._varying or array.shape != (*batch[:1], size)):
                raise ValueError(f"Argument {i} has shape {array.shape}; expected rows of {size}.")
        count = batch[0] if batch else 1
        outputs = [np.zeros((count, *shape)) for shape in self._shapes]
        if count:
            self._call(count, _table(inputs + outputs))
        return outputs if batch else [output[0] for output in outputs]

    def bind(self, *last: Array) -> "BoundKernel":
        """Return a faster form for one row, with the last arguments fixed."""
        return BoundKernel(self, last)


class BoundKernel:
    """A kernel on one row, with buffers of its own. Each call overwrites the last one's outputs."""

    def __init__(self, kernel: Kernel, last: Sequence[Array]) -> None:
        self._inputs = [np.zeros(size) for size in kernel._sizes]
        for buffer, value in zip(reversed(self._inputs), reversed(last), strict=False):
            buffer[:] = value
        self._outputs = [np.zeros(shape) for shape in kernel._shapes]
        self._table = _table(self._inputs + self._outputs)
        self._call = kernel._call

    def __call__(self, *first: Array | float) -> list[Array]:
        """Return the outputs for the arguments that were not fixed."""
        for buffer, value in zip(self._inputs, first, strict=False):
            buffer[:] = value
        self._call(1, self._table)
        return self._outputs
