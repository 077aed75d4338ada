"""Turn IR into machine code for this host, cached on disk, and call it from numba."""

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np
from filelock import FileLock
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from robot_learning.arrays import Array
from robot_learning.errors import InputError
from robot_learning.files import cache_folder, write_atomically
from robot_learning.kernels.ir import SYMBOL

_engines: dict[str, llvm.ExecutionEngine] = {}  # An engine owns its code, so all are kept.


@cache
def _host() -> tuple[str, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


@cache
def _emitter_digest() -> bytes:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).digest()


def host_lanes() -> int:
    """Return the doubles per vector: the host's widest, or `ROBOT_LEARNING_LANES`."""
    if asked := os.environ.get("ROBOT_LEARNING_LANES"):
        if asked not in ("2", "4", "8"):
            raise InputError(f"ROBOT_LEARNING_LANES is {asked!r}; set it to 2, 4 or 8, or unset it.")
        return int(asked)
    features = _host()[2].split(",")
    return 8 if "+avx512f" in features else 4 if "+avx" in features else 2


def _target_machine() -> llvm.TargetMachine:
    triple, cpu, features = _host()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=2, jit=True)


def _assemble(text: str) -> bytes:
    module = llvm.parse_assembly(text)
    module.triple = _host()[0]
    module.verify()
    return bytes(_target_machine().emit_object(module))


def load(identity: str, write_ir: Callable[[], str]) -> int:
    """Return the address of the code that `identity` determines, compiling it at most once."""
    key = hashlib.sha256(_emitter_digest() + repr((_host(), llvmlite.__version__, identity)).encode()).hexdigest()
    if key not in _engines:
        path = cache_folder() / f"{key}.kernel"
        with FileLock(path.with_suffix(".lock")):
            stored = path.read_bytes() if path.exists() else b""
            checksum, code = stored[:32], stored[32:]
            if hashlib.sha256(code).digest() != checksum:
                code = _assemble(write_ir())
                write_atomically(path, hashlib.sha256(code).digest() + code)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        _engines[key] = engine
    return int(_engines[key].get_function_address(SYMBOL))


def aligned_zeros(*shape: int) -> Array:
    """Return zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    memory = np.zeros(size + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + size].reshape(shape)


@intrinsic
def run(_context: Any, address: Any, count: Any, arrays: Any) -> Any:
    """In numba, call the code at `address` on `count` rows of a tuple of arrays, unchecked.

    The first axis counts rows, each contiguous; a one-dimensional array is one row for all.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        word = ir.IntType(64)
        table = cgutils.alloca_once(builder, word, size=2 * len(arrays))
        for i, (kind, value) in enumerate(zip(arrays, cgutils.unpack_tuple(builder, values[2]), strict=True)):
            array = context.make_array(kind)(context, builder, value)
            stride = builder.extract_value(array.strides, 0) if kind.ndim > 1 else word(0)
            builder.store(builder.ptrtoint(array.data, word), cgutils.gep(builder, table, 2 * i))
            builder.store(stride, cgutils.gep(builder, table, 2 * i + 1))
        prototype = ir.FunctionType(ir.VoidType(), [word, table.type])
        builder.call(builder.inttoptr(values[0], prototype.as_pointer()), [values[1], table])

    return types.void(types.int64, types.int64, arrays), generate
