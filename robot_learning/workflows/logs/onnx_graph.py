"""An ONNX graph, written by arithmetic on its tensors or from a CasADi function. It computes in doubles."""

from typing import Any

import casadi as ca
import numpy as np
import onnx

from robot_learning.arrays import Array
from robot_learning.kernels.tape import instructions

DOUBLE, FLOAT = onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT
_PLAIN = {
    ca.OP_ADD: "Add",
    ca.OP_SUB: "Sub",
    ca.OP_MUL: "Mul",
    ca.OP_DIV: "Div",
    ca.OP_NEG: "Neg",
    ca.OP_SQRT: "Sqrt",
    ca.OP_FABS: "Abs",
    ca.OP_FMIN: "Min",
    ca.OP_FMAX: "Max",
    ca.OP_EXP: "Exp",
    ca.OP_LOG: "Log",
    ca.OP_SIN: "Sin",
    ca.OP_POW: "Pow",
    ca.OP_CONSTPOW: "Pow",
    ca.OP_TANH: "Tanh",
    ca.OP_SIGN: "Sign",
    ca.OP_INV: "Reciprocal",
    ca.OP_FLOOR: "Floor",
    ca.OP_CEIL: "Ceil",
}
_IN_FLOATS = {ca.OP_ASIN: "Asin", ca.OP_ACOS: "Acos", ca.OP_ATAN: "Atan"}
"""ONNX Runtime has these for floats alone."""
_TESTS = {ca.OP_LT: "Less", ca.OP_LE: "LessOrEqual", ca.OP_EQ: "Equal"}


class Graph:
    """Values are names, or numbers that become constants."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[tuple[Any, ...], onnx.TensorProto] = {}

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        key = array.dtype, array.shape, array.tobytes()
        return self.constants.setdefault(key, onnx.numpy_helper.from_array(array, f"c{len(self.constants)}")).name

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        output = output or f"t{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(operator, [*map(self._name, inputs)], [output], **attributes))
        return output

    def _operation(self, code: int, operands: list[Any]) -> str:
        g, a, b = self, operands[0], operands[-1]
        if code in _PLAIN:
            return g(_PLAIN[code], *operands)
        if code in _IN_FLOATS:
            return g("Cast", g(_IN_FLOATS[code], g("Cast", a, to=FLOAT)), to=DOUBLE)
        if code in _TESTS:
            return g("Cast", g(_TESTS[code], a, b), to=DOUBLE)
        match code:
            case ca.OP_SQ:
                return g("Mul", a, a)
            case ca.OP_TWICE:
                return g("Add", a, a)
            case ca.OP_COS:
                return g("Sin", g("Add", a, np.pi / 2))
            case ca.OP_TAN:
                return g("Div", g("Sin", a), self._operation(ca.OP_COS, [a]))
            case ca.OP_COPYSIGN:
                return g("Mul", g("Abs", a), g("Where", g("Less", b, 0.0), -1.0, 1.0))
            case ca.OP_ATAN2:
                angle = self._operation(ca.OP_ATAN, [g("Div", a, g("Where", g("Equal", b, 0.0), 1e-300, b))])
                return g(
                    "Where", g("Less", b, 0.0), g("Add", angle, self._operation(ca.OP_COPYSIGN, [np.pi, a])), angle
                )
            case ca.OP_IF_ELSE_ZERO:
                return g("Where", g("Equal", a, 0.0), 0.0, b)
            case ca.OP_NOT:
                return self._operation(ca.OP_EQ, [a, 0.0])
            case ca.OP_NE:
                return g("Where", g("Equal", a, b), 0.0, 1.0)
        assert code in (ca.OP_AND, ca.OP_OR), "The kernel has compiled, so it has no other."
        return g("Min" if code == ca.OP_AND else "Max", *(self._operation(ca.OP_NE, [own, 0.0]) for own in (a, b)))

    def apply(self, function: ca.Function, rows: "Tensor") -> list["Tensor"]:
        """Return the dense outputs of a function of one vector, for each of `rows`."""
        columns = [f"{rows.name}_{i}" for i in range(rows.shape[1])]
        self.nodes.append(onnx.helper.make_node("Split", [rows.name], columns, axis=1))
        zero, values = self("Mul", columns[0], 0.0), dict[int, Any]()
        outputs = [[zero] * function.numel_out(i) for i in range(function.n_out())]
        for k, operands in instructions(function):
            if (code := function.instruction_id(k)) == ca.OP_OUTPUT:
                (output, place), value = function.instruction_output(k), values[operands[0]]
                outputs[output][place] = value if isinstance(value, str) else self("Add", zero, value)
            elif code == ca.OP_INPUT:
                values[k] = columns[function.instruction_input(k)[1]]
            elif code == ca.OP_CONST:
                values[k] = float(function.instruction_constant(k))
            else:
                values[k] = self._operation(code, [values[operand] for operand in operands])
        return [Tensor(self, self("Concat", *own, axis=1), (1, len(own))) for own in outputs]


class Tensor:
    """As much of an array as the policy's network needs. Its first axis is the batch, of any length."""

    def __init__(self, graph: Graph, name: str, shape: tuple[int, ...]) -> None:
        self.graph, self.name, self.shape = graph, name, shape

    def _with(self, operator: str, like: np.ufunc, other: "Tensor | Array | float") -> "Tensor":
        name = self.graph(operator, self.name, other.name if isinstance(other, Tensor) else np.asarray(other, float))
        return Tensor(self.graph, name, like(np.ones(self.shape), np.ones(getattr(other, "shape", ()))).shape)

    def __add__(self, other: "Tensor | Array") -> "Tensor":
        return self._with("Add", np.add, other)

    def __mul__(self, other: "Tensor | Array") -> "Tensor":
        return self._with("Mul", np.multiply, other)

    def __truediv__(self, other: Array | float) -> "Tensor":
        return self._with("Div", np.divide, other)

    def __matmul__(self, other: "Tensor | Array") -> "Tensor":
        return self._with("MatMul", np.matmul, other)

    def tanh(self) -> "Tensor":
        return Tensor(self.graph, self.graph("Tanh", self.name), self.shape)

    def reshape(self, *shape: int) -> "Tensor":
        shape = np.ones(self.shape).reshape(shape).shape
        return Tensor(self.graph, self.graph("Reshape", self.name, np.array([0, *shape[1:]], np.int64)), shape)

    def __getitem__(self, index: Any) -> "Tensor":
        """Only to add an axis of one entry, or to take one away."""
        return self.reshape(*np.ones(self.shape)[index].shape)
