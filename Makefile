# Needs a C++20 compiler and Python 3.10+. Every other tool goes into .venv. See docs/install.md.
PYTHON ?= python3
JOBS ?= $(shell nproc)
INTO ?= .venv/bin/python

BUILD := build/release
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export CCACHE_BASEDIR ?= $(CURDIR)
export CCACHE_NOHASHDIR ?= 1
export CCACHE_SLOPPINESS ?= pch_defines,time_macros,include_file_mtime,include_file_ctime

CXX_FILES = $(shell find src tests examples -name '*.cpp' -o -name '*.h')
ONNXRUNTIME = $(shell "$(BIN)/python" -c 'import bitwright._load as load; print(load.find_onnxruntime())')

.PHONY: build demo test test-cpp test-python test-pip lint tidy format clean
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

lint: .venv/test.stamp
	@echo clang-format; "$(BIN)/clang-format" --dry-run --Werror $(CXX_FILES)
	"$(BIN)/ruff" format --check
	"$(BIN)/ruff" check
	"$(BIN)/mypy"
	"$(BIN)/python" tools/check_layers.py src/bitwright

tidy: $(BUILD)/build.ninja .venv/test.stamp
	find src -name '*.cpp' | xargs -P $(JOBS) -n 4 "$(BIN)/clang-tidy" -p $(BUILD) --quiet
	"$(BIN)/clang-tidy" --quiet $(shell find tests examples -name '*.cpp') -- -std=c++20 -Isrc

format: .venv/test.stamp
	@echo clang-format; "$(BIN)/clang-format" -i $(CXX_FILES)
	"$(BIN)/ruff" format

clean:
	rm -rf build .venv

$(BUILD)/build.ninja: CMakePresets.json .venv/build.stamp
	"$(BIN)/cmake" --preset release

.venv/%.stamp: tools/requirements-%.txt | .venv/bin/pip
	"$(BIN)/python" -m pip install --quiet -r $<
	touch $@

.venv/test.stamp: .venv/build.stamp

.venv/bin/pip:
	$(PYTHON) -m venv .venv
