# Each target sets up all that it needs, in virtual environments in this directory.

PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
# A change of the switch can change the requirements.
TOOLS := .venv/tools$(TF_VISION_OPS_CUDA).stamp
PLUGIN := .venv/plugin.stamp
NATIVE := $(shell find cc/core cc/kernels cc/tensorflow -name '*.cc' -o -name '*.h' -o -name '*.cu*')
FORMATTED := $(NATIVE) $(shell find cc/binding tests -name '*.cc' -o -name '*h')
DEVICE ?= cuda
export TF_CPP_MIN_LOG_LEVEL ?= 3
# These builds stay on this machine.
export TF_VISION_OPS_CUDA_ARCHS ?= native

.PHONY: build demo test lint sanitize format peers bench gpu

build: $(PLUGIN)

demo: $(PLUGIN)
	$(BIN)/python examples/stereo.py $(ARGS)

test: $(PLUGIN)
	$(BIN)/python -m pytest -n auto --maxprocesses 4 $(ARGS)

lint: $(PLUGIN)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@echo clang-format
	@$(BIN)/clang-format --dry-run --Werror $(FORMATTED)
	$(BIN)/mypy

sanitize: $(PLUGIN)
	$(BIN)/python -m pytest -s $(addprefix tests/kernels/test_cpu.py::test_,$(or $(ARGS),address tidy))

format: $(PLUGIN)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(FORMATTED)

bench: $(PLUGIN)
	$(BIN)/python -m benchmarks $(ARGS)

# The exception: it installs nothing, so that it runs without TensorFlow or a network.
gpu:
	$(PYTHON) -m pytest -xs -m "" tests/kernels/test_$(DEVICE).py
	$(PYTHON) -m benchmarks --device $(DEVICE) $(ARGS)

# Optional, since they take 8 GB. `make bench` reports those that are missing.
peers: .venv-addons/peer.stamp .venv-openvino/peer.stamp .venv-torch/peer.stamp

# Addons' last TensorFlow has no build for a later Python.
.venv-addons/peer.stamp: PYTHON = python3.11
# It would install a telemetry package.
.venv-openvino/peer.stamp: PIP_FLAGS = --no-deps

.venv-%/peer.stamp: benchmarks/requirements-%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet $(PIP_FLAGS) -r $<
	touch $@

# The build tools stay installed, so that a rebuild compiles only what changed.
$(TOOLS): build_support/tensorflow_config.py build_support/cuda_config.py
	rm -f .venv/tools*.stamp
	$(PYTHON) -m venv .venv
	set -f; $(BIN)/pip install --quiet 'scikit-build-core>=1.2' cmake ninja \
	  $(foreach script,$^,$$($(BIN)/python $(script) requirements))
	touch $@

$(PLUGIN): $(TOOLS) pyproject.toml CMakeLists.txt cc/CMakeLists.txt build_support/settings.cmake $(NATIVE)
	@echo "Compiling the plugin. The first time this takes a few minutes."
	$(BIN)/pip install --quiet --no-build-isolation --editable '.[dev]'
	touch $@
