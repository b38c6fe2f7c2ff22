#!/usr/bin/env bash
# Builds the plugin with Bazel and packages it as a wheel.
#
#   ./build_pip_pkg.sh [DIRECTORY [BAZEL_OPTION...]]      DIRECTORY defaults to dist
#
# It builds for the TensorFlow of $PYTHON_BIN_PATH, or else of python3, and
# runs $BAZEL, or else bazelisk or bazel.
set -euo pipefail

output_directory=$(realpath -m "${1:-dist}")
PYTHON_BIN_PATH=$(realpath -s "$(command -v "${PYTHON_BIN_PATH:-python3}")")
export PYTHON_BIN_PATH
bazel=$(command -v "${BAZEL:-bazelisk}" || command -v bazel) || {
  echo "build_pip_pkg.sh needs bazelisk or Bazel on the PATH" >&2
  exit 1
}
cd "$(dirname "$0")"

# Without a persistent server, Bazel looks for TensorFlow again, as pip does below.
"$bazel" --batch build "${@:2}" //:_vision_ops.so
# pip only packages the plugin, so it needs no nvcc.
TF_VISION_OPS_CUDA=0 "$PYTHON_BIN_PATH" -m pip wheel --no-deps --wheel-dir "$output_directory" \
  --config-settings=build-dir=build/bazel \
  --config-settings=cmake.define.PREBUILT_PLUGIN="$PWD/bazel-bin/_vision_ops.so" .
