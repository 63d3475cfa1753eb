"""--ray, on one local cluster of three worker processes."""

import collections
import importlib.util
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
import ray_cluster
from mxnet_files import conv_net
from nets import Job, net, normal, outputs, residual_net, snr
from test_budgets import FRESH, both, with_fragile_layer
from test_streaming import FRAMES, integrator
from test_tflite_quantize import IMAGE, small_cnn

import bitwright

pytestmark = [
    pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs ray"),
    pytest.mark.xdist_group("ray"),
]

# Runs as each process of the cluster starts. A worker logs its tasks, and files beside this one make it misbehave.
SITE = """
import hashlib, os, pathlib, signal, sys
folder = pathlib.Path(__file__).parent
if any(word.endswith("default_worker.py") for word in sys.orig_argv[:2]):
    import bitwright
    serve = bitwright._native.serve

    def logged(parcels, threads):
        kind = ["shard", "trial"][parcels[0][0][0]]
        with open(folder / "log", "a") as log:
            print(kind, hashlib.sha1(b"".join(parcels[-1])).hexdigest(), os.getpid(), file=log)
        try:
            os.remove(folder / "die once")
        except FileNotFoundError:
            return serve(parcels, threads)
        os.kill(os.getpid(), signal.SIGKILL)

    bitwright._native.serve = logged
    if (folder / "no bitwright").exists():
        sys.modules["bitwright"] = None
"""


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.address = (folder / "address").read_text()
        self.options = {"ray": self.address, "threads": 1}

    def tasks(self, kind):
        """What each call of a worker was given."""
        lines = (self.folder / "log").read_text().splitlines()
        return [line.split()[1] for line in lines if line.startswith(kind)]


@pytest.fixture(scope="module")
def running():
    # pytest's own folders have names too long for Ray's sockets.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name, pytest.MonkeyPatch.context() as patch:
        folder = Path(name)
        for variable, value in ray_cluster.environment().items():
            patch.setenv(variable, value)
        (folder / "sitecustomize.py").write_text(SITE)
        path = os.pathsep.join([name, str(Path(bitwright.__file__).parents[1])])
        start = [sys.executable, ray_cluster.__file__, name, "3"]
        with subprocess.Popen(start, stdin=subprocess.PIPE, env={**os.environ, "PYTHONPATH": path}) as process:
            while not (folder / "address").exists():
                assert process.poll() is None
                time.sleep(0.1)
            import ray

            handler = signal.getsignal(signal.SIGTERM)
            try:
                # A connection that lasts also keeps its workers.
                ray.init((folder / "address").read_text(), log_to_driver=False)
                yield Cluster(folder)
            finally:
                ray.shutdown()
                signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def cluster(running):
    (running.folder / "log").write_text("")
    return running


def program(*arguments, code=0, before="pass"):
    """The Python package's command, as the native one has no Ray."""
    script = f"import sys; {before}; from bitwright.__main__ import main; sys.exit(main())"
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done


def read_statistics(path):
    content, place = path.read_bytes(), 24

    def take(size):
        nonlocal place
        start, place = place, place + size + -size % 8
        return content[start : start + size]

    def number():
        return struct.unpack("<q", take(8))[0]

    arrays = {}
    for _ in range(number()):
        name, dtype = take(number()).decode(), np.dtype(take(number()).decode())
        size = int(np.prod([number() for _ in range(number())]))
        arrays[name] = np.frombuffer(take(size * dtype.itemsize), dtype)
    return arrays


def assert_same_statistics(cluster, folder, model, data, **options):
    bitwright.calibrate(model, data, folder / "here", **options)
    bitwright.calibrate(model, data, folder / "there", **cluster.options, **options)
    here, there = read_statistics(folder / "here"), read_statistics(folder / "there")
    assert here.keys() == there.keys()
    assert any(name.startswith("products/") for name in here)
    for name, expected in here.items():
        if name.startswith(("products/", "sums/", "moving/", "columns/")):
            np.testing.assert_allclose(there[name], expected, 0, 1e-5 * np.abs(expected).max(), err_msg=name)
        else:
            np.testing.assert_array_equal(there[name], expected, name)


def test_shards_merge_to_the_statistics_of_one_machine(cluster, tmp_path):
    # An image has more patches than are taken, so each sample draws its own.
    model = net("(float[N,3,32,32] x) => (float[N,4,30,30] y) { y = Conv(x, w) }", w=(4, 3, 3, 3))
    growing = normal(150, 3, 32, 32) * np.linspace(1, 3, 150, dtype="f")[:, None, None, None]
    assert_same_statistics(cluster, tmp_path, model, growing)
    assert len(cluster.tasks("shard")) == 10


def test_a_stream_keeps_its_state_across_shards(cluster, tmp_path):
    assert_same_statistics(cluster, tmp_path, integrator(), FRAMES, feedback="next=state", samples=90)
    assert len(cluster.tasks("shard")) == 6


def test_a_worker_that_dies_costs_only_its_shard(cluster, tmp_path):
    (cluster.folder / "die once").touch()
    assert_same_statistics(cluster, tmp_path, residual_net(), normal(80, 8, 8, 8))
    assert sorted(collections.Counter(cluster.tasks("shard")).values()) == [1, 1, 1, 1, 2]


def test_the_number_of_workers_does_not_change_the_bytes(cluster, tmp_path):
    for name, threads in [("three", 1), ("one", 3)]:
        bitwright.calibrate(residual_net(), normal(80, 8, 8, 8), tmp_path / name, ray="auto", threads=threads)
    assert (tmp_path / "three").read_bytes() == (tmp_path / "one").read_bytes()


def test_the_command_holds_out_the_same_samples_and_saves_no_address(cluster, tmp_path):
    job = Job(tmp_path, residual_net(), normal(72, 8, 8, 8))
    expected = job.quantize("--effort", "fast").out.read_bytes()
    job.out.unlink()
    options = ["--effort", "fast", "--ray", cluster.address, "--save-recipe", tmp_path / "recipe.json"]
    done = program("quantize", job.model, "--data", job.data, "-o", job.out, *options)
    assert job.out.read_bytes() == expected
    assert not done.stderr
    assert len(cluster.tasks("shard")) == 4
    assert "ray" not in json.loads((tmp_path / "recipe.json").read_text())


def test_training_calibrates_on_the_cluster(cluster, tmp_path):
    job = Job(tmp_path, residual_net(), normal(48, 8, 8, 8))
    bitwright.train(job.model, job.samples, epochs=1, **cluster.options).save(job.out)
    assert job.snr() > 25
    assert len(cluster.tasks("shard")) == 3


def test_a_bad_sample_is_named_as_on_one_machine_and_not_tried_again(cluster, tmp_path):
    model = net("(float[N,4] x) => (float[N,4] y) { r = Sqrt(x) y = MatMul(r, w) }", w=(4, 4))
    data = np.abs(normal(32, 4))
    data[21] = -1
    with pytest.raises(bitwright.Error, match=r"\[21\]: the float model turns it into NaN"):
        bitwright.calibrate(model, data, tmp_path / "stats", **cluster.options)
    assert len(cluster.tasks("shard")) == 2
    assert not (tmp_path / "stats").exists()


@pytest.mark.parametrize("budget", ["min_snr", "max_drop"])
def test_workers_try_the_mixes_of_a_search(cluster, tmp_path, budget):
    job = Job(tmp_path, with_fragile_layer(), normal(128, 16, 4, 4))
    labels = outputs(job.model, job.samples).argmax(1)
    options = {"min_snr": 20} if budget == "min_snr" else {"max_drop": 5, "labels": labels}
    result = bitwright.quantize(job.model, job.samples, **options, **cluster.options)
    result.save(job.out)
    expected, actual = both(job, FRESH[:50])
    assert snr(expected, actual) >= 20
    raised = {node.name for node in result.report.nodes if node.precision != "int8"}
    assert {"blow_up", "take_back"} & raised
    assert budget == "max_drop" or not {"first", "last"} & raised
    points = result.report.search.points
    assert len(points) - 1 == len(cluster.tasks("trial")) > 1
    assert [point.cost for point in points if point.chosen] == [min(point.cost for point in points if point.met)]
    assert all((point.drop is not None) == (budget == "max_drop") for point in points)


def mxnet_case(folder):
    return conv_net().save(folder), normal(48, 3, 8, 8), {"exclude_op": "FullyConnected"}


def tflite_case(folder):
    return small_cnn(folder / "net.tflite"), normal(48, *IMAGE[1:]), {}


def stream_case(folder):
    model = net(
        """(float[N,16] state, float[N,16] x) => (float[N,16] y, float[N,16] next) {
            [kept] a = MatMul(state, w1)
            [fresh] b = MatMul(x, w2)
            c = Add(a, b)
            next = Tanh(c)
            [hidden] d = MatMul(next, w3)
            e = Relu(d)
            [head] y = MatMul(e, w4)
        }""",
        **dict.fromkeys(["w1", "w2", "w3", "w4"], (16, 16)),
    )
    return model, FRAMES[:60], {"feedback": "next=state"}


def table_case(folder):
    (folder / "ranges.csv").write_text("name,min,max\nx,-40,40\n")
    return residual_net(), normal(48, 8, 8, 8), {"range_table": folder / "ranges.csv"}


@pytest.mark.parametrize("case", [mxnet_case, tflite_case, stream_case, table_case])
def test_a_worker_measures_a_mix_as_one_machine_does(cluster, tmp_path, case):
    model, data, options = case(tmp_path)
    options |= {"effort": "fast", "held_out": 12, "keep_failed": True}
    points = bitwright.quantize(model, data, min_snr=150, **options, **cluster.options).report.search.points
    assert len(points) - 1 == len(cluster.tasks("trial")) > 0
    # The first and the last were built by this process.
    assert len(points) > 2
    for point in points[1:-1][:3]:
        report = bitwright.quantize(model, data, mix=point.raised, **options).report
        assert min(output.snr_db for output in report.outputs) == pytest.approx(point.snr_db, abs=0.01)
        assert report.size_after == point.size


def test_a_metric_keeps_the_search_in_this_process(cluster, tmp_path):
    job = Job(tmp_path, with_fragile_layer(), normal(48, 16, 4, 4))
    expected = outputs(job.model, FRESH[:20])

    def metric(path):
        return -np.abs(outputs(path, FRESH[:20]) - expected).mean()

    report = bitwright.quantize(job.model, job.samples, max_drop=0.03, metric=metric, **cluster.options).report
    assert any("Ray only calibrated" in note for note in report.notes)
    assert cluster.tasks("shard")
    assert not cluster.tasks("trial")


def refusal(model, samples_file, address, code=1, **options):
    output = model.with_name("out.onnx")
    done = program("quantize", model, "--data", samples_file, "-o", output, "--ray", address, code=code, **options)
    assert not output.exists()
    [line] = done.stderr.splitlines()
    return line


def test_workers_without_bitwright(cluster, model, samples_file):
    (cluster.folder / "no bitwright").touch()
    try:
        assert "cannot import bitwright" in refusal(model, samples_file, cluster.address)
    finally:
        (cluster.folder / "no bitwright").unlink()


def test_workers_with_another_version(cluster, model, samples, monkeypatch):
    monkeypatch.setattr(bitwright._native, "version", lambda: "0.0.1")
    with pytest.raises(bitwright.Error, match=f"has bitwright {bitwright.__version__}; install bitwright 0.0.1"):
        bitwright.quantize(model, samples, **cluster.options)


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def test_nothing_at_the_address(running, model, samples_file, closed_port):
    assert "nothing answers there" in refusal(model, samples_file, closed_port)


def test_a_process_joins_one_cluster(cluster, model, samples, closed_port):
    with pytest.raises(bitwright.Error, match=f"has joined the cluster at {cluster.address}"):
        bitwright.quantize(model, samples, ray=closed_port)


def test_ray_is_not_installed(model, samples_file, closed_port):
    line = refusal(model, samples_file, closed_port, before="sys.modules['ray'] = None")
    assert "pip install 'bitwright[ray]'" in line
