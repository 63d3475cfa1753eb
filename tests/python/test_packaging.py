"""Each way to install, used from outside the checkout. All but the slow tests reuse what `make` compiled."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import onnx
import pytest
from bitwright._load import find_onnxruntime
from manual import blocks, write_photo_model

import bitwright

pytestmark = pytest.mark.unsanitized("its build is not for installing")

ROOT = Path(__file__).parents[2]
BUILD = Path(bitwright.__file__).parents[2]
USERS_ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name not in ("BITWRIGHT_ONNXRUNTIME", "CMAKE_PREFIX_PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
}


def output_of(*command, cwd=None, env=None):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def is_quantized(path):
    return any(node.op_type == "QuantizeLinear" for node in onnx.load(path).graph.node)


def assert_self_contained(binary, folder):
    libraries = dict(re.findall(r"(\S+) => (\S+)", output_of("ldd", binary, env=USERS_ENVIRONMENT)))
    assert libraries["libonnx.so"].startswith(str(folder))
    assert not libraries["libstdc++.so.6"].startswith(str(folder))
    assert all(path.startswith((str(folder), "/lib", "/usr/lib")) for path in libraries.values()), libraries


def assert_package_works(venv, model, samples_file):
    def run(program, *arguments):
        return output_of(venv / "bin" / program, *arguments, cwd=model.parent, env=USERS_ENVIRONMENT)

    run("bitwright", "quantize", model, "--data", samples_file, "-o", "command.onnx")
    run("python", "-c", "import bitwright; bitwright.quantize('net.onnx', 'samples.npz').save('python.onnx')")
    assert is_quantized(model.parent / "command.onnx")
    assert is_quantized(model.parent / "python.onnx")

    package = next(venv.glob("lib/*/site-packages/bitwright"))
    assert (package / "py.typed").exists()
    assert (package / "_native.pyi").exists()
    assert next(package.parent.glob("bitwright-*.dist-info")).name == f"bitwright-{bitwright.__version__}.dist-info"
    assert_self_contained(next(package.glob("_native.*.so")), venv)
    licensed = {text.parent.name for text in package.glob("lib/bitwright/licences/*/*")}
    assert licensed >= {"libonnx", "libprotobuf", "libopenblas", "libgfortran", "libjpeg-turbo", "nanobind"}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def native_environment():
    return {**USERS_ENVIRONMENT, "BITWRIGHT_ONNXRUNTIME": find_onnxruntime()}


def test_the_installed_executable_works(prefix, model, samples_file, native_environment, tmp_path):
    program = prefix / "bin/bitwright"
    output_of(program, "quantize", model, "--data", samples_file, "-o", tmp_path / "out.onnx", env=native_environment)

    assert is_quantized(tmp_path / "out.onnx")
    assert_self_contained(program, prefix)


def test_only_our_symbols_and_public_headers_are_installed(prefix):
    symbols = output_of("nm", "-D", "--defined-only", "-j", prefix / "lib/libbitwright.so").splitlines()

    # Mangled, as nm leaves the longest names that way in any case.
    assert "_ZTIN9bitwright5ErrorE" in symbols
    assert [symbol for symbol in symbols if not re.match(r"_Z(T[ISV])?NK?9bitwright", symbol)] == []
    assert not (prefix / "include/bitwright/runtime").exists()


def test_another_cmake_project_can_use_the_library(prefix, model, samples_file, native_environment, tmp_path):
    source, build = Path(__file__).parent / "consumer", tmp_path / "build"
    output_of("cmake", "-GNinja", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", env=USERS_ENVIRONMENT)
    output_of("cmake", "--build", build)

    output_of(build / "consumer", model, samples_file, tmp_path / "out.onnx", env=native_environment)
    assert is_quantized(tmp_path / "out.onnx")

    failed = subprocess.run([build / "consumer", "missing.onnx", samples_file, "x.onnx"], capture_output=True)
    assert failed.returncode == 1
    assert b"missing.onnx" in failed.stderr


def build_example(page, prefix, folder):
    [source] = blocks(ROOT / "docs" / page, "cpp")
    [cmake] = blocks(ROOT / "docs/cpp.md", "cmake")
    (folder / "main.cpp").write_text(source)
    start = "cmake_minimum_required(VERSION 3.24)\nproject(app CXX)\nadd_executable(app main.cpp)\n"
    (folder / "CMakeLists.txt").write_text(start + cmake)
    output_of("cmake", "-GNinja", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=folder, env=USERS_ENVIRONMENT)
    output_of("cmake", "--build", folder / "build")
    return folder / "build/app"


def test_the_manuals_cpp_program_quantizes(prefix, native_environment, tmp_path):
    write_photo_model(tmp_path)

    output_of(build_example("cpp.md", prefix, tmp_path), cwd=tmp_path, env=native_environment)
    assert is_quantized(tmp_path / "model.int8.onnx")


def test_the_manuals_cpp_module_trains(prefix, native_environment, tmp_path):
    printed = output_of(build_example("modules.md", prefix, tmp_path), env=native_environment)
    assert list(map(float, printed.split())) == pytest.approx([0.5, 0.5, 0.25, 1], abs=0.01)


def test_a_wheel_works(model, samples_file, tmp_path):
    pip = (sys.executable, "-m", "pip")
    # The wheel's build adds settings of its own to the build folder.
    shutil.copy2(BUILD / "CMakeCache.txt", tmp_path)
    try:
        reuse = ("--no-build-isolation", f"--config-settings=build-dir={BUILD}")
        output_of(*pip, "wheel", ROOT, "--no-deps", *reuse, "--wheel-dir", tmp_path)
    finally:
        shutil.copy(tmp_path / "CMakeCache.txt", BUILD)

    venv = tmp_path / "venv"
    output_of(sys.executable, "-m", "venv", "--without-pip", venv)
    output_of(*pip, "--python", venv / "bin/python", "install", "--no-deps", *tmp_path.glob("*.whl"))
    for name in ("numpy", "onnxruntime"):
        for folder in Path(find_spec(name).origin).parents[1].glob(f"{name}*"):
            (next(venv.glob("lib/*/site-packages")) / folder.name).symlink_to(folder)
    assert_package_works(venv, model, samples_file)


@pytest.mark.slow
@pytest.mark.parametrize("source", [str(ROOT), f"git+{ROOT.as_uri()}"], ids=["folder", "git"])
def test_pip_installs_from(source, model, samples_file, tmp_path):
    venv = tmp_path / "venv"
    output_of(sys.executable, "-m", "venv", venv)
    output_of(venv / "bin/pip", "install", source, env=USERS_ENVIRONMENT)
    assert_package_works(venv, model, samples_file)


def test_the_stub_declares_what_the_native_module_has():
    classes = (ROOT / "python/bitwright/_native.pyi").read_text().split("\nclass ")[1:]
    declared = {re.match(r"\w+", text)[0]: set(re.findall(r"    def ([a-z]\w*)", text)) for text in classes}
    types = {name: value for name, value in vars(bitwright._native).items() if isinstance(value, type)}

    assert declared == {name: {field for field in vars(value) if field[0] != "_"} for name, value in types.items()}


def test_a_type_checker_sees_the_options_and_the_results(tmp_path):
    (tmp_path / "use.py").write_text(
        "import bitwright, numpy, onnx\n"
        "result = bitwright.quantize(onnx.ModelProto(), numpy.zeros(3), exclude=['a'], mean=[0.5])\n"
        "snr: float = result.report.outputs[0].snr_db\n"
        "bitwright.quantize('a.onnx', precison='int8')\n"
        "name: int = result.report.model\n"
    )
    checked = subprocess.run([sys.executable, "-m", "mypy", "--strict", "use.py"], cwd=tmp_path, capture_output=True)

    assert re.findall(rb"use.py:(\d+): error", checked.stdout) == [b"4", b"5"]
