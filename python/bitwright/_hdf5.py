"""Reads Samsung ONE's HDF5 data for the native library, which adds the file's name to each error."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from bitwright._data import to_native
from bitwright._error import Error

if TYPE_CHECKING:
    from bitwright._native import _Array

_LAYOUT = "save each input of each sample as /value/SAMPLE/INPUT, both counted from 0"
_LARGEST_DATASET = 2_000_000_000


class File:
    def __init__(self, path: os.PathLike[str]) -> None:
        try:
            import h5py
        except ImportError as error:
            raise Error("reading HDF5 needs h5py; run pip install 'bitwright[hdf5]'") from error
        self._h5py = h5py
        try:
            self._samples = _member(h5py.File(path, "r"), "value", h5py.Group)
            self.count = len(self._samples)
            self.raw = "rawData" in self._samples.attrs
        except (OSError, RuntimeError) as error:
            raise Error(f"it cannot be read as HDF5 ({error}); copy or save it again") from error

    def read(self, index: int) -> list[_Array]:
        try:
            sample = _member(self._samples, str(index), self._h5py.Group)
            return [_elements(_member(sample, str(i), self._h5py.Dataset)) for i in range(len(sample))]
        except (OSError, RuntimeError) as error:
            raise Error(f"it cannot be read ({error}); copy or save the file again") from error


def _member(group: Any, name: str, kind: type) -> Any:
    member = group.get(name)
    if not isinstance(member, kind):
        raise Error(f"it has no {kind.__name__.lower()} {group.name.rstrip('/')}/{name}; {_LAYOUT}")
    return member


def _elements(dataset: Any) -> _Array:
    if dataset.shape is not None and dataset.nbytes > _LARGEST_DATASET:
        raise Error(f"{dataset.name} takes {dataset.nbytes} bytes, over the limit of 2 GB; use smaller samples")
    array = to_native("", np.asarray(dataset[()]))
    if array is None:
        raise Error(f"{dataset.name} holds {dataset.dtype}, not numbers; {_LAYOUT}")
    return array
