"""Containers, and the layers without parameters as classes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from bitwright import _nn

if TYPE_CHECKING:
    from bitwright._nn import _Padding, _Sizes


class Sequential(_nn.Chain):
    """Feeds each module's outputs to the next. It is indexed like a list."""

    def append(self, module: _nn.Module) -> None:
        names = dict(self.named_children())
        self.add_module(next(str(i) for i in range(len(names), 2 * len(names) + 1) if str(i) not in names), module)

    def __len__(self) -> int:
        return len(self.children())

    def __iter__(self) -> Iterator[_nn.Module]:
        return iter(self.children())

    def __getitem__(self, index: int | slice) -> Any:
        """A slice shares its modules with this one."""
        return Sequential(*self.children()[index]) if isinstance(index, slice) else self.children()[index]

    def __setitem__(self, index: int, module: _nn.Module) -> None:
        self.add_module(self.named_children()[index][0], module)


class ModuleList(Sequential):
    """Holds modules for a forward() of your own. Those in a plain list would not be trained or saved."""

    def __init__(self, modules: Iterable[_nn.Module] = ()) -> None:
        super().__init__(*modules)


class ReLU(_nn.Formula):
    def __init__(self) -> None:
        super().__init__(_nn.relu())


class ReLU6(_nn.Formula):
    def __init__(self) -> None:
        super().__init__(_nn.relu6())


class Softmax(_nn.Formula):
    def __init__(self, dim: int = -1) -> None:
        super().__init__(_nn.softmax(dim))


class Flatten(_nn.Formula):
    """To [batch, everything else]."""

    def __init__(self) -> None:
        super().__init__(_nn.flatten())


class MaxPool(_nn.Formula):
    """The stride is the kernel's size unless it is given."""

    def __init__(self, kernel_size: _Sizes, stride: _Sizes | None = None, padding: _Padding = 0) -> None:
        super().__init__(_nn.max_pool(kernel_size, stride, padding))


class AvgPool(_nn.Formula):
    """The stride is the kernel's size unless it is given. Padding counts as zeros."""

    def __init__(self, kernel_size: _Sizes, stride: _Sizes | None = None, padding: _Padding = 0) -> None:
        super().__init__(_nn.average_pool(kernel_size, stride, padding))


class GlobalAvgPool(_nn.Formula):
    """To [batch, channels, 1, 1]."""

    def __init__(self) -> None:
        super().__init__(_nn.global_average_pool())
