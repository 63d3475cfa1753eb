"""The folder behind `record`: a bounded draw of a model's calls, one .npz file each."""

from __future__ import annotations

import dataclasses
import datetime
import heapq
import os
import random
import secrets
import threading
import zipfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bitwright._error import Error

Feeds: TypeAlias = Mapping[str, NDArray[Any]]


@dataclasses.dataclass(frozen=True)
class Limits:
    samples: int
    size: float
    seed: int


@dataclasses.dataclass(order=True, frozen=True)
class _Call:
    lot: float
    size: int
    path: Path


@dataclasses.dataclass
class _Kind:
    """Every call draws a lot. Those above the bar are kept, so each call of the run has the same chance."""

    bar: float = -1
    kept: list[_Call] = dataclasses.field(default_factory=list)  # a heap


class Recording:
    """Only ever removes files that it wrote itself. Calls may come from several threads."""

    def __init__(self, folder: Path, limits: Limits) -> None:
        self.folder = folder.absolute()
        self.limits = limits
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Error(f"{folder}: cannot make this folder ({error.strerror}); choose another") from error
        self._start()

    def add(self, feeds: Feeds) -> None:
        if self._process != os.getpid():
            self._start()  # The files so far are those of the process that this one was forked from.
        with self._lock:
            path = self.folder / f"{self._prefix}-{self._calls:09}.npz"
            call = _Call(self._random.random(), sum(array.nbytes for array in feeds.values()), path)
            self._calls += 1
            kind = self._kinds[_kind_of(feeds)]
            if call.lot <= kind.bar:
                return
            _write(feeds, path)
            heapq.heappush(kind.kept, call)
            self._count += 1
            self._size += call.size
            while self._count > self.limits.samples or (self._count > 1 and self._size > self.limits.size):
                self._remove_one()

    def _start(self) -> None:
        now = datetime.datetime.now(datetime.timezone.utc)
        self._prefix = f"{now:%Y%m%d-%H%M%S-%f}-{secrets.token_hex(3)}"
        self._lock = threading.Lock()
        self._random = random.Random(self.limits.seed)
        self._kinds: defaultdict[object, _Kind] = defaultdict(_Kind)
        self._calls = self._count = self._size = 0
        self._process = os.getpid()

    def _remove_one(self) -> None:
        """From the commonest kind, so that a rare one survives."""
        kind = max(self._kinds.values(), key=lambda own: len(own.kept))
        call = heapq.heappop(kind.kept)
        kind.bar = call.lot
        self._count -= 1
        self._size -= call.size
        call.path.unlink(missing_ok=True)


def _kind_of(feeds: Feeds) -> object:
    """What tends to choose a model's branch: which inputs are empty, and how its switches are set."""
    empty = (name for name, array in feeds.items() if array.size == 0)
    on = (name for name, array in feeds.items() if array.size == 1 and array.dtype == bool and array.item())
    return frozenset(empty), frozenset(on)


def _write(feeds: Feeds, path: Path) -> None:
    """Not numpy.savez, which takes the names as keywords, beside its own `file` and `allow_pickle`."""
    hidden = path.with_name(f".{path.name}")
    try:
        with zipfile.ZipFile(hidden, "w") as archive:
            for name, array in feeds.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(array, order="C"), allow_pickle=False)
        hidden.rename(path)
    except OSError as error:
        raise Error(f"{path.parent}: cannot record a call there ({error.strerror}); choose another folder") from error
    finally:
        hidden.unlink(missing_ok=True)
