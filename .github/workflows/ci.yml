name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    # .ci/run takes Bazel's rules from Debian.
    container: debian:bookworm
    timeout-minutes: 90
    steps:
      - run: apt-get update && apt-get install --yes build-essential bzip2 ca-certificates curl git
      - uses: actions/checkout@v7
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v3
      - name: Install the project's Python
        run: |
          micromamba create --yes --prefix /opt/python --channel conda-forge "python=$(cat .python-version)"
          echo /opt/python/bin >> "$GITHUB_PATH"
      - run: .ci/run

  # Weekly, since it is new releases of other packages that break an install.
  install-matrix:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: make build
      - run: .venv/bin/python .ci/install_matrix.py
