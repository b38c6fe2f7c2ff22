"""Compiles small C++ sources for tests."""

import subprocess

from tests.paths import ROOT


def compile_library(path, source):
    command = ["g++", "-shared", "-fPIC", "-std=c++17", f"-I{ROOT}", "-xc++", "-", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    return path
