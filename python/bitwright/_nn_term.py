"""The symbolic values that forward() and a loss compute with."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from types import EllipsisType
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from bitwright import _nn
from bitwright._error import Error

Operand: TypeAlias = "Term | _nn.Parameter | ArrayLike"
_Axes: TypeAlias = int | Sequence[int] | None
_Index: TypeAlias = "int | slice | EllipsisType | Term | None"


def op(name: str, /, *inputs: Operand | None, **attributes: Any) -> Term:
    """Any operator of ONNX's opset 21. Numbers and arrays become constants, and None omits an input."""
    return _nn.emit(name, inputs, attributes, 1)[0]


def op_with_outputs(count: int, name: str, /, *inputs: Operand | None, **attributes: Any) -> tuple[Term, ...]:
    return _nn.emit(name, inputs, attributes, count)


def cat(terms: Sequence[Operand], dim: int = 0) -> Term:
    return op("Concat", *terms, axis=dim)


def _sizes(sizes: Sequence[int | Term]) -> Operand:
    if any(isinstance(size, Term) for size in sizes):
        return cat([size.unsqueeze(0) if isinstance(size, Term) else [size] for size in sizes])
    return np.array(sizes, np.int64)


def _promoted(name: str, *operands: Any) -> Term:
    """ONNX converts no types, so an operator's two sides get one first, much as in PyTorch."""
    values = [x[...] if isinstance(x, _nn.Parameter) else x for x in operands]
    names = [_nn.describe(x)[0] for x in values if isinstance(x, Term)]
    if not all(own in np.sctypeDict for own in names):
        return op(name, *values)
    constants = [x if isinstance(x, int) else np.asarray(x).dtype for x in values if not isinstance(x, Term)]
    dtype = np.result_type(*names, *constants)
    if floats := [own for own in names if np.dtype(own).kind == "f"]:
        dtype = np.result_type(*floats)
    elif name == "Div" or dtype.kind == "f":
        dtype = np.dtype(np.float32)
    return op(name, *(x.astype(dtype) if isinstance(x, Term) else np.asarray(x, dtype) for x in values))


def _spread(arguments: tuple[Any, ...]) -> Any:
    """Takes f((2, 3)) as f(2, 3)."""
    return arguments[0] if len(arguments) == 1 and isinstance(arguments[0], tuple | list) else arguments


class Term:
    """Stands for an array while a module is traced. It has a type and a shape, but no values."""

    __module__ = "bitwright.nn"
    __array_ufunc__ = None  # Makes NumPy leave `array * term` to the term.

    def __init__(self, trace: int, id: int) -> None:
        self._trace = trace
        self._id = id

    @property
    def dtype(self) -> np.dtype[Any]:
        name = _nn.describe(self)[0]
        if name not in np.sctypeDict:
            raise Error("a term's type cannot be inferred; check the inputs of the op that made it")
        return np.dtype(name)

    @property
    def shape(self) -> tuple[Any, ...]:
        """A size that is not fixed, such as the batch's in an export, is a scalar term."""
        return tuple(size if size >= 0 else op("Shape", self)[axis] for axis, size in enumerate(self._sizes()))

    @property
    def ndim(self) -> int:
        return len(self._sizes())

    @property
    def T(self) -> Term:
        return self.permute(*reversed(range(self.ndim)))

    def reshape(self, *shape: int | Term | Sequence[int | Term]) -> Term:
        return op("Reshape", self, _sizes(_spread(shape)))

    def flatten(self, start_dim: int = 0) -> Term:
        # In a Reshape, 0 keeps a size.
        return op("Flatten", self) if start_dim == 1 else self.reshape(*[0] * self._axis(start_dim), -1)

    def permute(self, *dims: int | Sequence[int]) -> Term:
        order = [self._axis(dim) for dim in _spread(dims)]
        if sorted(order) != list(range(self.ndim)):
            raise IndexError(f"{order} does not name each of a term's {self.ndim} axes once")
        return op("Transpose", self, perm=order)

    def transpose(self, dim0: int, dim1: int) -> Term:
        swapped = {self._axis(dim0): dim1, self._axis(dim1): dim0}
        return self.permute([swapped.get(axis, axis) for axis in range(self.ndim)])

    def squeeze(self, dim: int) -> Term:
        return op("Squeeze", self, [dim])

    def unsqueeze(self, dim: int) -> Term:
        return op("Unsqueeze", self, [dim])

    def sum(self, dim: _Axes = None, keepdim: bool = False) -> Term:
        return self._reduce("ReduceSum", dim, keepdim)

    def mean(self, dim: _Axes = None, keepdim: bool = False) -> Term:
        return self._reduce("ReduceMean", dim, keepdim)

    def amax(self, dim: _Axes = None, keepdim: bool = False) -> Term:
        return self._reduce("ReduceMax", dim, keepdim)

    def clamp(self, min: float | None = None, max: float | None = None) -> Term:
        return op(
            "Clip",
            self,
            *(np.array(end, self.dtype) if isinstance(end, int | np.integer) else end for end in (min, max)),
        )

    def softmax(self, dim: int = -1) -> Term:
        return op("Softmax", self, axis=dim)

    def log_softmax(self, dim: int = -1) -> Term:
        return op("LogSoftmax", self, axis=dim)

    def relu(self) -> Term:
        return op("Relu", self)

    def sigmoid(self) -> Term:
        return op("Sigmoid", self)

    def tanh(self) -> Term:
        return op("Tanh", self)

    def exp(self) -> Term:
        return op("Exp", self)

    def log(self) -> Term:
        return op("Log", self)

    def sqrt(self) -> Term:
        return op("Sqrt", self)

    def abs(self) -> Term:
        return op("Abs", self)

    def astype(self, dtype: DTypeLike) -> Term:
        """float64 stands for float32, as it does in a module's inputs."""
        wanted = np.dtype(np.float32 if np.dtype(dtype) == np.float64 else dtype)
        if _nn.describe(self)[0] == wanted.name:
            return self
        return op("Cast", self, to=_nn.onnx_type(np.zeros((), wanted)))

    def detach(self) -> Term:
        """The same values, with no gradient passing back through them."""
        return _nn.detach(self)

    def __getitem__(self, key: _Index | tuple[_Index, ...]) -> Term:
        keys = list(key) if isinstance(key, tuple) else [key]
        free = self.ndim - sum(item is not None and item is not ... for item in keys)
        if free < 0 or sum(item is ... for item in keys) > 1:
            raise IndexError(f"too many indices for a term with {self.ndim} axes")
        given = [item for item in keys if not isinstance(item, slice | EllipsisType | None)]
        picks = [item if isinstance(item, Term) else np.asarray(item) for item in given]
        if any(item.dtype.kind not in "iu" for item in picks):
            raise IndexError("a term's indices must be integers; multiply by a mask, or use nn.op('Where', ...)")
        if sum(item.ndim > 0 for item in picks) > 1:
            raise IndexError("a term takes one array of indices at a time; use nn.op('GatherElements', ...)")
        result, axis = self, 0
        for item in keys:
            if item is ...:
                axis += free
            elif item is None:
                result, axis = result.unsqueeze(axis), axis + 1
            elif isinstance(item, slice):
                result, axis = result._slice(axis, item), axis + 1
            else:
                result = op("Gather", result, item, axis=axis)
                axis += item.ndim if isinstance(item, Term) else np.ndim(item)
        return result

    def __iter__(self) -> Iterator[Term]:
        return (self[index] for index in range(self.shape[0]))

    def __bool__(self) -> NoReturn:
        raise Error(
            "a term has no values while forward() is traced, so `if` cannot test it; use nn.op('Where', ...)", 2
        )

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Error("a term has no values while forward() is traced, so NumPy cannot read it; use nn.op()", 2)

    def __repr__(self) -> str:
        try:
            return "Term({}, {})".format(*_nn.describe(self))
        except Error:
            return "Term(of a finished trace)"

    def __neg__(self) -> Term:
        return op("Neg", self)

    __abs__ = abs

    def __add__(self, other: Operand) -> Term:
        return _promoted("Add", self, other)

    def __radd__(self, other: Operand) -> Term:
        return _promoted("Add", other, self)

    def __sub__(self, other: Operand) -> Term:
        return _promoted("Sub", self, other)

    def __rsub__(self, other: Operand) -> Term:
        return _promoted("Sub", other, self)

    def __mul__(self, other: Operand) -> Term:
        return _promoted("Mul", self, other)

    def __rmul__(self, other: Operand) -> Term:
        return _promoted("Mul", other, self)

    def __truediv__(self, other: Operand) -> Term:
        return _promoted("Div", self, other)

    def __rtruediv__(self, other: Operand) -> Term:
        return _promoted("Div", other, self)

    def __matmul__(self, other: Operand) -> Term:
        return _promoted("MatMul", self, other)

    def __rmatmul__(self, other: Operand) -> Term:
        return _promoted("MatMul", other, self)

    def __pow__(self, other: Operand) -> Term:
        return _promoted("Pow", self, other)

    def __rpow__(self, other: float) -> Term:
        return _promoted("Pow", other, self)

    def __lt__(self, other: Operand) -> Term:
        return _promoted("Less", self, other)

    def __le__(self, other: Operand) -> Term:
        return _promoted("LessOrEqual", self, other)

    def __gt__(self, other: Operand) -> Term:
        return _promoted("Greater", self, other)

    def __ge__(self, other: Operand) -> Term:
        return _promoted("GreaterOrEqual", self, other)

    def __eq__(self, other: Operand) -> Term:  # type: ignore[override]
        return _promoted("Equal", self, other)

    def __ne__(self, other: Operand) -> Term:  # type: ignore[override]
        return op("Not", self == other)

    def _sizes(self) -> list[int]:
        sizes = _nn.describe(self)[1]
        if sizes is None:
            raise Error("a term's shape cannot be inferred; check that the inputs of the ops before it fit together")
        return sizes

    def _axis(self, dim: int) -> int:
        if not -self.ndim <= dim < self.ndim:
            raise IndexError(f"a term with {self.ndim} axes has no axis {dim}")
        return dim % self.ndim

    def _reduce(self, name: str, dim: _Axes, keepdim: bool) -> Term:
        return op(name, self, None if dim is None else np.array(dim, np.int64, ndmin=1), keepdims=keepdim)

    def _slice(self, axis: int, part: slice) -> Term:
        if part.start is None and part.stop is None and part.step is None:
            return self
        step = 1 if part.step is None else part.step
        first, last = (0, 2**62) if step > 0 else (-1, -(2**62))
        start, stop = first if part.start is None else part.start, last if part.stop is None else part.stop
        return op("Slice", self, _sizes([start]), _sizes([stop]), [axis], [step])
