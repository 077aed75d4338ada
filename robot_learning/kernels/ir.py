"""A writer of LLVM IR for functions on vectors of doubles.

Every function has the signature `void kernel(i64 count, i64* table)`. The table holds an
address and a row stride in bytes for each array.
"""

import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

SYMBOL = "kernel"


class Writer:
    """Collects the instructions of one function. Values are their IR names."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.vector = f"<{lanes} x double>"
        self._lines = ["entry:"]
        self._block = "entry"
        self._declarations: set[str] = set()
        self._names = 0

    def text(self) -> str:
        """Return the finished module."""
        head = f"define void @{SYMBOL}(i64 %count, ptr %table) nounwind {{"
        return "\n".join([*sorted(self._declarations), head, *self._lines, "ret void", "}"])

    def _name(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def emit(self, instruction: str) -> str:
        """Append an instruction and return its value."""
        name = f"%{self._name()}"
        self._lines.append(f"{name} = {instruction}")
        return name

    @contextmanager
    def loop(self, stop: int | str, step: int = 1, carried: list[str] | None = None) -> Iterator[str]:
        """Yield the index of a loop that runs at least once. Loops do not nest.

        The body reads and replaces the vectors in `carried`, which then hold the results.
        """
        carried = [] if carried is None else carried
        before, self._block = self._block, self._name()
        body, index, initial = self._block, f"%{self._name()}", list(carried)
        self._lines += [f"br label %{body}", f"{body}:"]
        top = len(self._lines)
        carried[:] = current = [f"%{self._name()}" for _ in carried]
        yield index
        following = self.emit(f"add i64 {index}, {step}")
        self._lines[top:top] = [f"{index} = phi i64 [0, %{before}], [{following}, %{body}]"] + [
            f"{name} = phi {self.vector} [{first}, %{before}], [{last}, %{body}]"
            for name, first, last in zip(current, initial, carried, strict=True)
        ]
        more = self.emit(f"icmp slt i64 {following}, {stop}")
        self._block = self._name()
        self._lines += [f"br i1 {more}, label %{body}, label %{self._block}", f"{self._block}:"]

    def argument(self, index: int) -> tuple[str, str]:
        """Return the address and the row stride of an array."""
        address = self.emit(f"load ptr, ptr {self.offset('%table', 2 * index)}")
        return address, self.emit(f"load i64, ptr {self.offset('%table', 2 * index + 1)}")

    def offset(self, address: str, doubles: int | str) -> str:
        """Return `address` advanced by a number of doubles."""
        return self.emit(f"getelementptr inbounds double, ptr {address}, i64 {doubles}")

    def constant(self, value: float) -> str:
        """Return `value` in every lane."""
        return f"splat (double 0x{struct.pack('>d', value).hex()})"

    def unit(self, lane: int) -> str:
        """Return one in `lane` and zero elsewhere; all zeros if there is no such lane."""
        return "<" + ", ".join(f"double {float(i == lane)}" for i in range(self.lanes)) + ">"

    def shuffle(self, a: str, b: str, picks: Sequence[int], width: int | None = None) -> str:
        """Return the `picks` from two vectors of `width`, laid end to end."""
        kind = f"<{width or self.lanes} x double>"
        mask = ", ".join(f"i32 {pick}" for pick in picks)
        return self.emit(f"shufflevector {kind} {a}, {kind} {b}, <{len(picks)} x i32> <{mask}>")

    def load(self, address: str, at: int, width: int | None = None) -> str:
        """Read `width` doubles into the first lanes; the other lanes repeat the first."""
        width = width or self.lanes
        value = self.emit(f"load <{width} x double>, ptr {self.offset(address, at)}, align 8")
        if width == self.lanes:
            return value
        return self.shuffle(value, "poison", [i if i < width else 0 for i in range(self.lanes)], width)

    def store(self, value: str, address: str, at: int, width: int | None = None) -> None:
        """Write the first `width` lanes."""
        width = width or self.lanes
        if width < self.lanes:
            value = self.shuffle(value, "poison", range(width))
        self._lines.append(f"store <{width} x double> {value}, ptr {self.offset(address, at)}, align 8")

    def transpose(self, rows: Sequence[str]) -> list[str]:
        """Transpose a square of vectors in log2(lanes) rounds of shuffles."""
        rows, lanes, bit = list(rows), range(self.lanes), 1
        while bit < self.lanes:
            low = [self.lanes + j - bit if j & bit else j for j in lanes]
            high = [pick + bit for pick in low]
            for i in (i for i in lanes if not i & bit):
                a, b = rows[i], rows[i + bit]
                rows[i], rows[i + bit] = self.shuffle(a, b, low), self.shuffle(a, b, high)
            bit *= 2
        return rows

    def arithmetic(self, operation: str, a: str, b: str) -> str:
        """Apply fadd, fsub, fmul or fdiv. Products may fuse with sums, and a divisor be inverted once."""
        return self.emit(f"{operation} contract arcp {self.vector} {a}, {b}")

    def compare(self, predicate: str, a: str, b: str) -> str:
        """Return a mask for `select`."""
        return self.emit(f"fcmp {predicate} {self.vector} {a}, {b}")

    def select(self, mask: str, a: str, b: str) -> str:
        """Return `a` where `mask` holds, else `b`."""
        return self.emit(f"select <{self.lanes} x i1> {mask}, {self.vector} {a}, {self.vector} {b}")

    def intrinsic(self, name: str, *operands: str) -> str:
        """Call one of LLVM's vector intrinsics."""
        callee = f"{self.vector} @llvm.{name}.v{self.lanes}f64"
        self._declarations.add(f"declare {callee}({', '.join([self.vector] * len(operands))})")
        return self.emit(f"call {callee}({', '.join(f'{self.vector} {x}' for x in operands)})")

    def multiply_add(self, a: str, b: str, c: str) -> str:
        """Return a·b + c."""
        return self.intrinsic("fmuladd", a, b, c)

    def sinusoid(self, x: str, cosine: bool) -> str:
        """Return sin x or cos x, inline: the Taylor series about the nearest multiple of π."""
        turns = self.intrinsic("rint", self.arithmetic("fmul", x, self.constant(1 / math.pi)))
        # π in three parts, the first so short that its product with `turns` is exact.
        head = round(math.pi * 2**20) / 2**20
        for part in (head, math.pi - head, math.sin(math.pi)):
            x = self.multiply_add(turns, self.constant(-part), x)
        square = self.arithmetic("fmul", x, x)
        terms = [self.constant((-1) ** k / math.factorial(2 * k + (not cosine))) for k in range(11)]
        series = terms.pop()
        for term in reversed(terms):
            series = self.multiply_add(series, square, term)
        if not cosine:
            series = self.arithmetic("fmul", series, x)
        half = self.arithmetic("fmul", turns, self.constant(0.5))
        even = self.compare("oeq", half, self.intrinsic("floor", half))
        return self.select(even, series, self.emit(f"fneg {self.vector} {series}"))
