"""Translate a CasADi instruction tape to vector IR, one row of the arrays per SIMD lane."""

from collections.abc import Collection

import casadi as ca

from robot_learning.errors import InputError
from robot_learning.kernels.ir import Writer

WINDOW = 1000
"""Instructions that are reordered together. More would spill every value from the registers."""

_ARITHMETIC = {ca.OP_ADD: "fadd", ca.OP_SUB: "fsub", ca.OP_MUL: "fmul", ca.OP_DIV: "fdiv"}
_COMPARISONS = {ca.OP_LT: "olt", ca.OP_LE: "ole", ca.OP_EQ: "oeq", ca.OP_NE: "une"}
_INTRINSICS = {
    ca.OP_SQRT: "sqrt",
    ca.OP_FABS: "fabs",
    ca.OP_FLOOR: "floor",
    ca.OP_CEIL: "ceil",
    # Unlike C's fmin and fmax these keep a NaN, so a clipped NaN is never a valid command.
    ca.OP_FMIN: "minimum",
    ca.OP_FMAX: "maximum",
    ca.OP_COPYSIGN: "copysign",
    ca.OP_EXP: "exp",
    ca.OP_LOG: "log",
    ca.OP_POW: "pow",
    ca.OP_CONSTPOW: "pow",
    ca.OP_TAN: "tan",
    ca.OP_TANH: "tanh",
    ca.OP_ASIN: "asin",
    ca.OP_ACOS: "acos",
    ca.OP_ATAN: "atan",
    ca.OP_ATAN2: "atan2",
}


def _operation(ir: Writer, code: int, operands: list[str]) -> str:
    a, b = operands[0], operands[-1]
    zero, one = ir.constant(0), ir.constant(1)
    if code in _ARITHMETIC:
        return ir.arithmetic(_ARITHMETIC[code], a, b)
    if code in _INTRINSICS:
        return ir.intrinsic(_INTRINSICS[code], *operands)
    if code in _COMPARISONS:
        return ir.select(ir.compare(_COMPARISONS[code], a, b), one, zero)
    match code:
        case ca.OP_NEG:
            return ir.emit(f"fneg {ir.vector} {a}")
        case ca.OP_SQ:
            return ir.arithmetic("fmul", a, a)
        case ca.OP_TWICE:
            return ir.arithmetic("fadd", a, a)
        case ca.OP_INV:
            return ir.arithmetic("fdiv", one, a)
        case ca.OP_SIN | ca.OP_COS:
            return ir.sinusoid(a, cosine=code == ca.OP_COS)
        case ca.OP_SIGN:
            return ir.select(ir.compare("one", a, zero), ir.intrinsic("copysign", one, a), a)
        case ca.OP_NOT:
            return ir.select(ir.compare("oeq", a, zero), one, zero)
        case ca.OP_IF_ELSE_ZERO:
            return ir.select(ir.compare("une", a, zero), b, zero)
        case ca.OP_AND | ca.OP_OR:
            truth = [ir.select(ir.compare("une", x, zero), one, zero) for x in (a, b)]
            return ir.intrinsic("minnum" if code == ca.OP_AND else "maxnum", *truth)
    name = next(name for name in dir(ca) if name.startswith("OP_") and getattr(ca, name) == code)
    raise InputError(f"The expression uses CasADi's {name}, which cannot be compiled. Rewrite it without.")


def instructions(function: ca.Function) -> list[tuple[int, list[int]]]:
    """Return each instruction with those that it reads, breadth first.

    CasADi's depth-first order is one long chain of dependencies, which stalls the processor.
    """
    writer: dict[int, int] = {}
    tape: list[tuple[int, list[int]]] = []
    depths: list[int] = []
    for k in range(function.n_instructions()):
        code = function.instruction_id(k)
        slots = [] if code in (ca.OP_INPUT, ca.OP_CONST) else function.instruction_input(k)
        tape.append((k, operands := [writer[slot] for slot in slots]))
        depths.append(1 + max((depths[operand] for operand in operands), default=0))
        if code != ca.OP_OUTPUT:
            writer[function.instruction_output(k)[0]] = k
    return sorted(tape, key=lambda entry: (entry[0] // WINDOW, depths[entry[0]]))


def translate(function: ca.Function, shared: Collection[int], lanes: int) -> str:
    """Return IR that applies `function`, on column vectors, to `count` rows.

    Inputs listed in `shared` are one row for all. A last, partial group of rows repeats its
    last row. Whole vectors of structural zeros in an output are not written.
    """
    ir = Writer(lanes)
    n_in = function.n_in()
    arrays = [ir.argument(i) for i in range(n_in + function.n_out())]
    sizes = [function.numel_in(i) for i in range(n_in)]
    sizes += [function.numel_out(i) for i in range(function.n_out())]
    places = [function.sparsity_out(i).row() for i in range(function.n_out())]
    awaited: dict[tuple[int, int], set[int]] = {}
    for i, nonzeros in enumerate(places):
        for place in nonzeros:
            awaited.setdefault((n_in + i, place - place % lanes), set()).add(place)

    last = ir.emit("sub i64 %count, 1")
    with ir.loop("%count", lanes) as first:
        rows = []
        for lane in range(lanes):
            row = ir.emit(f"add i64 {first}, {lane}")
            inside = ir.emit(f"icmp slt i64 {row}, {last}")
            rows.append(ir.emit(f"select i1 {inside}, i64 {row}, i64 {last}"))

        def addresses(array: int) -> list[str]:
            base, stride = arrays[array]
            shifts = [ir.emit(f"mul i64 {row}, {stride}") for row in rows]
            return [ir.emit(f"getelementptr i8, ptr {base}, i64 {shift}") for shift in shifts]

        pointers = [addresses(array) for array in range(len(arrays))]
        squares: dict[tuple[int, int], list[str]] = {}

        def read(array: int, place: int) -> str:
            if array in shared:
                return ir.load(arrays[array][0], place, 1)
            start = place - place % lanes
            if (array, start) not in squares:
                width = min(lanes, sizes[array] - start)
                squares[array, start] = ir.transpose([ir.load(p, start, width) for p in pointers[array]])
            return squares[array, start][place - start]

        def write(array: int, place: int, value: str) -> None:
            start = place - place % lanes
            square = squares.setdefault((array, start), [ir.constant(0)] * lanes)
            square[place - start] = value
            awaited[array, start].remove(place)
            if not awaited[array, start]:
                for pointer, vector in zip(pointers[array], ir.transpose(square), strict=True):
                    ir.store(vector, pointer, start, min(lanes, sizes[array] - start))

        values: dict[int, str] = {}
        for k, operands in instructions(function):
            code = function.instruction_id(k)
            if code == ca.OP_OUTPUT:
                output, nonzero = function.instruction_output(k)
                write(n_in + output, places[output][nonzero], values[operands[0]])
            elif code == ca.OP_INPUT:
                values[k] = read(*function.instruction_input(k))
            elif code == ca.OP_CONST:
                values[k] = ir.constant(function.instruction_constant(k))
            else:
                values[k] = _operation(ir, code, [values[operand] for operand in operands])
    return ir.text()
