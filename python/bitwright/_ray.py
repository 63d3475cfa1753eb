"""Runs the native library's tasks on a Ray cluster. Ray places them, carries their bytes and retries them."""

from __future__ import annotations

import os
import socket
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

from bitwright._error import Error
from bitwright._load import native

Parcel: TypeAlias = list[Any]  # of byte arrays

_RETRIES = 3
_PATIENCE = 5  # seconds

# Ray reads these as it is imported.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ.setdefault("RAY_DISABLE_FAILURE_SIGNAL_HANDLER", "1")  # It would take SIGTERM for a crash.
os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "1")  # By default it tries a dead address for many minutes.
os.environ.setdefault("RAY_py_gcs_connect_timeout_s", str(_PATIENCE))
try:
    import ray
except ImportError as error:
    raise Error(f"--ray needs Ray, which cannot be imported ({error}); run pip install 'bitwright[ray]'") from error


class _Connection:
    """Lasts while any job uses it. One that the caller made with ray.init() is used as it is, and stays."""

    _lock = threading.Lock()
    _current: Callable[[], _Connection | None] = staticmethod(lambda: None)

    @classmethod
    def to(cls, address: str) -> _Connection:
        with cls._lock:
            connection = cls._current() or cls()
            if not ray.is_initialized():
                _connect(address)
                weakref.finalize(connection, ray.shutdown)
            elif address not in ("auto", joined := ray.get_runtime_context().gcs_address):
                raise Error(f"--ray {address}: this process has joined the cluster at {joined}; give that, or auto")
            cls._current = weakref.ref(connection)
            return connection


def _connect(address: str) -> None:
    if address != "auto":
        host, _, port = address.rpartition(":")
        try:
            socket.create_connection((host.strip("[]"), int(port)), _PATIENCE).close()
        except (OSError, ValueError) as error:
            raise Error(
                f"--ray {address}: nothing answers there ({error}); start a cluster with 'ray start'"
            ) from error
    try:
        # On the main thread, Ray would replace the program's handler of SIGTERM.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(ray.init, address, logging_level="error", log_to_driver=False).result()
    except Exception as error:
        raise Error(
            f"--ray {address}: cannot join a Ray cluster there ({_last_line(error)}); this machine must be one of its "
            "nodes, which 'ray start --address' makes it"
        ) from error


def _last_line(error: BaseException) -> str:
    return str(error).strip().rpartition("\n")[2]


def _task() -> Callable[..., Parcel | tuple[str, int]]:
    """A nested function is pickled whole, so a worker can run it without bitwright, and say so."""
    version = native.version()

    def bitwright_task(threads: int, *parcels: Parcel) -> Parcel | tuple[str, int]:
        worker = f"the Ray worker on {socket.gethostname()}"
        advice = f"install bitwright {version} on every node"
        try:
            import bitwright
        except ImportError as error:
            return f"{worker} cannot import bitwright ({error}); {advice}", 1
        if bitwright.__version__ != version:
            return f"{worker} has bitwright {bitwright.__version__}; {advice}", 1
        try:
            return bitwright._native.serve(list(parcels), threads)
        except bitwright.Error as error:
            return str(error), error.exit_code

    return bitwright_task


class Cluster:
    def __init__(self, address: str, threads: int, gpu: bool) -> None:
        self._connection = _Connection.to(address)
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        nodes = [node for node in nodes if node.get("CPU", 0) >= 1 and node.get("GPU", 0) >= gpu]
        if not nodes:
            wanted = "a GPU and a CPU" if gpu else "a CPU"
            raise Error(f"--ray {address}: no node offers {wanted}; add one with 'ray start --address'")
        cores = [int(node["CPU"]) for node in nodes]
        self._threads = min(threads, max(cores)) if threads else min(cores)
        self.slots = sum(count // self._threads for count in cores)
        # Without max_calls, Ray would start a new process after each task that had a GPU.
        options = {"num_cpus": self._threads, "num_gpus": int(gpu), "max_retries": _RETRIES, "max_calls": 0}
        self._remote = ray.remote(**options)(_task())

    def store(self, parcel: Parcel) -> object:
        try:
            return ray.put(parcel)
        except ray.exceptions.RayError as error:
            raise Error(f"Ray cannot store the model and the samples: {_last_line(error)}") from error

    def start(self, stored: list[object]) -> Task:
        return Task(self._remote.remote(self._threads, *stored), stored)


class Task:
    def __init__(self, reference: object, stored: list[object]) -> None:
        self._reference = reference
        self._stored = stored  # Ray needs them again if the node that holds the result dies.
        self._cancel = weakref.finalize(self, ray.cancel, reference)

    def result(self) -> Parcel | None:
        try:
            if not ray.wait([self._reference], timeout=0.1)[0]:
                return None
            self._cancel.detach()
            result: Parcel | tuple[str, int] = ray.get(self._reference)
        except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError) as error:
            raise Error(
                f"Ray's workers died {_RETRIES + 1} times on one task; if memory ran out, give each task a whole node "
                "by leaving out --threads"
            ) from error
        except ray.exceptions.RayError as error:
            raise Error(f"a task failed on Ray: {_last_line(error)}") from error
        if isinstance(result, tuple):
            raise Error(*result)
        return result
