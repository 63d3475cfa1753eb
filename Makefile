# Needs a C++20 compiler and Python 3.10+. Every other tool goes into .venv. See docs/install.md.
PYTHON ?= python3
JOBS ?= $(shell nproc)
INTO ?= .venv/bin/python
# For the sanitizers and the fuzzers: version 19 or later, with its runtime libraries.
CLANG ?= $(firstword $(shell command -v clang++-19 clang++) clang++)

BUILD := build/release
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export CCACHE_BASEDIR ?= $(CURDIR)
export CCACHE_NOHASHDIR ?= 1

CXX_FILES = $(shell find src tests examples -name '*.cpp' -o -name '*.h')
ONNXRUNTIME = $(shell "$(BIN)/python" -c 'import bitwright._load as load; print(load.find_onnxruntime())')
SANITIZERS = $(dir $(shell $(CLANG) -print-file-name=libclang_rt.asan-x86_64.so))

.PHONY: build demo test test-cpp test-python test-pip test-sanitize test-threads fuzz lint tidy format clean
.NOTPARALLEL:

build: $(BUILD)/build.ninja
	"$(BIN)/cmake" --build $(BUILD) -j $(JOBS) --target bitwright_python bitwright_program
	"$(INTO)" tools/develop.py $(BUILD)/python

demo: build
	"$(BIN)/bitwright" quantize examples/digits.onnx --data examples/digits.npz -o build/digits.int8.onnx

test: lint test-cpp test-python tidy

test-cpp: build
	"$(BIN)/cmake" --build $(BUILD) -j $(JOBS)
	BITWRIGHT_ONNXRUNTIME="$${BITWRIGHT_ONNXRUNTIME:-$(ONNXRUNTIME)}" "$(BIN)/ctest" --preset release -j $(JOBS)

test-python: build .venv/test.stamp
	"$(BIN)/pytest" -n $(JOBS)

test-pip: build .venv/test.stamp
	"$(BIN)/pytest" -m slow

test-sanitize test-threads: export LD_LIBRARY_PATH = $(SANITIZERS)
# ONNX Runtime's threads pass memory to each other in ways that the sanitizer cannot see.
test-threads: export TSAN_OPTIONS = ignore_noninstrumented_modules=1

test-sanitize: build/sanitize/build.ninja .venv/test.stamp
	$(call test_under,sanitize,asan)

test-threads: build/threads/build.ninja .venv/test.stamp
	$(call test_under,threads,tsan)

# Runs the C++ tests of a preset, and then PYTEST in a Python that has loaded the sanitizer's runtime first.
# Python leaks by design, and Ray sets signal stacks of its own.
define test_under
"$(BIN)/cmake" --build build/$1 -j $(JOBS)
BITWRIGHT_ONNXRUNTIME="$${BITWRIGHT_ONNXRUNTIME:-$(ONNXRUNTIME)}" "$(BIN)/ctest" --preset $1 -j $(JOBS)
LD_PRELOAD="$(SANITIZERS)libclang_rt.$2-x86_64.so libstdc++.so.6" ASAN_OPTIONS=detect_leaks=0:use_sigaltstack=0 \
	PYTHONPATH=$(CURDIR)/build/$1/python "$(BIN)/pytest" -n $(JOBS) $(PYTEST)
endef

fuzz: build build/sanitize/build.ninja .venv/test.stamp
	"$(BIN)/cmake" --build build/sanitize -j $(JOBS) --target bitwright_fuzzer
	"$(BIN)/python" tests/fuzz/run.py build/sanitize/bitwright_fuzzer $(FUZZ)

lint: .venv/test.stamp
	@echo clang-format; "$(BIN)/clang-format" --dry-run --Werror $(CXX_FILES)
	"$(BIN)/ruff" format --check
	"$(BIN)/ruff" check
	"$(BIN)/mypy"
	"$(BIN)/python" tools/check_layers.py src/bitwright

tidy: $(BUILD)/build.ninja .venv/test.stamp
	sed -n 's/^  "file": "\(.*\)",\?$$/\1/p' $(BUILD)/compile_commands.json | grep -v /nanobind/ | \
		xargs -d '\n' -P $(JOBS) -n 1 "$(BIN)/clang-tidy" -p $(BUILD) --config-file .clang-tidy --quiet
	"$(BIN)/clang-tidy" --quiet tests/fuzz/fuzzer.cpp $(shell find tests/python examples -name '*.cpp') -- -std=c++20 -Isrc

format: .venv/test.stamp
	@echo clang-format; "$(BIN)/clang-format" -i $(CXX_FILES)
	"$(BIN)/ruff" format

clean:
	rm -rf build .venv

$(BUILD)/build.ninja: CMakePresets.json .venv/build.stamp
	"$(BIN)/cmake" --preset release

build/sanitize/build.ninja build/threads/build.ninja: CMakePresets.json | build
	CXX=$(CLANG) "$(BIN)/cmake" --preset $(notdir $(@D))

.venv/%.stamp: tools/requirements-%.txt | .venv/bin/pip
	"$(BIN)/python" -m pip install --quiet -r $<
	touch $@

.venv/test.stamp: .venv/build.stamp

.venv/bin/pip:
	$(PYTHON) -m venv .venv
