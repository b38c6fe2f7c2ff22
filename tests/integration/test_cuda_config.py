"""The build's choice of nvcc and of GPU architectures, on mock machines."""

import ctypes
import functools
import re
from importlib import metadata
from types import SimpleNamespace

import pytest

from build_support import cuda_config
from tests.integration.mock_driver import describe_machine

pytestmark = pytest.mark.cpu_only


def write_nvcc(path, release="12.9", compiles=True):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"""#!/bin/sh
case $1 in
  --version) echo "release {release}," ;;
  --list-gpu-code) echo sm_50 sm_70 sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 sm_103 ;;
  *) echo unsupported GNU version; exit {int(not compiles)} ;;
esac""")
    path.chmod(0o755)


@pytest.fixture
def configure(tmp_path, monkeypatch, driver_library):
    """Replaces the machine's toolkit, driver, GPUs and variables."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "cuda"))
    find_distributions = functools.partial(metadata.distributions, path=[str(tmp_path)])
    monkeypatch.setattr(cuda_config, "metadata", SimpleNamespace(distributions=find_distributions))

    def apply(nvcc=None, driver=0, gpus=(), switch="", architectures=""):
        if nvcc is not None:
            write_nvcc(tmp_path / "nvcc", **nvcc)
        library = ctypes.CDLL(driver_library) if driver else None
        monkeypatch.setattr(cuda_config, "_load_driver", lambda: library)
        variables = {"TF_VISION_OPS_CUDA": switch, "TF_VISION_OPS_CUDA_ARCHS": architectures}
        for name, value in (describe_machine(driver, gpus) | variables).items():
            monkeypatch.setenv(name, value)

    return apply


@pytest.mark.parametrize(
    ("architectures", "gpus", "expected"),
    [
        ("", [], {70: [70], 80: [80], 90: [90, 100, 120]}),
        ("9.0; sm_86", [], {86: [86], 90: [90]}),
        ("70", [], {70: [70]}),
        ("native", [89, 75, 89], {75: [75], 86: [86]}),
        ("native", [130], {90: [120]}),
        ("native", [], {80: [80]}),
        ("native", [61], {80: [80]}),
    ],
)
def test_architectures(configure, architectures, gpus, expected):
    """`expected` maps each virtual architecture to the real ones that are compiled from it."""
    configure({}, driver=13000, gpus=gpus, architectures=architectures)
    command = cuda_config.get_settings()["nvcc"]
    codes = {ptx: ",".join(f"sm_{arch}" for arch in real) for ptx, real in expected.items()}
    codes[max(codes)] += f",compute_{max(codes)}"
    assert [flag for flag in command if flag.startswith("-gencode")] == [
        f"-gencode=arch=compute_{ptx},code=[{code}]" for ptx, code in codes.items()
    ]
    listed = r"\,".join(str(arch) for real in expected.values() for arch in real)
    assert f"-DVISION_OPS_CUDA_ARCHITECTURES={listed}" in command


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"architectures": "hopper"}, r"among \[70, 75, .* got 'hopper'"),
        ({"switch": "yes"}, "must be 0 or 1, got 'yes'"),
    ],
)
def test_invalid_environment_variable_stops_the_build(configure, variables, message):
    configure({}, **variables)
    with pytest.raises(SystemExit, match=message):
        cuda_config.get_settings()


def test_cuda_can_be_disabled(configure):
    configure({}, switch="0")
    assert cuda_config.get_settings() == {"nvcc": [], "link": []}


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        ({"nvcc": {"release": "11.8"}}, "CUDA 11"),
        ({"nvcc": {"compiles": False}}, "GNU version"),
        ({"driver": 13000}, f"pip install '{cuda_config.NVCC_REQUIREMENT}'"),
        ({"driver": 12080}, f"{cuda_config.CUDA_12_COMMAND} pip install ."),
        ({"driver": 13000, "gpus": [70]}, "The GPU is too old for PyPI's nvcc"),
    ],
)
def test_unusable_nvcc_is_fatal_only_if_cuda_is_required(configure, machine, cause, capsys):
    configure(**machine)
    assert cuda_config.get_settings()["nvcc"] == []
    assert cause in capsys.readouterr().err
    configure(**machine, switch="1")
    with pytest.raises(SystemExit, match=re.escape(cause)):
        cuda_config.get_settings()


@pytest.mark.parametrize(
    ("machine", "is_required"),
    [
        ({}, False),
        ({"switch": "1"}, True),
        ({"driver": 13000, "gpus": [75]}, True),
        ({"driver": 13000, "nvcc": {"compiles": False}}, True),
        ({"driver": 13000, "nvcc": {"release": "11.5"}}, True),
        ({"driver": 13000, "nvcc": {}}, False),
        ({"driver": 13000, "switch": "0"}, False),
        ({"driver": 12080}, False),
        ({"driver": 13000, "gpus": [70]}, False),
    ],
)
def test_build_requires_nvcc_from_pypi(configure, machine, is_required):
    configure(**machine)
    requirements = cuda_config.get_requires_for_dynamic_metadata({})
    assert requirements == [cuda_config.NVCC_REQUIREMENT] * is_required


def test_first_working_nvcc_is_used(configure, tmp_path):
    configure()
    (tmp_path / "nvidia_cuda_nvcc-13.0.dist-info").mkdir()
    for name in ("nvidia/cu13/bin/nvcc", "cuda/bin/nvcc", "nvcc"):
        write_nvcc(tmp_path / name)
        assert cuda_config.get_settings()["nvcc"][0] == str(tmp_path / name)
    write_nvcc(tmp_path / "nvcc", compiles=False)
    assert cuda_config.get_settings()["nvcc"][0] == str(tmp_path / "cuda/bin/nvcc")
